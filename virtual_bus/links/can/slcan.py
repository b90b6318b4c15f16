"""`slcan://HOST:PORT`: a CAN bus over TCP, in the text protocol of serial CAN adapters.

Queries are answered, but commands are never acknowledged: python-can's `recv(0)` would take the
acknowledgement for "no frame". A client that uses python-can's interface `otdp` switches its connection to
the binary framing of `records.py`.
"""

import logging
import re
from functools import lru_cache

from virtual_bus.core.can_bus import CanBus, Node
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.transport import QUEUE_BYTES, Protocol, Transport
from virtual_bus.errors import BenchError
from virtual_bus.links.base import Endpoint
from virtual_bus.links.can.record_adapter import RecordAdapter
from virtual_bus.links.can.records import BITRATE, HELLO
from virtual_bus.links.net.tcp import TcpLink
from virtual_bus.model.bitrates import Bitrates
from virtual_bus.model.frames import FD_LENGTHS, CanFrame
from virtual_bus.model.framing import Lines
from virtual_bus.model.refusals import Refusal
from virtual_bus.time.timeline import SECOND

_FRAME = re.compile(rb"([trdb][0-9A-Fa-f]{3}|[TRDB][0-9A-Fa-f]{8})([0-9A-Fa-f])((?:[0-9A-Fa-f]{2})*)")
LONGEST_LINE = 140
_ANSWERS = {
    b"V": b"V1010\r",  # The versions of the hardware and the software.
    b"v": b"v0100\r",  # The version of the firmware.
    b"N": b"NSIM1\r",  # The serial number.
    b"F": b"F00\r",  # The status flags, with no error.
}
_BITRATES = {
    b"S0": 10_000,
    b"S1": 20_000,
    b"S2": 50_000,
    b"S3": 100_000,
    b"S4": 125_000,
    b"S5": 250_000,
    b"S6": 500_000,
    b"S8": 1_000_000,
}
"""The commands that mean the same rate on every adapter. S7 is 800 kbit/s on some, and 750 on others."""
_SETS_BITRATE = re.compile(rb"[Ss][0-9A-Fa-f]+|%s(\d+)" % re.escape(BITRATE))
_IGNORED_COMMANDS = b"SsYZMmVvNFX"
"""The first letters of the other commands of an adapter, such as those for the filters."""
_OPEN = b"O"
_LISTEN_ONLY = b"L"
_CLOSED = b"C"
_MOST_CLASSIC_BYTES = 8
_NO_ERROR_FRAMES = (
    'the fault "error" cannot reach the client, because slcan has no error frames; open the bus with'
    ' can.Bus(interface="otdp", channel=endpoint.url), or use socketcan:vcan0'
)

logger = logging.getLogger("otdp_sim")


def _letter(frame: CanFrame) -> str:
    """The letter that starts a frame's line. With an extended ID, it is written in upper case."""
    if frame.remote:
        return "r"
    if frame.bitrate_switch:
        return "b"
    return "d" if frame.fd else "t"


@lru_cache(maxsize=256)
def encode(frame: CanFrame) -> bytes:
    letter = _letter(frame)
    head = f"{letter.upper()}{frame.id:08X}" if frame.extended else f"{letter}{frame.id:03X}"
    length = frame.requested if frame.remote else FD_LENGTHS.index(len(frame.data))
    return f"{head}{length:X}{frame.data.hex().upper()}\r".encode()


def decode(line: bytes) -> CanFrame | None:
    """Parse a line as a frame. Return None if the line is not exactly one frame."""
    if not (found := _FRAME.fullmatch(line)):
        return None
    head = found[1].decode()
    length = FD_LENGTHS[int(found[2], 16)]
    data = bytes.fromhex(found[3].decode())
    letter = head[0].lower()
    remote = letter == "r"
    if remote and (data or length > _MOST_CLASSIC_BYTES):
        return None
    if not remote and len(data) != length:
        return None
    frame = CanFrame(
        int(head[1:], 16),
        data,
        extended=head[0].isupper(),
        fd=letter in "db",
        bitrate_switch=letter == "b",
        remote=remote,
        requested=length if remote else 0,
    )
    try:
        return frame.checked()
    except ValueError:
        return None


class Adapter(Protocol):
    """One client's place on the bus. It is open until the client sends C."""

    def __init__(self, transport: Transport, link: "SlcanLink") -> None:
        self._transport = transport
        self._link = link
        self._bus = link.bus
        self._note = link.note
        self._timeline = link.runners[0].timeline
        self._lines = Lines(b"\r", LONGEST_LINE)
        self._mode = _OPEN
        self._stamping = self._overflowing = False
        self._speaks_slcan = False
        """Whether the client has sent a line. Until then, it may be about to ask for records."""
        self._node = Node(link.bus, self.hear)
        self._records: RecordAdapter | None = None
        """Serves the client in place of this adapter, once the client has asked for records."""

    def hear(self, frame: CanFrame) -> None:
        if self._mode == _CLOSED:
            return
        if frame.error:
            if self._speaks_slcan:
                self._link.error_frame_was_left_out()
        elif self._transport.queued < QUEUE_BYTES:
            self._overflowing = False
            line = encode(frame)
            if self._stamping:  # A time stamp counts milliseconds, and starts again each minute.
                line = b"%s%04X\r" % (line[:-1], self._timeline.ns // 1_000_000 % 60_000)
            self._transport.write(line)
        elif not self._overflowing:
            self._overflowing = True
            self._note("overflow: an slcan client is not reading, so it loses frames")

    def receive(self, data: bytes) -> None:
        if self._records:
            self._records.receive(data)
            return
        for line in self._lines.feed(data):
            self._speaks_slcan = True
            if not isinstance(line, bytes):
                self._note("ignored a line that is too long for slcan")
            elif (line := line.lstrip(b"\n")) in (_OPEN, _LISTEN_ONLY, _CLOSED):
                self._mode = line
                # Tell the devices of the client only now, and not when it connects. They may send frames at
                # once, and pyserial discards what comes while it connects.
                if line != _CLOSED:
                    self._bus.announce_client()
            elif line == HELLO:
                self._records = RecordAdapter(self._transport, self._node, self._timeline, self._note)
                self._link.record_adapters.add(self._records)
                self._bus.announce_client()
                return
            elif line in _ANSWERS:
                if self._transport.queued < QUEUE_BYTES:
                    self._transport.write(_ANSWERS[line])
            elif line in (b"Z0", b"Z1"):
                self._stamping = line == b"Z1"
            elif (frame := decode(line)) and self._mode == _OPEN:
                self._node.receive(frame)
            elif found := _SETS_BITRATE.fullmatch(line):
                self._set_bitrate(int(found[1]) if found[1] else _BITRATES.get(line))
            elif frame:
                self._note(f"ignored {frame}: the client's adapter is closed or only listens")
            elif line[:1] not in _IGNORED_COMMANDS:
                self._note(f"ignored {line!r}, which is not slcan")

    def _set_bitrate(self, bitrate: int | None) -> None:
        """Take the client's new rate, or None if unknown. A wrong rate leaves it on a bus of its own."""
        self._bus = self._link.bus if self._link.takes_bitrate(bitrate) else CanBus()
        self._node.lost()
        self._node = Node(self._bus, self.hear)

    def idle(self) -> None:
        if self._lines.pending.strip():
            self._note(f"nothing sent yet: {self._lines.pending!r} lacks its CR")

    def finished(self) -> None:
        self._transport.close()

    def lost(self) -> None:
        self._node.lost()
        if self._records:
            self._link.record_adapters.discard(self._records)


class SlcanLink(TcpLink):
    carries = (CanFrame,)
    recorded_as = "can"

    @classmethod
    def shared_address(cls, url: str) -> str | None:
        return None if url.endswith(":0") else url

    def open(self) -> None:
        super().open()
        self.bus = CanBus(self.runners)
        self.record_adapters: set[RecordAdapter] = set()
        self._wrong_rates: list[tuple[DeviceRunner, Refusal]] = []
        self._rate_was_right = False

    def takes_bitrate(self, bitrate: int | None) -> bool:
        """Whether every device can talk to a client at this rate.

        A wrong rate fails the run, unless the program also tries a right one, as it does in a search.
        """
        objections = [
            (runner, objection)
            for runner in self.runners
            if bitrate
            and isinstance(option := runner.spec.options.get("bitrate"), Bitrates)
            and (objection := option.objection(runner.device, bitrate))
        ]
        if not objections:
            self._rate_was_right = True
            while self._wrong_rates:
                runner, refusal = self._wrong_rates.pop()
                runner.refusals.mark_read(refusal)
        for runner, objection in objections:
            request = f"bitrate={bitrate}"
            runner.note(f"{request}: {objection}")
            if not self._rate_was_right:
                # The program may wait for a frame for ever, so the user is told now.
                logger.warning("%s: %s: %s", runner.name, request, objection)
                refusal = runner.refusals.add(runner.timeline.ns / SECOND, request, objection)
                self._wrong_rates.append((runner, refusal))
        return not objections

    def error_frame_was_left_out(self) -> None:
        """Fail a device whose `error` fault reached no client, since the test would prove nothing."""
        if self.record_adapters:
            return
        for runner in self.runners:
            has_fired = any(active.hits and active.fault.kind == "error" for active in runner.faults.armed)
            if has_fired and not runner.failure:
                runner.failed(BenchError(_NO_ERROR_FRAMES))

    def describe(self, host: str, port: int, netloc: str) -> Endpoint:
        # The endpoint names python-can's interface `slcan` and not `otdp`, because the client's environment
        # may lack otdp-sim.
        python_can = {"interface": "slcan", "channel": f"socket://{netloc}", "sleep_after_open": 0}
        return Endpoint(f"slcan://{netloc}", python_can=python_can)

    def connect(self, transport: Transport) -> Protocol:
        return Adapter(transport, self)
