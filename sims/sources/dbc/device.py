"""One device that sends and receives the messages of a CAN database's nodes.

A "DBC signal" is a field of a message, and each is one of the device's values. A "driving signal" is the
simulator's source of changing levels, such as a sine, which the user may give to a value. In the code,
`SignalValue.signal` is a DBC signal, while a cell's `signal` and `with_signals` refer to driving signals.

With each frame that carries it, a rolling counter goes up by one, a multiplexer selects its next page (the
next set of DBC signals), and a checksum is computed. All three stop while the user has set them to a
constant or a driving signal.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import count
from typing import Any, ClassVar

from sims.sources.dbc.checksums import Checksum
from sims.sources.dbc.frozen import ChecksumWatch, is_from_a_device, watch_for
from sims.sources.dbc.layout import Layout, Layouts, Page, Raws, Undecodable, has_same_source
from sims.sources.dbc.timing import Trigger
from sims.sources.dbc.values import SignalValue
from virtual_bus import CanDevice, CanFrame, Option
from virtual_bus.errors import BenchError
from virtual_bus.model.device import Logged
from virtual_bus.time.timeline import Timer

WATCH_S = 0.01
"""How often a value with a driving signal is checked for a change, if a change would trigger a frame."""


class RestBus(CanDevice):
    # These are options. `without` names the nodes whose messages this device does not send, `counters` the
    # values that are rolling counters, and `unchecked` the messages whose protection need not be checked.
    without: list[str]
    counters: list[str]
    unchecked: list[str]

    log_decoded = Option(False)

    faults: ClassVar[Mapping[str, str | None]] = {
        "bad_checksum": "A frame's checksum has every bit inverted.",
        "stuck_counter": "A frame repeats the last one's rolling counter, with a valid checksum.",
    }

    def __init__(self, layouts: Layouts, checksums: Mapping[SignalValue, Checksum]) -> None:
        self.layouts = layouts
        self._checksums = checksums
        self._played: Mapping[str, Layout] = {}
        """The messages that this device sends, by name. There are none before `start`."""
        self._turns: Counter[SignalValue] = Counter()
        """How many frames have carried each counter and multiplexer."""
        self._watches: dict[SignalValue, Timer] = {}
        self._last_raws: Raws = {}
        """For each value that can trigger a frame, its raw number when it was last checked for a change."""
        self._heard_counts: dict[tuple[int, SignalValue], int] = {}
        """The last raw number of each counter that was received, by the frame's ID."""
        self._checksum_watches: dict[tuple[int, bool], ChecksumWatch | None] = {}
        """By the ID of a received frame, the watch on a checksum whose algorithm is not known."""
        self._heard_protected: set[str] = set()
        """The ARXML messages received so far. `_require_check_of_protection` runs only once for each."""
        self._ranks: dict[SignalValue, int] = {}
        """The order in which the user has set values. The value that was set last has the highest rank."""
        self._next_rank = count(1)

    def start(self) -> None:
        self._played = self._to_play()
        self._counted = self._counter_ranges()
        for layout in self._played.values():
            timing = layout.timing
            if timing.cycle_ms and timing.start_delay_ms:
                self.after(timing.start_delay_ms / 1000, partial(self._begin_cycle, layout))
            elif timing.cycle_ms:
                self.every(timing.cycle_ms / 1000, partial(self._cycle, layout))
            for value in layout.values.values():
                if timing.trigger(value.signal.name) is Trigger.CHANGE:
                    self._last_raws[value] = value.raw(value.read(self))
        for name in self.device_runner.values.with_signals:
            self._watch(self._value(name))

    def _value(self, name: str) -> SignalValue:
        value = self.device_runner.values[name].value
        assert isinstance(value, SignalValue)
        return value

    def _to_play(self) -> dict[str, Layout]:
        absent = set(self.without)
        return {
            name: each
            for name, each in self.layouts.by_name.items()
            if absent.isdisjoint(each.message.senders)
        }

    def _counter_ranges(self) -> dict[SignalValue, range]:
        """The raw numbers that each rolling counter goes through. An E2E counter uses all of its bits."""
        ranges = {value: value.counted for value in map(self._value, self.counters)}
        for checksum in self._checksums.values():
            if checksum.counter:
                ranges[checksum.counter] = checksum.counter.every_raw
        return ranges

    def why_fault_is_impossible(self, fault: str) -> str | None:
        played = self._to_play()
        if fault == "bad_checksum" and not any(each.message.name in played for each in self._checksums):
            return "no message that is played has a checksum; give the option checksums"
        if fault == "stuck_counter" and not any(
            each.message.name in played for each in self._counter_ranges()
        ):
            return "no message that is played has a rolling counter; give the option counters"
        return None

    # Receiving

    def connected(self) -> None:
        self._heard_counts.clear()  # A program that starts again also starts to count again.

    def handle(self, frame: CanFrame) -> None:
        if not (layout := self._heard_as(frame)):
            return
        name = layout.message.name
        if name in self._played:
            if has_same_source(layout, frame):
                self.note_refusal(f"ignored {name}, which this device sends; put its sender in `without`")
            return
        try:
            raws = layout.decode(frame.data)
        except Undecodable as error:
            self.note_refusal(f"ignored {frame}, which is no {name}: {error}")
            return
        if layout.message.autosar and name not in self._heard_protected:
            self._heard_protected.add(name)
            self._require_check_of_protection(layout)
        if problem := self._wrong_checksum(frame, raws):
            self.note_refusal(f"ignored {frame}: {problem}")
            return
        if value := self._repeated_counter(frame, raws):
            reason = f"ignored {frame}: the counter {value.name} is still {raws[value]}"
            self.note(reason)
            self.device_runner.refused(reason, depends_on_state=True)
            return
        self._refuse_frozen_checksum(layout, frame)
        for value, raw in raws.items():
            value.write(self, value.level(raw))
        if self.log_decoded:
            self.note(layout.describe(raws))

    def _heard_as(self, frame: CanFrame) -> Layout | None:
        """Find the database's message that matches a client's frame.

        If several match, a message that this device does not send is preferred.
        """
        return min(
            self.layouts.matching(frame), key=lambda each: each.message.name in self._played, default=None
        )

    def _require_check_of_protection(self, layout: Layout) -> None:
        """Fail the run if an ARXML file protects a client's message in a way that nothing here checks."""
        name, autosar = layout.message.name, layout.message.autosar
        if not autosar or self._options_cover(layout):
            return
        if autosar.is_secured or autosar.e2e:
            protection = "SecOC authenticator" if autosar.is_secured else "E2E protection"
            problem = f"the client sent {name}, whose {protection} is not simulated"
            remedy = f'give a function in the option checksums, or the option unchecked = ["{name}"]'
            self.device_runner.failed(BenchError(f"{problem}; {remedy}"))

    def _options_cover(self, layout: Layout) -> bool:
        """Whether the message has a known checksum, or the user has said that it needs no check."""
        has_checksum = any(value in self._checksums for value in layout.values.values())
        return has_checksum or layout.message.name in self.unchecked

    def _refuse_frozen_checksum(self, layout: Layout, frame: CanFrame) -> None:
        key = frame.id, frame.extended
        if key not in self._checksum_watches:
            self._checksum_watches[key] = None if self._options_cover(layout) else watch_for(layout)
        watch = self._checksum_watches[key]
        if watch and watch.proves_frozen(frame.data) and not is_from_a_device(self.device_runner, frame):
            self.note_refusal(
                f"the checksum {watch.checksum.name} stays the same while the data changes; compute it, or,"
                f' if no ECU checks it, give the option unchecked = ["{layout.message.name}"]'
            )

    def _wrong_checksum(self, frame: CanFrame, raws: Raws) -> str | None:
        payload = int.from_bytes(frame.data, "little")
        for value in raws:
            if checksum := self._checksums.get(value):
                found = value.bits.unsigned(payload)
                expected = checksum.compute((payload & ~value.bits.mask).to_bytes(len(frame.data), "little"))
                if found != expected:
                    return f"the checksum {value.name} is 0x{found:02X}, and should be 0x{expected:02X}"
        return None

    def _repeated_counter(self, frame: CanFrame, raws: Raws) -> SignalValue | None:
        for value, raw in raws.items():
            if value in self._counted:
                if self._heard_counts.get((frame.id, value)) == raw:
                    return value
                self._heard_counts[frame.id, value] = raw
        return None

    def describe_message(self, message: Logged, earlier: Iterator[Logged]) -> str | None:
        frame = message.data
        if not isinstance(frame, CanFrame) or not (layout := self._heard_as(frame)):
            return None
        try:
            return layout.describe(layout.decode(frame.data))
        except Undecodable as error:
            return f"{layout.message.name}, but {error}"

    # When a frame is sent

    def _begin_cycle(self, layout: Layout) -> None:
        self.every(layout.timing.cycle_ms / 1000, partial(self._cycle, layout))
        self._cycle(layout)

    def _cycle(self, layout: Layout) -> None:
        if layout.timing.inactive is None or self._is_active(layout, layout.timing.inactive):
            self._transmit(layout)

    def _is_active(self, layout: Layout, inactive: Mapping[str, float]) -> bool:
        return any(
            value.raw(value.read(self)) != inactive[name]
            for name, value in layout.values.items()
            if value not in self._counted and value not in self._checksums and not value.pages
        )

    def value_was_set(self, name: str) -> None:
        value = self._value(name)
        self._ranks[value] = next(self._next_rank) if self.is_set(name) else 0
        if not (trigger := self._trigger(value)):
            return
        if self._has_changed(value) or trigger is Trigger.WRITE:
            # The timer puts the frame after the control call in the log, which is where `verify` expects it.
            self.after(0, partial(self._send_event, value))
        self._watch(value)

    def _trigger(self, value: SignalValue) -> Trigger | None:
        layout = self._played.get(value.message.name)
        return layout.timing.trigger(value.signal.name) if layout else None

    def _has_changed(self, value: SignalValue) -> bool:
        """Whether the value's raw number differs from what it was at the last call."""
        last = self._last_raws.get(value)
        self._last_raws[value] = value.raw(value.read(self))
        return bool(self._last_raws[value] != last)

    def _watch(self, value: SignalValue) -> None:
        """If a value has a driving signal and can trigger its message, send a frame at each change."""
        if value in self._watches:
            self._watches.pop(value).cancel()
        if not self.device_runner.values[value.name].signal or not self._trigger(value):
            return
        self._last_raws[value] = value.raw(value.read(self))

        def look() -> None:
            if self._has_changed(value):
                self._send_event(value)

        self._watches[value] = self.every(WATCH_S, look)

    def _send_event(self, value: SignalValue) -> None:
        layout = self._played[value.message.name]
        self._transmit(layout, value)
        if value.signal.name in layout.timing.repeated:
            for number in range(1, layout.timing.repetitions + 1):
                self.after(
                    number * layout.timing.repetition_ms / 1000, partial(self._transmit, layout, value)
                )

    # What a frame holds

    def _transmit(self, layout: Layout, wanted: SignalValue | None = None) -> None:
        """Send a message's next frame. If it is multiplexed, the page is one that carries `wanted`."""
        raws: Raws = {}
        self._gather(layout.page, self._selecting(layout, wanted), raws)
        counters = [value for value in raws if value in self._counted and not self._ranks.get(value)]
        checksums = [value for value in raws if value in self._checksums]
        counts = {value: self._next_count(value, raws[value]) for value in counters}
        payload = self._pack(layout, raws | counts, checksums)
        if counters and self._fault_hits("stuck_counter", layout, payload):
            counts = {value: raws[value] for value in counters}
            payload = self._pack(layout, raws, checksums)
        if checksums and self._fault_hits("bad_checksum", layout, payload):
            for value in checksums:
                payload ^= value.bits.mask
        for value, raw in counts.items():
            value.write(self, value.level(raw))
            self._turns[value] += 1
        for value in checksums:
            counts[value] = value.bits.get(payload)
            if not self._ranks.get(value):
                value.write(self, value.level(counts[value]))
        self.send(layout.frame(payload))
        if self.log_decoded:
            self.note(layout.describe(raws | counts))

    def _fault_hits(self, kind: str, layout: Layout, payload: int) -> bool:
        faults = self.device_runner.faults
        return bool(faults.live) and faults.triggered(kind, layout.frame(payload)) is not None

    def _selecting(self, layout: Layout, value: SignalValue | None) -> Raws:
        """The raw number that each multiplexer must have for a frame to carry this value."""
        pages = {}
        while value and (parent := value.signal.multiplexer_signal) and (ids := value.signal.multiplexer_ids):
            value = layout.values[parent]
            current = value.raw(value.read(self))
            pages[value] = current if current in ids else min(set(ids).intersection(value.pages))
        return pages

    def values_in_motion(self) -> list[str]:
        return [value.name for value in self._turns if not self._ranks.get(value)]

    def _gather(self, page: Page, selected: Raws, raws: Raws) -> None:
        """Put the raw number of each DBC signal of the next frame in `raws`.

        `selected` gives the raw numbers that some multiplexers must have in this frame.
        """
        for value, branches in page:
            if not branches:
                raws[value] = value.raw(value.read(self))
                continue
            if not self._ranks.get(value):
                # Go through the pages that carry DBC signals, or through all pages if none does.
                used = [raw for raw, branch in branches.items() if branch] or value.pages
                value.write(self, value.level(selected.get(value, used[self._turns[value] % len(used)])))
                self._turns[value] += 1
            raws[value] = selected.get(value, value.raw(value.read(self)))
            self._gather(branches[raws[value]], selected, raws)

    def _next_count(self, value: SignalValue, raw: Any) -> Any:
        """A rolling counter's next raw number, which wraps round at the end of its range."""
        counted = self._counted[value]
        if self._turns[value]:  # The first frame carries the start value.
            raw += 1
        return raw if counted.start <= raw < counted.stop else counted.start

    def _pack(self, layout: Layout, raws: Raws, checksums: list[SignalValue]) -> int:
        if layout.has_overlaps:
            # Where DBC signals overlap, the one packed last wins. So those that the user has set go last, in
            # the order of setting. Among the rest, those at 0 go first.
            raws = dict(sorted(raws.items(), key=lambda item: (self._ranks.get(item[0], 0), bool(item[1]))))
        payload = int.from_bytes(layout.empty.data, "little")
        for value, raw in raws.items():
            payload = value.bits.put(payload, raw)
        for value in checksums:
            if not self._ranks.get(value):
                data = (payload & ~value.bits.mask).to_bytes(len(layout.empty.data), "little")
                payload = value.bits.put(payload, self._checksums[value].compute(data))
        return payload
