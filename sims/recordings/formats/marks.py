"""The patterns that tell the formats of traffic apart, and the error for a file in an unknown format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from virtual_bus.errors import BenchError

CAN_LOGS = (".asc", ".blf", ".csv", ".log", ".trc")
HEAD = 4096
"""How many bytes at the start of a file decide its format."""
BEGINNINGS = {
    ".blf": rb"LOGG[\s\S]\0",
    ".trc": rb";\$FILEVERSION",
    ".asc": rb"(\s*+(date |//).*+)*\s*+(base (hex|dec)|\d+\.\d+ +\d+ +\w+ +[RT]x )",
    ".log": rb"(\s*+#.*+)*\s*+(\(\d+\.\d+\)\s|(\([\d.: -]+\)\s+)?\w+\s+[0-9A-F]{3,8}\s+\[\d\d?\])",
    ".csv": rb'(?i:(.*\n)*?"?(timestamp\W+arbitration_id|time stamp\W+id\W+extended))',
}
"""Patterns for the first `HEAD` bytes of a CAN log."""
PACKET_CAPTURE = (
    rb"[\xd4\x4d][\xc3\x3c]\xb2\xa1"  # Little-endian pcap.
    rb"|\xa1\xb2[\xc3\x3c][\xd4\x4d]"  # Big-endian pcap.
    rb"|\n\r\r\n[\s\S]{4}(M<\+\x1a|\x1a\+<M)"  # pcapng, in either byte order.
)
SPY_LOG = rb"(.*+\n)*?[ \t]*+(\x1b\[\d+m)*+\d{6}\.\d{3} (TX|RX|Q-[RT]X|BRK|RTS|DTR|CTS|DSR) "
"""Matches up to the first entry of a log from pyserial's spy://, which may have colour codes."""

_OF_BYTES = (
    "recordings (.jsonl), files of OTDP vectors (.json), pcap and pcapng captures, pyserial's spy:// logs"
)
_TRAFFIC = f"{_OF_BYTES}, and CAN logs (candump's .log, .asc, .blf, .trc, and .csv of python-can or SavvyCAN)"
_SOURCES = (
    "bench files (.toml), OTDP descriptors and protocol manifests (.json), pyvisa-sim files (.yaml),"
    f" CAN databases (.dbc, .kcd, .sym, .arxml), {_TRAFFIC}"
)
_PACKING = "Text must be UTF-8 (not UTF-16), and only captures and CAN logs may be gzipped"
# What each command reads, for the message that refuses a file.
_READS = {
    "a bench": f"Python models (FILE.py:Class), {_SOURCES}",
    "check": _SOURCES,
    "convert": _TRAFFIC,
    "learn": f"{_OF_BYTES}, if they hold a text protocol",
    "replay": _TRAFFIC,
    "verify": _TRAFFIC,
}


class UnknownFormat(BenchError):
    """A file is in none of the formats that its reader takes. The message lists those formats."""

    def __init__(self, path: Path, detail: str = "", reader: str = "a bench") -> None:
        """`detail` is a hint for the user, in case the file is in a supported format but is damaged."""
        self.path = path
        self.detail = detail
        because = f" ({detail})" if detail else ""
        super().__init__(
            f"{path} is not in a format that {reader} reads{because}. It reads {_READS[reader]}. {_PACKING}"
        )


@contextmanager
def read_by(command: str) -> Iterator[None]:
    """If the block raises `UnknownFormat`, list what `command` reads in place of what a bench reads."""
    try:
        yield
    except UnknownFormat as error:
        raise UnknownFormat(error.path, error.detail, command) from None


def format_suffix(path: Path) -> str:
    """The suffix that tells a file's format: `.log` for both `a.log` and `a.LOG.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
