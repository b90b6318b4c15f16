"""Emergency messages, with the error register and the error history (CiA 301 §7.2.7)."""

import struct
from collections import deque
from enum import IntEnum

from sims.sources.eds.profile import EMERGENCY_ID, CobId, Index, State
from sims.sources.eds.service import INHIBIT_UNIT_S, Countdown, Node

PAYLOAD = struct.Struct("<HB5s")
"""The error code, the error register, and the manufacturer's bytes."""

_GENERIC_BIT = 0x01
_REGISTER_BITS = {"2": 0x02, "3": 0x04, "4": 0x08, "81": 0x10, "82": 0x10, "FF": 0x80}
"""The error register's bit that an error sets besides the generic bit, by its code's first hex digits."""
_MOST_WAITING = 64


class Error(IntEnum):
    RESET = 0x0000
    LOST_CONTACT = 0x8130
    PDO_TOO_SHORT = 0x8210
    WRONG_SYNC_LENGTH = 0x8240
    RPDO_TIMEOUT = 0x8250


def _register_for(code: int) -> int:
    digits = f"{code:04X}"
    return _GENERIC_BIT | _REGISTER_BITS.get(digits[:1], 0) | _REGISTER_BITS.get(digits[:2], 0)


class Emergencies:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._active: dict[str, int] = {}
        """The code of each error that has not ended, by its cause."""
        self._waiting: deque[bytes] = deque(maxlen=_MOST_WAITING)
        self._inhibit = Countdown(node, self.send_waiting)

    @property
    def cob_id(self) -> CobId:
        return self._node.objects.cob_id(Index.EMERGENCY_COB_ID, default=EMERGENCY_ID + self._node.node_id)

    def code_of(self, cause: str) -> int:
        return self._active.get(cause, Error.RESET)

    def begin(self, cause: str, code: int) -> None:
        """Report an error, unless it is active already. The code 0 ends the error."""
        if code == Error.RESET:
            self.end(cause)
        elif code != self.code_of(cause):
            self.report(cause, code)

    def report(self, cause: str, code: int, details: bytes = b"") -> None:
        self._active[cause] = code
        objects = self._node.objects
        history = objects.numbers(Index.ERROR_HISTORY)
        for subindex, earlier in zip(history, [code, *history.values()], strict=False):
            objects.put(Index.ERROR_HISTORY, subindex, earlier)
        objects.put(Index.ERROR_HISTORY, 0, min(objects.number(Index.ERROR_HISTORY) + 1, len(history)))
        self._announce(code, details)

    def end(self, cause: str) -> None:
        if self._active.pop(cause, None):
            self._announce(Error.RESET)

    def reset(self) -> None:
        self._active.clear()
        self._waiting.clear()
        self._inhibit.stop()

    def _announce(self, code: int, details: bytes = b"") -> None:
        register = 0
        for active in self._active.values():
            register |= _register_for(active)
        self._node.objects.put(Index.ERROR_REGISTER, 0, register)
        if self.cob_id.is_valid:
            self._waiting.append(PAYLOAD.pack(code, register, details))
            self.send_waiting()

    def send_waiting(self) -> None:
        """Send what the inhibit time or the NMT state has held back, as far as they now allow."""
        node = self._node
        if node.state not in (State.PRE_OPERATIONAL, State.OPERATIONAL) or not self.cob_id.is_valid:
            return
        while self._waiting and not self._inhibit.is_running:
            self._inhibit.start(node.objects.number(Index.EMERGENCY_INHIBIT_TIME) * INHIBIT_UNIT_S)
            node.publish(self.cob_id.frame(self._waiting.popleft()))
