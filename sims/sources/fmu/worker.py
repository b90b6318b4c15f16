"""The program of an FMU's own process. It passes the calls of `process.py` on to one `Instance`."""

import os
import pickle
import sys
import threading
import time
from contextlib import suppress

from sims.sources.fmu.instance import Instance
from virtual_bus.errors import BenchError

_ORPHAN_CHECK_S = 1


def serve() -> None:
    """Answer each request with a result and an error message or None, until the bench closes the pipe."""
    requests = sys.stdin.buffer
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What the FMU prints must not get among the answers.
    threading.Thread(target=_end_with_the_bench, args=(os.getppid(),), daemon=True).start()

    def answer(result: object, problem: str | None) -> None:
        answers.write(pickle.dumps((result, problem)))
        answers.flush()

    try:
        instance = Instance(*pickle.load(requests))
    except BenchError as error:
        answer(None, str(error))
        return
    answer(None, None)
    with suppress(EOFError, BrokenPipeError):
        while True:
            method, arguments = pickle.load(requests)
            try:
                answer(getattr(instance, method)(*arguments), None)
            except BenchError as error:
                answer(None, str(error))


def _end_with_the_bench(parent: int) -> None:
    """End the process if the bench is killed. An FMU that is stuck would never notice the closed pipe."""
    while os.getppid() == parent:
        time.sleep(_ORPHAN_CHECK_S)
    os._exit(1)
