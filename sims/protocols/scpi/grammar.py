"""SCPI's syntax: lines into commands, and headers as a manual writes them."""

import re
from collections.abc import Iterator

from sims.protocols.scpi.status import ScpiError

STRING = r"""(?:"[^"]*+")++|(?:'[^']*+')++"""
_CLOSED = re.compile(rf"""(?:{STRING}|\([^)]*+\)|[^"'])*+""")
# A string that is never closed takes the rest of the line.
_PIECE = {mark: re.compile(rf"""(?:^|{mark})((?:{STRING}|\([^)]*+\)|["'].*|[^{mark}])*+)""") for mark in ";,"}
_COMMAND = re.compile(r"(\*[A-Z]+\??|:?[A-Z]\w*(?::[A-Z]\w*)*\??)(?:\s+(.*))?", re.IGNORECASE | re.ASCII)
_NODE = re.compile(r"(\[)?:?(\*?[A-Za-z][A-Za-z_]*)(\d+|\[1\])?:?(?(1)\])")


def _split(text: str, separator: str) -> list[str]:
    pieces = _PIECE[separator].findall(text) if separator in text else [text]
    return [piece.strip(" \t\r") for piece in pieces]


def _check_characters(text: str) -> None:
    if ('"' in text or "'" in text) and not _CLOSED.fullmatch(text):
        raise ScpiError(-151)
    if not (text.isascii() and text.replace("\t", " ").isprintable()):
        raise ScpiError(-101)


def commands(line: bytes) -> Iterator[list[str]]:
    """Each command of a line, from the root. One that is not SCPI is also given as it was written."""
    path = ""
    for text in filter(None, _split(line.decode(errors="surrogateescape"), ";")):
        rooted = text if text.startswith((":", "*")) else f"{path}:{text}"
        yield [rooted] if _COMMAND.fullmatch(text) else [rooted, text]
        if not text.startswith("*"):  # A common command leaves the path alone.
            path = rooted.split()[0].rpartition(":")[0]


def parse(command: str) -> tuple[str, list[str]]:
    """The header in upper case, such as `:SOUR:VOLT?` or `*RST`, and the arguments."""
    _check_characters(command)
    if not (found := _COMMAND.fullmatch(command)):
        raise ScpiError(-102)
    return found[1].upper(), arguments(found[2] or "")


def arguments(text: str) -> list[str]:
    _check_characters(text)
    if not all(pieces := _split(text, ",") if text else []):
        raise ScpiError(-102)
    return pieces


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
