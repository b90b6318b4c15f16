"""candump's log format. python-can loses a remote frame's length in it, and reads most errors as data."""

import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from virtual_bus.errors import quote
from virtual_bus.frames import CanFrame

_LINE = re.compile(r"\s*\((\d+(?:\.\d*)?)\)\s+\S+\s+(\w+)(#\S*)(?:\s+[RTrt])?\s*")
_BUS_ERROR = 0x80

logger = logging.getLogger("otdp_sim")


def read_candump(lines: Iterable[str], path: Path) -> Iterator[tuple[float, CanFrame]]:
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        try:
            if not (found := _LINE.fullmatch(line)):
                raise ValueError("expected a line as candump -l writes it, like (1.500000) can0 1A2#04D2")
            time, identifier, rest = found.groups()
            yield float(time), CanFrame.parse(identifier.zfill(8 if len(identifier) > 3 else 3) + rest)
        except ValueError as error:
            if line.endswith("\n") or not line.startswith("("):
                raise ValueError(f"line {number}: {error}, found {quote(line.strip())}") from None
            logger.warning("%s:%d: the last line is torn, and is left out", path, number)


def candump_line(timestamp: float, frame: CanFrame, *, received: bool) -> str:
    if frame.error and not frame.id:  # Other formats give an error no class, and a reader needs one.
        frame = frame._replace(id=_BUS_ERROR)
    return f"({timestamp:.6f}) vcan0 {frame} {'R' if received else 'T'}\n"
