"""Describes a running bench to the redirection in `sims.client`."""

import os
from pathlib import Path
from typing import Any

from sims.bench.engine import Engine
from sims.bench.verdict import Allowance
from sims.bench.wiring import suited_link
from sims.client import hosts
from sims.client.directory import ACTIVE, Directory
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.links.base import Site
from virtual_bus.links.registry import find_link
from virtual_bus.names import Name, SerialName, SocketName, parse_known_name


def directory_of(engine: Engine) -> Directory:
    """Describe the bench, and open any further link that its names need. Call this once for a bench."""
    devices = {name: endpoint.as_json() for name, endpoint in engine.endpoints.items()}
    # If this process is redirected to a bench already, PYVISA_LIBRARY may have been set to "@otdp". The first
    # such bench has kept the user's own value.
    visa_library = ACTIVE[0].visa_library if ACTIVE else os.environ.get("PYVISA_LIBRARY")
    directory = Directory(devices, Allowance.HARDWARE in engine.config.allowed, visa_library)
    directory.further.update(_further_endpoints(engine))
    for target in directory.of_kind(SocketName):
        address_of(engine, target.name.host)
    return directory


def address_of(engine: Engine, host: str) -> str:
    """A host's IP address. A host name gets a stand-in address that no link or `known_as` here uses."""
    devices = engine.config.devices.values()
    written = " ".join(text for device in devices for text in (device.link or "", *device.names))
    return hosts.address_of(host, written)


def _further_endpoints(engine: Engine) -> dict[str, dict[str, Any]]:
    """Open a further link for each serial or socket name of a device that is on VXI-11 or HiSLIP.

    Only VISA speaks those two protocols, so pyserial or a plain socket could not use the device's own link.
    """
    named: dict[Name, dict[str, str]] = {}
    for device, config in engine.config.devices.items():
        if engine.endpoints[device].url.startswith(("vxi11:", "hislip:")) and config.link is None:
            for text in config.names:
                if isinstance(name := parse_known_name(text), SerialName | SocketName):
                    named.setdefault(name, {})[device] = text
    endpoints: dict[str, dict[str, Any]] = {}
    for name, texts in named.items():
        endpoint = _open_further(engine, name, [engine.runners[device] for device in texts])
        endpoints |= dict.fromkeys(texts.values(), endpoint)
    return endpoints


def _open_further(engine: Engine, name: Name, runners: list[DeviceRunner]) -> dict[str, Any]:
    # A serial name gets RFC 2217, which every system has and which carries any modem lines.
    default = engine.config.devices[runners[0].name].spec.link
    kind, url = find_link(suited_link(default, [name], has_modem_lines=True), bytes)
    url = kind.complete(url, Site(runners[0].name, Path(), private=True, vcan=False, default=True))
    return engine.call(lambda: engine.add_link(kind, dict.fromkeys(runners, url))).endpoint.as_json()
