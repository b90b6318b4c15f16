"""Reads a CAN log into items, each with the number of its line or BLF object."""

import io
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from sims.recordings.formats.can_logs.asc import Asc
from sims.recordings.formats.can_logs.candump import Candump
from sims.recordings.formats.can_logs.items import MARKED_AS_CUT, STOPS_SHORT, Item, Loss
from sims.recordings.formats.can_logs.packing import check_gzip, is_gzip, open_bytes
from sims.recordings.formats.can_logs.tables import Csv
from sims.recordings.formats.can_logs.trc import Trc
from sims.recordings.formats.marks import BEGINNINGS, CAN_LOGS, HEAD, format_suffix
from virtual_bus.errors import BenchError, quote

LONGEST_LINE = 1 << 16

_TEXT: dict[str, type[Asc | Candump | Csv | Trc]] = {".asc": Asc, ".csv": Csv, ".log": Candump, ".trc": Trc}


class Damaged(BenchError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: cannot read this CAN log at {cause}")
        self.cause = cause


def format_of(path: Path) -> tuple[str, bool]:
    """Return the format as a suffix, and whether the file's first bytes show it.

    If they do not, the file's name decides. If the name shows no format either, candump's is assumed.
    """
    if not path.is_file():
        raise BenchError(f"cannot read {path}: a CAN log is read more than once, so save it as a file first")
    head = b""
    try:
        if is_gzip(path):
            check_gzip(path)
        with open_bytes(path) as file, suppress(EOFError):
            head = file.read(HEAD).removeprefix(BOM_UTF8)
    except (OSError, ValueError, zlib.error) as error:
        raise BenchError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    for suffix, beginning in BEGINNINGS.items():
        if re.match(beginning, head):
            return suffix, True
    return format_suffix(path) if format_suffix(path) in CAN_LOGS else ".log", False


def read_items(path: Path, suffix: str) -> Iterator[tuple[int, Item]]:
    number = 1
    try:
        with open_bytes(path) as file:
            if suffix == ".blf":
                from sims.recordings.formats.can_logs.blf import read_blf

                items: Iterator[Item | None] = read_blf(file)
            else:
                items = _lines(file, _TEXT[suffix]().read)
            for item in items:
                if item:
                    yield number, item
                number += 1
    except EOFError:
        yield number, STOPS_SHORT
    except (OSError, ValueError, zlib.error) as error:
        unit = "object" if suffix == ".blf" else "line"
        raise Damaged(path, f"{unit} {number}: {error}") from None


def _lines(file: IO[bytes], read: Callable[[str], Item | None]) -> Iterator[Item | None]:
    """Yield an item for each line, or None for a blank line or a header line."""
    with io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace") as text:
        for line in iter(partial(text.readline, LONGEST_LINE + 1), ""):
            if len(line) > LONGEST_LINE:
                raise ValueError(f"a line may take at most {LONGEST_LINE >> 10} KiB")
            if line == "\0":
                raise ValueError(MARKED_AS_CUT)
            try:
                item = None if line.isspace() else read(line)
            except ValueError as error:
                if line.endswith("\n"):
                    raise ValueError(f"{error}, found {quote(line.strip())}") from None
                # Only the last line can lack its newline, so the file was cut off in the middle of it.
                item = STOPS_SHORT
            if isinstance(item, Loss) and not line.endswith("\n"):
                item = Loss("the last line is torn, and is left out", line.strip())
            yield item
