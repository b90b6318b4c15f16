"""Decodes the files of formats that are mostly edited on Windows, and that do not name their encoding."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress

from virtual_bus.errors import BenchError


def decode_windows_text(data: bytes) -> str:
    """Vector's tools write Windows-1252, and most editors write UTF-8. Each line end becomes a line feed."""
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        data = data.removeprefix(BOM_UTF8)
        text = data.decode("cp1252", errors="replace")
        with suppress(UnicodeDecodeError):
            text = data.decode("utf-8")
    if "\0" in text[:100]:
        raise BenchError("it is not text, or is UTF-16 with no byte-order mark; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
