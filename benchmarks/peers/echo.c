/* The floor: the least that a TCP server can do. Usage: echo PORT */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
  static char buffer[65536];
  int on = 1, server = socket(AF_INET, SOCK_STREAM, 0);
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  if (argc != 2) return 2;
  address.sin_port = htons(atoi(argv[1]));
  if (bind(server, (struct sockaddr *)&address, sizeof address) || listen(server, 16)) return 1;
  for (int client; (client = accept(server, NULL, NULL)) >= 0; close(client)) {
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    for (ssize_t count; (count = read(client, buffer, sizeof buffer)) > 0;)
      if (write(client, buffer, count) != count) break;
  }
  return 1;
}
