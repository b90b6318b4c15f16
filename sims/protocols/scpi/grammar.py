"""SCPI's syntax: lines into commands, and headers as a manual writes them."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from sims.protocols.scpi.status import ScpiError

Argument = str | bytes
"""As it was written, or the contents of a block."""

BLOCK_BYTES = 256 << 20
"""What the blocks of one message may hold together."""
BLOCK_HEADER = rb"[ \t,]#(0|%b)" % b"|".join(rb"%d\d{%d}" % (digits, digits) for digits in range(1, 10))
_STRING_OR_BLOCK = re.compile(rb""""[^"]*+"?|'[^']*+'?|""" + BLOCK_HEADER)
_BLOCK_NUMBER = re.compile(r"(?:^|[ \t,])#0(\d+)")
STRING = r"""(?:"[^"]*+")++|(?:'[^']*+')++"""
_CLOSED = re.compile(rf"""(?:{STRING}|\([^()]*+\)|[^"'])*+""")
# A string that is never closed takes the rest of the line.
_PIECE = {
    mark: re.compile(rf"""(?:^|{mark})((?:{STRING}|\([^()]*+\)|["'].*|[^{mark}])*+)""") for mark in ";,"
}
_COMMAND = re.compile(
    r"(\*[A-Z]+\??|:?[A-Z]\w*(?::[A-Z]\w*)*\??)(?:\s+(.*))?", re.IGNORECASE | re.ASCII | re.DOTALL
)
_NODE = re.compile(r"(\[)?:?(\*?[A-Za-z](?:\d*[A-Za-z_])*+)(\d+|\[1]|\{\w+}|\[\{\w+}])?:?(?(1)])", re.ASCII)
HEADER = re.compile(r"(?:\[:?[A-Za-z]\w*+:?]|:?[A-Za-z]\w*+)++", re.ASCII)
"""A choice that is written like a header, such as `VOLTage[:DC]`."""


def _split(text: str, separator: str) -> list[str]:
    if separator not in text:
        return [text.strip(" \t\r")]
    return [piece.strip(" \t\r") for piece in _PIECE[separator].findall(text)]


def _check_characters(text: str) -> None:
    if '"' in text or "'" in text:
        if not _CLOSED.fullmatch(text):
            raise ScpiError(-151)
        text = re.sub(STRING, lambda string: string[0].replace("\n", " "), text)
    if not (text.isascii() and text.replace("\t", " ").isprintable()):
        raise ScpiError(-101)


def cut_blocks(line: bytes) -> tuple[bytes, list[bytes | ScpiError]]:
    """The line with `#0` and a serial number in the place of each block, and the blocks."""
    pieces: list[bytes] = []
    blocks: list[bytes | ScpiError] = []
    at = copied = total = 0
    while found := _STRING_OR_BLOCK.search(line, at):
        at = found.end()
        if found[1]:
            size = len(line) - at if found[1] == b"0" else int(found[1][1:])
            pieces += line[copied : found.start() + 1], b"#0%d " % len(blocks)
            total += size
            if total > BLOCK_BYTES or at + size > len(line):
                blocks.append(ScpiError(-223 if total > BLOCK_BYTES else -161))
            else:
                blocks.append(line[at : at + size])
            at = copied = min(at + size, len(line))
    return b"".join([*pieces, line[copied:]]), blocks


def commands(line: bytes) -> Iterator[list[str]]:
    """Each command of a line, from the root. One that is not SCPI is also given as it was written."""
    path = ""
    for text in filter(None, _split(line.decode(errors="surrogateescape"), ";")):
        rooted = text if text.startswith((":", "*")) else f"{path}:{text}"
        yield [rooted] if _COMMAND.fullmatch(text) else [rooted, text]
        if not text.startswith("*"):  # A common command leaves the path alone.
            path = rooted.split()[0].rpartition(":")[0]


def parse(command: str, blocks: Sequence[bytes | ScpiError]) -> tuple[str, Sequence[Argument]]:
    """The header in upper case, such as `:SOUR:VOLT?` or `*RST`, and the arguments."""
    _check_characters(command)
    if not (found := _COMMAND.fullmatch(command)):
        raise ScpiError(-102)
    texts = _split_arguments(found[2]) if found[2] else []
    return found[1].upper(), [_with_block(text, blocks) for text in texts] if blocks else texts


def _with_block(text: str, blocks: Sequence[bytes | ScpiError]) -> Argument:
    if not _BLOCK_NUMBER.search(re.sub(STRING, '""', text)):
        return text
    if not (found := _BLOCK_NUMBER.fullmatch(text)):
        raise ScpiError(-161)  # Something stands beside it, as when its length was given too short.
    if isinstance(block := blocks[int(found[1])], ScpiError):
        raise ScpiError(block.code)
    return block


def arguments(text: str) -> list[str]:
    _check_characters(text)
    return _split_arguments(text) if text else []


def _split_arguments(text: str) -> list[str]:
    if not all(pieces := _split(text, ",")):
        raise ScpiError(-102)
    return pieces


def forms(mnemonic: str) -> tuple[str, str]:
    """`VOLTage` is `VOLT` or `VOLTAGE`, and nothing between."""
    return re.sub("[a-z]", "", mnemonic) or mnemonic.upper(), mnemonic.upper()


class Header:
    """A pattern such as `[SOURce{channel}]:VOLTage[:LEVel]?`. Brackets mark what may be left out.

    `{channel}` stands for any numeric suffix, and `[1]` or `2` for that one alone. One that is left out is 1.
    """

    def __init__(self, pattern: str) -> None:
        nodes = list(_NODE.finditer(pattern))
        if "".join(node[0] for node in nodes) != pattern.removesuffix("?") or not nodes:
            raise ValueError(f"{pattern!r} is not a SCPI header, such as '[SOURce]:VOLTage[:LEVel]?'")
        self._suffixes = [node[3].strip("[{}]") for node in nodes if node[3]]
        self.names = [suffix for suffix in self._suffixes if not suffix.isdecimal()]
        regex = ""
        for optional, mnemonic, suffix in (node.groups() for node in nodes):
            names = "|".join(map(re.escape, forms(mnemonic)))
            colon = "" if mnemonic.startswith("*") else ":"
            regex += f"(?:{colon}(?:{names}){'([0-9]{0,99})' if suffix else ''}){'?' if optional else ''}"
        self._regex = regex + (r"\?" if pattern.endswith("?") else "")

    def match(self, header: str) -> dict[str, int] | Literal[False] | None:
        """The named suffixes. None for another header, and False for this one with a wrong suffix."""
        if not (found := re.fullmatch(self._regex, header)):
            return None
        named = {}
        for suffix, digits in zip(self._suffixes, found.groups(), strict=True):
            if not suffix.isdecimal():
                named[suffix] = int(digits or 1)
            elif int(suffix) != int(digits or 1):
                return False
        return named
