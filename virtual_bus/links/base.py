"""The base class of links, by which clients reach devices, and the types that describe a link's address."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from virtual_bus.core import shared_line
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.transport import Protocol, Transport
from virtual_bus.errors import BenchError, quote

if TYPE_CHECKING:
    from virtual_bus.time.loop import Loop


LOOPBACK = "127.0.0.1"


def parse_host(text: str) -> str:
    """Check a host's name or IP address, and return it as a URL spells it: IPv6 in brackets."""
    host = text.strip().removeprefix("[").removesuffix("]")
    if re.fullmatch(r"[\w.-]+", host, re.ASCII):
        return host
    if re.fullmatch(r"([0-9a-fA-F]*:){2,}[0-9a-fA-F.]*", host):
        return f"[{host}]"
    raise BenchError(f"bind: expected a host with no port, such as 0.0.0.0, found {quote(text)}")


@dataclass(frozen=True)
class Endpoint:
    """How to reach a device. A field that does not apply to its link is None."""

    url: str
    model: str = ""
    host: str | None = None
    port: int | None = None
    path: str | None = None
    baud: int | None = None
    """The rate that a client must use, if the link has serial settings."""
    visa: str | None = None
    python_can: dict[str, Any] | None = None
    """The keyword arguments of `can.Bus`."""
    known_as: list[str] | None = None
    """The further names by which the PyVISA backend `@otdp` opens the device."""

    def as_json(self) -> dict[str, Any]:
        fields = {key: value for key, value in vars(self).items() if value is not None}
        copies = {key: value.copy() for key, value in fields.items() if isinstance(value, dict | list)}
        return {"model": self.model} | fields | copies


class Site(NamedTuple):
    """What a link needs to know about its bench to fill in the defaults of an address."""

    name: str
    """The device's name, which names the symlink of a `pty:` link that has no path."""
    folder: Path
    """The folder that relative paths start from."""
    private: bool
    """Whether a default address must be one that no other bench has."""
    vcan: bool
    """Whether the link `can:` must use the kernel interface vcan0, and may not fall back to slcan."""
    default: bool
    """Whether the address is the model's default, because the user gave no address."""
    host: str = LOOPBACK
    """Where a network link listens, unless the user's address names a host."""

    def path(self, given: str) -> str:
        return os.path.abspath(self.folder / os.path.expanduser(given))


class Link:
    """A way for clients to reach one or more devices.

    A link puts everything that must be closed on `resources`. Whoever creates the link closes that stack.
    """

    endpoint: Endpoint
    carries: ClassVar[tuple[type, ...]] = (bytes,)
    """The types of message that the link can carry: bytes, CAN frames, or both."""
    addressed: ClassVar[bool] = False
    """Whether a client picks one of the link's devices. If not, all the devices hear every request."""
    recorded_as: ClassVar[str] = "tcp"
    """The kind of link that a recording names for this link, and that a replay of the recording uses."""
    impossible: ClassVar[dict[str, str]] = {}
    """The kinds of fault that make no sense here, and why."""
    owner_only = False
    """Whether the bench reaches real hardware. The link must then keep other users out, or refuse to open."""

    def __init__(self, urls: Mapping[DeviceRunner, str], loop: "Loop", resources: ExitStack) -> None:
        self.urls = urls
        self.runners = list(urls)
        self.url = urls[self.runners[0]]
        self.loop = loop
        self.resources = resources
        self._refusals: set[object] = set()
        self._followers: list[Link] = []

    # Addresses

    @classmethod
    def complete(cls, url: str, site: Site) -> str:
        """The URL with its defaults filled in, and its paths made absolute."""
        return url

    @classmethod
    def server(cls, url: str) -> str:
        """The part of a URL that all devices on one link have in common."""
        return url

    @classmethod
    def shared_address(cls, url: str) -> str | None:
        """Return the address by which devices share a link even without a `bus`.

        Devices share a link if their URLs give the same address. None means no such sharing.
        """
        return None

    @classmethod
    def is_hardware(cls, url: str) -> bool:
        """Whether the far end is real hardware. If so, the bench's links are all made `owner_only`."""
        return False

    @classmethod
    def needs_real_time(cls, url: str) -> bool:
        """Whether messages pass through hardware or another program that runs in real time.

        Such a link cannot be used on the clock `auto`.
        """
        return cls.is_hardware(url)

    def endpoint_of(self, runner: DeviceRunner) -> Endpoint:
        return self.endpoint

    # Opening, and serving clients

    @classmethod
    def create(
        cls, urls: Mapping[DeviceRunner, str], loop: Any, resources: ExitStack, *, owner_only: bool
    ) -> "Link":
        link = cls(urls, loop, resources)
        link.owner_only = owner_only
        try:
            link.open()
        except OSError as error:
            raise BenchError(
                f"{error.strerror} (for too many open files, raise the limit with ulimit -n)"
            ) from None
        return link

    def open(self) -> None:
        """Start to serve at the link's address, and set `endpoint`."""
        raise NotImplementedError

    def start(self) -> None:
        """Called once the devices have been switched on."""

    def drain(self) -> None:
        """Take in all the input that has reached this link."""

    def connect(self, transport: Transport) -> Protocol:
        """Join a new client to the devices. Returns the protocol that takes the client's input."""
        return shared_line.connect(self.runners, transport)

    def watch(self, fd: int, readable: Callable[[], None]) -> None:
        self.loop.events.add_reader(fd, readable)
        self.resources.callback(self.loop.events.remove_reader, fd)

    def note(self, text: str) -> None:
        for runner in self.runners:
            runner.note(text)

    # Faults

    def cannot(self, fault: str) -> str | None:
        """Why this kind of fault is impossible on the link, or None if it is possible."""
        return self.impossible.get(fault)

    def admits(self) -> bool:
        """Whether a client that has just connected may stay. A `refuse` fault turns it away."""
        return not any(runner.fault("refuse") for runner in self.runners)

    def refuse(self, reason: object, refusing: bool) -> None:
        """Add or withdraw a reason to refuse new clients. The link refuses them while it has any reason."""
        was_refusing = bool(self._refusals)
        if refusing:
            self._refusals.add(reason)
        else:
            self._refusals.discard(reason)
        if bool(self._refusals) != was_refusing:
            self._set_refusing(refusing)
        for follower in self._followers:
            follower.refuse(reason, refusing)

    def share_refusals(self, follower: "Link") -> None:
        """Make a further link to the same devices refuse new clients whenever this link does."""
        self._followers.append(follower)
        for reason in self._refusals:
            follower.refuse(reason, True)

    def _set_refusing(self, refusing: bool) -> None:
        """Called when the link starts or stops refusing new clients."""
