"""What a check has to say."""

from dataclasses import dataclass

from otdp_host import Result
from otdp_host.envelopes import Reading
from sims.conformance.trace import Act
from virtual_bus.errors import quote

Breach = tuple[str, str]
"""The name of a check, and what happened."""


@dataclass(frozen=True)
class Finding:
    check: str
    message: str
    act: Act
    warning: bool = False


def told(result: Result | None) -> str:
    if result is None:
        return "no result"
    if error := result.error:
        return f"{result.status}, {error.code}, {error.dispatch_state} ({error.message})"
    return f"ok, with the value {quote(result.data.value)}" if isinstance(result.data, Reading) else "ok"
