"""Encodes what a query returns as response data (IEEE 488.2, 8.7), which is text or a block."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, lru_cache
from numbers import Number, Real
from operator import methodcaller
from typing import Any

from sims.protocols.scpi.channels import ChannelList
from sims.protocols.scpi.status import ScpiError
from virtual_bus.model.device import refuse_coroutine
from virtual_bus.scpi_blocks import BLOCK_BYTES

_NOT_FINITE = {"inf": "9.9E+37", "-inf": "-9.9E+37", "nan": "9.91E+37"}  # SCPI-99 vol. 1, 7.2.1
_LENGTHS = {"REAL": (32, 64), "INT": (16, 8, 32), "UINT": (16, 8, 32)}
"""The binary types of FORMat:DATA, each with its default number of bits first."""

_SEPARATOR = b";"
"""The separator that follows each response. The terminator replaces the last separator of a line."""
CLOSED = b""
"""Takes the place of `_SEPARATOR` after an indefinite block, which only the terminator may follow."""


@dataclass(frozen=True)
class Block:
    """Bytes or an array, to be sent as a block. An array's elements keep their type, whatever FORMat says."""

    data: Any
    _: KW_ONLY
    indefinite: bool = False


def decimal(number: float) -> str:
    """The shortest text that reads back as the same number: 5, not 5.0."""
    text = f"{number + 0!r}".removesuffix(".0")  # Adding 0 turns -0.0 into 0.0.
    if "e" in text or "n" in text:  # It has an exponent, or is inf or nan.
        return _numeric(text)
    return text


def _numeric(text: str) -> str:
    """Respell Python's text of a number for SCPI.

    The form with an exponent, NR3, has a decimal point and a capital E (IEEE 488.2, 8.7.4).
    """
    mantissa, _, exponent = text.lower().partition("e")
    if exponent:
        if "." not in mantissa:
            mantissa += ".0"
        return f"{mantissa}E{int(exponent):+03}"
    # A Decimal spells "infinity" in full, where a float has "inf".
    return _NOT_FINITE.get(mantissa.removesuffix("inity"), text)


_encode_text = methodcaller("encode", "utf-8", "surrogateescape")


@dataclass(frozen=True, kw_only=True)
class ReplyFormats:
    """How a model spells the numbers in its responses. The patterns are those of the `%` operator.

    The type of an answer chooses the pattern. A bool is always 0 or 1, and a str is sent as it is.
    """

    real: str | None = None
    """The pattern for a float, such as "%+.8E". None gives the shortest text that reads back the same."""
    exponent_digits: int = 2
    """The exponent of `real` is padded to this many digits."""
    integer: str = "%d"
    error_code: str = "%d"
    no_error: str | None = None
    """The answer of an empty error queue, if it is not code 0 in the pattern `error_code`."""

    def spell(self, number: float) -> str:
        """The text of a float."""
        if self.real is None:
            return decimal(number)
        if not math.isfinite(number):
            number = float(_NOT_FINITE[str(number)])
        text = self.real % (number + 0)  # Adding 0 turns -0.0 into 0.0.
        if self.exponent_digits > 2 and "E" in text:
            mantissa, _, exponent = text.partition("E")
            return f"{mantissa}E{int(exponent):+0{self.exponent_digits + 1}}"
        return text

    def spell_all(self, numbers: Sequence[float]) -> str:
        """The text of some floats and integers, with commas between them."""
        if self.real is None and self.integer == "%d":
            return ",".join(map(decimal, numbers))
        return ",".join([self.integer % each if type(each) is int else self.spell(each) for each in numbers])

    def spell_error(self, error: ScpiError) -> str:
        """An entry of the error queue, as SYSTem:ERRor? gives it."""
        if error.code == 0 and self.no_error:
            return self.no_error
        return f"{self.error_code % error.code},{error.quoted_message}"

    @cached_property
    def encoders(self) -> dict[type, Callable[[Any], bytes]]:
        """The encoder for each usual type of answer.

        Every query calls an encoder, so for speed they are callables that are implemented in C.
        """
        # Floats are cached, as finding their digits is a query's slowest step.
        encode_real = lru_cache(maxsize=256)(lambda number: self.spell(number).encode())
        return {
            float: encode_real,
            int: self.integer.encode().__mod__,
            bool: b"%d".__mod__,
            str: _encode_text,
        }

    def encode_other(self, answer: object) -> bytes:
        """Encode one element whose type has no entry in `encoders`, such as a Decimal or an enumeration."""
        if isinstance(answer, float):
            return self.encoders[float](float(answer))
        refuse_coroutine(answer)
        text = _numeric(str(answer)) if isinstance(answer, Number) else str(answer)
        return self.encoders[str](text)


@dataclass
class Format:
    """How arrays are sent: the settings of the FORMat subsystem (SCPI-99 vol. 2, 9)."""

    replies: ReplyFormats
    kind: str = "ASC"
    bits: int = 0
    swapped: bool | None = None
    """None until a client has chosen a byte order."""

    def choose(self, kind: str, bits: int | None) -> None:
        lengths = _LENGTHS.get(kind)
        if lengths and bits is not None and bits not in lengths:
            raise ScpiError(-224)  # Illegal parameter value.
        self.kind = kind
        self.bits = (bits or lengths[0]) if lengths else 0

    def encode(self, answer: Any) -> list[bytes]:
        """Return the pieces of a response, ending in `_SEPARATOR` or `CLOSED`.

        The caller joins all the pieces once, since a block can be large.
        """
        if encode_scalar := self.replies.encoders.get(type(answer)):
            return [encode_scalar(answer), _SEPARATOR]
        if isinstance(answer, Block):
            return _block(self._block_bytes(answer.data), answer.indefinite)
        if isinstance(answer, bytes | bytearray):
            return [bytes(answer), _SEPARATOR]
        if self.bits and _is_array(answer):
            return _block(self._pack(answer), indefinite=False)
        if hasattr(answer, "tolist"):
            answer = _elements(answer)
        if isinstance(answer, ChannelList) or not isinstance(answer, list | tuple):
            return [self.replies.encoders.get(type(answer), self.replies.encode_other)(answer), _SEPARATOR]
        if set(map(type, answer)) <= {float, int}:
            return [self.replies.spell_all(answer).encode(), _SEPARATOR]
        # An array in a tuple follows FORMat, but one in a list is always text.
        element_format = self if isinstance(answer, tuple) else Format(self.replies)
        pieces: list[bytes] = []
        for element in answer:
            if pieces:
                pieces[-1] = b","  # It replaces the separator after the element before.
            pieces += element_format.encode(element)
        return pieces

    def _block_bytes(self, data: Any) -> bytes:
        if type(data) is bytes:
            return data
        if self.swapped is None or memoryview(data).itemsize == 1:
            return memoryview(data).tobytes()
        import numpy as np

        array = np.asarray(data)
        return array.astype(array.dtype.newbyteorder("<" if self.swapped else ">"), copy=False).tobytes()

    def _pack(self, numbers: Any) -> bytes:
        import numpy as np

        code = {"REAL": "f", "INT": "i", "UINT": "u"}[self.kind]
        dtype = np.dtype(f"{'<' if self.swapped else '>'}{code}{self.bits // 8}")
        if self.kind != "REAL":
            whole = np.nan_to_num(np.rint(numbers, dtype=float), copy=False)
            numbers = np.clip(whole, np.iinfo(dtype).min, np.iinfo(dtype).max, out=whole)
        with np.errstate(over="ignore"):
            return np.asarray(numbers, dtype).tobytes()


def _is_array(answer: Any) -> bool:
    """A list of numbers counts as an array. A tuple does not: it is a few separate elements."""
    if isinstance(answer, list):
        return all(isinstance(each, Real) and not isinstance(each, bool) for each in answer)
    return hasattr(answer, "tolist") and getattr(answer, "ndim", 1) > 0


def _elements(array: Any) -> Any:
    """An array's elements as Python's own numbers.

    A float of under 64 bits is converted through its shortest text. Otherwise 0.1 would become 0.10000000149.
    """
    if not hasattr(array, "dtype"):
        return array.tolist()
    if array.dtype.kind == "f" and array.dtype.itemsize < 8:
        array = array.astype(str).astype(float)
    return array.ravel().tolist() if array.ndim else array.item()


def _block(data: bytes, indefinite: bool) -> list[bytes]:
    if len(data) > BLOCK_BYTES:
        raise ScpiError(-223)  # Too much data.
    if indefinite:
        return [b"#0", data, CLOSED]
    size = b"%d" % len(data)
    return [b"#%d%b" % (len(size), size), data, _SEPARATOR]
