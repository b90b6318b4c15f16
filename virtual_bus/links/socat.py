"""`socat:ADDRESS`: any address that socat knows, relayed to a private TCP link."""

import os
import signal
import threading
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path

import sh

from virtual_bus.connection import StreamStation
from virtual_bus.errors import BenchError
from virtual_bus.links.base import Endpoint, claim
from virtual_bus.links.tcp import TcpLink
from virtual_bus.linux import die_with_parent
from virtual_bus.loop import Loop

_READY = ("starting data transfer loop", "listening on")
_START_S = 10


def _completed(address: str) -> tuple[str, str | None]:
    """The address with the options that any bench needs, and the file that it creates."""
    head, *given = address.split(",")
    kind, _, argument = head.partition(":")
    kind = kind.upper()
    options = {key.lower(): value for key, _, value in (option.partition("=") for option in given)}
    path = options.get("link")
    if kind.endswith(("-LISTEN", "-L")):
        given += [] if "fork" in options else ["fork"]
        if kind.startswith("UNIX"):
            path = argument
        elif kind.startswith(("TCP", "UDP", "SCTP", "OPENSSL", "SSL")):
            given += [] if "reuseaddr" in options else ["reuseaddr"]
            given += [] if "bind" in options else ["bind=[::1]" if "6" in kind else "bind=127.0.0.1"]
    elif "-RECV" in kind and not kind.startswith(("UNIX", "ABSTRACT")) and "bind" not in options:
        given.append("bind=[::1]" if "6" in kind else "bind=127.0.0.1")
    elif kind == "PTY" and not options.keys() & {"raw", "rawer", "cfmakeraw", "echo"}:
        given.append("rawer")
    return ",".join([head, *given]), path


class SocatLink(TcpLink):
    def __init__(self, url: str, station: StreamStation, loop: Loop, resources: ExitStack) -> None:
        address, path = _completed(url.removeprefix("socat:"))
        try:
            socat = sh.Command("socat")
        except sh.CommandNotFound:
            raise BenchError(
                "socat is not installed; install it (apt install socat), or use tcp:// or pty:"
            ) from None
        if not address or address.startswith("-"):
            raise BenchError("expected socat:ADDRESS, such as socat:UNIX-LISTEN:/tmp/psu.sock")
        if path:
            path = str(Path(path).absolute())
            if not claim(str(Path(path).parent.resolve() / Path(path).name), resources):
                raise BenchError(f"{path} belongs to a running bench; stop it, or name another path")
            if os.path.lexists(path):  # socat would replace it without a word.
                raise BenchError(f"{path} exists; remove it or name another path")
        super().__init__("tcp://127.0.0.1:0", station, loop, resources)
        self._ready = threading.Event()
        self._complaint: str | None = "it gave no reason"
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # sh forks, then execs.
            self._process = socat(
                *("-d", "-d", address, f"TCP:127.0.0.1:{self.endpoint.port},nodelay"),
                _bg=True,
                _bg_exc=False,
                _tty_out=False,
                _no_out=True,
                _no_err=True,
                _new_session=True,
                _err=self._heard,
                _done=lambda *_: self._ready.set(),
                _preexec_fn=die_with_parent,
            )
        resources.callback(self._stop)
        self._ready.wait(_START_S)
        if self._complaint:
            raise BenchError(f"socat did not start: {self._complaint}")
        self.endpoint = Endpoint(url, path=path)

    def _heard(self, line: str) -> None:
        if self._ready.is_set():
            return
        if " E " in line:
            self._complaint = line.partition(" E ")[2].strip()
            self._ready.set()
        elif any(sign in line for sign in _READY):
            self._complaint = None
            self._ready.set()

    def _stop(self) -> None:
        if self._process.process.is_alive()[0]:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGTERM)
        with suppress(sh.ErrorReturnCode, sh.TimeoutException):
            self._process.wait(timeout=_START_S)
