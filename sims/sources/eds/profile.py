"""The numbers that CiA 301 gives to communication objects, NMT states and CAN IDs."""

from enum import IntEnum
from typing import NamedTuple

from virtual_bus import CanFrame

NODE_IDS = range(1, 128)

# The predefined connection set (§7.3.3). All but the first two have the node ID added.
NMT_ID = 0x000
SYNC_ID = 0x080
EMERGENCY_ID = 0x080
TPDO_IDS = (0x180, 0x280, 0x380, 0x480)
RPDO_IDS = (0x200, 0x300, 0x400, 0x500)
SDO_REPLY_ID = 0x580
SDO_REQUEST_ID = 0x600
HEARTBEAT_ID = 0x700

COMMUNICATION = range(0x1000, 0x2000)
APPLICATION = range(0x2000, 0x10000)
FURTHER_SDO_SERVERS = range(0x1201, 0x1280)
RPDOS = range(0x1400, 0x1600)
RPDO_MAPPINGS = range(0x1600, 0x1800)
TPDOS = range(0x1800, 0x1A00)
TPDO_MAPPINGS = range(0x1A00, 0x1C00)
MAPPING_OFFSET = 0x200
"""How far a PDO's mapping lies above its communication parameters."""

_RESTRICTED_IDS = (
    range(0x080),
    range(0x101, 0x181),
    range(0x581, 0x600),
    range(0x601, 0x680),
    range(0x6E0, 0x700),
    range(0x701, 0x800),
)


class Index(IntEnum):
    ERROR_REGISTER = 0x1001
    ERROR_HISTORY = 0x1003
    SYNC_COB_ID = 0x1005
    SYNC_PERIOD = 0x1006
    GUARD_TIME = 0x100C
    LIFE_TIME_FACTOR = 0x100D
    STORE = 0x1010
    RESTORE = 0x1011
    EMERGENCY_COB_ID = 0x1014
    EMERGENCY_INHIBIT_TIME = 0x1015
    CONSUMER_HEARTBEAT = 0x1016
    PRODUCER_HEARTBEAT = 0x1017
    SYNC_OVERFLOW = 0x1019
    ERROR_BEHAVIOUR = 0x1029
    SDO_SERVER = 0x1200
    NMT_STARTUP = 0x1F80


class PdoParameter(IntEnum):
    COB_ID = 1
    TRANSMISSION_TYPE = 2
    INHIBIT_TIME = 3
    EVENT_TIMER = 5
    SYNC_START = 6


class Transmission(IntEnum):
    """A PDO's transmission type. A type n from 1 to `LAST_SYNCHRONOUS` sends the PDO at every nth SYNC."""

    ACYCLIC = 0
    LAST_SYNCHRONOUS = 240
    SAMPLED_FOR_REMOTE = 252
    ON_REMOTE = 253
    ON_EVENT = 254
    ON_PROFILE_EVENT = 255


class State(IntEnum):
    """The NMT states, numbered as a heartbeat gives them. `INITIALISING` is the boot-up message."""

    INITIALISING = 0
    STOPPED = 4
    OPERATIONAL = 5
    PRE_OPERATIONAL = 127


class Command(IntEnum):
    START = 0x01
    STOP = 0x02
    ENTER_PRE_OPERATIONAL = 0x80
    RESET_NODE = 0x81
    RESET_COMMUNICATION = 0x82


STATE_NAMES = {state.value: state.name.lower().replace("_", "-") for state in State}
COMMAND_NAMES = {command.value: command.name.lower().replace("_", " ") for command in Command}

INVALID = 1 << 31


class CobId(NamedTuple):
    """A CAN ID with three flags above it."""

    word: int

    @property
    def is_valid(self) -> bool:
        """Whether the COB-ID is in use: its bit 31 is clear, and its CAN ID is not 0.

        The ID 0 belongs to NMT, and a data sheet gives 0 where nobody has chosen an ID.
        """
        return not self.word & INVALID and self.id != NMT_ID

    @property
    def allows_remote(self) -> bool:
        return not self.word & 1 << 30

    @property
    def produces_sync(self) -> bool:
        return bool(self.word & 1 << 30)

    @property
    def extended(self) -> bool:
        return bool(self.word & 1 << 29)

    @property
    def id(self) -> int:
        return self.word & (0x1FFF_FFFF if self.extended else 0x7FF)

    @property
    def is_usable(self) -> bool:
        """Whether the ID fits its frame format, and is not kept for another service (§7.3.5)."""
        fits = self.id == self.word & 0x1FFF_FFFF
        return self.extended or (fits and not any(self.id in ids for ids in _RESTRICTED_IDS))

    def matches(self, frame: CanFrame) -> bool:
        return frame.id == self.id and frame.extended == self.extended

    def frame(self, data: bytes = b"") -> CanFrame:
        return CanFrame(self.id, data, self.extended)


def address(index: int, subindex: int) -> str:
    return f"0x{index:04X}:{subindex:02X}"
