"""SCPI's syntax: lines into commands, and headers as a manual writes them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sims.protocols.scpi.status import ScpiError

_STRING = r"""(?:"[^"]*+")++|(?:'[^']*+')++"""
_PIECE = {separator: re.compile(rf"""(?:{_STRING}|\([^)]*+\)|[^"'{separator}])*+""") for separator in ";,"}
_COMMAND = re.compile(r"(\*[A-Z]+\??|:?[A-Z]\w*(?::[A-Z]\w*)*\??)(?:\s+(.*))?", re.IGNORECASE | re.ASCII)
_NODE = re.compile(r"(\[)?:?(\*?[A-Za-z][A-Za-z_]*)(\d+|\[1\])?:?(?(1)\])")


class Command(NamedTuple):
    header: str
    """From the root and in upper case, such as `:SOUR:VOLT?` or `*RST`."""
    arguments: list[str]


def _split(text: str, separator: str) -> Iterable[str]:
    if separator in text or '"' in text or "'" in text:
        return _pieces(text, separator)
    return (text.strip(" \t\r"),)


def _pieces(text: str, separator: str) -> Iterator[str]:
    position = 0
    while position <= len(text):
        piece = _PIECE[separator].match(text, position)
        assert piece
        if piece.end() < len(text) and text[piece.end()] != separator:
            raise ScpiError(-151)
        yield piece[0].strip(" \t\r")
        position = piece.end() + 1


def commands(line: bytes) -> Iterator[Command]:
    """The commands of a line, up to its first syntax error, which is raised."""
    path = ""
    for text in _split(line.decode("latin-1"), ";"):
        if not text:
            continue
        if not (text.isascii() and text.replace("\t", " ").isprintable()):
            raise ScpiError(-101)
        if not (found := _COMMAND.fullmatch(text)):
            raise ScpiError(-102)
        header = found[1].upper()
        if not header.startswith("*"):  # A common command leaves the path alone.
            header = header if header.startswith(":") else f"{path}:{header}"
            path = header.rpartition(":")[0]
        arguments = list(_split(found[2], ",")) if found[2] else []
        if not all(arguments):
            raise ScpiError(-102)
        yield Command(header, arguments)


def forms(mnemonic: str) -> tuple[str, str]:
    """`VOLTage` is `VOLT` or `VOLTAGE`, and nothing between."""
    return re.sub("[a-z]", "", mnemonic) or mnemonic.upper(), mnemonic.upper()


class Header:
    """A pattern such as `[SOURce[1]]:VOLTage[:LEVel]?`. Brackets mark what may be left out."""

    def __init__(self, pattern: str) -> None:
        nodes = list(_NODE.finditer(pattern))
        if "".join(node[0] for node in nodes) != pattern.removesuffix("?") or not nodes:
            raise ValueError(f"{pattern!r} is not a SCPI header, such as '[SOURce]:VOLTage[:LEVel]?'")
        self._suffixes = [int(node[3].strip("[]")) for node in nodes if node[3]]
        regex = ""
        for optional, mnemonic, suffix in (node.groups() for node in nodes):
            names = "|".join(map(re.escape, forms(mnemonic)))
            colon = "" if mnemonic.startswith("*") else ":"
            regex += f"(?:{colon}(?:{names}){'([0-9]*)' if suffix else ''}){'?' if optional else ''}"
        self._regex = regex + (r"\?" if pattern.endswith("?") else "")

    def match(self, header: str) -> bool | None:
        """None for another header, and False for this one with another numeric suffix."""
        if not (found := re.fullmatch(self._regex, header)):
            return None
        return [int(suffix or 1) for suffix in found.groups()] == self._suffixes
