"""The decorator `service`, and the table of services that a class has declared with it."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

from sims.protocols.uds.codes import POSITIVE, service_name

Method = TypeVar("Method", bound=Callable[..., Any])
_MARK = "uds_service"


class Service(NamedTuple):
    number: int
    subfunctions: Collection[int] | None
    sessions: Collection[int] | None
    security: int


def service(
    number: int,
    *,
    subfunctions: Collection[int] | None = None,
    sessions: Collection[int] | None = None,
    security: int = 0,
) -> Callable[[Method], Method]:
    """Make a method serve the requests that begin with the byte `number`.

    The method takes the request without its first byte, and returns the response without its first byte. It
    may yield to take time, and raises `NegativeResponse` to refuse. If the service has `subfunctions`, the
    first byte that the method gets is one of them, without the suppress bit. `sessions` are those in which
    the service works, and `security` is the level that must be unlocked.
    """
    if not isinstance(number, int) or not 0 <= number <= 0xFF or number & POSITIVE:
        raise ValueError(f"a service's number is 0x00 to 0x3F or 0x80 to 0xBF, not {number!r}")

    def mark(method: Method) -> Method:
        setattr(method, _MARK, Service(number, subfunctions, sessions, security))
        return method

    return mark


def services_of(model: type) -> dict[int, tuple[Service, str]]:
    """By number, each service and the name of its method. A subclass's service replaces its base's."""
    table: dict[int, tuple[Service, str]] = {}
    for base in reversed(model.__mro__):
        own: dict[int, tuple[Service, str]] = {}
        for name, member in vars(base).items():
            if isinstance(declared := getattr(member, _MARK, None), Service):
                if declared.number in own:
                    raise TypeError(f"{base.__name__} has two methods for {service_name(declared.number)}")
                own[declared.number] = declared, name
        table |= own
    # A subclass removes a service by setting its method's name to None.
    return {number: entry for number, entry in table.items() if getattr(model, entry[1]) is not None}
