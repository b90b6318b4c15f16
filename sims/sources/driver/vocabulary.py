"""Tells a command that a driver might send from one that is foreign to it, or that is misspelt.

A driver may put its commands together as it runs, so headers are judged word by word.
"""

import re
from collections.abc import Iterable

from sims.devices.headers import Headers
from sims.devices.memory import short_form

_KEYWORDS = (
    "AMPLITUDE AVERAGE CHANNEL CONFIGURE CURRENT DELAY DISPLAY ENABLE FREQUENCY FUNCTION IMMEDIATE INITIATE"
    " INPUT LEVEL LIMIT MEASURE OFFSET OUTPUT PHASE POWER PROTECTION RANGE RESISTANCE SENSE SOURCE STATE"
    " SYSTEM TEMPERATURE TRIGGER VOLTAGE"
)
"""The long forms of SCPI's commonest keywords. A driver often has only their short forms."""
_SHORT_KEYWORDS = ("CURR", "FREQ", "MEAS", "OUTP", "SOUR", "VOLT")
"""The short forms in which a swap of letters makes no other command, as it makes PORT from PROT."""
_WORD = re.compile("[A-Z]+")
_HEADER = re.compile(r"[\s:]*([^\s;]{0,200})")


def _swaps_in(word: str) -> set[str]:
    """What a word becomes if two neighbouring letters change places."""
    swaps = {word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(len(word) - 1)}
    return swaps - {word}


def _slips_in(keyword: str) -> set[str]:
    """What a long form becomes if a letter is left out or doubled, or if two change places.

    A wrong letter is not among the slips, since it often makes another word, as LOWER from POWER.
    """
    slips = _swaps_in(keyword)
    for at in range(1, len(keyword) - 1):
        slips |= {keyword[:at] + keyword[at + 1 :], keyword[: at + 1] + keyword[at:]}
    # Some instruments take a keyword that is cut off anywhere. Others have commands such as RNGE and DLAY.
    return {slip for slip in slips if len(slip) > 4 and not keyword.startswith(slip)}


_MEANT = {
    **{slip: keyword for keyword in _KEYWORDS.split() for slip in _slips_in(keyword)},
    **{slip: keyword for keyword in _SHORT_KEYWORDS for slip in _swaps_in(keyword)},
}
"""The keyword that each misspelling stands for."""


def words_in(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in _WORD.findall(text.upper())}


def _header_of(command: str) -> str:
    found = _HEADER.match(command)
    assert found  # The pattern takes any text.
    return found[1].upper()


class Vocabulary:
    def __init__(self, words: set[str], headers: Headers) -> None:
        self._misspellings = _MEANT.keys() - words
        self._short_words = set(map(short_form, words))
        self._headers = headers

    def correction(self, command: str) -> str | None:
        """The header that is meant, if a command has a misspelling of a header that the device knows."""
        header = _header_of(command)
        if self._misspellings.isdisjoint(_WORD.findall(header)):
            return None
        meant = _WORD.sub(lambda word: _MEANT[word[0]] if word[0] in self._misspellings else word[0], header)
        short = short_form(meant).removesuffix("?")
        return meant if self._headers.meanings(short) or self._headers.meanings(f"{short}?") else None

    def is_foreign(self, command: str) -> bool:
        """Whether a command's header has a word that is nowhere in the driver."""
        header = short_form(_header_of(command))
        return not header.startswith("*") and not self._short_words.issuperset(_WORD.findall(header))
