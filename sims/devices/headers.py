"""Recognises a SCPI header whether or not its optional nodes are written, as in `OUTP` and `OUTP:STAT`.

Every header here is in its short form, in upper case, with no leading colon. A query keeps its `?`.
"""

import re
from functools import lru_cache

_OPTIONAL_NODES = {
    "VOLT|CURR|POW|RES": "DC|LEV|IMM|AMPL",
    "OUTP|INP|AVER|DISP|AZER|SYNC|FILT|LPAS|CORR|SMO|NULL|MARK": "STAT",
    "MEAS|FETC|READ": "SCAL",
    "FREQ": "CW|FIX",
    "FUNC": "SHAP|ON",
    "RANG": "UPP",
    "PROT": "LEV",
    "PHAS": "ADJ",
    "FORM": "DATA",
    "DISP": "WIND",
    "BAND|BWID": "RES",
    "TRIG|ARM": "SEQ",
    "INIT": "IMM",
    "ERR|QUE": "NEXT",
    "OPER|QUES": "EVEN",
}
"""The nodes that may be left out, keyed by the node that they follow.

After any other node they are part of the meaning: `CURR:PROT:STAT` is a switch, and `CURR:PROT` is a level.
"""
_PATTERNS = [
    re.compile(rf"\b((?:{parent})\d*)(?::(?:{optional}))+\b")
    for parent, optional in reversed(_OPTIONAL_NODES.items())  # DISP:WIND:STAT loses WIND first.
]
_DEFAULT_SUFFIX = re.compile(r"(?<=[A-Z]{3})1\b")
_ROOTS = ("SOUR", "SENS")
"""An instrument lets a client leave out one of these two root nodes. Instruments differ in which."""
_LONGEST_HEADER = 200


class AmbiguousHeader(Exception):
    """A header could stand for either of two others, which are the exception's arguments."""


def without_optional_nodes(header: str) -> str:
    """The header without its optional nodes, and without any numeric suffix of 1. Its root stays."""
    header = _DEFAULT_SUFFIX.sub("", header)
    for pattern in _PATTERNS:
        header = pattern.sub(r"\1", header)
    return header


@lru_cache(maxsize=256)
def _root_and_rest(header: str) -> tuple[str, str]:
    """Split a header into its root (SOUR, SENS or empty) and the rest, without optional nodes."""
    header = without_optional_nodes(header)
    root, _, rest = header.partition(":")
    return (root, rest) if root in _ROOTS and rest else ("", header)


class Headers:
    """The headers that a device knows."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._spellings: dict[tuple[str, str], list[str]] = {}
        """The known headers, by their root and the rest."""
        self._given_roots: dict[str, str] = {}
        """For a header that is known without a root, the root that the client has put before it."""

    def __len__(self) -> int:
        return len(self._known)

    def add(self, header: str) -> None:
        if header not in self._known and len(header) <= _LONGEST_HEADER:
            self._known.add(header)
            self._spellings.setdefault(_root_and_rest(header), []).append(header)

    def add_switch(self, header: str) -> None:
        """Let a known header that turns something on and off also be written with `:STAT` at its end."""
        longer = header.removesuffix("?") + (":STAT?" if header.endswith("?") else ":STAT")
        self._spellings.setdefault(_root_and_rest(longer), [header])

    def meanings(self, header: str) -> list[str]:
        """The known headers for which `header` could stand."""
        if header in self._known:
            return [header]
        if len(header) > _LONGEST_HEADER:
            return []
        root, rest = _root_and_rest(header)
        if same_root := self._spellings.get((root, rest)):
            return same_root
        other_roots = [""] if root else _ROOTS
        return [known for other in other_roots for known in self._spellings.get((other, rest), ())]

    def resolve(self, header: str) -> str | None:
        """The known header for which `header` stands, or None. Raise `AmbiguousHeader` if several fit."""
        meanings = self.meanings(header)
        if not meanings:
            return None
        if len(meanings) > 1:
            raise AmbiguousHeader(*meanings[:2])
        if meanings[0] != header:
            root, rest = _root_and_rest(header)
            known_root, _ = _root_and_rest(meanings[0])
            if root and not known_root and self._given_roots.setdefault(rest.rstrip("?"), root) != root:
                raise AmbiguousHeader(*(f"{each}:{rest}" for each in _ROOTS))
        return meanings[0]
