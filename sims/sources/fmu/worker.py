"""The program of an FMU's own process. It passes the calls of `process.py` on to one `Instance`."""

import os
import pickle
import sys
import threading
import time
from contextlib import suppress

from sims.sources.fmu.instance import Instance
from sims.sources.fmu.process import TIMED_OUT
from virtual_bus.errors import BenchError

_CHECK_S = 0.2


class _Watchdog:
    """Ends the process if a call takes too long, or if the bench is killed."""

    def __init__(self, timeout_s: float) -> None:
        self.call: object = None
        """The request that the FMU is working on, or None."""
        threading.Thread(target=self._watch, args=(os.getppid(), timeout_s), daemon=True).start()

    def _watch(self, parent: int, timeout_s: float) -> None:
        # Sleeps are counted in place of reading a clock, so the time of a suspended machine is left out.
        busy_s = 0.0
        while os.getppid() == parent:  # An FMU that is stuck would never notice the closed pipe.
            call = self.call
            time.sleep(_CHECK_S)
            busy_s = busy_s + _CHECK_S if call is not None and call is self.call else 0
            if busy_s >= timeout_s:
                os._exit(TIMED_OUT)
        os._exit(1)


def serve() -> None:
    """Answer each request with a result and an error message or None, until the bench closes the pipe."""
    requests = sys.stdin.buffer
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What the FMU prints must not get among the answers.
    watchdog = _Watchdog(pickle.load(requests))

    def answer(result: object, problem: str | None) -> None:
        watchdog.call = None
        answers.write(pickle.dumps((result, problem)))
        answers.flush()

    try:
        arguments = watchdog.call = pickle.load(requests)
        instance = Instance(*arguments)
    except BenchError as error:
        answer(None, str(error))
        return
    answer(None, None)
    with suppress(EOFError, BrokenPipeError):
        while True:
            method, arguments = watchdog.call = pickle.load(requests)
            try:
                answer(getattr(instance, method)(*arguments), None)
            except BenchError as error:
                answer(None, str(error))
