"""The rows and columns of a switch matrix's cards, and which of them the closed relays join."""

from collections.abc import Iterable

CARDS = 5
_ROWS = 6
_COLUMNS = 8
RELAYS = [100 * card + number for card in range(1, CARDS + 1) for number in range(1, _ROWS * _COLUMNS + 1)]
"""Each relay's number is its card's slot, followed by two digits that count its crosspoint, row by row."""


def _name(card: int, line: str) -> str:
    return line if card == 1 else f"card{card}_{line}"


def lines_of(card: int) -> list[str]:
    """The names of a card's rows and columns."""
    rows = [_name(card, f"r{row + 1}") for row in range(_ROWS)]
    return rows + [_name(card, f"c{column + 1}") for column in range(_COLUMNS)]


def _ends_of(relay: int) -> tuple[str, str]:
    """The row and the column that a relay joins."""
    card, number = divmod(relay, 100)
    row, column = divmod(number - 1, _COLUMNS)
    return _name(card, f"r{row + 1}"), _name(card, f"c{column + 1}")


def nets(relays: Iterable[int]) -> dict[str, set[str]]:
    """Map each row or column that a closed relay touches to its net: itself and every line joined to it."""
    net_of: dict[str, set[str]] = {}
    for row, column in map(_ends_of, relays):
        joined = net_of.get(row, {row}) | net_of.get(column, {column})
        net_of.update(dict.fromkeys(joined, joined))
    return net_of
