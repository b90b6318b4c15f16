"""Carries a client's data bits and parity across a pty, which itself keeps only the baud rate.

Both ends of a pty share a window size, which means nothing to a serial port. Our code in the client puts the
data bits in the rows, and the parity's letter in the columns. Any other client leaves both at zero.
"""

import termios
from contextlib import suppress

_PARITIES = b"NEOMS"


def declare_frame(slave: int, data_bits: int, parity: str) -> None:
    with suppress(termios.error):  # The port is unplugged, which the client's own call will report.
        termios.tcsetwinsize(slave, (data_bits, ord(parity)))


def declared_frame(master: int) -> tuple[int, str] | tuple[None, None]:
    """The client's data bits and parity, if it has declared them."""
    rows, columns = termios.tcgetwinsize(master)
    return (rows, chr(columns)) if 5 <= rows <= 8 and columns in list(_PARITIES) else (None, None)


def forget_frame(master: int) -> None:
    termios.tcsetwinsize(master, (0, 0))
