"""The benches to which this process is redirected, and the device that each of their names means."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from sims.client.hosts import STAND_INS
from virtual_bus.names import (
    CanName,
    Name,
    SerialName,
    SocketName,
    parse_known_name,
    plain_host,
    visa_spelling,
)
from virtual_bus.visa_names import VisaName

_MOST_LISTED = 20
_PORT = re.compile(r"[,:]\d+$")

Kind = TypeVar("Kind", bound=Name)


class Target(NamedTuple, Generic[Kind]):
    """One name, and where it leads."""

    name: Kind
    text: str
    """The name as the user wrote it."""
    device: str
    endpoint: Mapping[str, Any]

    def unreachable_by(self, client: str) -> str:
        """The message for a client that cannot use the device's link."""
        if self.endpoint["url"] == "memory:":
            remedy = 'use a clock other than "virtual"'
        else:
            remedy = "leave out its link, or its names of other kinds"
        where = f"{self.text} is {self.device} at {self.endpoint['url']}"
        return f"otdp-sim: {where}, which {client} cannot open; {remedy}"


@dataclass(eq=False)
class Directory:
    """What a program needs to know of one bench."""

    devices: Mapping[str, Mapping[str, Any]]
    """The fields of each device's endpoint."""
    hardware_allowed: bool
    visa_library: str | None
    """The user's own value of PYVISA_LIBRARY."""
    further: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    """The fields of an endpoint for each name that the device's own link cannot serve."""
    is_isolated: bool = False
    """Whether the program runs under `--isolate`, where each `known_as` address and /dev path really exists.

    They then lead to the simulated devices with no redirection.
    """
    is_programs_own: bool = False
    """Whether a program has made this `Bench` itself, and not a fixture of ours or the command line."""

    @cached_property
    def targets(self) -> list[Target[Any]]:
        return [
            Target(parse_known_name(text), text, device, self.further.get(text, endpoint))
            for device, endpoint in self.devices.items()
            for text in endpoint.get("known_as", ())
        ]

    def of_kind(self, kind: type[Kind]) -> list[Target[Kind]]:
        return [target for target in self.targets if isinstance(target.name, kind)]

    @property
    def visa_names(self) -> list[str]:
        return [spelling for target in self.targets if (spelling := visa_spelling(target.text))]

    @cached_property
    def visa_hosts(self) -> dict[str, Target[VisaName]]:
        """The hosts in names such as `TCPIP::HOST::INSTR`.

        A plain socket would reach the real instrument there, so it is refused unless hardware is allowed.
        """
        if self.is_isolated:
            return {}
        on_the_lan = [target for target in self.of_kind(VisaName) if "host" in target.name.parts]
        return {plain_host(_PORT.sub("", target.name.parts["host"])): target for target in on_the_lan}

    def as_json(self) -> dict[str, Any]:
        """The directory as JSON, for child processes.

        "libraries" and "sockets" tell `hook/otdp_sim_hook.py` what to block in a Python that cannot import
        otdp-sim, and so cannot parse the names itself.
        """
        wanted = {"pyvisa": self.visa_names, "serial": self.of_kind(SerialName), "can": self.of_kind(CanName)}
        return {
            "devices": self.devices,
            "hardware_allowed": self.hardware_allowed,
            "visa_library": self.visa_library,
            "further": self.further,
            "is_isolated": self.is_isolated,
            "is_programs_own": self.is_programs_own,
            "stand_ins": STAND_INS,
            "libraries": [library for library, names in wanted.items() if names],
            "sockets": [[target.name.host, target.name.port] for target in self.of_kind(SocketName)],
        }


ACTIVE: list[Directory] = []
"""The benches to which this process is redirected, oldest first.

A test may have several, and may itself run under `otdp-sim run`.
"""


def targets(kind: type[Kind]) -> list[Target[Kind]]:
    """The names of one kind. The newest bench's names come first, so they outrank the others."""
    return [target for bench in reversed(ACTIVE) for target in bench.of_kind(kind)]


def endpoints() -> Iterator[Mapping[str, Any]]:
    """The devices' own addresses, which a program may always use."""
    for bench in ACTIVE:
        yield from bench.devices.values()


def is_own_port(path: str) -> bool:
    """Whether a path leads to a device's own pty."""
    own = [os.path.realpath(endpoint["path"]) for endpoint in endpoints() if "path" in endpoint]
    return os.path.realpath(path) in own


def refuses_others(kind: type[Name]) -> bool:
    """Whether this thread is kept from hardware of one kind."""
    refusing = any(bench.of_kind(kind) and not bench.hardware_allowed for bench in ACTIVE)
    return refusing and not is_on_a_bench_thread()


def refusal(asked: object, kind: type[Name]) -> str:
    names = list(dict.fromkeys(target.text for target in targets(kind)))
    listed = ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")
    return (
        f"otdp-sim: {asked} is not on the bench, which has {listed}. Give a device that known_as, or let"
        ' hardware be reached with --allow hardware or allow=["hardware"].'
    )


def opened_too_early(name: object) -> str:
    return (
        f"otdp-sim: {name} was opened before the test or the bench, and would reach hardware; open it later"
    )


def is_on_a_bench_thread() -> bool:
    """Whether this is a bench's thread, which may reach hardware so that a proxy can record an instrument."""
    return threading.current_thread().name.startswith("otdp-sim")
