"""What every link is: a way for clients to reach a runner, and the address that they use."""

import hashlib
import os
import socket
import tempfile
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

from virtual_bus.errors import BenchError


@dataclass(frozen=True)
class Endpoint:
    """How to reach a device. A field that does not apply to its link is None."""

    url: str
    model: str = ""
    host: str | None = None
    port: int | None = None
    path: str | None = None
    baud: int | None = None
    """The rate that a client must use, on a pty that insists on one."""
    visa: str | None = None
    python_can: dict[str, Any] | None = None
    """The keyword arguments of `can.Bus`."""

    def as_json(self) -> dict[str, Any]:
        return {"model": self.model} | {
            key: value for key, value in asdict(self).items() if value is not None
        }


class Link:
    """Open once it is built. Everything that it holds is on `resources`, which its maker closes."""

    endpoint: Endpoint
    impossible: ClassVar[dict[str, str]] = {}
    """The kinds of fault that make no sense here, and why."""

    def start(self) -> None:
        """The devices have been switched on."""

    def drain(self) -> None:
        """Take in all the input that has reached this link."""

    def cannot(self, fault: str) -> str | None:
        return self.impossible.get(fault)

    def refuse(self, refusing: bool) -> None:
        raise NotImplementedError


def runtime_directory() -> Path:
    """The user's own folder for symlinks and for the addresses of running benches."""
    directory = Path(os.environ.get("XDG_RUNTIME_DIR") or tempfile.gettempdir(), f"otdp-sim-{os.getuid()}")
    try:
        directory.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise BenchError(
            f"cannot make {directory}: {error.strerror}; set XDG_RUNTIME_DIR to a folder of your own"
        ) from None
    if directory.lstat().st_uid != os.getuid():
        raise BenchError(f"{directory} belongs to another user; set XDG_RUNTIME_DIR to a folder of your own")
    return directory


def claim(thing: str, resources: ExitStack) -> bool:
    """Hold a name against other benches. The kernel lets go of it when the process ends, however it ends."""
    holder = resources.enter_context(socket.socket(socket.AF_UNIX))
    try:
        holder.bind(f"\0otdp-sim/{hashlib.sha256(os.fsencode(thing)).hexdigest()}")
    except OSError:
        return False
    return True
