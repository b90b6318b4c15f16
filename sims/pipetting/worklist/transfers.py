"""The types that every format of worklist is read into."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from sims.files.sheet import SheetError
from sims.pipetting.hazards import Hazard
from sims.pipetting.ledger import ZERO

SIDES = ("source", "destination")
_MOST_CAUSES = 20


class Reading(NamedTuple):
    """The command line's options for reading a worklist."""

    columns: Sequence[tuple[str, str]] = ()
    """From `--column`: pairs of our name for a column and its heading in the file."""
    source: str = ""
    destination: str = ""
    """From `--source` and `--destination`: `labware` or `labware:well`, for rows that name none."""
    encoding: str = "utf-8"
    keep_going: bool = False
    labware: Sequence[tuple[str, str]] = ()
    """From `--labware`: pairs of the worklist's name for some labware and the manifest's name for it."""
    trough_rows: Sequence[tuple[str, int]] = ()
    """From `--trough-rows`: pairs of a trough's name ("" for all troughs) and its positions per column."""
    sheet: str | None = None

    def refusal(self, causes: list[str]) -> SheetError:
        """Combine the causes into one error. A long list is cut short, unless `--keep-going` is set."""
        if not self.keep_going and len(causes) > _MOST_CAUSES:
            causes = [*causes[:_MOST_CAUSES], f"and {len(causes) - _MOST_CAUSES} more rows"]
        return SheetError("\n".join(causes))


class Place(NamedTuple):
    """A well as the worklist gives it. Any part may be empty."""

    labware: str = ""
    well: str = ""
    slot: str = ""
    positions: range = range(0)
    """Tecan's position numbers, given instead of `well`. Several positions mean one well of a trough."""

    def __str__(self) -> str:
        labware = f"slot {self.slot}" if self.slot else self.labware
        return ":".join(filter(None, (labware, str(self.positions[0]) if self.positions else self.well)))


class Transfer(NamedTuple):
    """One row of a worklist. A field's default applies when its cell is empty."""

    row: int
    source: Place
    destination: Place
    volume_uL: Decimal
    transfer_id: str = ""
    tip_policy: str = "new"
    tip_type: str = ""
    liquid_class: str = ""
    aspiration_height_mm: Decimal = ZERO
    dispense_height_mm: Decimal = ZERO
    aspiration_rate_uL_s: Decimal | None = None
    dispense_rate_uL_s: Decimal | None = None
    channel: Decimal | None = None
    air_gap_uL: Decimal = ZERO
    mix_before: int = 0
    """How many times the source is mixed. `mix_after` is the same for the destination."""
    mix_after: int = 0
    mix_before_uL: Decimal | None = None
    mix_after_uL: Decimal | None = None
    drawn_uL: Decimal | None = None
    """The volume aspirated, if it is not `volume_uL`, as when one aspiration feeds several dispenses."""


WASTE = Place("", "waste")


class Timer(NamedTuple):
    """A Tecan record that starts a timer or, if it has `wait_s`, waits until the timer reaches that time."""

    row: int
    name: str
    wait_s: float | None = None


class Worklist(NamedTuple):
    transfers: list[Transfer]
    warnings: list[tuple[int, Hazard]]
    """The warnings from reading the file, each with its row number."""
    reading: Reading
    read_as: str = ""
    """A description of the file's format, for the user. It is empty for a plain table."""
    ignored: Sequence[str] = ()
    """The headings of the columns that are not used."""
    is_acoustic: bool = False
    """Whether the worklist is for an acoustic dispenser, such as an Echo, which uses no tips."""
    is_tecan: bool = False
    slot_doubts: Mapping[str, str] = {}
    """The sides (source, destination) on which a labware name such as 1 may be a plate's number, not a slot.

    Each side maps to the advice that ends the error message if such a name is refused.
    """
    named_sides: Sequence[str] = ()
    """The sides whose labware column names a particular plate.

    On any other side, a name that comes with a slot gives only the type of the labware.
    """
    timers: Sequence[Timer] = ()
