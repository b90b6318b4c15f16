"""Matches a worklist's labware names and slots with the labware on the deck.

A label is a labware name or a slot, as the worklist writes it. A side is a row's source or its destination.
Two plates of the worklist are taken as the same labware only if a command-line flag says so.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress

from sims.files.sheet import SheetError, heading_key
from sims.pipetting.hazards import Hazard, Refused
from sims.pipetting.manifest import Manifest, Vessel, Waste
from sims.pipetting.slots import TRASH_SLOT, labware_in_slots
from sims.pipetting.worklist.transfers import SIDES, Worklist
from virtual_bus.errors import quote, unknown

_SLOT = re.compile(r"(?:slot[ _-]?)?(?:([0-9]{1,2})(?:\.0+)?|([a-d])([1-3]))", re.IGNORECASE)
_MOST_SHOWN = 12
"""The most `--labware` flags that `_remedy` advises in one message."""


class Labels:
    """The labware that each label of a worklist means. Creating it raises SheetError for an ambiguity."""

    def __init__(self, manifest: Manifest, worklist: Worklist) -> None:
        self._by_name: dict[str, Vessel | Waste] = {vessel.name: vessel for vessel in manifest.vessels}
        self._by_name |= {each.name: each for each in manifest.resources if isinstance(each, Waste)}
        self._waste = manifest.waste
        self._vessel_count = len(manifest.vessels)
        self._slots = labware_in_slots(manifest)
        self._worklist = worklist
        self._defaults = {side: getattr(worklist.reading, side).partition(":")[0].strip() for side in SIDES}
        self._first_rows: dict[str, dict[tuple[str, str], int]] = {side: {} for side in SIDES}
        """For each side, the first row that has each pair of a labware name and a slot."""
        for row, source, destination, *_ in worklist.transfers:
            self._first_rows["source"].setdefault((source.labware, source.slot), row)
            self._first_rows["destination"].setdefault((destination.labware, destination.slot), row)
        self._labels = {side: {label for pair in self._first_rows[side] for label in pair} for side in SIDES}
        self._slots_of: dict[str, set[int]] = defaultdict(set)
        for _, name, slot, _ in self._uses():
            if slot:
                self._slots_of[name].add(_slot_number(slot))
        self._from_flags: dict[tuple[str, str], Vessel | Waste] = {}
        """The labware that `--labware` gives, by side and label. A label is a name or a slot in the file."""
        self._unused_flags: list[str] = []
        for theirs, ours in worklist.reading.labware:
            self._apply_flag(theirs, ours)
        causes = list(self._names_like_slots())
        # Two names in one slot are refused only on a side whose names mean particular plates. On any other
        # side they are types of labware, and `doubts` only warns.
        causes += [f"row {row}: {cause}" for row, cause in self._shared_slots(worklist.named_sides)]
        if causes:
            raise worklist.reading.refusal(causes)

    def labware(self, side: str, name: str, slot: str) -> Vessel | Waste:
        """Return the labware for one side of a row, or raise Refused.

        When a row has both a name and a slot, the slot decides and the name is only the labware's type.
        `_name_outranks_slot` gives the exception, and a `--labware` flag overrules both.
        """
        if given := self._from_flag(side, name, slot):
            return given
        if slot and not _SLOT.fullmatch(slot) and self._is_known(slot):
            return self.on_deck(side, slot)  # A column may mix slots with the manifest's names.
        if slot and not self._name_outranks_slot(name):
            return self._in_slot(side, slot)
        if self._takes_default(side, name, slot):
            return self.on_deck(side, self._defaults[side])
        if self._is_known(name) or _SLOT.fullmatch(name):
            return self.on_deck(side, name)
        raise Refused("worklist", f"{unknown(f'{side} labware', name, self._by_name)}; {self._remedy(name)}")

    def on_deck(self, what: str, name: str) -> Vessel | Waste:
        """Return the labware with this manifest name, or in this slot. `what` describes it in errors."""
        if not _matching(name, self._by_name):
            if self.is_waste(name):
                return self._waste
            if _SLOT.fullmatch(name):
                return self._in_slot(what, name)
        return self._by_name[manifest_spelling(f"{what} labware", name, self._by_name)]

    def is_waste(self, name: str) -> bool:
        matches = _matching(name, self._by_name)
        return isinstance(self._by_name[matches[0]], Waste) if matches else name.lower() in ("waste", "trash")

    def uses_default(self, side: str) -> bool:
        """Whether any row takes this side's labware from `--source` or `--destination`."""
        return any(self._takes_default(side, *each) for each in self._first_rows[side])

    def doubts(self) -> Iterator[tuple[int, Hazard]]:
        """Yield a row and a warning for each flag or name that is overruled in choosing the labware."""
        first = self._worklist.transfers[0].row
        for theirs in self._unused_flags:
            cause = "no row has that name, or the name is a type that stands beside several slots"
            message = f"--labware {quote(theirs)} is not used, as {cause}"
            yield first, Hazard("column", message, "warning")
        for side in SIDES:
            if self._defaults[side] and not self.uses_default(side):
                message = f"--{side} is not used, as every row names its own {side} labware"
                yield first, Hazard("column", message, "warning")
        for row, message in self._shared_slots(SIDES):
            yield row, Hazard("column", message, "warning")
        for side, name, slot, row in self._uses():
            with suppress(Refused):
                if slot and name in self._by_name and (used := self.labware(side, name, slot).name) != name:
                    message = f"the {side} is {used}, which is in slot {slot}, and not {name}"
                    yield row, Hazard("column", message, "warning")

    def _uses(self) -> Iterator[tuple[str, str, str, int]]:
        """Yield the side, the name, the slot and the first row of each labware that the worklist uses."""
        for side, rows in self._first_rows.items():
            for (name, slot), row in rows.items():
                yield side, name, slot, row

    def _apply_flag(self, theirs: str, ours: str) -> None:
        """Apply `--labware THEIRS=OURS`, which maps a label of the worklist to labware on the deck.

        If THEIRS is `source:1`, it means the label 1 on that side alone.
        """
        try:
            labware = self.on_deck("deck's", ours)
        except Refused as refusal:
            raise SheetError(f"--labware {quote(theirs)}: {refusal.hazard.message}") from None
        side, _, label = theirs.partition(":")
        sides, label = ([side], label) if side in SIDES and label else (list(SIDES), theirs)
        # Skip a name that appears with several slots. Such a name is a type of labware, and the flag would
        # merge the different plates in those slots into one.
        labels = {each for side in sides for each in self._labels[side] if len(self._slots_of[each]) < 2}
        meant = [label] if label in labels else [each for each in labels if each.lower() == label.lower()]
        if not meant:
            self._unused_flags.append(theirs)
        for key in ((side, each) for side in sides for each in meant):
            if (other := self._from_flags.setdefault(key, labware)) is not labware:
                raise SheetError(f"--labware makes {quote(label)} both {other.name} and {labware.name}")

    def _from_flag(self, side: str, name: str, slot: str) -> Vessel | Waste | None:
        return self._from_flags.get((side, name)) or self._from_flags.get((side, slot))

    def _is_known(self, name: str) -> bool:
        return bool(_matching(name, self._by_name)) or self.is_waste(name)

    def _name_outranks_slot(self, name: str) -> bool:
        """Whether a row's labware is found by its name, although the row gives a slot too.

        That is so if the deck has no labware at an OT-2's slots, the deck has labware of this name, and the
        worklist always gives this name the same slot.
        """
        return not self._slots and len(self._slots_of[name]) == 1 and bool(_matching(name, self._by_name))

    def _takes_default(self, side: str, name: str, slot: str) -> bool:
        """Whether `--source` or `--destination` supplies this labware.

        The flag applies to a row that names no labware. If all rows give one name on this side, such as a
        barcode or a type, and the deck has nothing of that name, the flag replaces that name too.
        """
        if slot or not self._defaults[side] or (side, name) in self._from_flags:
            return False
        return not name or (len(self._first_rows[side]) == 1 and not _matching(name, self._by_name))

    def _needs_flag(self, side: str, name: str, slot: str) -> bool:
        """Whether a row has only this name for its labware, and neither the deck nor a flag explains it."""
        if slot or not name or (side, name) in self._from_flags:
            return False
        return not (self._is_known(name) or self._takes_default(side, name, slot))

    def _remedy(self, name: str) -> str:
        """Advise a `--labware` flag for `name`, and one for each other name that the deck lacks."""
        names = [name]
        for side, other, slot, _ in self._uses():
            if len(names) == _MOST_SHOWN:
                break
            if other not in names and not _SLOT.fullmatch(other) and self._needs_flag(side, other, slot):
                names.append(other)
        return f"to say which labware is meant, add {' '.join(map(_labware_flag, names))}"

    def _names_like_slots(self) -> Iterator[str]:
        """Yield a cause of refusal for each name, such as 2, that may be a slot or a plate's own number."""
        doubtful = [
            (side, name, row)
            for side, name, slot, row in self._uses()
            if side in self._worklist.slot_doubts
            and _SLOT.fullmatch(name)
            and not _says_slot(name)
            and self._needs_flag(side, name, slot)
        ]
        if self._can_only_be_slots([(side, name) for side, name, _ in doubtful]):
            return
        for side, name, row in doubtful:
            # If both sides use the name, advise a flag for this side alone: source plate 1 and destination
            # plate 1 are seldom the same plate.
            theirs = f"{side}:{name}" if all(name in each for each in self._labels.values()) else name
            yield (
                f"row {row}: the deck has no {side} labware named {quote(name)}; "
                f"add {_labware_flag(theirs)}, where NAME is one of {', '.join(self._by_name)}; "
                f"{self._worklist.slot_doubts[side]}"
            )

    def _can_only_be_slots(self, names: list[tuple[str, str]]) -> bool:
        """Whether a table's names such as 2 or D1, each given with its side, are clearly slots.

        They are slots if the table also writes a name like `Slot 1`. They are also slots if each, read as
        a slot, holds a vessel or the trash, and at least one of them makes no sense as the number of a plate.
        """
        # Acoustic dispensers and Tecans have no slots.
        if self._worklist.is_acoustic or self._worklist.is_tecan:
            return False
        if any(_says_slot(name) for _, name, _, _ in self._uses()):
            return True
        usable = {TRASH_SLOT} | {slot for slot, labware in self._slots.items() if isinstance(labware, Vessel)}
        if not all(_slot_number(name) in usable for _, name in names):
            return False
        return not all(self._could_count_plates(side, name) for side, name in names)

    def _could_count_plates(self, side: str, name: str) -> bool:
        """Whether `name` could number a plate: 2 for the second plate, or D2 for the second destination."""
        if name[0].isdigit():
            return _slot_number(name) <= self._vessel_count
        return side == "destination" and name[0] in "Dd"

    def _shared_slots(self, sides: Collection[str]) -> Iterator[tuple[int, str]]:
        """Yield the number of each row that puts a second labware in a slot, with a message."""
        first_in: dict[int, tuple[str, int]] = {}
        for side, name, slot, row in self._uses():
            if side not in sides or not (name and (number := _slot_number(slot))):
                continue
            if self._from_flag(side, name, slot) or self._name_outranks_slot(name):
                continue
            other, other_row = first_in.setdefault(number, (name, row))
            if heading_key(other) != heading_key(name):
                yield (
                    row,
                    (
                        f"slot {slot} holds {quote(name)}, but in row {other_row} it holds "
                        f"{quote(other)}; if they are two, add {_labware_flag(name)} {_labware_flag(other)}, "
                        "and if they are one, give them one name"
                    ),
                )

    def _in_slot(self, side: str, slot: str) -> Vessel | Waste:
        number = _slot_number(slot)
        if number == TRASH_SLOT:
            return self._waste
        if isinstance(labware := self._slots.get(number), Vessel):
            return labware
        filled = ", ".join(f"{at} has {each.name}" for at, each in self._slots.items())
        deck = f"slot {filled}" if filled else "no labware is at an OT-2's slot"
        raise Refused(
            "worklist",
            f"the {side} slot {quote(slot)} holds no plate, reservoir or tubes; {deck}; "
            f"move the labware, or add {_labware_flag(slot)}",
        )


def _slot_number(slot: str) -> int:
    """Return a slot's number, or 0 for any other text. Opentrons also writes D1 for 1, up to A3 for 12."""
    if not (found := _SLOT.fullmatch(slot)):
        return 0
    number, row, column = found.groups()
    return int(number) if number else 3 * "dcba".index(row.lower()) + int(column)


def _says_slot(name: str) -> bool:
    return name.lower().startswith("slot") and bool(_SLOT.fullmatch(name))


def _labware_flag(theirs: str) -> str:
    return f"--labware {shlex.quote(f'{theirs}=NAME')}"


def manifest_spelling(what: str, name: str, names: Collection[str]) -> str:
    """Return the one of `names` that `name` means, or raise Refused. `what` describes it in errors."""
    if len(matches := _matching(name, names)) == 1:
        return matches[0]
    if matches:
        raise Refused("worklist", f"the {what} {quote(name)} could be {' or '.join(matches)}; match its case")
    raise Refused("worklist", str(unknown(what, name, names)))


def _matching(name: str, names: Collection[str]) -> list[str]:
    """Return the `names` that match: exactly, or else ignoring case, or else ignoring punctuation too."""
    if name in names:
        return [name]
    lower, key = name.lower(), heading_key(name)
    return [each for each in names if each.lower() == lower] or [
        each for each in names if heading_key(each) == key
    ]
