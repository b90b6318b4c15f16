/* An FMI 3 FMU: tau * dy/dt = gain * u - y, solved exactly for each step. Its state is global on purpose. */
#include <math.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { U, GAIN, TAU, Y, WEIGHTS };
static double real[6], clock_s;
static void (*say)(void *, int, const char *, const char *);

void *fmi3InstantiateCoSimulation(const char *name, const char *token, const char *resources, bool visible,
                                  bool logging, bool events, bool early, const unsigned *required, size_t count,
                                  void *environment, void *logger, void *update) {
    say = logger;
    real[GAIN] = 1, real[TAU] = 2, real[WEIGHTS] = 3, real[WEIGHTS + 1] = 4;
    return real;
}
void fmi3FreeInstance(void *self) {}
int fmi3EnterInitializationMode(void *self) { return 0; }
int fmi3ExitInitializationMode(void *self) { return real[TAU] > 0 ? 0 : 3; }
int fmi3Terminate(void *self) { return 0; }

int fmi3GetFloat64(void *self, const unsigned *references, size_t count, double *levels) {
    for (size_t i = 0; i < count; i++) {
        *levels++ = real[references[i]];
        if (references[i] == WEIGHTS) *levels++ = real[WEIGHTS + 1];
    }
    return 0;
}

int fmi3SetFloat64(void *self, const unsigned *references, size_t count, const double *levels, size_t size) {
    for (size_t i = 0; i < size; i++) real[references[0] + i] = levels[i];
    return 0;
}

int fmi3DoStep(void *self, double now, double step, bool final, bool *event, bool *end) {
    if (fabs(now - clock_s) > 1e-9) return 4;
    if (real[U] == 13) {
        say(NULL, 3, "error", "the input is unlucky");
        return 3;
    }
    if (real[U] == 15) raise(SIGKILL); /* Unlike abort(), this leaves no core file. */
    if (real[U] == 16) exit(0);
    if (real[U] == 17) puts("chatter"), fflush(stdout);
    while (real[U] == 18) pause();
    *end = real[U] == 14;
    double target = real[GAIN] * real[U];
    real[Y] = target + (real[Y] - target) * exp(-step / real[TAU]);
    clock_s += step;
    return 0;
}
