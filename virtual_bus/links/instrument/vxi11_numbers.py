"""VXI-11's numbers, named as in its specification. The link and the reader of packet captures share them.

Flags and reasons are `IntEnum`s, since arithmetic on an `IntFlag` would slow every read and write.
"""

from enum import IntEnum


class Program(IntEnum):
    PORTMAPPER = 100_000
    DEVICE_CORE = 0x0607AF
    DEVICE_ASYNC = 0x0607B0
    DEVICE_INTR = 0x0607B1


class Procedure(IntEnum):
    # The abort channel
    DEVICE_ABORT = 1
    # The portmapper (RFC 1833)
    PMAPPROC_GETPORT = 3
    # The core channel
    CREATE_LINK = 10
    DEVICE_WRITE = 11
    DEVICE_READ = 12
    DEVICE_READSTB = 13
    DEVICE_TRIGGER = 14
    DEVICE_CLEAR = 15
    DEVICE_REMOTE = 16
    DEVICE_LOCAL = 17
    DEVICE_LOCK = 18
    DEVICE_UNLOCK = 19
    DEVICE_ENABLE_SRQ = 20
    DEVICE_DOCMD = 22
    DESTROY_LINK = 23
    CREATE_INTR_CHAN = 25
    DESTROY_INTR_CHAN = 26
    # The interrupt channel
    DEVICE_INTR_SRQ = 30


class Error(IntEnum):
    """The error codes of table B.2."""

    NO_ERROR = 0
    DEVICE_NOT_ACCESSIBLE = 3
    INVALID_LINK_IDENTIFIER = 4
    PARAMETER_ERROR = 5
    CHANNEL_NOT_ESTABLISHED = 6
    OPERATION_NOT_SUPPORTED = 8
    OUT_OF_RESOURCES = 9
    DEVICE_LOCKED_BY_ANOTHER_LINK = 11
    NO_LOCK_HELD_BY_THIS_LINK = 12
    IO_TIMEOUT = 15
    ABORT = 23
    CHANNEL_ALREADY_ESTABLISHED = 29


class Flag(IntEnum):
    """The bits of an operation's flags."""

    WAITLOCK = 1
    END = 8
    TERMCHRSET = 128


class Reason(IntEnum):
    """The bits that say why a read has ended: the requested count, the termination character, or END."""

    REQCNT = 1
    CHR = 2
    END = 4
