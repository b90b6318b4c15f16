"""The model `uds` and its services. Each service makes its checks in the order that ISO 14229-1 gives."""

import random
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self

from sims.protocols.uds import faults
from sims.protocols.uds.codes import (
    DEFAULT_SESSION,
    NegativeResponse,
    Nrc,
    Sid,
    require,
    require_length,
    service_name,
)
from sims.protocols.uds.descriptions import describe_frame
from sims.protocols.uds.dtcs import Dtc, DtcList, as_text, parse_dtcs
from sims.protocols.uds.layout import LISTS, Layout, Routine, read_layout
from sims.protocols.uds.security import Lock
from sims.protocols.uds.server import UdsServer
from sims.protocols.uds.services import service
from virtual_bus import Option, Value
from virtual_bus.errors import BenchError, unknown
from virtual_bus.model.device import Logged
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.model.surroundings import Process
from virtual_bus.time.timeline import Timer

_ANY = range(0x80)
"""Every sub-function, for a service that checks its sub-function itself."""
_NOT_DEFAULT = range(DEFAULT_SESSION + 1, 0x80)

_HARD_RESET, _KEY_OFF_ON, _SOFT_RESET = 1, 2, 3
_START, _STOP, _RESULTS = 1, 2, 3
_DTCS_ON, _DTCS_OFF = 1, 2
# The reports of ReadDTCInformation.
_COUNT, _BY_STATUS, _SNAPSHOT_LIST, _SNAPSHOT, _EXTENDED_DATA, _SUPPORTED = 1, 2, 3, 4, 6, 10
_REQUEST_LENGTHS = {
    _COUNT: 2,
    _BY_STATUS: 2,
    _SNAPSHOT_LIST: 1,
    _SNAPSHOT: 5,
    _EXTENDED_DATA: 5,
    _SUPPORTED: 1,
}
_ALL_STATUS_BITS = 0xFF
_J2012_FORMAT = 0
_ALL_DTCS = b"\xff\xff\xff"
# The bits of CommunicationControl's two bytes.
_NO_SENDING, _NO_RECEIVING = 1, 2
_NORMAL_MESSAGES, _NETWORK_MESSAGES = 1, 2


class UdsDevice(UdsServer):
    """An ECU that answers UDS over ISO-TP, with identifiers, trouble codes, routines and security access.

    Each identifier and routine stands for the value of that name, which is made if the class has none.
    """

    default_name = "uds"
    identifiers: ClassVar[Sequence[Mapping[str, Any]]] = (
        {"name": "vin", "id": 0xF190, "type": "text", "value": "0TDPS1M0000000001"},
    )
    routines: ClassVar[Sequence[Mapping[str, Any]]] = ()
    sessions: ClassVar[Sequence[int]] = (1, 2, 3)
    security_levels: ClassVar[Sequence[int]] = (1,)

    seed_length = Option(4, minimum=1, maximum=64)
    key_mask = Option(0xFFFFFFFF, minimum=0)
    """The right key is the seed XOR this number."""
    key_attempts = Option(3, minimum=1, maximum=255)
    lockout_ms = Option(10_000.0, minimum=0, maximum=86_400_000)

    dtcs = DtcList("", measured=True)
    """The stored trouble codes, such as P0301 U0100."""
    # CommunicationControl sets these two. A subclass that has frames besides UDS's should obey them.
    normal_tx = Value(True)
    normal_rx = Value(True)

    layout: Layout
    _frozen_dtcs: list[Dtc] | None = None
    """The trouble codes as they were when ControlDTCSetting switched updates off. None while they are on."""

    @classmethod
    def device_spec(cls) -> DeviceSpec:
        bare = replace(super().device_spec(), fault_classes=faults.CLASSES, further_options=LISTS)
        return replace(_with_layout(bare, {}), configure=partial(_read_lists, bare))

    # For a subclass

    def written(self, name: str) -> None:
        """Called after a client has written the value `name`."""

    def key_for(self, level: int, seed: bytes) -> bytes:
        """The key that unlocks a level. By default it is the seed XOR the option `key_mask`."""
        mask = self.key_mask % (1 << 8 * len(seed))
        return (int.from_bytes(seed) ^ mask).to_bytes(len(seed))

    def routine_started(self, name: str, data: bytes) -> bytes | None:
        """Called as a routine starts. `data` is what follows the routine's ID in the request.

        Return the routine's result, or None to use the `result` that the routine was declared with.
        """
        return None

    # Hooks

    @cached_property
    def _lock(self) -> Lock:
        seeds = random.Random(f"{self.device_runner.timeline.seed}/{self.device_runner.name}/seeds")
        return Lock(seeds, self.key_attempts, self.lockout_ms / 1000)

    @cached_property
    def _runs(self) -> dict[int, tuple[Timer, bytes]]:
        """By ID, each routine that has been started: the timer that ends it, and its result."""
        return {}

    def take_over_from(self, predecessor: Self) -> None:
        self._lock = predecessor._lock
        self._lock.forget_seed()

    def enter_session(self, session: int) -> None:
        super().enter_session(session)
        self._lock.forget_seed()
        if session == DEFAULT_SESSION:
            self._frozen_dtcs = None
            self.normal_tx = self.normal_rx = True

    def recorded_options(self) -> Mapping[str, Any]:
        return self.layout.as_options()

    def list_commands(self) -> list[str]:
        return [f"{number:02X} {service_name(number)}" for number in sorted(self._services)]

    def describe_message(self, message: Logged, earlier: Iterator[Logged]) -> str | None:
        frame, addresses = message.data, self.addresses
        own_ids = (addresses.request, addresses.functional) if message.is_input else (addresses.response,)
        if frame.id not in own_ids or frame.remote or frame.error:
            return None
        before = (each.data.data for each in earlier if each.data.id == frame.id)
        return describe_frame(frame.data, before, self.layout.identifiers)

    # Sessions

    @service(Sid.DiagnosticSessionControl, subfunctions=_ANY)
    def session_control(self, data: bytes) -> bytes:
        require(data[0] in self.layout.sessions, Nrc.SUB_FUNCTION_NOT_SUPPORTED)
        require_length(len(data) == 1)
        self.enter_session(data[0])
        return data + struct.pack(">HH", self.p2_ms, self.p2_star_ms // 10)

    @service(Sid.ECUReset, subfunctions=(_HARD_RESET, _KEY_OFF_ON, _SOFT_RESET))
    def ecu_reset(self, data: bytes) -> bytes:
        require_length(len(data) == 1)
        self.reset_after_response()
        return data

    @service(Sid.TesterPresent, subfunctions=[0])
    def tester_present(self, data: bytes) -> bytes:
        require_length(len(data) == 1)
        return data

    @service(Sid.SecurityAccess, subfunctions=_ANY, sessions=_NOT_DEFAULT)
    def security_access(self, data: bytes) -> bytes:
        asks_for_seed = data[0] % 2 == 1
        level = data[0] if asks_for_seed else data[0] - 1
        require(level in self.layout.security_levels, Nrc.SUB_FUNCTION_NOT_SUPPORTED)
        if asks_for_seed and level == self.security_level:
            return data[:1] + bytes(self.seed_length)
        if asks_for_seed:
            return data[:1] + self._lock.give_seed(level, self.seed_length, self.now)
        require_length(len(data) > 1)
        key = self.key_for(level, self._lock.seed_for(level))
        require_length(len(data) == 1 + len(key))
        self._lock.try_key(data[1:] == key, self.now)
        self.security_level = level
        return data[:1]

    @service(Sid.CommunicationControl, subfunctions=range(4), sessions=_NOT_DEFAULT)
    def communication_control(self, data: bytes) -> bytes:
        require_length(len(data) == 2)
        control, messages = data
        require(messages & (_NORMAL_MESSAGES | _NETWORK_MESSAGES), Nrc.REQUEST_OUT_OF_RANGE)
        if messages & _NORMAL_MESSAGES:
            self.normal_tx = not control & _NO_SENDING
            self.normal_rx = not control & _NO_RECEIVING
        return data[:1]

    def _is_in(self, sessions: Collection[int] | None) -> bool:
        return sessions is None or self.active_session in sessions

    # Identifiers

    @service(Sid.ReadDataByIdentifier)
    def read_identifiers(self, data: bytes) -> bytes:
        require_length(data and len(data) % 2 == 0)
        known = (self.layout.identifiers.get(number) for (number,) in struct.iter_unpack(">H", data))
        readable = [each for each in known if each and self._is_in(each.read_sessions)]
        for identifier in readable:
            self._require_security(identifier.read_security)
        require(readable, Nrc.REQUEST_OUT_OF_RANGE, "the ECU has no such identifier in this session")
        require(sum(2 + each.size for each in readable) < self.longest_message, Nrc.RESPONSE_TOO_LONG)
        cells = self.device_runner.values
        return b"".join(each.id.to_bytes(2) + each.encode(cells[each.name].level()) for each in readable)

    @service(Sid.WriteDataByIdentifier)
    def write_identifier(self, data: bytes) -> bytes:
        require_length(len(data) > 2)
        identifier = self.layout.identifiers.get(int.from_bytes(data[:2]))
        if not identifier or not identifier.writable or not self._is_in(identifier.write_sessions):
            raise NegativeResponse(Nrc.REQUEST_OUT_OF_RANGE, "it cannot be written in this session")
        require_length(len(data) == 2 + identifier.size)
        self._require_security(identifier.write_security)
        cell = self.device_runner.values[identifier.name]
        try:
            cell.held = cell.value.check(identifier.decode(data[2:]))
        except BenchError as error:
            raise NegativeResponse(Nrc.REQUEST_OUT_OF_RANGE, str(error)) from None
        self.written(identifier.name)
        return data[:2]

    # Trouble codes

    @property
    def _stored_dtcs(self) -> list[Dtc]:
        return parse_dtcs(self.dtcs) if self._frozen_dtcs is None else self._frozen_dtcs

    @service(Sid.ReadDTCInformation, subfunctions=_REQUEST_LENGTHS)
    def read_dtcs(self, data: bytes) -> bytes:
        report, stored = data[0], self._stored_dtcs
        require_length(len(data) == _REQUEST_LENGTHS[report])
        if report == _SNAPSHOT_LIST:
            return data  # The ECU keeps no snapshots or extended data, so their records are empty.
        if report in (_SNAPSHOT, _EXTENDED_DATA):
            named = [dtc for dtc in stored if dtc.code == data[1:4]]
            require(named, Nrc.REQUEST_OUT_OF_RANGE, "the ECU has no such trouble code")
            return data[:1] + bytes(named[0])
        chosen = [dtc for dtc in stored if report == _SUPPORTED or dtc.status & data[1]]
        if report == _COUNT:
            return struct.pack(">BBBH", report, _ALL_STATUS_BITS, _J2012_FORMAT, len(chosen))
        return bytes([report, _ALL_STATUS_BITS]) + b"".join(map(bytes, chosen))

    @service(Sid.ClearDiagnosticInformation)
    def clear_dtcs(self, group: bytes) -> bytes:
        require_length(len(group) == len(_ALL_DTCS))
        is_known = group == _ALL_DTCS or any(dtc.code == group for dtc in self._stored_dtcs)
        require(is_known, Nrc.REQUEST_OUT_OF_RANGE, "the ECU has no such trouble code or group")

        def spared(dtcs: list[Dtc]) -> list[Dtc]:
            return [dtc for dtc in dtcs if group not in (_ALL_DTCS, dtc.code)]

        self.dtcs = as_text(spared(parse_dtcs(self.dtcs)))
        if self._frozen_dtcs:
            self._frozen_dtcs = spared(self._frozen_dtcs)
        return b""

    @service(Sid.ControlDTCSetting, subfunctions=(_DTCS_ON, _DTCS_OFF), sessions=_NOT_DEFAULT)
    def control_dtc_setting(self, data: bytes) -> bytes:
        self._frozen_dtcs = self._stored_dtcs if data[0] == _DTCS_OFF else None
        return data[:1]

    # Routines

    @service(Sid.RoutineControl, subfunctions=_ANY)
    def routine_control(self, data: bytes) -> bytes | Process[bytes]:
        require_length(len(data) >= 3)
        control, echo = data[0], data[:3]
        routine = self.layout.routines.get(int.from_bytes(data[1:3]))
        if not routine or not self._is_in(routine.sessions):
            raise NegativeResponse(Nrc.REQUEST_OUT_OF_RANGE, "the ECU has no such routine in this session")
        self._require_security(routine.security)
        require(control in (_START, _STOP, _RESULTS), Nrc.SUB_FUNCTION_NOT_SUPPORTED)
        timer, result = self._runs.get(routine.id, (None, b""))
        is_running = timer is not None and timer.active
        if control == _START:
            require(not is_running, Nrc.REQUEST_SEQUENCE_ERROR, "it is running already")
            result = self._start_routine(routine, data[3:])
            return self._answer_after(routine.duration_s, echo + result) if routine.blocking else echo
        if control == _STOP:
            require(is_running, Nrc.REQUEST_SEQUENCE_ERROR, "it is not running")
            self._end_routine(routine)
            return echo
        require(timer, Nrc.REQUEST_SEQUENCE_ERROR, "it has not been started")
        require(not is_running, Nrc.BUSY_REPEAT_REQUEST, "it is still running")
        return echo + result

    def _start_routine(self, routine: Routine, data: bytes) -> bytes:
        result = self.routine_started(routine.name, data)
        if result is None:
            result = bytes.fromhex(routine.result)
        self.device_runner.values[routine.name].held = True
        self._runs[routine.id] = self.after(routine.duration_s, lambda: self._end_routine(routine)), result
        if not routine.duration_s:
            self._end_routine(routine)
        return result

    def _end_routine(self, routine: Routine) -> None:
        timer, _ = self._runs[routine.id]
        timer.cancel()
        self.device_runner.values[routine.name].held = False

    def _answer_after(self, seconds: float, response: bytes) -> Process[bytes]:
        yield self.sleep(seconds)
        return response


def _with_layout(bare: DeviceSpec, lists: Mapping[str, Any]) -> DeviceSpec:
    """Add a layout and its values to a spec.

    A layout is made of four lists: the ECU's identifiers, routines, sessions and security levels. Any list
    that is not in `lists` comes from the model's class.
    """
    layout = read_layout({name: lists.get(name, getattr(bare.model, name)) for name in LISTS})

    def make_device() -> UdsDevice:
        device: UdsDevice = bare.factory()
        device.layout = layout
        return device

    return replace(bare.with_values(layout.values_beside(bare.values)), factory=make_device)


def _read_lists(bare: DeviceSpec, spec: DeviceSpec, options: dict[str, Any], _folder: Path) -> DeviceSpec:
    """Take the layout's lists out of `options`, and return a spec whose devices have that layout."""
    for name in options:
        if name not in spec.options and name not in LISTS:
            raise unknown("option", name, [*spec.options, *LISTS])
    laid_out = _with_layout(bare, {name: options.pop(name) for name in LISTS if name in options})
    return replace(spec, factory=laid_out.factory, values=laid_out.values)
