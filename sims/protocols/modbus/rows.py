"""The options for reading a register map, and the rows that each step of the reading works on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from sims.protocols.modbus.notation import DataType, parse_table, parse_word_order
from virtual_bus.errors import BenchError, unknown
from virtual_bus.schema import Table

_NUMBERINGS = ("zero", "one", "modicon")
BY_ACCESS = "by-access"
"""The value of the option `table` under which each row's table is chosen for it.

The choice depends on whether the row is writable, and on whether it is a bool.
"""

logger = logging.getLogger("otdp_sim")


class Ambiguous(BenchError):
    """The map can be read in two ways, so all of it is refused. Any other error only skips its row."""


class Reading(Table):
    """The options of the model `modbus` that say how to read its map."""

    numbering: str | None = None
    table: str | int | None = None
    word_order: str | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    encoding: str = "utf-8"
    sheet: str | None = None
    int_bits: int | None = None
    lengths: str | None = None
    """Whether a column such as `Size` counts registers or bytes."""
    halves: str | None = None
    """Whether neighbouring rows such as `Power H` and `Power L` are joined into one value, or kept apart."""

    def check(self) -> None:
        for option, found, known in (
            ("numbering", self.numbering, _NUMBERINGS),
            ("int_bits", self.int_bits, (16, 32)),
            ("lengths", self.lengths, ("registers", "bytes")),
            ("halves", self.halves, ("joined", "apart")),
        ):
            if found is not None and found not in known:
                raise unknown(option, str(found), map(str, known))
        if self.word_order is not None:
            parse_word_order(self.word_order)
        if self.table not in (None, BY_ACCESS):
            parse_table(str(self.table))


@dataclass(eq=False)
class Row:
    """One row of a file or one entry of a list, on its way to becoming a register."""

    where: str
    """The file and the row's number, for messages."""
    keys: dict[str, Any]
    """The cells by their key. The steps of the reading turn them into the fields of a `Register`."""
    labels: list[str] = field(default_factory=list)
    """The row's cells in all the columns that hold a name."""
    access: str = ""
    written_address: str = ""
    written_type: str = ""
    type: DataType | None = None
    span: int | None = None
    """How many addresses the row covers, if it gives a range."""
    size: int | None = None
    """A length from a column that may count registers or bytes."""
    problem: str = ""
    """Why the row is skipped."""
    value_problem: str = ""
    """Why the row's power-on value is ignored."""

    @contextmanager
    def skipped_on_error(self) -> Iterator[None]:
        """Mark the row as skipped if the block raises BenchError. `Ambiguous` refuses the whole map."""
        try:
            yield
        except Ambiguous as error:
            raise BenchError(f"{self.where}: {error}") from None
        except BenchError as error:
            self.problem = str(error)


def usable(rows: list[Row]) -> list[Row]:
    """The rows that no step has skipped so far."""
    return [row for row in rows if not row.problem]
