"""A Modbus server whose registers are named values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, cast

from pydantic import Field

from sims.protocols.modbus import functions
from sims.protocols.modbus.describing import describe
from sims.protocols.modbus.framing import FRAMINGS
from sims.protocols.modbus.functions import ILLEGAL_ADDRESS, ILLEGAL_VALUE, Refusal
from sims.protocols.modbus.register_map import RegisterMap, read_map
from sims.protocols.modbus.registers import TABLE_SIZE, Register
from sims.protocols.modbus.rows import Reading
from virtual_bus import Option, StreamDevice
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.errors import BenchError, quote, unknown
from virtual_bus.faults.messages import Declared
from virtual_bus.links.base import Link
from virtual_bus.model.cells import Cell
from virtual_bus.model.device import Logged
from virtual_bus.model.framing import Framer
from virtual_bus.model.spec import DeviceSpec

_BROADCAST = 0
_DIRECT = 255
"""The unit number with which a Modbus TCP client addresses the server itself, and not a unit behind it."""


class _ExceptionReply(Declared):
    # The default, 4, is "server device failure".
    code: int = Field(4, ge=1, le=255)


_MAP_OPTIONS = {
    "registers": "A list of registers, or the path of a register map in a CSV or .xlsx file.",
    **dict.fromkeys(Reading.model_fields, "It says how to read the file of registers."),
}


class ModbusDevice(StreamDevice):
    """A Modbus server for TCP, RTU and ASCII, whose registers come from a list or a register map.

    Each register stands for the value of that name, which is made if the class has none.
    """

    default_name = "modbus"
    default_link = "tcp://127.0.0.1:5020"
    registers: ClassVar[Sequence[Mapping[str, Any]]] = ()

    unit = Option(1, minimum=1, maximum=255)
    framing = Option("auto", choices=("auto", *FRAMINGS))
    identity = Option("otdp-sim,modbus,1.0")
    """The vendor, the product code and the revision, for function 43."""
    fill_gaps = Option(False)
    """If true, an address with no register reads as zero, where it would otherwise get an exception."""

    faults: ClassVar = {
        "exception": "The request has no effect, and gets the exception `code`.",
        "bad_crc": "The reply has a wrong CRC or LRC.",
        "wrong_unit": "The reply names the next unit.",
    }

    device_runner: DeviceRunner
    register_map = RegisterMap([], {}, {})
    """The map built from the class's `registers`. The option `registers` replaces it for one device."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "registers" in vars(cls):
            cls.register_map = read_map(cls.registers, Path(), Reading(numbering="zero"))

    @classmethod
    def device_spec(cls) -> DeviceSpec:
        spec = _with_values_for(cls.register_map, super().device_spec())
        return replace(
            spec,
            fault_classes={"exception": _ExceptionReply},
            configure=_read_registers_option,
            further_options=_MAP_OPTIONS,
        )

    if not TYPE_CHECKING:  # If a type checker saw these methods, it would accept any misspelt attribute.

        def __getattr__(self, name):
            """Read a value that was made for a register as an attribute, as if the class had declared it."""
            if cell := self._cell_of_register(name):
                return cell.level()
            return super().__getattribute__(name)  # This raises the usual error.

        def __setattr__(self, name, level):
            if cell := self._cell_of_register(name):
                cell.held = level
            else:
                super().__setattr__(name, level)

    def _cell_of_register(self, name: str) -> Cell | None:
        """The cell of the value `name`, or None if there is no such value.

        It is also None if the class has an attribute of that name, or if the device is not on a bench yet.
        """
        runner: DeviceRunner | None = vars(self).get("device_runner")
        return runner.values.get(name) if runner and not hasattr(type(self), name) else None

    def list_commands(self) -> list[str]:
        registers = self.register_map.registers
        return [f"{register.table} {register.address}: {register.name}" for register in registers]

    def recorded_options(self) -> Mapping[str, Any]:
        registers = [register.model_dump(exclude_defaults=True) for register in self.register_map.registers]
        return {"framing": self._framing, "registers": registers, "numbering": "zero"}

    def written(self, name: str) -> None:
        """Called after a client has written the value `name`, once all of the request's values are stored."""

    # Frames

    @property
    def _link(self) -> Link:
        return cast(Link, self.device_runner.link)

    @property
    def _framing(self) -> str:
        if (framing := self.framing) != "auto":
            return framing
        return "tcp" if self._link.url.startswith(("tcp:", "udp:", "memory:")) else "rtu"

    def framer(self) -> Framer:
        return FRAMINGS[self._framing].framer(self.unit)

    def speaks_binary(self) -> bool:
        return self._framing != "ascii"

    def describe_message(self, message: Logged, earlier: Iterator[Logged]) -> str | None:
        own_units = (self.unit, _BROADCAST, _DIRECT) if self._framing == "tcp" else (self.unit, _BROADCAST)
        return describe(self._framing, message, earlier, dict.fromkeys(own_units, self.register_map.tables))

    def handle(self, request: bytes) -> bytes | None:
        framing = self._framing
        if (message := FRAMINGS[framing].unwrap(request)) is None:
            self._note_unknown(
                f"ignored {request[:80]!r}, which is no valid frame of Modbus {framing.upper()}"
            )
            return None
        unit, function, data = message[0], message[1], message[2:]
        alone = len(self._link.runners) == 1
        # Over TCP, a device that has its link to itself also answers units 0 and 255 as its own.
        is_addressed = unit == self.unit or (alone and framing == "tcp" and unit in (_BROADCAST, _DIRECT))
        if not is_addressed:
            if unit == _BROADCAST:
                self._take_broadcast(function, data)
            elif alone:
                self.note(f"ignored a request for unit {unit}; this is unit {self.unit}")
            return None
        reply = self._answer(function, data)
        sender = (unit + 1) % 256 if self.fault("wrong_unit") else unit
        return FRAMINGS[framing].wrap(bytes([sender]) + reply, request, damaged=self.fault("bad_crc"))

    def _take_broadcast(self, function: int, data: bytes) -> None:
        """Carry out a broadcast and log any exception, which the client cannot see as no unit replies."""
        reply = self._answer(function, data)
        if reply[0] & functions.EXCEPTION:
            self._note_unknown(f"refused a broadcast with exception {reply[1]}, which is not sent")

    def why_fault_is_impossible(self, fault: str) -> str | None:
        if fault == "bad_crc" and self._framing == "tcp":
            return 'Modbus TCP has no checksum; use "corrupt", or the framing "rtu"'
        return None

    def _answer(self, function: int, data: bytes) -> bytes:
        if isinstance(fault := self.device_runner.faults.triggered("exception"), _ExceptionReply):
            return functions.exception_reply(function, fault.code)
        return functions.answer(functions.Server(self._fetch, self._store, self.identity), function, data)

    # Registers

    def _fetch(self, table: str, address: int, count: int) -> list[int]:
        """Return the words at these addresses. Each value is read once, so that its words are consistent."""
        if address + count > TABLE_SIZE:
            raise Refusal(ILLEGAL_ADDRESS)
        words = self._image(self._covering(table, range(address, address + count), self.fill_gaps))
        return [words.get(at, 0) for at in range(address, address + count)]

    def _covering(self, table: str, addresses: range, allow_gaps: bool) -> list[Register]:
        """Return the registers that lie at these addresses, each once.

        The request is refused if an address has no register, unless `allow_gaps`. An allowed gap is still
        logged if the map's row for it was skipped, or if another numbering would have put a register there.
        """
        found: dict[str, Register] = {}
        by_address = self.register_map.tables[table]
        for address in addresses:
            if registers := by_address.get(address):
                for register in registers:
                    found[register.name] = register
            elif allow_gaps:
                if (table, address) in self.register_map.skipped or address in self.register_map.renumbered:
                    self.note(self._explain_gap(table, address))
            else:
                self.note(self._explain_gap(table, address))
                raise Refusal(ILLEGAL_ADDRESS)
        return list(found.values())

    def _explain_gap(self, table: str, address: int) -> str:
        gap = f"there is no register at {table} {address}"
        if reason := self.register_map.skipped.get((table, address)):
            return f"{gap}, because its row was skipped: {reason}"
        if name := self.register_map.renumbered.get(address):
            return f'{gap}; numbering = "zero" with table = "{table}" would put {quote(name)} there'
        return gap

    def _image(self, registers: list[Register]) -> dict[int, int]:
        """By address, the words that these registers hold now."""
        words: dict[int, int] = {}
        cells = self.device_runner.values
        for register in registers:
            value = cells[register.name].level()
            for address, word in enumerate(register.encode(value), register.address):
                # Several registers can share the bits of one word.
                words[address] = words.get(address, 0) | word
        return words

    def _store(self, table: str, address: int, words: Sequence[int]) -> None:
        """Write the words, changing all the affected values or none. A write may cover part of a value."""
        registers = self._covering(table, range(address, address + len(words)), allow_gaps=False)
        draft = self._image(registers) | dict(enumerate(words, address))
        cells = self.device_runner.values
        try:
            levels = {
                each.name: cells[each.name].value.check(each.decode([draft[at] for at in each.addresses]))
                for each in registers
            }
        except BenchError as error:
            self.note(f"refused a write: {error}")
            raise Refusal(ILLEGAL_VALUE) from None
        for name, level in levels.items():
            cells[name].held = level
        for name in levels:
            self.written(name)


def _with_values_for(register_map: RegisterMap, spec: DeviceSpec) -> DeviceSpec:
    register_map.tables  # noqa: B018 - registers that overlap are refused now, and not at the first request
    return spec.with_values(each.as_value for each in register_map.registers if each.name not in spec.values)


def _read_registers_option(spec: DeviceSpec, options: dict[str, Any], folder: Path) -> DeviceSpec:
    """Take the register map's options out of `options`, and return a spec whose devices use that map."""
    known = [*spec.options, *_MAP_OPTIONS]
    for name in options:
        if name not in known:
            raise unknown("option", name, known)
    reading = Reading.parse({key: options.pop(key) for key in Reading.model_fields if key in options})
    if "registers" not in options:
        return spec
    register_map = read_map(options.pop("registers"), folder, reading)

    def make_device() -> ModbusDevice:
        device: ModbusDevice = spec.factory()
        device.register_map = register_map
        return device

    return replace(_with_values_for(register_map, spec), factory=make_device)
