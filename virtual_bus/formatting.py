"""Writes log entries, faults and text from outside as lines for the terminal and for a test's report."""

import json
import re
from collections.abc import Mapping
from typing import Any

_NOT_SETTINGS = ("id", "kind", "hits", "spent")
_NOT_TEXT = re.compile(rb"[^\t\n\r -~]")
_MOST_DAMAGE = 0.25
"""Data still counts as damaged text if up to this share of its bytes is not text."""
_BLOCK_HEADER = re.compile(rb"[ -~]*?#[1-9][0-9]+")
"""The text ahead of the data of an IEEE 488.2 block."""


def printable(text: str) -> str:
    """Spell out every control character but the line feed."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def is_binary(data: bytes) -> bool:
    """Whether the bytes are anything but printable UTF-8, with tabs and line ends."""
    if not _NOT_TEXT.search(data):
        return False
    try:
        return not re.sub("[\t\n\r]", "", data.decode()).isprintable()
    except UnicodeDecodeError:
        return True


def legible_part(data: bytes) -> str | None:
    """Return the readable part of binary data, or None if there is none.

    For an IEEE 488.2 block, this is the text before the block's data. For a damaged line of text, it is the
    whole line, with a dot in place of each bad byte.
    """
    if header := _BLOCK_HEADER.match(data):
        return f"{header[0].decode()}..."
    parts = _NOT_TEXT.split(data)
    if not 0 < len(parts) - 1 <= len(data) * _MOST_DAMAGE:
        return None
    return "\N{MIDDLE DOT}".join(part.decode().encode("unicode_escape").decode() for part in parts)


def log_line(
    time: float, device: str, connection: int, kind: str, text: str, meaning: str | None = None
) -> str:
    mark = {"in": "<-", "out": "->"}.get(kind, kind)
    where = f"{device}#{connection}" if connection else device
    said = f"{meaning}  |  {text}" if meaning else text
    return f"{time:11.6f}  {where:<16} {mark:>7}  {said}".rstrip()


def fault_line(fault: Mapping[str, Any]) -> str:
    """Return an armed fault's description, such as `fault 1: drop times=2 (1 hit)`."""
    settings = (f"{key}={json.dumps(value)}" for key, value in fault.items() if key not in _NOT_SETTINGS)
    state = "1 hit" if fault["hits"] == 1 else f"{fault['hits']} hits"
    if fault["spent"]:
        state += ", spent"
    return " ".join([f"fault {fault['id']}: {fault['kind']}", *settings, f"({state})"])
