"""Works out what a table's unused columns could be, from their headings and their cells.

Nothing here chooses a column. It finds every candidate, so that a message can offer the user the choice.
"""

import re
import shlex
from collections.abc import Iterator

from sims.files.sheet import Sheet
from sims.pipetting.worklist.transfers import SIDES
from virtual_bus.errors import quote

_SIDE_WORDS = {
    "source": re.compile(r"\b(source|src|from\b|origin|parent|mother)"),
    "destination": re.compile(r"\b(dest|dst|target|to\b|final|child|daughter)"),
}
# The look-behind keeps the word "template" from matching as "plate".
_LABWARE = re.compile(r"(?<!tem)plate|rack|deck|slot|labware|container|carrier|reservoir|trough|\b(tray|box)")
_LOCATION = re.compile(r"deck|slot|\b(loc|location|pos|position|site)\b")
_ABOUT_LABWARE = re.compile(
    r"\b(type|format|vol|volume|height|offset|row|col|column|tips?|conc\w*|well (number|no|index))\b"
)
"""A heading with one of these words gives a property of a plate, and does not identify the plate."""
_VOLUME = re.compile(r"vol|amount|\b(amt|qty|quantity)\b")
_NOT_MOVED = re.compile(
    r"\b(mix\w*|air\w*|total|tot|initial|start\w*|final|dead|current|remaining|conc\w*"
    r"|available|well vol\w*)\b"
)
"""A heading with one of these words gives some other quantity than a volume to transfer."""
_DILUENT = re.compile(r"dilu|water|buffer|\bh o\b")  # `words_of` turns H2O into "h o".
_LIQUID = re.compile(
    rf"{_DILUENT.pattern}|\b(media|medium|reagent|solvent|dmso|pbs|te|backfill|mastermix|enzyme|primers?)\b"
)
_UNIT = re.compile(r"(?:(?<![a-z/])|(?<=vol)|(?<=volume))([umn])l(?![a-z/])")
"""Matches ul, ml or nl, alone or straight after "vol" or "volume", but not beside a slash, as in ng/ul."""
_SPELT_UNITS = {"micro": "ul", "milli": "ml", "nano": "nl"}
_OTHER_UNIT = re.compile(r"\b([munp]g|[munp]m|[munpf]?mol|p?l|lit(er|re)s?)\b")
"""Matches a unit of mass, molarity or amount of substance, or of volume other than uL, nL and mL."""
_IDENTIFIES = re.compile(
    r"\b(source|src|dest\w*|dst)\b.*\b(id|name|no|number|label|type|grid|pos|position|loc|location)\b"
)
"""A heading such as `Source ID`, which may identify the plate or only the sample in one well."""
_NOT_ZERO = re.compile(r"[0.,]*[1-9]")
_PLATE_NAME = re.compile(r".*(plate|rack).*", re.IGNORECASE)
_WELL = re.compile(r"(.*: ?)?[A-Za-z]{1,2}[0-9]{1,3}")


class UnusedColumns:
    """The columns of `sheet` that are neither in use (`at`) nor named by `--column ignore=` (`dismissed`).

    `at` gives the index of each column in use by its role, such as `source_well`. The column whose role is
    just `source` or `destination` may hold a whole address, such as `plate:A1`.
    """

    def __init__(self, sheet: Sheet, at: dict[str, int], dismissed: set[int]) -> None:
        self._sheet, self._at = sheet, at
        taken = dismissed | set(at.values())
        self._words = {
            index: words_of(heading)
            for index, heading in enumerate(sheet.headings)
            if heading and index not in taken
        }

    def wells(self, side: str) -> list[str]:
        """Return the headings that could be this side's wells. Headings that name the side are preferred."""
        found = [index for index in self._words if side in self._sides(index) and self._holds_wells(index)]
        named = [index for index in found if self._sides(index) == [side]]
        return [self._sheet.headings[index] for index in named or found]

    def volumes(self) -> list[str]:
        """Return the headings that could be the volume to transfer. Headings of diluents come last."""
        headings = self._sheet.headings
        found = [
            index
            for index, words in self._words.items()
            if is_volume(headings[index]) and not _NOT_MOVED.search(words)
        ]
        found.sort(key=lambda index: bool(_DILUENT.search(self._words[index])))
        return [headings[index] for index in found]

    def second_liquids(self) -> Iterator[str]:
        """Yield a cause of refusal for each column with the volumes of a liquid that a run would leave out.

        Its heading names a liquid, or is that of the volume in use but for a number, as in `Volume 2 (uL)`.
        Any other volume may only describe a well or a sample.
        """
        used = self._sheet.headings[self._at["volume_uL"]]
        volumes = self.volumes()
        for index, words in self._words.items():
            heading = self._sheet.headings[index]
            is_moved = _LIQUID.search(words) or words.split() == words_of(used).split()
            if heading in volumes and is_moved and any(map(_NOT_ZERO.match, self._cells(index))):
                name = f"volume_{unit_in(heading) or 'uL'}"
                yield (
                    f"the column {quote(heading)} holds volumes too, but a run moves only one column; "
                    f"add {column_flag('ignore', heading)} to run {quote(used)} without them, "
                    f"or choose them with {column_flag(name, heading)}"
                )

    def labware_flags(self, side: str) -> list[str]:
        """Return a `--column` flag for each column that could give this side's labware."""
        return [
            self._labware_flag(side, index) for index in self._labware_columns() if side in self._sides(index)
        ]

    def plates_told_apart(self) -> Iterator[str]:
        """Yield a cause of refusal for each column that shows two plates where the used columns show one."""
        labware_columns = set(self._labware_columns())
        for index, words in self._words.items():
            sides = self._sides(index)
            if all(map(self._names_labware, sides)) and (len(sides) > 1 or index not in labware_columns):
                continue  # The column describes a sample, or a third plate that the sample came from.
            if index in labware_columns:
                clashes = [self._clash(side, index) for side in sides]
            elif len(sides) == 1 and _IDENTIFIES.search(words) and self._has_well_column(sides[0]):
                # If the column has two values for the same well, it identifies plates and not samples.
                clashes = [self._clash(sides[0], index, within_a_well=True)]
            else:
                continue
            if all(clashes):
                heading = self._sheet.headings[index]
                flags = " or ".join(self._labware_flag(side, index) for side in sides)
                yield (
                    f"the column {quote(heading)} is not used, but it tells two plates apart: {clashes[0]}; "
                    f"add {flags}, or {column_flag('ignore', heading)} if they are one"
                )

    def wells_told_apart(self) -> Iterator[str]:
        """Yield a cause of refusal for each unused column whose wells vary, on a side with no well column.

        On such a side, `--source` or `--destination` gives every row the same well.
        """
        for side in SIDES:
            if self._has_well_column(side):
                continue
            for index in self._words:
                if (
                    self._sides(index) == [side]
                    and self._holds_wells(index)
                    and (clash := self._clash(side, index))
                ):
                    heading = self._sheet.headings[index]
                    yield (
                        f"the column {quote(heading)} is not used, but it tells two wells apart: {clash}; "
                        f"add {column_flag(f'{side}_well', heading)}, "
                        f"or {column_flag('ignore', heading)} to use the well of --{side} for all"
                    )

    def _labware_columns(self) -> Iterator[int]:
        """Yield the index of each column that could say which labware a row uses."""
        for index, words in self._words.items():
            if _ABOUT_LABWARE.search(words):
                continue
            # Skip a column of wells, but only if its heading suggests wells too. The cells alone cannot
            # show that, since P1 may be a plate and D1 a slot.
            may_be_wells = re.search(r"\b(wells?|tubes?|loc|location|pos|position)\b", words)
            if may_be_wells and "deck" not in words and self._holds_wells(index):
                continue
            has_side = len(self._sides(index)) == 1
            is_plate_barcode = words.strip() == "barcode" and not self._has_one_value_per_well(index)
            if _LABWARE.search(words) or is_plate_barcode or (has_side and self._could_be_labware(index)):
                yield index

    def _has_well_column(self, side: str) -> bool:
        return side in self._at or f"{side}_well" in self._at

    def _has_one_value_per_well(self, index: int) -> bool:
        """Whether a column's values pair off with the wells of one side, as the barcodes of samples do.

        The answer is no if a source well has two values, since a well can hold only one sample.
        """
        if self._has_well_column("source") and self._clash("source", index, within_a_well=True):
            return False
        for side in SIDES:
            pairs = {pair for pair in zip(self._cells(index), self._wells(side), strict=True) if pair[0]}
            if len(pairs) == len({cell for cell, _ in pairs}) == len({well for _, well in pairs}):
                return True
        return False

    def _wells(self, side: str) -> Iterator[str]:
        """Yield, for each row, the text that says which well it uses on this side."""
        columns = self._cells(self._at.get(side)), self._cells(self._at.get(f"{side}_well"))
        for whole, well in zip(*columns, strict=True):
            yield f"{whole}:{well}".lower()

    def _could_be_labware(self, index: int) -> bool:
        """Whether a column that names only a side, such as `Source Location`, could hold labware."""
        words = self._words[index]
        return bool(_LOCATION.search(words)) or "barcode" in words or self._mostly(index, _PLATE_NAME)

    def _labware_flag(self, side: str, index: int) -> str:
        part = "slot" if re.search("deck|slot", self._words[index]) else "labware"
        return column_flag(f"{side}_{part}", self._sheet.headings[index])

    def _sides(self, index: int) -> list[str]:
        """Return the side that a column's heading names, or both sides if it names neither."""
        return [side for side in SIDES if _SIDE_WORDS[side].search(self._words[index])] or list(SIDES)

    def _holds_wells(self, index: int) -> bool:
        return self._mostly(index, _WELL)

    def _mostly(self, index: int, pattern: re.Pattern[str]) -> bool:
        """Whether more than half of a column's filled cells match `pattern`."""
        cells = list(filter(None, self._cells(index)))
        matching = [cell for cell in cells if pattern.fullmatch(cell)]
        return len(matching) > len(cells) / 2

    def _names_labware(self, side: str) -> bool:
        """Whether the columns in use identify this side's plates.

        With a slot column they do not, because a slot may hold several plates in turn.
        """
        return f"{side}_slot" not in self._at and any(any(each) for each in self._labware(side))

    def _labware(self, side: str) -> Iterator[tuple[str, ...]]:
        """Yield, for each row, the labware's name and the slot that the columns in use give this side."""
        columns = [self._cells(self._at.get(side + part)) for part in ("", "_labware", "_slot", "_well")]
        for whole, labware, slot, well in zip(*columns, strict=True):
            address = whole if ":" in whole or not well else well
            # The name is the part of an address before its colon, or else the labware column. Failing both, a
            # column such as `source` holds the name if another column holds the well.
            named = address.rpartition(":")[0] or labware or (whole if well else "")
            yield named.lower(), slot

    def _clash(self, side: str, index: int, *, within_a_well: bool = False) -> str:
        """Describe two rows that have the same labware but differ in the column `index`, or return "".

        With `within_a_well`, the two rows must have the same well too.
        """
        first: dict[tuple[str, ...], tuple[int, str]] = {}
        rows = zip(self._sheet.rows, self._labware(side), self._wells(side), self._cells(index), strict=True)
        for (row, _), labware, well, cell in rows:
            if cell:
                place = (*labware, well) if within_a_well else labware
                other_row, other = first.setdefault(place, (row, cell))
                if other.lower() != cell.lower():
                    return f"row {other_row} has {quote(other)}, and row {row} has {quote(cell)}"
        return ""

    def _cells(self, index: int | None) -> Iterator[str]:
        for _, cells in self._sheet.rows:
            yield cells[index] if index is not None and index < len(cells) else ""


def words_of(heading: str) -> str:
    """Split a heading into lower-case words and drop its digits: `SourcePlate_1` gives `source plate `."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_0-9]+", " ", heading).lower()


def unit_in(heading: str) -> str:
    """Return the unit of volume in a heading, or "". The unit of a concentration or a rate does not count."""
    # Write `ng per ul` and `ng_ul` as `ng/ul`, which `_UNIT` does not match.
    text = re.sub(r"\s*(/|\bper\b)\s*|(?<=[munp]g)[ _](per_)?", "/", heading.casefold().replace("μ", "u"))
    text = re.sub(r"(micro|milli|nano)lit(?:er|re)s?", lambda spelt: _SPELT_UNITS[spelt[1]], text)
    found = _UNIT.search(text)
    return f"{found[1]}L" if found else ""


def is_volume(heading: str) -> bool:
    """Whether a heading suggests a volume in uL, nL or mL."""
    if unit_in(heading):
        return True
    words = words_of(heading.casefold().replace("μ", "u"))
    return bool(_VOLUME.search(words)) and not _OTHER_UNIT.search(words)


def column_flag(name: str, heading: str) -> str:
    """Write the flag `--column NAME=HEADING`, quoted for a shell."""
    return f"--column {name}={shlex.quote(' '.join(heading.split()))}"
