"""Runs an FMU in a process of its own, so that native code which crashes or hangs fails only its device.

The bench sends each call as a pickle to the standard input of `worker.py`, and reads one pickle back.
"""

import pickle
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from tempfile import TemporaryDirectory
from typing import Any

from sims.sources.fmu.archive import Archive
from virtual_bus.errors import BenchError
from virtual_bus.system.processes import start_detached

_START_WORKER = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from sims.sources.fmu.worker import serve
serve()
"""
_PATIENCE_S = 5
"""How long a process that has stopped answering, or has been closed, may take to end."""
TIMED_OUT = 124
"""The exit status of a worker whose FMU has not returned in time, as that of the program `timeout`."""


class FmuProcess:
    def __init__(self, archive: Archive, name: str, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        with ExitStack() as resources:
            folder = resources.enter_context(TemporaryDirectory(prefix="otdp-sim-fmu-"))
            archive.unpack(folder)
            # The worker is detached so that Ctrl-C reaches only the bench, which then closes the worker.
            self._worker = start_detached(
                [sys.executable, "-P", "-c", _START_WORKER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            resources.callback(self._end)
            self._ask(sys.path, timeout_s, (archive._replace(variables=[]), folder, name))
            self._resources = resources.pop_all()

    def call(self, method: str, *arguments: object) -> Any:
        """Call a method of the FMU's `Instance`."""
        return self._ask((method, arguments))

    def close(self) -> None:
        with self._resources:
            if self._worker.returncode is None:
                self.call("close")

    def _ask(self, *messages: object) -> Any:
        requests, answers = self._worker.stdin, self._worker.stdout
        assert requests
        assert answers
        try:
            for message in messages:
                requests.write(pickle.dumps(message))
            requests.flush()
            result, problem = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._end()
            raise BenchError(f"its code has {self._describe_end()}") from None
        except BaseException:  # After Ctrl-C or a test's time-out, the FMU may well be stuck.
            self._worker.kill()
            self._end()
            raise
        if problem:
            raise BenchError(problem)
        return result

    def _end(self) -> None:
        """Close the pipes, which tells the process to end, and wait until it has."""
        for pipe in filter(None, (self._worker.stdin, self._worker.stdout)):
            with suppress(OSError):
                pipe.close()
        try:
            self._worker.wait(_PATIENCE_S)
        except subprocess.TimeoutExpired:
            self._worker.kill()
            self._worker.wait()

    def _describe_end(self) -> str:
        status = self._worker.returncode
        if status == TIMED_OUT:
            return f"not returned within {self._timeout_s:g} s; if it is slow, raise the option timeout_s"
        if status < 0:
            return f"crashed ({signal.strsignal(-status)})"
        return f"ended its process, with exit status {status}"
