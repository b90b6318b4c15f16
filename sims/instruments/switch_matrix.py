"""The model `switch-matrix`: its relays, the ROUTe commands that move them, and the signals that they carry.

A line is a row or a column, and each line is a value. A line that the bench has set is a source. Any other
line has the level of the one source that closed relays join it to.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from sims.instruments.base import Instrument
from sims.instruments.crosspoints import CARDS, RELAYS, lines_of, nets
from sims.protocols.scpi import ChannelList, ScpiError
from virtual_bus import Option, Process, Reply, Value, command
from virtual_bus.errors import ModelError, place
from virtual_bus.model.spec import DeviceSpec

if TYPE_CHECKING:
    from virtual_bus.model.cells import Cell
    from virtual_bus.model.waveforms import Waveform

_SETTLING_S = 0.005
_UNDEFINED_LEVEL = 9.9e37
"""The level of a line that has no source, or several. It overloads every instrument."""
_UNDEFINED_RIPPLE = (1e24, 1e-9)
"""The amplitude and period of a ripple on `_UNDEFINED_LEVEL`, added to overload AC and frequency readings."""
_LOSE_REQUESTS = ("disconnect", "lost_control", "refuse", "reject")
"""The kinds of fault that can keep a request from the matrix, whatever their direction."""


@cache
def _line(name: str) -> Value[float]:
    """The value of a row or a column."""

    def level(matrix: "SwitchMatrix") -> float:
        source = matrix.source_of(name)
        if source:
            return float(source.level())
        return 0.0 if matrix.is_pulled_down(name) else _UNDEFINED_LEVEL

    def waveform(matrix: "SwitchMatrix") -> "Waveform":
        from virtual_bus.model.waveforms import Waveform

        source = matrix.source_of(name)
        if source:
            return source.waveform()
        if matrix.is_pulled_down(name):
            return Waveform()
        return Waveform.sine(*_UNDEFINED_RIPPLE).scaled(1, _UNDEFINED_LEVEL)

    value = Value.computed(float, unit="V")(level).named(name)
    value.waveform = waveform
    return value


def _with_further_cards(spec: DeviceSpec, options: dict[str, Any], folder: Path) -> DeviceSpec:
    with place("wired_cards"):
        count = SwitchMatrix.wired_cards.check(options.get("wired_cards", 1))
    return spec.with_values(_line(name) for card in range(2, count + 1) for name in lines_of(card))


class SwitchMatrix(Instrument):
    """A switch matrix with five cards of six by eight relays, which follows the Keithley 2750."""

    default_name = "switch"
    identity = "otdp-sim,switch-matrix,SIM001,1.0"
    products: ClassVar = {"2750": "KEITHLEY INSTRUMENTS INC.,MODEL 2750,0000001,A13  /A02"}
    faults: ClassVar = {
        "forbidden_path": "A command that would close a relay has no effect, and queues -221.",
        "stuck_contact": "The first relay that should close stays open, with no error.",
        "failed_break": "The first relay that should open stays closed, with no error.",
        "partial_make": "Only the first half of the relays close, and -240 is queued.",
        "lost_control": "Only the first half of the relays close, and the device hangs up.",
        "front_panel": "Before a command, someone closes the first relay that is open.",
    }

    wired_cards = Option(1, minimum=1, maximum=CARDS)
    """How many of the cards have values for their rows and columns."""
    allow_shorts = Option(False)
    """Whether a run may pass although the relays have shorted two sources."""
    closed = Value[list[int]]([])

    _settling: frozenset[int] = frozenset()
    """The relays that have been closed, but that carry no signal yet."""
    _unwanted: frozenset[int] = frozenset()
    """The relays that the program wants open. If one is closed, a fault has closed it or held it."""

    @classmethod
    def device_spec(cls) -> DeviceSpec:
        spec = super().device_spec().with_values(map(_line, lines_of(1)))
        return replace(spec, configure=_with_further_cards)

    @property
    def _may_have_lost_a_request(self) -> bool:
        """Whether a fault may have lost or changed a request, so that what the program wants is not known."""
        fired = self.device_runner.faults.fired
        return any(direction == "request" or kind in _LOSE_REQUESTS for kind, direction in fired)

    def source_of(self, line: str) -> "Cell | None":
        """The source that a line is joined to, or None if there is none or there are several."""
        net = nets(set(self.closed) - self._settling).get(line, set())
        sources = self._sources_on(net - {line})
        return sources[0] if len(sources) == 1 else None

    def is_pulled_down(self, line: str) -> bool:
        """Whether a line with no level of its own rests at 0 V, because it is the input of a plant.

        A filter or an integrator would otherwise take in the undefined level, and keep it for a long time.
        """
        values = self.device_runner.values
        return values.store.feeds_a_state(values[line])

    def _sources_on(self, net: set[str]) -> "list[Cell]":
        """The sources among the joined lines in `net`, which are the lines that the bench has set.

        Lines that are set to the same constant, or that follow the same value, count as one source.
        """
        sources: list[Cell] = []
        for name in filter(self.is_set, sorted(net)):
            cell = self.device_runner.values[name]
            signal = cell.setting.get("signal") if isinstance(cell.setting, Mapping) else "constant"
            is_twin = signal in ("constant", "follow") and any(cell.setting == s.setting for s in sources)
            # A setting that is a table with no key "signal" only adds noise to the line, so it is no source.
            if signal and not is_twin:
                sources.append(cell)
        return sources

    def _close(self, relays: list[int]) -> None:
        """Close relays, which carry signals once they have settled. A short circuit fails the run."""

        def settled() -> None:
            self._settling = self._settling.difference(relays)

        self.closed = sorted({*self.closed, *relays})
        self._settling = self._settling.union(relays)
        self.after(_SETTLING_S, settled)
        self._report_shorts()

    def _report_shorts(self) -> None:
        """Note each short. Fail the run for one that the relays would make even with no fault."""
        for problem in self._shorts_through(self.closed):
            self.note(problem)
        if self.allow_shorts or self._may_have_lost_a_request:
            return
        runner = self.device_runner
        for problem in self._shorts_through(set(self.closed) - self._unwanted):
            remedy = "If the short is intended, give the option allow_shorts."
            runner.failed(ModelError(f"{runner.name}: {problem}. {remedy}"))

    def _shorts_through(self, relays: Iterable[int]) -> Iterator[str]:
        for net in sorted({tuple(sorted(net)) for net in nets(relays).values()}):
            if len(sources := self._sources_on(set(net))) > 1:
                names = " and ".join(source.value.name for source in sources)
                yield f"the relays short the sources {names} together; open one path before the next"

    def handle(self, request: bytes) -> Reply:
        if self.fault("front_panel"):
            first_open = next((relay for relay in RELAYS if relay not in self.closed), None)
            if first_open is not None:
                self._unwanted |= {first_open}
                self._close([first_open])
        return super().handle(request)

    @command("ROUTe:MULTiple:CLOSe")
    def close_relays(self, relays: ChannelList) -> Process[None]:
        return self._move([], _known(relays))

    @command("ROUTe:CLOSe")
    def close_only(self, relays: ChannelList) -> Process[None]:
        return self._move(sorted({*self.closed} - {*relays}), _known(relays))

    @command("ROUTe[:MULTiple]:OPEN")
    def open_relays(self, relays: ChannelList) -> Process[None]:
        return self._move(_known(relays), [])

    @command("ROUTe:OPEN:ALL")
    def open_all(self) -> Process[None]:
        return self._move(self.closed, [])

    @command("ROUTe[:MULTiple]:CLOSe?")
    def closed_relays(self) -> ChannelList:
        return ChannelList(self.closed)

    @command("ROUTe[:MULTiple]:CLOSe:STATe?")
    def states(self, relays: ChannelList) -> tuple[bool, ...]:
        return tuple(relay in self.closed for relay in _known(relays))

    def _move(self, opening: list[int], closing: list[int]) -> Process[None]:
        """Open some relays, and only then close others."""
        wants_a_stray_relay = bool(self._unwanted.intersection(closing, self.closed))
        self._unwanted = self._unwanted.union(opening).intersection(self.closed).difference(closing)
        opening = [relay for relay in dict.fromkeys(opening) if relay in self.closed]
        closing = [relay for relay in dict.fromkeys(closing) if relay not in self.closed]
        if closing and self.fault("forbidden_path"):
            raise ScpiError(-221)  # Settings conflict
        if (opening or closing) and self.fault("ignore_write"):
            return
        if opening and self.fault("failed_break"):
            del opening[0]
        if closing and self.fault("stuck_contact"):
            del closing[0]
        if closing and self.fault("partial_make"):
            del closing[len(closing) // 2 :]
            self._queue(ScpiError(-240))  # Hardware error
        if closing and self.fault("lost_control"):
            self.closed = sorted({*self.closed} - {*opening})
            self._close(closing[: len(closing) // 2])
            self.client.hang_up(reset=False)
            return
        if opening:
            self.closed = sorted({*self.closed} - {*opening})
            yield self.sleep(_SETTLING_S)
        if closing:
            self._close(closing)
            yield self.sleep(_SETTLING_S)
        elif wants_a_stray_relay:
            self._report_shorts()


def _known(relays: ChannelList) -> list[int]:
    """Return the relays as a list. Raise ScpiError if there are none, or if one of them does not exist."""
    if not relays or not set(relays).issubset(RELAYS):
        raise ScpiError(-222)  # Data out of range
    return [*relays]
