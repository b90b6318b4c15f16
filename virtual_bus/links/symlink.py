"""A stable path to a pty. It never replaces a file that is not ours, or the link of a running bench."""

import os
from contextlib import ExitStack
from pathlib import Path

from virtual_bus.errors import BenchError
from virtual_bus.system.linux import claim_path

_MARK = "/dev/pts/./"
"""The needless dot tells a link that a killed bench left behind from anybody else's."""


class Symlink:
    def __init__(self, path: Path, resources: ExitStack) -> None:
        self.path = path
        if not claim_path(path, resources):
            raise BenchError(
                f"{path} belongs to a running bench; stop it, name another path, or use --free-ports"
            )
        self._check()
        resources.callback(self.remove)

    def point_at(self, terminal: str) -> None:
        self._check()
        fresh = self.path.with_name(f".{self.path.name}.{os.getpid()}")
        try:
            fresh.symlink_to(_MARK + os.path.basename(terminal))
            fresh.replace(self.path)
        except OSError as error:
            raise BenchError(f"cannot create {self.path}: {error.strerror}; name another path") from None

    def remove(self) -> None:
        if self._ours():
            self.path.unlink()

    def _ours(self) -> bool:
        return os.path.islink(self.path) and os.readlink(self.path).startswith(_MARK)

    def _check(self) -> None:
        if os.path.lexists(self.path) and not self._ours():
            raise BenchError(
                f"{self.path} exists and was not made by otdp-sim; remove it or name another path"
            )
