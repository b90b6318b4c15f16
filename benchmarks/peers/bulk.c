/* The floor for a block. It takes SIZE bytes and answers with one, or takes a "?" and sends SIZE bytes.
   Usage: bulk PORT SIZE */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  long size = atol(argv[2]), done, count = 0;
  char *block = memset(malloc(size), 1, size);
  int server = socket(AF_INET, SOCK_STREAM, 0);
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  address.sin_port = htons(atoi(argv[1]));
  if (bind(server, (struct sockaddr *)&address, sizeof address) || listen(server, 16)) return 1;
  for (int client; (client = accept(server, NULL, NULL)) >= 0; close(client))
    while (read(client, block, 1) == 1) {
      int sending = block[0] == '?';
      for (done = !sending; done < size; done += count)
        if ((count = sending ? write(client, block + done, size - done) : read(client, block + done, size - done)) <= 0) break;
      if (!sending && write(client, "\n", 1) != 1) break;
    }
  return 1;
}
