"""The patterns that tell which entry of a command table a command is meant for.

There are two notations, and both compile to a regular expression for a whole command:

    [SOURce{channel}]:VOLTage[:LEVel]?      a header, as an instrument's manual writes it
    SP={value} C                            plain text, as a descriptor gives it, which need not be SCPI
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sims.protocols.scpi.grammar import forms

_NODE = re.compile(
    r"""
    (?P<optional> \[ )? :?
    (?P<mnemonic> \*? [A-Za-z] (?:\d*[A-Za-z_])*+ )
    (?P<suffix> \d+ | \[1] | \{\w+} | \[\{\w+}] )?
    :? (?(optional) ] )
    """,
    re.ASCII | re.VERBOSE,
)
_SUFFIX_DIGITS = "([0-9]{0,99})"
_PIECE_OF_TEXT = re.compile(r"(?P<value> \{value}$|\{value})|(?P<mnemonic>\b[A-Z]+[a-z]+)|.")
_TEXT_ARGUMENTS = r"(?:\s(.*))?"


class Match(NamedTuple):
    suffixes: dict[str, int]
    """The numbers that the command gives for named suffixes, such as `{channel}`."""
    has_wrong_suffix: bool
    """Whether the command's suffix differs from a fixed suffix, as `INP3` does from `INPut2`."""
    arguments: str | None


@dataclass(frozen=True)
class Pattern:
    text: str
    """The pattern as it was declared."""
    is_header: bool
    expression: str
    """A regular expression with a group for each suffix, and then one for the arguments."""
    suffixes: Sequence[str] = ()
    """The name of each numeric suffix, or its number if that is fixed."""

    @property
    def suffix_names(self) -> list[str]:
        return [suffix for suffix in self.suffixes if not suffix.isdecimal()]

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        """The expression, compiled on first use so that a model with many commands imports quickly."""
        return re.compile(self.expression, re.DOTALL)

    def match(self, command: str) -> Match | None:
        """Match one command, written from the root, such as `:SOUR2:VOLT 5`."""
        found = self._compiled.fullmatch(command)
        if not found:
            return None
        named = {}
        has_wrong_suffix = False
        for group, suffix in enumerate(self.suffixes, 1):
            digits = found[group]
            number = int(digits) if digits else 1
            if not suffix.isdecimal():
                named[suffix] = number
            elif number != int(suffix):
                has_wrong_suffix = True
        return Match(named, has_wrong_suffix, found[len(self.suffixes) + 1])

    def takes_header(self, header: str) -> bool:
        """Whether this pattern matches a header such as `:ABOR`, ignoring the values of numeric suffixes."""
        is_same_kind = self.is_header and self.text.endswith("?") == header.endswith("?")
        return is_same_kind and self.match(header) is not None


def header_pattern(text: str) -> Pattern:
    """A header such as `[SOURce{channel}]:VOLTage[:LEVel]?`. Brackets mark what may be left out.

    `{channel}` stands for any numeric suffix, and `[1]` or `2` for only that number. An omitted suffix is 1.
    """
    nodes = list(_NODE.finditer(text))
    if not nodes or "".join(node[0] for node in nodes) != text.removesuffix("?"):
        raise ValueError(f"{text!r} is not a SCPI header, such as '[SOURce]:VOLTage[:LEVel]?'")
    header = "".join(map(_node_expression, nodes))
    if text.endswith("?"):
        header += r"\?"
    return Pattern(
        text,
        is_header=True,
        expression=rf"(?ai){header}(?:[ \t]+(.*))?",
        suffixes=[node["suffix"].strip("[{}]") for node in nodes if node["suffix"]],
    )


def _node_expression(node: re.Match[str]) -> str:
    expression = _either_form(node["mnemonic"])
    if not node["mnemonic"].startswith("*"):
        expression = f":{expression}"
    if node["suffix"]:
        expression += _SUFFIX_DIGITS
    return f"(?:{expression})?" if node["optional"] else expression


def text_pattern(text: str, *, exact: bool) -> Pattern:
    """Plain text such as `MEAS? (@1)` or `V1={value}`.

    Unless `exact` is true, `VOLTage` may also be `VOLT` or `voltage`, as on any instrument.
    """

    def expression_for(piece: re.Match[str]) -> str:
        if piece["value"]:
            return _TEXT_ARGUMENTS if piece[0].startswith(" ") else "(.*)"
        if piece["mnemonic"] and not exact:
            return _either_form(piece[0])
        return r"\s" if piece[0] == " " else re.escape(piece[0])

    command = text.strip().removeprefix(":")
    expression = ":?" + _PIECE_OF_TEXT.sub(expression_for, command)
    if "{value}" not in command:
        expression += _TEXT_ARGUMENTS if command.endswith("?") else "()"
    return Pattern(text, is_header=False, expression=expression if exact else f"(?i){expression}")


def _either_form(mnemonic: str) -> str:
    short, long = map(re.escape, forms(mnemonic))
    return short if short == long else f"(?:{short}|{long})"
