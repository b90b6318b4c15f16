"""What every loader does: it recognises one kind of source, checks it, and describes the devices in it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from sims.recordings.formats.marks import UnknownFormat
from virtual_bus.errors import BenchError
from virtual_bus.model.spec import DeviceSpec

if TYPE_CHECKING:
    from otdp_host.admission.findings import Finding
    from virtual_bus.recording import Recording

Findings = Sequence["Finding | Remark"]

_LONGEST_NAME = 64


def device_name(text: str, prefix: str) -> str:
    """Turn the name of a file or a bus into a device's name.

    If the name does not begin with a letter, `prefix` is put before it.
    """
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", text)
    if not name[:1].isalpha():
        name = f"{prefix}_{name}"
    return name[:_LONGEST_NAME]


class Marks(NamedTuple):
    """How a loader's kind of source is recognised."""

    name: str = ""
    """A pattern for the name that the user gives. A source that matches need not be a file."""
    keys: tuple[str, ...] = ()
    """Keys of a JSON object. The first such key in the file decides."""
    beginning: bytes = b""
    """A pattern for how a file begins, once it is unpacked."""
    suffixes: tuple[str, ...] = ()
    """File suffixes.

    If the loader has no `keys` or `beginning`, a suffix alone chooses it. Otherwise the suffix counts only if
    no loader recognises the file's content.
    """


class Unreadable(BenchError):
    """The file cannot be opened, so nothing is known of its content."""


class Remark(NamedTuple):
    """A problem or a note that `check` reports. Unlike a `Finding`, it names no rule and no JSON path."""

    text: str
    severity: str = "error"

    def __str__(self) -> str:
        return f"{self.severity}: {self.text}"


class Loader:
    kind: ClassVar[str]
    """The words for this kind of source in an error message, such as "a CAN database"."""
    marks: ClassVar[Marks] = Marks()

    def __init__(self, source: str, folder: Path) -> None:
        self.source = source
        self.folder = folder
        self.path = folder / source

    @property
    def runs_code(self) -> bool:
        """Whether loading runs the user's code.

        If so, `otdp-sim check` does not load the source. `verify` refuses to load it merely because a
        recording names it as a device's model.
        """
        return False

    def specs(self) -> list[DeviceSpec]:
        """Describe each device in the source."""
        raise BenchError(f"{self.path} is {self.kind}, which cannot be a device's model")

    def recording(self, channel: str | None = None) -> "Recording":
        raise UnknownFormat(self.path, f"it looks like {self.kind}")

    def check(self, channel: str | None) -> Findings:
        """Return the source's problems, or raise the first. `channel` chooses one bus of a CAN log."""
        self.specs()
        return []

    def spec(self, name: str) -> DeviceSpec:
        """Describe the source's only device or, if it has several, the device called `name`."""
        named = {spec.name: spec for spec in self.specs()}
        if len(named) > 1 and name not in named:
            raise BenchError(f"it holds several devices; name this one after one of: {', '.join(named)}")
        return named.get(name) or named.popitem()[1]
