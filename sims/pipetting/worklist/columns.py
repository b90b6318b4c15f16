"""Finds a table's header and its columns.

A volume's unit is never guessed. It comes from the heading or from a `--column` flag, or it is nanolitres
because the table is an Echo picklist.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from enum import IntEnum
from typing import NamedTuple

from sims.files.sheet import Sheet, SheetError, heading_key
from sims.pipetting.worklist.transfers import SIDES, Reading
from sims.pipetting.worklist.unused_columns import UnusedColumns, column_flag, is_volume, unit_in, words_of
from virtual_bus.errors import quote, unknown

_UL = "(in)?(ul|microlit(er|re)s?)"
_VOLUME = "(transfer)?vol(ume)?(totransfer)?"
_SIDES = {"source": "(source|src|from)", "destination": "(destination|dest|dst|target|to)"}
_PARTS = {
    "": "",
    "_labware": "(labware|plate|rack|container)(name|id|label)?",
    "_slot": "(labware|plate)?((deck)?slot|deck(position|location)?)(name|number|no)?",
    "_well": "(plate)?well(s|id|name|position|location)?",
}
_HEIGHT = "height((above|from)(the)?(well)?bottom)?(in)?mm"
_RATE = "(flow)?rate(in)?ul(per)?s(ec)?"
_TIMES = "(times|cycles|count|reps|repetitions)?"

# Our name for each column, with a pattern that matches the `heading_key` of its other common headings.
_COLUMNS = {
    **{
        side + part: f"{one}{other}|{other}{one}"
        for side, one in _SIDES.items()
        for part, other in _PARTS.items()
    },
    "volume_uL": _VOLUME + _UL,
    "transfer_id": "",
    "tip_policy": "",
    "tip_type": "",
    "liquid_class": "",
    "aspiration_height_mm": f"(source|(source)?asp(irate|iration)?){_HEIGHT}",
    "dispense_height_mm": f"({_SIDES['destination']}|{_SIDES['destination']}?disp(ense|ensing)?){_HEIGHT}",
    "aspiration_rate_uL_s": f"asp(irate|iration)?{_RATE}",
    "dispense_rate_uL_s": f"disp(ense|ensing)?{_RATE}",
    "channel": "",
    "air_gap_uL": f"airgap(vol(ume)?)?{_UL}",
    "mix_before": f"mix(ing|es)?{_TIMES}before{_TIMES}|premix(cycles|reps)",
    "mix_after": f"mix(ing|es)?{_TIMES}after{_TIMES}|postmix(cycles|reps)",
    "mix_before_uL": f"mix(ing)?(vol(ume)?)?before(vol(ume)?)?{_UL}",
    "mix_after_uL": f"mix(ing)?(vol(ume)?)?after(vol(ume)?)?{_UL}",
    "mix_uL": f"mix(ing)?vol(ume)?{_UL}",
}
_ALIASES = re.compile("|".join(f"(?P<{name}>{other})" for name, other in _COLUMNS.items() if other))
_OWN = {heading_key(name): name for name in _COLUMNS}
_ONLY_BY_FLAG = {heading_key(name): name for name in ("volume_nL", "volume_mL", "ignore")}
_BARCODES = {f"{side}platebarcode": f"{side}_labware" for side in SIDES}
_OPTIONAL = [name for name in _COLUMNS if not name.startswith((*SIDES, "volume"))]

# The Echo is an acoustic liquid handler. Its worklists, called picklists, give volumes in nanolitres.
_ECHO_PLATE = re.compile("(source|destination)plate(name|barcode|type)")
_ECHO_VOLUME = re.compile("transfervolume((in)?nl)?|volume(in)?nl")
_MATTERS = re.compile(
    r"\b(pre|post)?(mix(es|ing)?|air|airgap|blow\w*|touch\w*|tips?|\w+tip|wet|rinse|wash|delay|pause|wait"
    r"|incubat\w+|offset|height|depth|rate|speed|vol|volume|disposal|excess|repeats?|reps|repetitions|cycles"
    r"|replicates|skip|enabled?|include|exclude|pipette|mount|diluent)\b"
)
"""An unused column whose heading has one of these words may change the outcome, so it gets a warning."""
_MOST_SHOWN = 40
_MOST_COLUMNS = 1000
_LOOKS_LIKE_DATA = re.compile(r"[-+.,0-9]+|(.*:)?[A-Za-z][0-9]+")
"""A number or a well."""


class _Rank(IntEnum):
    """Why a heading is taken for a column. If two headings claim the same column, the lower rank wins."""

    FLAG = 0
    OWN_NAME = 1
    ALIAS = 2
    BARCODE = 3


class Columns(NamedTuple):
    """Where a table's columns are, and what to tell the user about the columns that are not used."""

    at: dict[str, int]
    """The index of each column in use, by our name. The volume is under `volume_uL`, whatever its unit."""
    unit: str
    is_echo: bool
    ignored: list[str]
    warnings: list[str]
    other_volumes: list[int]
    """The unused columns that could be the volumes of other liquids."""


class Headings:
    """Finds the header row of a table, and then the columns in that row."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._chosen = [(_column_named(name), heading) for name, heading in reading.columns]

    def score_as_header(self, cells: list[str]) -> int:
        """Score how much a row looks like the header.

        What counts most is how many of source, destination and volume the row has, and then how many cells
        it fills. A source or a destination also counts if the command line gives it as `labware:well`.
        """
        if len(cells) > _MOST_COLUMNS:
            return 0
        names = {name for _, name, _ in self._claims(cells)}
        has = [bool(names & {side, f"{side}_well"}) or ":" in getattr(self.reading, side) for side in SIDES]
        has.append(any(name.startswith("volume") for name in names) or _echo_volume(cells) is not None)
        if all(has):
            return 10_000  # This beats any score below, since a row has at most `_MOST_COLUMNS` cells.
        words = [cell for cell in cells if cell]
        if any(map(_LOOKS_LIKE_DATA.fullmatch, words)):
            return 1 if names else 0
        if len(words) <= 1 and not names:
            return 0  # The row is a title.
        return len(words) + _MOST_COLUMNS * has.count(True)

    def columns(self, sheet: Sheet) -> Columns:
        try:
            return self._columns(sheet)
        except _BadHeader as cause:
            shown = [quote(heading) for heading in sheet.headings if heading]
            if len(shown) > _MOST_SHOWN:
                shown = [*shown[:_MOST_SHOWN], "..."]
            header = ", ".join(shown)
            raise SheetError(f"row {sheet.header_row}: the header is {header}\n{cause}") from None

    def _claims(self, headings: list[str]) -> Iterator[tuple[_Rank, str, int]]:
        """Yield the rank, our name for the column, and the index of each heading that is recognised."""
        for index, heading in enumerate(headings):
            key = heading_key(heading)
            if chosen := [name for name, given in self._chosen if _is_same(given, heading, headings)]:
                yield from ((_Rank.FLAG, name, index) for name in chosen)
            elif key in _OWN:
                yield _Rank.OWN_NAME, _OWN[key], index
            elif found := _ALIASES.fullmatch(key):
                yield _Rank.ALIAS, str(found.lastgroup), index
            elif key in _BARCODES:
                yield _Rank.BARCODE, _BARCODES[key], index

    def _columns(self, sheet: Sheet) -> Columns:
        headings = sheet.headings
        for name, given in self._chosen:
            if not any(_is_same(given, heading, headings) for heading in headings):
                raise _BadHeader(f"--column {name}: {unknown('heading', given, filter(None, headings))}")
        at: dict[str, int] = {}
        ranks: dict[str, _Rank] = {}
        unit = "uL"
        dismissed: set[int] = set()  # The columns of `--column ignore=HEADING`.
        outranked: dict[int, str] = {}  # The columns that lost to another, each with the reason.
        claims = sorted(self._claims(headings))
        # A side with a slot column may have two labware columns (a type and an ID), which is no conflict.
        beside_slots = {name.replace("_slot", "_labware") for _, name, _ in claims if name.endswith("_slot")}
        for rank, claimed, index in claims:
            name = "volume_uL" if claimed.startswith("volume") else claimed
            if name == "ignore":
                dismissed.add(index)
            elif name not in at:
                at[name], ranks[name] = index, rank
                if name == "volume_uL":
                    unit = _volume_unit(claimed, headings[index])
            elif name in beside_slots and rank is not _Rank.FLAG:
                continue
            elif rank == ranks[name] and index != at[name] and not _has_addresses(sheet, at, name):
                raise _BadHeader(
                    f"columns {at[name] + 1} and {index + 1} are both {name}; "
                    f"rename or delete one, or choose with {column_flag(name, headings[at[name]])} "
                    f"or {column_flag(name, headings[index])}"
                )
            elif rank is not _Rank.BARCODE:
                outranked[index] = f"{name} is taken from {quote(headings[at[name]])}"
        echo = _echo_volume(headings)
        if echo is not None and echo not in {*dismissed, *at.values()}:
            if "volume_uL" not in at:
                at["volume_uL"], unit = echo, "nL"
            elif ranks["volume_uL"] is not _Rank.FLAG:
                raise _BadHeader(
                    f"it has an Echo's volume and another; "
                    f"choose with {column_flag('volume_nL', headings[echo])} "
                    f"or {column_flag('volume_uL', headings[at['volume_uL']])}"
                )
        # A mixing volume is not used unless a column says how many times to mix.
        if not at.keys() & {"mix_before", "mix_after"}:
            at.pop("mix_uL", None)
        ignored = {index: each for index, each in enumerate(headings) if each and index not in at.values()}
        candidates = UnusedColumns(sheet, at, dismissed)
        causes = list(self._missing_columns(sheet, at, candidates))
        if not causes:
            causes = [*candidates.plates_told_apart(), *candidates.wells_told_apart()]
            if ranks.get("volume_uL") is not _Rank.FLAG:
                causes += candidates.second_liquids()
        if causes:
            raise _BadHeader("\n".join(causes))
        doubts = (
            (heading, outranked.get(index) or _why_it_may_matter(sheet, index, at))
            for index, heading in ignored.items()
            if index not in dismissed
        )
        warnings = [f"the column {quote(heading)} is ignored; {doubt}" for heading, doubt in doubts if doubt]
        is_echo = unit == "nL" and _has_echo_places(headings)
        others = [headings.index(each) for each in UnusedColumns(sheet, at, dismissed=set()).volumes()]
        return Columns(at, unit, is_echo, list(ignored.values()), warnings, others)

    def _missing_columns(self, sheet: Sheet, at: dict[str, int], unused: UnusedColumns) -> Iterator[str]:
        """Yield a cause of refusal for each required column that is missing, with the flags that mend it."""
        for side in SIDES:
            default, well = getattr(self.reading, side), f"{side}_well"
            if side in at or ":" in default:
                continue
            if well not in at:
                flags = " or ".join(
                    column_flag(well, heading) for heading in unused.wells(side) or ["HEADING"]
                )
                yield (
                    f"it has no column {side} or {well}; add {flags}, "
                    f"or --{side} LABWARE:WELL if it is always the same"
                )
            elif not (
                default
                or at.keys() & {f"{side}_labware", f"{side}_slot"}
                or _any_cell_has(sheet, at[well], ":")
            ):
                if flags := " or ".join(unused.labware_flags(side)):
                    remedy = f"{flags}, or --{side} LABWARE if it is always the same"
                else:
                    remedy = f"--{side} LABWARE, or {column_flag(f'{side}_labware', 'HEADING')}"
                yield f"it names no labware for {quote(sheet.headings[at[well]])}; add {remedy}"
        if "volume_uL" not in at:
            usual_unit = "nL" if _has_echo_places(sheet.headings) else "uL"
            yield _no_volume(unused.volumes() or ["HEADING"], usual_unit)


def _no_volume(headings: list[str], usual_unit: str) -> str:
    """Say that the table has no column of volumes, and offer a flag for each of `headings`."""
    flags = " or ".join(column_flag(f"volume_{unit_in(each) or usual_unit}", each) for each in headings)
    if all(map(unit_in, headings)):
        cause = f"it has no column volume_uL; add {flags}"
    else:
        others = " or ".join(f"volume_{unit}" for unit in ("uL", "nL", "mL") if unit != usual_unit)
        cause = (
            f"it has no column volume_uL, and a unit is never guessed; add {flags}, or the same with {others}"
        )
    return f"{cause}; a run moves the volumes of one column only" if len(headings) > 1 else cause


class _BadHeader(Exception):
    """Says what is wrong with a header, and what to add to the command line."""


def _column_named(name: str) -> str:
    """Return our name for the column that the NAME of `--column NAME=HEADING` means."""
    key = heading_key(name)
    if own := _OWN.get(key) or _ONLY_BY_FLAG.get(key):
        return own
    if found := _ALIASES.fullmatch(key):
        return str(found.lastgroup)
    # A plain `volume` is allowed, and takes its unit from the heading.
    if key == "volume":
        return key
    raise SheetError(f"--column: {unknown('column', name, [*_COLUMNS, *_ONLY_BY_FLAG.values()])}")


def _is_same(given: str, heading: str, headings: list[str]) -> bool:
    """Whether `given`, the heading in a `--column` flag, means `heading`.

    Case and punctuation are ignored, unless `given` is exactly one of the table's `headings`.
    """
    return given == heading or (given not in headings and heading_key(given) == heading_key(heading) != "")


def _volume_unit(name: str, heading: str) -> str:
    """Return the unit in a column's name, such as `volume_nL`, or in its heading. Refuse a mismatch."""
    given, written = name.partition("_")[2], unit_in(heading)
    if given and written and given != written:
        raise _BadHeader(
            f"{quote(heading)} is not in {given}; write {column_flag(f'volume_{written}', heading)}"
        )
    if not (given or written):
        raise _BadHeader(
            f"{quote(heading)} has no unit; write {column_flag('volume_uL', heading)} if it is in uL"
        )
    return given or written


def _has_echo_places(headings: list[str]) -> bool:
    """Whether the headings name wells and plates as an Echo picklist does, and name no slots."""
    keys = set(map(heading_key, headings))
    has_slots = any("slot" in key or "deck" in key for key in keys)
    return (
        {"sourcewell", "destinationwell"} <= keys and any(map(_ECHO_PLATE.fullmatch, keys)) and not has_slots
    )


def _echo_volume(headings: list[str]) -> int | None:
    """Return the index of an Echo picklist's volume, or None if the table is not such a picklist.

    The heading alone is not enough, since other tables write `Transfer Volume` and mean microlitres.
    """
    found = [index for index, heading in enumerate(headings) if _ECHO_VOLUME.fullmatch(heading_key(heading))]
    return found[0] if len(found) == 1 and _has_echo_places(headings) else None


def _why_it_may_matter(sheet: Sheet, index: int, at: dict[str, int]) -> str:
    """Return the warning for an unused column that looks misspelt or may change the outcome, or else ""."""
    heading = sheet.headings[index]
    words = words_of(heading)
    # Our heights are in mm above the bottom. A heading with another unit or origin is not a misspelling.
    measures_otherwise = re.search(r"%|percent|\btop\b|offset|\bcm\b|\bmin\b", heading.lower())
    absent = {heading_key(name): name for name in _OPTIONAL if name not in at and name != "mix_uL"}
    if not measures_otherwise and unit_in(heading) in ("", "uL"):
        for key in get_close_matches(heading_key(heading), absent, n=1, cutoff=0.66):
            return f'did you mean "{absent[key]}"?'
    # A column that holds only blanks, dashes and zeros asks for nothing, so it does not get this warning.
    if (_MATTERS.search(words) or is_volume(heading)) and _any_cell_has(sheet, index, "[^-0.,]"):
        ignore = column_flag("ignore", heading)
        return f"it may change the outcome, so give it a name with --column, or add {ignore}"
    return ""


def _has_addresses(sheet: Sheet, at: dict[str, int], name: str) -> bool:
    """Whether a column such as `source_well` is redundant, because `source` holds `labware:well`."""
    side, _, part = name.partition("_")
    return bool(part) and side in at and _any_cell_has(sheet, at[side], ":")


def _any_cell_has(sheet: Sheet, index: int, pattern: str) -> bool:
    return any(index < len(cells) and re.search(pattern, cells[index]) for _, cells in sheet.rows)
