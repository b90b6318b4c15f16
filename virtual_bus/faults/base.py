"""What all faults share: how they are aimed, and how they turn one message into timed pieces."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from virtual_bus.errors import BenchError
from virtual_bus.model.frames import CanFrame
from virtual_bus.patterns import Pattern
from virtual_bus.schema import Table

if TYPE_CHECKING:
    from virtual_bus.core.session import Connection
    from virtual_bus.faults import ActiveFault

Message = bytes | CanFrame
Action = Callable[["Connection | None"], None]
Piece = tuple[int, Message | Action | None]
"""A delay in nanoseconds, and what goes on or happens then."""

Milliseconds = Annotated[float, Field(ge=0, le=86_400_000)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]


class Fault(Table):
    kind: str
    on: str | None = None
    match: str | None = None
    after: NonNegativeInt = 0
    times: PositiveInt | None = None
    probability: float = Field(1, ge=0, le=1)
    start_s: Seconds = 0
    duration_s: Seconds | None = None
    direction: Literal["reply", "request", "unsolicited"] = "reply"

    in_path: ClassVar[bool] = True
    """Whether it acts on messages as they pass. If not, the model or the link asks for it."""
    needs_message: ClassVar[bool] = True
    """If not, it also strikes a request that has no reply."""
    on_requests: ClassVar[bool] = True
    applies_last: ClassVar[bool] = False
    """It cuts a message up, and other faults would take each piece for a whole one."""

    @field_validator("match")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        return pattern and Pattern(pattern).text

    @field_validator("on", mode="before")
    @classmethod
    def _as_text(cls, on: object) -> object:
        return on.decode("latin-1") if isinstance(on, bytes) else on

    @cached_property
    def _pattern(self) -> Pattern:
        return Pattern(self.match or "")

    @property
    def window_s(self) -> float | None:
        return self.duration_s

    @property
    def most_hits(self) -> int | None:
        return self.times

    def table(self) -> dict[str, Any]:
        """As it was written."""
        return self.model_dump(exclude_unset=True, exclude_none=True)

    def check(self) -> None:
        if (self.direction == "request" and not self.on_requests) or (
            self.direction != "reply" and not self.in_path
        ):
            raise BenchError(f'direction: "{self.kind}" cannot take the direction "{self.direction}"')

    def aims_at(self, subject: Message | None) -> bool:
        if self.on is None and self.match is None:
            return True
        if subject is None:
            return False
        data = subject if isinstance(subject, bytes) else str(subject).encode()
        # A line comes without its terminator, which a user may well have typed.
        on = line if (line := (self.on or "").rstrip("\r\n")).replace("\t", " ").isprintable() else self.on
        # A character stands for its UTF-8, and up to U+00FF also for the byte of that number.
        return any(
            (on or "") in text and (self.match is None or self._pattern.search(text.rstrip("\r\n")))
            for text in dict.fromkeys((data.decode(errors="replace"), data.decode("latin-1")))
        )

    def begin(self, armed: "ActiveFault") -> None:
        """Its time window has opened."""

    def apply(self, pieces: list[Piece], armed: "ActiveFault") -> list[Piece]:
        result: list[Piece] = []
        for delay, piece in pieces:
            if isinstance(piece, bytes | CanFrame):
                result += [(delay + more, new) for more, new in self.alter(piece, armed)]
            else:
                result.append((delay, piece))
        return result

    def alter(self, message: Any, armed: "ActiveFault") -> Iterable[Piece]:
        raise NotImplementedError


class OneShotFault(Fault):
    """A fault that needs no message. If it is aimed at none, it happens once, as soon as it can."""

    needs_message = False

    @property
    def aimed(self) -> bool:
        aim = {"on", "match", "after", "probability", "direction"} & self.table().keys()
        return bool(aim) or (self.times or 1) > 1

    @property
    def most_hits(self) -> int | None:
        return self.times if self.aimed else 1

    def begin(self, armed: "ActiveFault") -> None:
        def pieces() -> list[Piece]:
            armed.hit()
            return self.apply([], armed)

        if not self.aimed and not armed.spent:
            armed.runner.strike_now(pieces)


class Payload(Table):
    """Bytes that a user gives, as text or in hexadecimal."""

    data: str | None = None
    hex: str | None = Field(None, pattern=r"^([0-9a-fA-F]{2} ?)*$")

    @model_validator(mode="before")
    @classmethod
    def _one_form(cls, table: dict[str, Any]) -> dict[str, Any]:
        if "data" in table and "hex" in table:
            raise ValueError('give "data" or "hex", not both')
        if isinstance(table.get("data"), bytes):
            table["hex"] = table.pop("data").hex()
        return table

    @property
    def payload(self) -> bytes | None:
        if self.hex is not None:
            return bytes.fromhex(self.hex)
        return None if self.data is None else self.data.encode(errors="replace")
