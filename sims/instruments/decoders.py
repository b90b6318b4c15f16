"""Decoders for UART, I²C and SPI. A line is an array of logic levels, and a time is an index into it."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Line = NDArray[np.bool_]
_I2C_CLOCKS_A_BYTE = 9
"""Eight bits, and the acknowledgement."""


class Frame(NamedTuple):
    start: int
    end: int
    payload: bytes
    status: str
    address: int = -1
    direction: str = "none"


def _edges(line: Line, *, rising: bool) -> NDArray[np.intp]:
    """The index of the first sample after each rising edge, or after each falling edge."""
    return np.flatnonzero((line[1:] != line[:-1]) & (line[1:] == rising)) + 1


def _between(edges: NDArray[np.intp], start: int, end: int) -> NDArray[np.intp]:
    """The edges from `start` up to, but not including, `end`."""
    first, stop = edges.searchsorted([start, end])
    return edges[first:stop]


def _number(bits: Sequence[bool]) -> int:
    """The number that these bits spell, with the most significant bit first."""
    return sum(int(bit) << place for place, bit in enumerate(reversed(bits)))


def uart(
    rx: Line, bit_samples: float, data_bits: int, parity: Literal["NONE", "EVEN", "ODD"], stop_bits: float
) -> Iterator[Frame]:
    """A frame for each character. The line idles high, and each bit is read in its middle."""
    last = len(rx) - 1
    parity_bits = 0 if parity == "NONE" else 1
    first_stop = 1 + data_bits + parity_bits
    # The samples to read, counted from the start bit's edge, are the middles of the bits. Only the first
    # and the last stop bit are read.
    middles = np.append(np.arange(first_stop + 1) + 0.5, first_stop + stop_bits - 0.5) * bit_samples
    payload_bytes = math.ceil(data_bits / 8)
    busy_until = 0
    if not rx[0]:  # The capture begins inside a character, which is reported up to the first high level.
        yield Frame(0, int(rx.argmax()) or last, b"", "truncated")
    for start in _edges(rx, rising=False).tolist():
        if start <= busy_until or rx[min(start + int(middles[0]), last)]:
            continue  # This edge is no start bit: it lies inside a character, or is a glitch.
        busy_until = start + int(middles[-1])
        if busy_until > last:
            yield Frame(start, last, b"", "truncated")
            return
        bits = rx[start + middles.astype(int)].tolist()
        has_odd_ones = bits[1:first_stop].count(True) % 2 == 1
        if not all(bits[first_stop:]):
            status = "framing"
        elif parity != "NONE" and has_odd_ones != (parity == "ODD"):
            status = "parity"
        else:
            status = "ok"
        lsb_first = bits[1 : 1 + data_bits]
        payload = _number(lsb_first[::-1]).to_bytes(payload_bytes)
        end = start + round((first_stop + stop_bits) * bit_samples)
        yield Frame(start, min(end, last), payload, status)


def i2c(scl: Line, sda: Line) -> Iterator[Frame]:
    """A frame from each START to the STOP or repeated START. Addresses have seven bits."""
    last = len(scl) - 1
    clocks = _edges(scl, rising=True)
    # A START or a STOP is a change of SDA while SCL stays high.
    conditions = (np.flatnonzero((sda[1:] != sda[:-1]) & scl[1:] & scl[:-1]) + 1).tolist()
    first = conditions[0] if conditions else last
    if len(clocks) and clocks[0] < first:  # The capture begins inside a frame.
        yield Frame(0, first, b"", "truncated")
    for start, end in zip(conditions, [*conditions[1:], len(scl)], strict=False):
        if sda[start]:
            continue  # SDA has risen, so this condition is a STOP, which begins no frame.
        bits = sda[_between(clocks, start, end)].tolist()
        # The range stops 7 short of the end, so that only whole bytes are read.
        octets = bytes(_number(bits[at : at + 8]) for at in range(0, len(bits) - 7, _I2C_CLOCKS_A_BYTE))
        if not octets:
            yield Frame(start, min(end, last), b"", "truncated")
            continue
        address, is_read = divmod(octets[0], 2)
        nacks = bits[8::_I2C_CLOCKS_A_BYTE]  # Each ninth bit is high if its byte was not acknowledged.
        if is_read and len(nacks) > 1:
            nacks.pop()  # A controller ends a read by not acknowledging its last byte.
        # One spare clock is normal, since the clock rises once more ahead of a STOP or a repeated START.
        if end > last or len(bits) % _I2C_CLOCKS_A_BYTE > 1:
            status = "truncated"
        else:
            status = "nack" if any(nacks) else "ok"
        yield Frame(start, min(end, last), octets[1:], status, address, "read" if is_read else "write")


def spi(
    clk: Line, cs: Line, data: dict[str, Line], mode: int, word_bits: int, *, lsb_first: bool
) -> Iterator[Frame]:
    """Yield one frame per line of `data` for each stretch in which `cs` is low. `mode` is 2 * CPOL + CPHA."""
    last = len(clk) - 1
    clocks = _edges(clk, rising=mode in (0, 3))  # Modes 0 and 3 sample on the rising edge.
    # CS counts as high outside the capture, so its changes pair up: a fall, and then a rise.
    bounds = np.flatnonzero(np.diff(cs, prepend=True, append=True)).tolist()
    for start, end in zip(bounds[::2], bounds[1::2], strict=True):
        taken = _between(clocks, start, end)
        # If CS is already low at the first sample, the word boundaries are unknown, so no word is decoded.
        whole = len(taken) - len(taken) % word_bits if start else 0
        status = "ok" if start and end <= last and whole == len(taken) else "truncated"
        for direction, line in data.items():
            words = line[taken[:whole]].reshape(-1, word_bits)
            payload = np.packbits(words[:, ::-1] if lsb_first else words).tobytes()
            yield Frame(start, min(end, last), payload, status, direction=direction)
