"""How the formats of traffic are told apart."""

import re
from pathlib import Path

from virtual_bus.errors import BenchError

CAN_LOGS = (".asc", ".blf", ".csv", ".log", ".trc")
HEAD = 4096
BEGINNINGS = {
    ".blf": rb"LOGG[\s\S]\0",
    ".trc": rb";\$FILEVERSION",
    ".asc": rb"(\s*+(date |//).*+)*\s*+(base (hex|dec)|\d+\.\d+ +\d+ +\w+ +[RT]x )",
    ".log": rb"(\s*+#.*+)*\s*+(\(\d+\.\d+\)\s|(\([\d.: -]+\)\s+)?\w+\s+[0-9A-F]{3,8}\s+\[\d\d?\])",
    ".csv": rb'(?i:(.*\n)*?"?(timestamp\W+arbitration_id|time stamp\W+id\W+extended))',
}
"""Patterns for the first `HEAD` bytes of a CAN log."""
PACKET_CAPTURE = (
    rb"[\xd4\x4d][\xc3\x3c]\xb2\xa1|\xa1\xb2[\xc3\x3c][\xd4\x4d]|\n\r\r\n[\s\S]{4}(M<\+\x1a|\x1a\+<M)"
)
SPY_LOG = rb"(.*+\n)*?[ \t]*+(\x1b\[\d+m)*+\d{6}\.\d{3} (TX|RX|Q-[RT]X|BRK|RTS|DTR|CTS|DSR) "

_FOREIGN = {
    rb"MDF {5}|UnFinMF ": "an ASAM MDF file (.mf4)",
    rb"SQLite format 3": "an SQLite database",
    rb"\*\*\*BUSMASTER": "a BUSMASTER log",
    rb"\s*Kvaser Memorator|\s*Chn +Identifier +Flg": "a Kvaser log",
    rb"ASCII Trace IXXAT": "an IXXAT trace",
    rb"Vehicle Spy": "a Vehicle Spy log",
    rb"# Logger type: ": "a CLX000 log",
    rb"[\d.]+ \d?(CXX|[RT](11|29)) ": "a CRTD log",
    rb"PK\x03\x04": "a zip archive or an Excel workbook",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"\x1f\x8b": "packed with gzip",
    rb"BZh\d": "packed with bzip2",
    rb"\xfd7zXZ": "packed with xz",
    rb"\x28\xb5\x2f\xfd": "packed with zstd",
}


def format_suffix(path: Path) -> str:
    """That of `a.log.gz` is `.log`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def refuse_foreign(path: Path, head: bytes) -> None:
    """Name the format of a file that begins like this, if it is one that we know and cannot read."""
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise BenchError(f"{path} is not UTF-8 but UTF-16 text; save it as UTF-8")
    for beginning, name in _FOREIGN.items():
        if re.match(beginning, head, re.S):
            raise BenchError(
                f"{path} is {name}, which otdp-sim does not read; it reads recordings (.jsonl), pcap and"
                f" pcapng captures, and CAN logs ({', '.join(CAN_LOGS)}),"
                " which may be gzipped if they are named like a.log.gz"
            )
