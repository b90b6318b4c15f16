"""Reads Tecan's .gwl worklists.

Each line is a record, whose first field gives its kind: A aspirates, D dispenses, and R distributes a reagent
to many wells. A tip is used until a W (wash) record discards it.
"""

import re
from dataclasses import dataclass
from decimal import Decimal

from sims.files import sheet
from sims.files.sheet import Numbers, SheetError
from sims.pipetting.hazards import Hazard
from sims.pipetting.ledger import ZERO
from sims.pipetting.manifest import plain
from sims.pipetting.worklist.transfers import SIDES, WASTE, Place, Reading, Timer, Transfer, Worklist
from virtual_bus.errors import quote

_STROKE = "A;RackLabel;RackID;RackType;Position;TubeID;Volume"
_DISTRIBUTION = "R;SrcLabel;SrcID;SrcType;SrcStart;SrcEnd;DestLabel;DestID;DestType;DestStart;DestEnd;Volume"
_WELL = re.compile(r"[A-Za-z]{1,2}[0-9]{1,3}")
_MOVES_LIQUID = re.compile(r"(MCA\d*)?(Aspirate|Dispense|Mix)\b", re.IGNORECASE)


@dataclass
class _Channel:
    """The state of one channel's tip while the file is being read."""

    is_fresh: bool = True
    """Whether no A record has used this tip yet."""
    is_wet: bool = False
    """Whether the tip has drawn liquid. The dry run skips a transfer of 0 uL, so that one takes no tip."""
    holds: Decimal = ZERO
    source: Place = WASTE
    waiting: int | None = None
    """The index, in the list of transfers, of an aspiration that no dispense has followed yet."""


def read_gwl(text: str, reading: Reading) -> Worklist:
    if reading.columns:
        raise SheetError("a .gwl file has no headings; leave out --column")
    reader, causes = _Reader(), []
    for number, line in enumerate(text.split("\n"), 1):
        fields = [field.strip() for field in line.split(";")]
        try:
            if any(fields):
                reader.read(number, fields)
        except SheetError as error:
            causes.append(f"row {number}: {error}")
        if len(reader.transfers) + len(causes) + len(reader.warnings) + len(reader.timers) > sheet.MOST_ROWS:
            raise SheetError(f"there are more than {sheet.MOST_ROWS} transfers; split the file")
    if causes:
        raise reading.refusal(causes)
    if not reader.transfers:
        raise SheetError("there is no A or R record, so there are no transfers")
    for channel in reader.channels.values():
        reader.warn_if_undispensed(channel)
    return Worklist(
        reader.transfers,
        reader.warnings,
        reading,
        "a Tecan worklist, with a row for each line",
        is_tecan=True,
        slot_doubts=dict.fromkeys(SIDES, "a Tecan has no slots"),
        timers=reader.timers,
    )


class _Reader:
    """Turns records into transfers, one line at a time."""

    def __init__(self) -> None:
        self.transfers: list[Transfer] = []
        self.warnings: list[tuple[int, Hazard]] = []
        self.channels: dict[Decimal | None, _Channel] = {None: _Channel()}
        self._latest: Decimal | None = None
        """The channel of the last A or D record, which W and F records act on."""
        self._numbers = Numbers((), "")
        self.timers: list[Timer] = []
        self._started: set[str] = set()
        self._barcodes: dict[str, str] = {}

    def read(self, row: int, fields: list[str]) -> None:
        kind, channel = fields[0].upper(), self.channels[self._latest]
        if kind in ("A", "D"):
            self._stroke(row, kind, _padded(fields, _STROKE))
        elif kind == "R":
            self._distribute(row, _padded(fields, _DISTRIBUTION))
        # W1 to W4 choose a wash scheme, and WD a decontamination wash. Each is treated as a change of tip.
        elif re.fullmatch("W[1-4D]?", kind):
            self.warn_if_undispensed(channel)
            self.channels[self._latest] = _Channel()
        # F flushes the tip, so whatever it still holds goes to the waste.
        elif kind == "F":
            if channel.holds > 0:
                self._dispense(Transfer(row, channel.source, WASTE, channel.holds, channel=self._latest))
        elif kind in ("TS", "TW"):
            self._timer(row, kind, fields)
        elif kind == "T":
            raise SheetError("a sample transfer record is not simulated; use A and D records")
        elif kind == "B" and len(fields) > 1 and _MOVES_LIQUID.match(fields[1]):
            raise SheetError(f"the script command {quote(fields[1])} is not simulated; use A and D records")
        # S sets the type of tip, B is a break that may carry a script command, and C is a comment.
        elif kind == "S" or (kind == "B" and any(fields[1:])):
            self._warn(row, f"{quote(';'.join(fields))} is not acted on")
        elif kind not in ("B", "C"):
            raise SheetError(
                f"found {quote(';'.join(fields))}; a record starts with A, D, R, W, F, B, S, C, TS or TW"
            )

    def warn_if_undispensed(self, channel: _Channel) -> None:
        if channel.waiting is not None and channel.holds:
            row = self.transfers[channel.waiting].row
            self._warn(
                row, f"no D record follows, so {plain(channel.holds)} uL goes to the waste with the tip"
            )

    def _warn(self, row: int, message: str) -> None:
        self.warnings.append((row, Hazard("skipped", message, "warning")))

    def _timer(self, row: int, kind: str, fields: list[str]) -> None:
        """Read a TS (start a timer) or TW (wait for a timer) record. The wait is in seconds.

        A faulty record gives only a warning, because these records move no liquid.
        """
        name, wait = [*fields, "", ""][1:3]
        if kind == "TS":
            self._started.add(name)
            self.timers.append(Timer(row, name))
            return
        try:
            self.timers.append(Timer(row, name, float(self._numbers.read(wait))))
        except SheetError as error:
            self._warn(row, f"the wait is not counted, as its time can't be read: {error}")
            return
        if name not in self._started:
            self._warn(row, f"no TS record has started the timer {quote(name)}, so the whole wait is counted")

    def _rack(self, label: str, barcode: str) -> str:
        """Return a rack's name: its label, or else its ID. Refuse a label that appears with two IDs."""
        if label and barcode and (first := self._barcodes.setdefault(label, barcode)) != barcode:
            raise SheetError(
                f"the rack {quote(label)} has the ID {quote(barcode)} here, and {quote(first)} above; "
                "give each rack its own label, or leave the labels empty"
            )
        return label or barcode

    def _stroke(self, row: int, kind: str, fields: list[str]) -> None:
        """Read an A (aspirate) or D (dispense) record."""
        _, label, barcode, _, position, _, amount, liquid_class, _, mask, *_ = fields
        rack = self._rack(label, barcode)
        if _WELL.fullmatch(position):  # A Fluent also takes a well's name.
            place = Place(rack, position)
        else:
            place = Place(rack, positions=_positions(position, position))
        volume = self._volume(amount)
        # A mask with one bit set names a channel. A mask of several tips lets the robot choose any one of
        # them, so it is treated like no mask, and the channel is None.
        bits = _whole("TipMask", mask) if mask else 0
        self._latest = Decimal(bits.bit_length() - 1) if bits.bit_count() == 1 else None
        channel = self.channels.setdefault(self._latest, _Channel())
        transfer = Transfer(
            row, channel.source, place, volume, liquid_class=liquid_class, channel=self._latest
        )
        if kind == "D":
            if channel.is_fresh:
                raise SheetError("this dispenses from a new tip; put an A record before it")
            self._dispense(transfer)
            return
        policy = "reuse" if channel.is_wet else "new"
        if volume > 0:
            channel.is_wet = True
        channel.is_fresh, channel.source, channel.waiting = False, place, len(self.transfers)
        channel.holds += volume
        # Until a D record completes it, the transfer draws its volume and dispenses nothing.
        self.transfers.append(
            transfer._replace(
                source=place, destination=WASTE, volume_uL=ZERO, tip_policy=policy, drawn_uL=volume
            )
        )

    def _dispense(self, transfer: Transfer) -> None:
        """Add a dispense, merged into one transfer with its aspiration if that came just before.

        Any other dispense becomes a separate transfer that draws nothing.
        """
        channel, volume = self.channels[self._latest], transfer.volume_uL
        if channel.waiting == len(self.transfers) - 1:
            first = self.transfers.pop()
            drawn = None if first.drawn_uL == volume else first.drawn_uL
            transfer = first._replace(destination=transfer.destination, volume_uL=volume, drawn_uL=drawn)
        else:
            transfer = transfer._replace(tip_policy="reuse", drawn_uL=ZERO)
        self.transfers.append(transfer)
        channel.waiting, channel.holds = None, channel.holds - volume

    def _distribute(self, row: int, fields: list[str]) -> None:
        """Read an R record, which fills a range of wells from one source.

        Each tip aspirates `uses` times, and each aspiration feeds `dispenses` wells.
        """
        source = Place(self._rack(*fields[1:3]), positions=_positions(*fields[4:6]))
        volume, liquid_class = self._volume(fields[11]), fields[12]
        uses = max(_whole("NoOfDitiReuses", fields[13] or "1"), 1)
        dispenses = max(_whole("NoOfMultiDisp", fields[14] or "1"), 1)
        excluded = {_whole("ExcludedDestWell", field) for field in fields[16:] if field}
        wells = [each for each in _positions(*fields[9:11]) if each not in excluded]
        if fields[15] == "1":  # The Direction field.
            wells.reverse()
        for at, position in enumerate(wells):
            destination = Place(self._rack(*fields[6:8]), positions=range(position, position + 1))
            policy = "reuse" if at % (uses * dispenses) else "new"
            drawn = ZERO if at % dispenses else volume * min(dispenses, len(wells) - at)
            self.transfers.append(
                Transfer(
                    row,
                    source,
                    destination,
                    volume,
                    tip_policy=policy,
                    liquid_class=liquid_class,
                    drawn_uL=None if drawn == volume else drawn,
                )
            )
        self.channels[None] = _Channel()

    def _volume(self, field: str) -> Decimal:
        try:
            volume = self._numbers.read(field)
        except SheetError as error:
            raise SheetError(f"Volume: {error}") from None
        if volume < 0:
            raise SheetError(f"Volume: {quote(field)} is below 0")
        return volume


def _padded(fields: list[str], form: str) -> list[str]:
    """Check that a record has every field of `form`, and pad it with empty optional fields."""
    if len(fields) <= form.count(";"):
        raise SheetError(f"the record {quote(';'.join(fields))} stops short; it needs {form[2:]}")
    # Five empty fields are enough, since no record has more than four optional fields that we read by index.
    return fields + [""] * 5


def _whole(name: str, field: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}(\.0+)?", field):
        raise SheetError(f"{name}: found {quote(field)}; write a whole number")
    return int(float(field))


def _positions(first: str, last: str) -> range:
    positions = range(_whole("Position", first), _whole("Position", last) + 1)
    if not positions:
        raise SheetError(f"the positions {first} to {last} run backwards")
    return positions
