"""A stable path to a pty. It never replaces a file that is not ours, or the symlink of a running bench."""

import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path

from virtual_bus.errors import BenchError
from virtual_bus.system.linux import claim_path

_MARK = "/dev/pts/./"
"""Our symlinks' targets start with this. The needless dot identifies a symlink left by a killed bench."""


def _is_ours(path: Path) -> bool:
    return os.path.islink(path) and os.readlink(path).startswith(_MARK)


def sweep(folder: Path) -> None:
    """Remove the symlinks named NAME-PID-NUMBER that killed benches have left.

    No later bench would use such a name. A leftover with any other name is replaced when it is next used.
    """
    for path in folder.iterdir():
        with suppress(OSError), ExitStack() as claim:
            if re.search(r"-\d+-\d+$", path.name) and _is_ours(path) and claim_path(path, claim):
                path.unlink()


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
        # The symlink is made under another name and then renamed, so a client never finds the path missing.
        fresh = self.path.with_name(f".{self.path.name}.{os.getpid()}")
        try:
            fresh.symlink_to(_MARK + os.path.basename(terminal))
            fresh.replace(self.path)
        except OSError as error:
            raise BenchError(f"cannot create {self.path}: {error.strerror}; name another path") from None

    def remove(self) -> None:
        if _is_ours(self.path):
            self.path.unlink()

    def _check(self) -> None:
        if os.path.lexists(self.path) and not _is_ours(self.path):
            raise BenchError(
                f"{self.path} exists and was not made by otdp-sim; remove it or name another path"
            )
