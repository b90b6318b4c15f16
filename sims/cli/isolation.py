"""Under `--isolate`, makes each `known_as` name really exist, so that a program in any language finds it.

A device keeps the link that the bench gave it. Each address that it is known by gets a further link, which
listens at that very address. A name in /dev becomes a symlink to the device's pty.
"""

from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from sims.bench.directory import address_of
from sims.bench.engine import Engine
from sims.bench.verdict import Allowance
from sims.client.hosts import STAND_INS
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.errors import place
from virtual_bus.links.base import Link, Site
from virtual_bus.links.registry import find_link
from virtual_bus.names import Name, SerialName, SocketName, parse_known_name, plain_host
from virtual_bus.system import private_files
from virtual_bus.visa_names import VisaName

_HISLIP_PORT = 4880
_PORTMAPPER_PORT = 111


def serve_known_names(engine: Engine) -> None:
    """Serve each device under its names.

    Call this on the thread that will start the user's command. Only that thread, and the programs that it
    starts, see the private /dev and /etc/hosts that hold the names.
    """
    names = _Names(engine)
    engine.call(names.open_links)
    hardware_allowed = Allowance.HARDWARE in engine.config.allowed
    private_files.enter(names.ports, STAND_INS, hardware_allowed=hardware_allowed)


class _Names:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.ports: dict[SerialName, Path] = {}
        """The path of the pty behind each name in /dev."""
        self._ptys: dict[object, Path] = {}

    def open_links(self) -> None:
        servers: dict[str, dict[DeviceRunner, str]] = {}
        for device, config in self._engine.config.devices.items():
            for text in config.names:
                name = parse_known_name(text)
                with place(f"{config.where}: known_as: {text}"):
                    if isinstance(name, SerialName) and _is_in_dev(name.port):
                        self.ports[name] = self._pty(device)
                    elif (url := self._url(name)) and not self._is_served(device, url):
                        kind, url = find_link(url + self._settings(device, url), bytes)
                        runners = [self._engine.runners[device]] if kind.addressed else self._hearers(device)
                        servers.setdefault(kind.server(url), {}).update(dict.fromkeys(runners, url))
            # A link such as pty:/dev/ttyV0 has made its symlink in the system's /dev, which the command will
            # not see. So the private /dev needs that name too.
            path = self._engine.endpoints[device].path
            if path and _is_in_dev(path):
                self.ports.setdefault(SerialName(path), Path(path))
        for server, urls in servers.items():
            with place(f"{next(iter(urls)).name}: known_as: {server}"):
                self._open(urls)

    def _hearers(self, device: str) -> list[DeviceRunner]:
        """The devices that hear what is sent to `device`, which on a bus are all of them."""
        link = self._engine.links[device]
        return [self._engine.runners[device]] if link.addressed else link.runners

    def _pty(self, device: str) -> Path:
        """The path of the device's pty. A device on another kind of link gets a pty as well."""
        if path := self._engine.endpoints[device].path:
            return Path(path)
        runners = self._hearers(device)
        if runners[0] not in self._ptys:
            kind, url = find_link("pty:" + self._settings(device, "rfc2217:"), bytes)
            url = kind.complete(url, Site(device, Path(), private=True, vcan=False, default=True))
            link = self._open(dict.fromkeys(runners, url))
            self._ptys[runners[0]] = Path(str(link.endpoint.path))
        return self._ptys[runners[0]]

    def _settings(self, device: str, like: str) -> str:
        """The query of the device's own link, such as ?baud=9600, if that link has the scheme of `like`."""
        link = self._engine.links[device]
        address, mark, query = link.urls[self._engine.runners[device]].partition("?")
        return mark + query if address.partition(":")[0] == like.partition(":")[0] else ""

    def _url(self, name: Name) -> str | None:
        """The link that answers to a name, or None if the name is not on the network."""
        if isinstance(name, SocketName):
            return f"{name.scheme}://{self._address(name.host)}:{name.port}"
        if not isinstance(name, VisaName) or name.interface != "TCPIP":
            return None
        host, _, port = name.parts["host"].partition(",")
        if not host.startswith("[") and ":" in host:
            host, _, port = host.partition(":")
        address, device = self._address(plain_host(host)), name.parts["device"].lower()
        if not device.startswith("hislip"):
            return f"vxi11://{address}:{port or _PORTMAPPER_PORT}/{device}"
        device, _, own_port = device.partition(",")
        return f"hislip://{address}:{own_port or port or _HISLIP_PORT}/{device}"

    def _address(self, host: str) -> str:
        """A host's IP address, as a URL spells it."""
        address = address_of(self._engine, host)
        return f"[{address}]" if ":" in address else address

    def _is_served(self, device: str, url: str) -> bool:
        """Whether the device's own link answers at `url` already."""
        endpoint = self._engine.endpoints[device]
        own, wanted = urlsplit(endpoint.url), urlsplit(url)
        if (own.scheme, endpoint.port, own.path) != (wanted.scheme, wanted.port, wanted.path):
            return False
        everywhere = ("::",) if ":" in str(wanted.hostname) else ("0.0.0.0", "::")
        return urlsplit(self._engine.links[device].url).hostname in (wanted.hostname, *everywhere)

    def _open(self, urls: Mapping[DeviceRunner, str]) -> Link:
        kind, _ = find_link(next(iter(urls.values())), bytes)
        return self._engine.add_link(kind, urls)


def _is_in_dev(path: str) -> bool:
    """Whether a path is in the private part of /dev. /dev/shm is shared with the system."""
    return private_files.DEV in Path(path).parents and not path.startswith("/dev/shm/")
