"""A CANopen node (CiA 301). This file has its NMT states, and hands each frame to the service that it is for.

The `canopen` library's own node is not used. It accepts much that a real node refuses. Also, a program under
test may use that library's client, and a mistake that the node and the client shared would go unnoticed.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

from sims.sources.eds import describe, profile
from sims.sources.eds.aborts import Abort, Code, require
from sims.sources.eds.dictionary import Dictionary, ObjectValue
from sims.sources.eds.emergencies import Emergencies, Error
from sims.sources.eds.error_control import ErrorControl
from sims.sources.eds.faults import SdoAbort
from sims.sources.eds.parameters import Parameters
from sims.sources.eds.pdo import ReceivePdo, TransmitPdo
from sims.sources.eds.profile import COMMAND_NAMES, STATE_NAMES, CobId, Command, Index, State
from sims.sources.eds.rules import check_write
from sims.sources.eds.sdo import FRAME, SdoServer
from sims.sources.eds.service import MILLISECOND, Countdown
from sims.sources.eds.sheet import Sheet
from virtual_bus import CanDevice, CanFrame, Option, Value
from virtual_bus.errors import BenchError
from virtual_bus.model.device import Logged

WATCH_S = 0.01
"""How often values that have a signal are checked for a change."""

_APPLICATION = "the application"
_STATE_AFTER = {
    Command.START.value: State.OPERATIONAL,
    Command.STOP.value: State.STOPPED,
    Command.ENTER_PRE_OPERATIONAL.value: State.PRE_OPERATIONAL,
}
_STATE_ON_ERROR = {0: State.PRE_OPERATIONAL, 2: State.STOPPED}
"""The NMT state after a loss of contact, by the number in sub-index 1 of 0x1029 (error behaviour).

Any other number leaves the state as it is.
"""
_STARTS_ITSELF = 0x08
"""The value of 0x1F80 with which a node that is no NMT master becomes operational at once (CiA 302-2)."""


class CanopenNode(CanDevice):
    """A CANopen node, with the objects of its data sheet."""

    faults: ClassVar[Mapping[str, str]] = {
        "sdo_abort": "Aborts an SDO transfer with `code`. `index` and `subindex` aim it.",
        "emergency": "Reports the error `code`, with the manufacturer's bytes `hex`.",
        "lost_heartbeat": "Leaves out a heartbeat, or the reply to node guarding.",
    }

    node_id = Option(1, minimum=1, maximum=127)
    boot_ms = Option(20.0, minimum=0, maximum=3_600_000)
    """How long the node is silent after an NMT reset or a power cycle."""

    emergency = Value(0, minimum=0, maximum=0xFFFF)
    """The code of the application's error, or 0. Each change sends an emergency message."""

    @Value.computed(str)
    def nmt_state(self) -> str:
        return STATE_NAMES[self.state]

    def __init__(self, sheet: Sheet, values: Sequence[ObjectValue]) -> None:
        self.objects = Dictionary(sheet, values, self)
        self.state = State.INITIALISING
        self.parameters = Parameters(self, self.objects)
        self._emergencies = Emergencies(self)
        self._error_control = ErrorControl(self, self._emergencies)
        indexes = self.objects.indexes
        self._rpdos = [ReceivePdo(self, index, self._emergencies) for index in indexes(profile.RPDOS)]
        self._tpdos = [TransmitPdo(self, index) for index in indexes(profile.TPDOS)]
        self.pdos = [*self._rpdos, *self._tpdos]
        self._servers = {
            index: SdoServer(self, partial(self._send_sdo, index))
            for index in (Index.SDO_SERVER, *indexes(profile.FURTHER_SDO_SERVERS))
        }
        self._watch = Countdown(self, self._watch_signals)
        self._sync_timer = Countdown(self, self._produce_sync)
        self._sync_counter = 0
        self._was_power_cycled = False

    # Power and NMT

    def take_over_from(self, predecessor: Self) -> None:
        self._was_power_cycled = True
        self.parameters.stored = predecessor.parameters.stored
        for pdo, earlier in zip(self.pdos, predecessor.pdos, strict=True):
            pdo.mappings_used = earlier.mappings_used

    def start(self) -> None:
        if self.is_set("nmt_state"):
            raise BenchError("nmt_state cannot be set; send the node an NMT command")
        if self._was_power_cycled:
            self._reset(profile.COMMUNICATION, profile.APPLICATION)
        else:
            # The first start skips `boot_ms`, because a program expects to find the node already running.
            self._boot()

    def _reset(self, *areas: range) -> None:
        self._enter(State.INITIALISING)
        self._error_control.stop()
        self._emergencies.reset()
        self._sync_timer.stop()
        for area in areas:
            self.parameters.reset(area)
        if profile.APPLICATION in areas:
            self.parameters.reset_value("emergency")
        self.after(self.boot_ms * MILLISECOND, self._boot)

    def _boot(self) -> None:
        for pdo in self.pdos:
            pdo.configure()
        self._error_control.boot()
        starts_itself = self.objects.number(Index.NMT_STARTUP) == _STARTS_ITSELF
        self._enter(State.OPERATIONAL if starts_itself else State.PRE_OPERATIONAL)
        self._restart_sync()
        self._watch_signals()

    def _enter(self, state: State) -> None:
        if state == self.state:
            return
        self.state = state
        for pdo in self.pdos:
            pdo.stop()
        if state in (State.STOPPED, State.INITIALISING):
            for server in self._servers.values():
                server.forget()
        self._emergencies.send_waiting()
        self._look_for_changes()

    def _obey(self, data: bytes) -> None:
        if len(data) != 2:
            self.note_refusal(f"ignored an NMT command whose length is {len(data)} and not 2")
            return
        command, node_id = data
        if node_id not in (0, self.node_id):
            return
        if command not in COMMAND_NAMES:
            self.note_refusal(f"ignored the unknown NMT command 0x{command:02X}")
        elif command == Command.RESET_NODE:
            self._reset(profile.COMMUNICATION, profile.APPLICATION)
        elif command == Command.RESET_COMMUNICATION:
            self._reset(profile.COMMUNICATION)
        else:
            self._enter(_STATE_AFTER[command])

    def lose_contact(self, cause: str) -> None:
        self.note(f"{cause} did not come in time")
        self._emergencies.begin(cause, Error.LOST_CONTACT)
        state = _STATE_ON_ERROR.get(self.objects.number(Index.ERROR_BEHAVIOUR, 1))
        if state == State.STOPPED or (state and self.state == State.OPERATIONAL):
            self._enter(state)

    # Frames

    def publish(self, frame: CanFrame) -> None:
        """Send a frame that is not a reply, such as a heartbeat or a PDO.

        A fault's conditions are then matched against this frame, and not against the request being handled.
        """
        self.device_runner.send(frame, may_be_reply=False)

    def handle(self, frame: CanFrame) -> None:
        if frame.error or frame.fd:
            return
        sender = frame.id - profile.HEARTBEAT_ID
        is_nmt = CobId(profile.NMT_ID).matches(frame) and not frame.remote
        channel = self._channel_of(frame, is_input=True)
        if self.state == State.INITIALISING:
            if is_nmt or channel:
                self.note(f"ignored {frame}, because the node has not sent its boot-up message yet")
        elif is_nmt:
            self._obey(frame.data)
        elif sender in profile.NODE_IDS and not frame.extended:
            if not frame.remote:
                self._error_control.hear_heartbeat(sender, frame.data)
            elif sender == self.node_id:
                self._error_control.answer_guarding()
        elif channel:
            self._hear_sdo(self._servers[channel], frame.data)
        elif self._sync_id.matches(frame) and not frame.remote:
            self._hear_sync(frame.data)
        else:
            self._hear_pdo(frame)

    def _hear_pdo(self, frame: CanFrame) -> None:
        for pdo in self._tpdos if frame.remote else self._rpdos:
            if not (pdo.cob_id.matches(frame) and pdo.fields):
                continue
            if self.state != State.OPERATIONAL:
                self.note(f"ignored {pdo.name}, because the node is {STATE_NAMES[self.state]}")
            elif isinstance(pdo, TransmitPdo):
                pdo.on_remote()
            else:
                pdo.receive(frame.data)
                self._look_for_changes()

    # SYNC

    @property
    def _sync_id(self) -> CobId:
        return self.objects.cob_id(Index.SYNC_COB_ID, default=profile.SYNC_ID)

    def _hear_sync(self, data: bytes) -> None:
        if self.state == State.STOPPED:
            return
        # A node that has no 0x1019 knows no counter, and takes a SYNC of any length.
        has_counter = self.objects.number(Index.SYNC_OVERFLOW) > 1
        if self.objects.members(Index.SYNC_OVERFLOW) and len(data) != int(has_counter):
            self._emergencies.begin("SYNC", Error.WRONG_SYNC_LENGTH)
            return
        self._emergencies.end("SYNC")
        if self.state == State.OPERATIONAL:
            for tpdo in self._tpdos:
                tpdo.on_sync(data[0] if has_counter else None)
            for rpdo in self._rpdos:
                rpdo.on_sync()
            self._look_for_changes()

    @property
    def _sync_period_s(self) -> float:
        microseconds = self.objects.number(Index.SYNC_PERIOD) if self._sync_id.produces_sync else 0
        return microseconds / 1e6

    def _restart_sync(self) -> None:
        self._sync_counter = 0
        self._sync_timer.start(self._sync_period_s)

    def _produce_sync(self) -> None:
        self._sync_timer.start(self._sync_period_s)
        if self.state == State.STOPPED:
            return
        data = b""
        if (overflow := self.objects.number(Index.SYNC_OVERFLOW)) > 1:
            self._sync_counter = self._sync_counter % overflow + 1
            data = bytes([self._sync_counter])
        self.publish(self._sync_id.frame(data))
        self._hear_sync(data)

    # SDO

    def _sdo_id(self, channel: int, *, is_input: bool) -> CobId:
        if channel == Index.SDO_SERVER:
            return CobId((profile.SDO_REQUEST_ID if is_input else profile.SDO_REPLY_ID) + self.node_id)
        return self.objects.cob_id(channel, 1 if is_input else 2)

    def _channel_of(self, frame: CanFrame, *, is_input: bool) -> int | None:
        """The index of the SDO server to which a frame belongs."""
        for channel in self._servers:
            ours, other = (self._sdo_id(channel, is_input=each) for each in (is_input, not is_input))
            if ours.matches(frame) and ours.is_valid and other.is_valid and not frame.remote:
                return channel
        return None

    def _hear_sdo(self, server: SdoServer, data: bytes) -> None:
        if self.state == State.STOPPED:
            self.note("ignored an SDO request, because the node is stopped")
        elif len(data) != FRAME.size:
            self.note_refusal(f"ignored an SDO request whose length is {len(data)} and not 8")
        else:
            server.receive(data)
            self._look_for_changes()

    def _send_sdo(self, channel: int, data: bytes) -> None:
        self.send(self._sdo_id(channel, is_input=False).frame(data))

    def open_entry(self, index: int, subindex: int, *, to_write: bool) -> ObjectValue:
        if isinstance(fault := self.device_runner.faults.triggered("sdo_abort"), SdoAbort):
            raise Abort(fault.code)
        value = self.objects.find(index, subindex)
        if to_write:
            require(value.entry.is_writable, Code.READ_ONLY)
        else:
            require(value.entry.is_readable, Code.WRITE_ONLY)
        return value

    def upload(self, value: ObjectValue) -> bytes:
        if value.entry.index == Index.ERROR_HISTORY:
            require(value.entry.subindex <= self.objects.number(Index.ERROR_HISTORY), Code.NO_DATA)
        return self.objects.data(value)

    def download(self, value: ObjectValue, data: bytes) -> None:
        index, subindex = value.entry.index, value.entry.subindex
        level: Any = value.level_of(data)
        if value.type is int:
            check_write(self.objects, index, subindex, level)
        if index == Index.STORE:
            self.parameters.store(subindex)
        elif index == Index.RESTORE:
            self.parameters.restore(subindex)
        else:
            value.write(self, level)
            self._parameter_changed(index)

    # Values

    def value_was_set(self, name: str) -> None:
        if self.state == State.INITIALISING:
            return
        if isinstance(value := self.device_runner.values[name].value, ObjectValue):
            self._parameter_changed(value.entry.index)
        # The timer puts any frame after the control call in the log, which is where `verify` expects it.
        self.after(0, self._watch_signals)

    def report_emergency(self, code: int, details: bytes) -> None:
        self.emergency = code
        self._emergencies.report(_APPLICATION, code, details)
        self._look_for_changes()

    def _parameter_changed(self, index: int) -> None:
        if index not in profile.COMMUNICATION:
            return
        self._error_control.parameter_changed(index)
        if index in (Index.SYNC_COB_ID, Index.SYNC_PERIOD):
            self._restart_sync()
        for pdo in self.pdos:
            if index in (pdo.index, pdo.index + profile.MAPPING_OFFSET):
                pdo.configure()

    def _watch_signals(self) -> None:
        if not self._watch.is_running and self.device_runner.values.with_signals:
            self._watch.start(WATCH_S)
        self._look_for_changes()

    def _look_for_changes(self) -> None:
        if self.state != State.INITIALISING:
            self._emergencies.begin(_APPLICATION, self.emergency)
        if self.state == State.OPERATIONAL:
            for pdo in self._tpdos:
                pdo.look_for_change()

    # The log

    def describe_message(self, message: Logged, earlier: Iterator[Logged]) -> str | None:
        frame: CanFrame = message.data
        if frame.error or frame.fd:
            return None
        if CobId(profile.NMT_ID).matches(frame):
            return describe.describe_nmt(frame.data)
        if frame.id - profile.HEARTBEAT_ID in profile.NODE_IDS and not frame.extended:
            return describe.describe_error_control(frame)
        if channel := self._channel_of(frame, is_input=message.is_input):
            ids = {is_input: self._sdo_id(channel, is_input=is_input) for is_input in (True, False)}
            whole = (each for each in earlier if len(each.data.data) == FRAME.size)
            before = (each for each in whole if ids[each.is_input].matches(each.data))
            return describe.describe_sdo(self.objects, message, before)
        if self._sync_id.matches(frame):
            return f"SYNC {frame.data[0]}" if frame.data else "SYNC"
        if self._emergencies.cob_id.matches(frame):
            return describe.describe_emergency(frame.data)
        pdos = self._rpdos if message.is_input and not frame.remote else self._tpdos
        return next((line for pdo in pdos if (line := describe.describe_pdo(pdo, frame))), None)
