"""Keeps the process that studies a driver away from hardware. Nothing here can be undone."""

import os
import sys
import time
from contextlib import suppress
from typing import Any

import serial

from virtual_bus.errors import BenchError

_NEVER = {"socket.connect", "socket.bind", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo"}
_NEVER |= {"socket.gethostbyname", "socket.gethostbyaddr", "fcntl.ioctl", "_winapi.CreateFile"}
_NEVER |= {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork"}
_ONLY_IN_IMPORTS = {"ctypes.dlopen", "ctypes.dlsym", "os.remove", "os.rename", "os.rmdir", "os.mkdir"}
"""Audit events that are allowed only during imports, when libraries load C code and write caches.

Later they are refused, because a driver could use them to reach a device.
"""
_DEVICE_PATHS = ("/dev/", "/sys/class/gpio", "\\\\.\\")
_HARMLESS_PATHS = ("/dev/null", "/dev/urandom")


class Confinement:
    def __init__(self) -> None:
        self.is_importing = True
        sys.dont_write_bytecode = True
        if sys.platform == "linux":
            from virtual_bus.system.namespace import isolate

            # A namespace confines C libraries too. If none is allowed, only the audit hook protects.
            with suppress(BenchError):
                isolate()
        setattr(serial.Serial, "open", lambda port: _refuse(f"the serial port {port.port}"))  # noqa: B010
        _skip_sleeps()
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _NEVER or (event in _ONLY_IN_IMPORTS and not self.is_importing):
            _refuse(event)
        if event == "open" and not isinstance(arguments[0], int):
            path = os.path.realpath(os.fsdecode(arguments[0]))
            writes = arguments[2] & (os.O_WRONLY | os.O_RDWR) and not self.is_importing
            if path not in _HARMLESS_PATHS and (writes or path.startswith(_DEVICE_PATHS)):
                _refuse(path)


def _refuse(what: str) -> None:
    raise PermissionError(f"the driver used {what}, but it may only talk through PyVISA or its adapter")


def _skip_sleeps() -> None:
    """Make a sleep move the clocks on, and return at once."""
    slept = 0.0

    def sleep(seconds: float) -> None:
        nonlocal slept
        slept += seconds

    setattr(time, "sleep", sleep)  # noqa: B010
    for name in ("time", "monotonic", "perf_counter"):
        setattr(time, name, lambda clock=getattr(time, name): clock() + slept)  # noqa: B008
