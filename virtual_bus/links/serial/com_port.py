"""The numbers of Telnet's COM-PORT-OPTION, with the names that RFC 2217 gives them."""

from enum import IntEnum

FROM_SERVER = 100
"""The server's answer to a command has the command's number plus this."""


class Command(IntEnum):
    SIGNATURE = 0
    SET_BAUDRATE = 1
    SET_DATASIZE = 2
    SET_PARITY = 3
    SET_STOPSIZE = 4
    SET_CONTROL = 5
    NOTIFY_MODEMSTATE = 7
    SET_LINESTATE_MASK = 10
    SET_MODEMSTATE_MASK = 11
    PURGE_DATA = 12


class Parity(IntEnum):
    NONE = 1
    ODD = 2
    EVEN = 3


class Purge(IntEnum):
    """The bits of PURGE-DATA's value."""

    RECEIVE_BUFFER = 1
    TRANSMIT_BUFFER = 2


# SET-CONTROL's values fall into five groups. In each, REQUEST asks for the setting, and the others change it.


class OutboundFlow(IntEnum):
    REQUEST = 0
    NONE = 1
    XON_XOFF = 2
    HARDWARE = 3
    DCD = 17
    DSR = 19


class InboundFlow(IntEnum):
    REQUEST = 13
    NONE = 14
    XON_XOFF = 15
    HARDWARE = 16
    DTR = 18


class Break(IntEnum):
    REQUEST = 4
    ON = 5
    OFF = 6


class Dtr(IntEnum):
    REQUEST = 7
    ON = 8
    OFF = 9


class Rts(IntEnum):
    REQUEST = 10
    ON = 11
    OFF = 12


class ModemState(IntEnum):
    """The upper four bits of NOTIFY-MODEMSTATE. The lower four say which of these lines have changed."""

    CTS = 0x10
    DSR = 0x20
    RI = 0x40
    CD = 0x80
