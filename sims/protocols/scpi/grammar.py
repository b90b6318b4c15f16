"""Parses SCPI's syntax: splits a line into commands, and a command into its arguments."""

import re
from collections.abc import Iterator, Sequence

from sims.protocols.scpi.status import ScpiError
from virtual_bus.scpi_blocks import BLOCK_BYTES, find_blocks
from virtual_bus.system.buffers import copy_of

Argument = str | bytes
"""An argument's text as it was written, or the contents of a block."""
Blocks = Sequence[bytes | ScpiError]
"""The blocks of a line: the contents of each, or what is wrong with it."""

STRING = r"""(?:"[^"]*+")++|(?:'[^']*+')++"""
HEADER = re.compile(r"(?:\[:?[A-Za-z]\w*+:?]|:?[A-Za-z]\w*+)++", re.ASCII)
"""Matches one of a value's choices if it is written like a header, such as `VOLTage[:DC]`."""

_WHITE_SPACE = bytes(range(0x21)).replace(b"\n", b"").decode()
"""IEEE 488.2 (7.4.1.2) counts each control character but the newline as white space."""
_BLOCK_NUMBER = re.compile(r"(?:^|[ \t,])#0(\d+)")
"""What `cut_blocks` leaves in the place of a block."""
_ALL_STRINGS_CLOSED = re.compile(rf"""(?:{STRING}|\([^()]*+\)|[^"'])*+""")
_PIECE = {
    mark: re.compile(rf"""(?:^|{mark})((?:{STRING}|\([^()]*+\)|["'].*|[^{mark}])*+)""") for mark in ";,"
}
"""For each separator, a pattern for the text up to the next separator.

A string that is never closed takes the rest of the line.
"""
_COMMAND = re.compile(
    r"(?:\*[A-Z]+\??|:?[A-Z]\w*(?::[A-Z]\w*)*\??)(?:\s+(?P<arguments>.*))?",
    re.IGNORECASE | re.ASCII | re.DOTALL,
)


def _split(text: str, separator: str) -> list[str]:
    """Split at each separator that is outside strings and parentheses."""
    if separator not in text:
        return [text.strip(_WHITE_SPACE)]
    return [piece.strip(_WHITE_SPACE) for piece in _PIECE[separator].findall(text)]


def _check_characters(text: str) -> None:
    """Refuse an unclosed string or an invalid character.

    Printable ASCII and tabs are valid anywhere. A newline is valid only inside a string.
    """
    if '"' in text or "'" in text:
        if not _ALL_STRINGS_CLOSED.fullmatch(text):
            raise ScpiError(-151)  # Invalid string data.
        text = re.sub(STRING, lambda string: string[0].replace("\n", " "), text)
    if not (text.isascii() and text.replace("\t", " ").isprintable()):
        raise ScpiError(-101)  # Invalid character.


def cut_blocks(line: bytes) -> tuple[bytes, Blocks]:
    """Return the line with each block replaced by `#0` and the block's index, and the list of blocks."""
    pieces: list[bytes] = []
    blocks: list[bytes | ScpiError] = []
    copied = total = 0
    for block in find_blocks(line):
        pieces += [line[copied : block.header], b"#0%d " % len(blocks)]
        total += block.stop - block.start
        if total > BLOCK_BYTES:
            blocks.append(ScpiError(-223))  # Too much data.
        elif block.stop > len(line):
            blocks.append(ScpiError(-161))  # Invalid block data.
        else:
            blocks.append(copy_of(memoryview(line)[block.start : block.stop]))
        copied = block.stop
    return b"".join([*pieces, line[copied:]]), blocks


def commands(line: bytes) -> Iterator[list[str]]:
    """Yield, for each command of a line, a list of the spellings to try.

    The first spelling starts at the root, so the second command of `SOUR:VOLT 5;CURR 1` is `:SOUR:CURR 1`.
    A command that is not SCPI, such as `SP=12`, also has the spelling in which it was written.
    """
    path = ""
    for text in filter(None, _split(line.decode(errors="surrogateescape"), ";")):
        rooted = text if text.startswith((":", "*")) else f"{path}:{text}"
        yield [rooted] if _COMMAND.fullmatch(text) else [rooted, text]
        if not text.startswith("*"):  # A common command leaves the path alone.
            path = rooted.split()[0].rpartition(":")[0]


def arguments(text: str, blocks: Blocks = ()) -> Sequence[Argument]:
    """The arguments in the text that follows a header."""
    if not text:
        return []
    _check_characters(text)
    pieces = _split(text, ",")
    if not all(pieces):
        raise ScpiError(-102)  # Syntax error.
    return [_with_block(piece, blocks) for piece in pieces] if blocks else pieces


def parse_arguments(command: str, blocks: Blocks) -> Sequence[Argument]:
    """Check the syntax of a whole command, and give its arguments."""
    _check_characters(command)
    found = _COMMAND.fullmatch(command)
    if not found:
        raise ScpiError(-102)  # Syntax error.
    return arguments(found["arguments"] or "", blocks)


def refuse_blocks(command: str, blocks: Blocks) -> None:
    if blocks and any(isinstance(argument, bytes) for argument in parse_arguments(command, blocks)):
        raise ScpiError(-168)  # Block data not allowed.


def _with_block(text: str, blocks: Blocks) -> Argument:
    """The block that an argument stands for, or else its text."""
    if not _BLOCK_NUMBER.search(re.sub(STRING, '""', text)):
        return text
    if not (found := _BLOCK_NUMBER.fullmatch(text)):
        raise ScpiError(-161)  # Text stands beside the block, as when its length was given too short.
    if isinstance(block := blocks[int(found[1])], ScpiError):
        raise ScpiError(block.code)
    return block


def forms(mnemonic: str) -> tuple[str, str]:
    """The short form and the long form: `VOLTage` is `VOLT` or `VOLTAGE`, and nothing between."""
    return re.sub("[a-z]", "", mnemonic) or mnemonic.upper(), mnemonic.upper()
