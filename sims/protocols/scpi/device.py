"""The base class of SCPI instruments, with the commands that every instrument has."""

import copy
import re
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import simpy

from sims.protocols.scpi.channels import PerChannel, declare_channel_values
from sims.protocols.scpi.exchange import MessageExchange, hook
from sims.protocols.scpi.grammar import forms
from sims.protocols.scpi.responses import Format
from sims.protocols.scpi.status import ScpiError
from sims.protocols.scpi.table import Table
from virtual_bus import Value, command
from virtual_bus.model.commands import Command, marked_commands
from virtual_bus.model.declarations import inherited_table
from virtual_bus.model.surroundings import Process
from virtual_bus.model.values import NOTHING

_STATUS_BITS = 0x7FFF
"""Bit 15 of a STATus register is never used, so that the register reads as a positive 16-bit number."""


def _mask(mask: int, bits: int) -> int:
    """Return the mask, or refuse it if it does not fit in a register that is `bits` wide."""
    if not 0 <= mask < 1 << bits:
        raise ScpiError(-222)  # Data out of range.
    return mask


class ScpiDevice(MessageExchange):
    identity: ClassVar[str] = "otdp-sim,instrument,0,0"
    """The answer to *IDN?: manufacturer, model, serial number and firmware."""
    commands: ClassVar[Mapping[str, Value[Any] | PerChannel[Any] | None]] = {}
    """Each header reads and writes its value, or only reads it if the header ends in "?"."""

    faults: ClassVar[Mapping[str, str | None]] = {
        "reject": "The line has no effect, and queues -200. Its SYSTem:ERRor? is still answered.",
        "ignore_write": "A write is accepted and has no effect.",
        "fail_self_test": "*TST? gives 1, and queues -330.",
        "wrong_identity": "*IDN? names another model.",
    }

    _power_on_values: Mapping[str, Any] = {}

    def __init_subclass__(cls) -> None:
        declare_channel_values(cls)
        super().__init_subclass__()
        cls.command_table = table = Table(cls)
        marked = list(marked_commands(cls))
        standard = list(marked_commands(ScpiDevice))
        # The first entry that fits a header takes it, so a model can replace a standard command.
        for each in marked:
            if each not in standard:
                table.add_method(each)
        for header, listed in inherited_table(cls, "commands").items():
            # A subclass may have declared one of the table's values anew.
            value = getattr(cls, listed.attribute)
            if not isinstance(value, Value | PerChannel):
                raise TypeError(
                    f"{cls.__name__}.{listed.attribute} must stay a Value, or commands needs {header!r}: None"
                )
            table.add_value(header, value)
        if trigger := hook(cls, "trigger"):
            overlapped = any(each.overlapped for each in marked if each.method is trigger)
            table.add_method(Command("*TRG", lambda device: trigger(device), overlapped))
        for each in standard:
            table.add_method(each)
        table.precede("*RST", cls._prepare_reset)
        table.precede(":ABOR", cls.abort_operations)

    def after_power_on(self) -> None:
        # *RST restores these levels, which the model chose itself. Levels set from outside are left out.
        self._power_on_values = {
            name: copy.deepcopy(cell.held)
            for name, cell in self.device_runner.values.items()
            if cell.held is not NOTHING and cell.setting is None
        }

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        """Called when an entry of `commands` writes its value. A model may act on the write, or refuse it."""
        value.write(self, setting)

    def _prepare_reset(self) -> None:
        """Do the part of *RST that must happen even if a model overrides `reset`."""
        self._overlapped.announce = False  # This cancels a pending *OPC.
        self._overlapped.abort()
        self._data_format = Format(self.reply_formats)

    def set_condition(self, *, operation: int | None = None, questionable: int | None = None) -> None:
        """Replace the whole value of a STATus condition register. A bit that rises is latched as an event."""
        if operation is not None:
            self._status.operation.update(operation)
        if questionable is not None:
            self._status.questionable.update(questionable)
        self._review_status()

    def operations_complete(self) -> simpy.Event:
        """Return an event to yield, which fires once no overlapped command is running."""
        return self._overlapped.complete()

    def abort_operations(self) -> None:
        """Stop every overlapped command where it waits, as ABORt does. Its `finally` clauses run."""
        self._overlapped.abort()

    # IEEE 488.2, section 10

    @command("*IDN?")
    def identify(self) -> str:
        if self.fault("wrong_identity"):
            return re.sub(",[^,]*", ",another-model", self.identity, count=1)
        return self.identity

    @command("*RST")
    def reset(self) -> None:
        """Give each value that `commands` can write its default, and leave measured values alone.

        Any other value goes back to the signal or constant that was set from outside, or else to its level
        at power-on.
        """
        for name, cell in self.device_runner.values.items():
            if cell.value in self.command_table.settings:
                cell.hold_own()
            elif cell.value.measured or (cell.value.compute and cell.setting is None):
                continue
            elif cell.signal:
                cell.release()
            elif cell.setting is not None:
                cell.held = cell.setting
            else:
                cell.held = copy.deepcopy(self._power_on_values.get(name, cell.value.default))

    @command("*TST?")
    def self_test(self) -> int:
        if self.fault("fail_self_test"):
            self._queue(ScpiError(-330))  # Self-test failed.
            return 1
        return 0

    @command("*CLS")
    def _clear_status(self) -> None:
        self._status.clear()
        self._overlapped.announce = False  # This cancels a pending *OPC.

    @command("*ESE")
    def _enable_events(self, mask: int) -> None:
        self._status.standard.enable = _mask(mask, 8)

    @command("*ESE?")
    def _enabled_events(self) -> int:
        return self._status.standard.enable

    @command("*ESR?")
    def _take_events(self) -> int:
        """Read and clear the standard event register.

        An error that the client never reads fails the run. A queued error whose bit the client sees here
        counts as read, though it stays in the queue.
        """
        events = self._status.standard.take()
        for error in self._status.errors:
            if error.event & events:
                self.device_runner.refusals.mark_read(error.refusal)
        return events

    @command("*SRE")
    def _enable_service(self, mask: int) -> None:
        self._status.enable_service(_mask(mask, 8))
        self._review_status()

    @command("*SRE?")
    def _enabled_service(self) -> int:
        return self._status.service_enable

    @command("*STB?")
    def _status_byte(self) -> int:
        return self._status.byte(message_available=bool(self._responses))

    @command("*OPC")
    def _mark_complete(self) -> None:
        self._overlapped.announce = True  # The "operation complete" event is set once nothing is running.
        self._overlapped.settle()

    @command("*OPC?")
    def _complete(self) -> Process[str] | str:
        return self._await_operations("1") if self._overlapped.running else "1"

    @command("*WAI")
    def _wait(self) -> Process[None] | None:
        return self._await_operations(None) if self._overlapped.running else None

    def _await_operations(self, answer: Any) -> Process[Any]:
        yield self._overlapped.complete()
        return answer

    @command("*OPT?")
    def _installed_options(self) -> int:
        return 0

    # SCPI-99, volume 1, section 4.2.1

    @command("SYSTem:ERRor[:NEXT]?")
    def _next_error(self) -> str:
        if not self._status.errors:
            return self.reply_formats.spell_error(ScpiError(0))  # Code 0 is "No error".
        queued = self._status.errors.popleft()
        self.device_runner.refusals.mark_read(queued.refusal)
        return self.reply_formats.spell_error(queued.error)

    @command("SYSTem:ERRor:ALL?")
    def _all_errors(self) -> list[str]:
        return [self._next_error() for _ in range(len(self._status.errors) or 1)]

    @command("SYSTem:ERRor:COUNt?")
    def _count_errors(self) -> int:
        return len(self._status.errors)

    @command("SYSTem:VERSion?")
    def _version(self) -> str:
        return "1999.0"

    @command("STATus:PRESet")
    def _preset(self) -> None:
        for register in (self._status.operation, self._status.questionable, self._status.measurement):
            register.enable = 0

    @command("STATus:OPERation[:EVENt]?")
    def _take_operation(self) -> int:
        return self._status.operation.take()

    @command("STATus:OPERation:CONDition?")
    def _operation(self) -> int:
        return self._status.operation.condition

    @command("STATus:OPERation:ENABle")
    def _enable_operation(self, mask: int) -> None:
        self._status.operation.enable = _mask(mask, 16) & _STATUS_BITS

    @command("STATus:OPERation:ENABle?")
    def _enabled_operation(self) -> int:
        return self._status.operation.enable

    @command("STATus:QUEStionable[:EVENt]?")
    def _take_questionable(self) -> int:
        return self._status.questionable.take()

    @command("STATus:QUEStionable:CONDition?")
    def _questionable(self) -> int:
        return self._status.questionable.condition

    @command("STATus:QUEStionable:ENABle")
    def _enable_questionable(self, mask: int) -> None:
        self._status.questionable.enable = _mask(mask, 16) & _STATUS_BITS

    @command("STATus:QUEStionable:ENABle?")
    def _enabled_questionable(self) -> int:
        return self._status.questionable.enable

    # SCPI-99, volume 2, sections 9 and 24.5

    @command("ABORt")
    def _abort_by_default(self) -> None:
        """Nothing is left to do: the table stops the operations before it calls any method for ABORt."""

    @command("FORMat[:DATA]")
    def _choose_data_format(
        self, kind: Literal["ASCii", "REAL", "INTeger", "UINTeger"], bits: int | None = None
    ) -> None:
        short_form, _ = forms(kind)
        self._data_format.choose(short_form, bits)

    @command("FORMat[:DATA]?")
    def _chosen_data_format(self) -> str:
        chosen = self._data_format
        return f"{chosen.kind},{chosen.bits}" if chosen.bits else chosen.kind

    @command("FORMat:BORDer")
    def _choose_byte_order(self, order: Literal["NORMal", "SWAPped"]) -> None:
        self._data_format.swapped = order == "SWAPped"

    @command("FORMat:BORDer?")
    def _chosen_byte_order(self) -> str:
        return "SWAP" if self._data_format.swapped else "NORM"
