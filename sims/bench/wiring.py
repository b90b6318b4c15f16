"""Decides which devices share a link, and at what address."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sims.bench.config import DeviceConfig
from sims.bench.plants import refuse_wiring
from virtual_bus.errors import BenchError, place
from virtual_bus.links.base import Link, Site
from virtual_bus.links.memory import MemoryLink, StandInLink
from virtual_bus.links.none import NoLink
from virtual_bus.links.registry import find_link
from virtual_bus.model.spec import NO_LINK
from virtual_bus.names import CanName, Name, SerialName, SocketName, parse_known_name
from virtual_bus.system import LINUX
from virtual_bus.visa_names import VisaName

logger = logging.getLogger("otdp_sim")


class Wiring(NamedTuple):
    """One link, and the devices on it."""

    kind: type[Link]
    urls: dict[str, str]
    """Each device's URL, by device name. The URLs differ only if the link addresses devices separately."""


def wire(
    devices: Mapping[str, DeviceConfig], *, private: bool, vcan: bool, virtual: bool, host: str
) -> list[Wiring]:
    """Choose each device's link and address, and group the devices by link.

    If `private`, no default address can collide with an address of another bench. If `virtual`, links are in
    memory. All devices on a bus take the link of one of them, the leader (see `_leaders`). A device with no
    bus is its own leader. If `vcan`, the link `can:` must be vcan0. `host` is where a network link listens,
    unless the user's address names a host.
    """
    plants = [name for name, device in devices.items() if not device.spec.has_link]
    for name in plants:
        refuse_wiring(name, devices[name])
    devices = {name: device for name, device in devices.items() if device.spec.has_link}
    if any(device.names for device in devices.values()):
        devices = _joined_by_can_names(devices)
    leaders = _leaders(devices)
    if vcan and not virtual:
        _refuse_second_vcan_bus(devices, leaders)
    names: dict[str, list[Name]] = {}
    """The `known_as` names of all the devices that a leader leads."""
    for known, owner in _owners(devices, leaders).items():
        names.setdefault(leaders[owner], []).append(known)
    with_lines = {leaders[name] for name, device in devices.items() if device.spec.modem_lines is not None}
    taken: set[str] = set()

    def has_stand_in(name: str) -> bool:
        """Whether the device needs a `StandInLink`, a link in memory that takes the place of a real one.

        In virtual time, a device with a `known_as` name gets one. It allows the same faults as the real link,
        and a recording names the real link.
        """
        return virtual and leaders[name] in names and not devices[name].spec.is_can

    def address(name: str) -> tuple[type[Link], str]:
        device = devices[name]
        if virtual and device.link is None and not has_stand_in(name):
            return MemoryLink, "memory:"
        served = _names_to_suit(device, names.get(name, []))
        default = suited_link(device.spec.link, served, has_modem_lines=name in with_lines)
        kind, url = find_link(default if device.link is None else device.link, device.spec.message)
        if virtual:
            return kind, url
        folder = device.link_folder or device.folder
        site = Site(name, folder, private, vcan, default=device.link is None, host=host)
        whole = kind.complete(url, site)
        # If an earlier device has this default address, this device gets a private address instead.
        if site.default and whole in taken:
            whole = kind.complete(url, site._replace(private=True))
        taken.add(whole)
        return kind, whole

    wirings: dict[object, Wiring] = {}
    addresses: dict[str, tuple[type[Link], str]] = {}
    for name, device in devices.items():
        leader = leaders[name]
        if leader not in addresses:
            with place(devices[leader].where):
                addresses[leader] = address(leader)
        kind, url = addresses[leader]
        # Devices with the same key share a link. A leader's name is in a tuple, so it never equals an
        # address.
        link_key = kind.shared_address(devices[leader].link or url) or (leader,)
        if virtual and devices[leader].link is None:  # In memory, no default address is shared.
            link_key = (leader,)
        if virtual and kind.addressed:  # A memory link cannot pick one of its devices, so each gets its own.
            link_key = (name,)
        with place(device.where):
            if device.spec.is_can != devices[leader].spec.is_can:
                raise BenchError(
                    f'of {name} and {leader}, on the bus "{device.bus}", only one is a CAN device'
                )
            # A device may have a URL of its own, but only one that leads to the same server as its leader's.
            if device.link not in (None, devices[leader].link):
                own_kind, own_url = address(name)
                if own_kind is not kind or kind.server(own_url) != kind.server(url):
                    raise BenchError(
                        f'the bus "{device.bus}" already has the link of {leader}; give it only once'
                    )
                url = own_url
        if virtual:
            kind = StandInLink if has_stand_in(name) and kind is not MemoryLink else MemoryLink
        wirings.setdefault(link_key, Wiring(kind, {})).urls[name] = url
    return [*wirings.values(), *(Wiring(NoLink, {name: NO_LINK}) for name in plants)]


def _joined_by_can_names(devices: Mapping[str, DeviceConfig]) -> dict[str, DeviceConfig]:
    """Put each device that has a CAN name, and no `bus`, on the bus of the other devices with that name."""
    buses: dict[Name, str] = {}
    joined = dict(devices)
    for name, device in sorted(devices.items(), key=lambda item: item[1].bus is None):
        with place(f"{device.where}: known_as"):
            channels = [known for known in map(parse_known_name, device.names) if isinstance(known, CanName)]
        if channels and device.spec.is_can:
            shared = [buses[channel] for channel in channels if channel in buses]
            bus = device.bus or (shared[0] if shared else f"can:{channels[0].channel}")
            buses = dict.fromkeys(channels, bus) | buses
            joined[name] = replace(device, bus=bus)
    return joined


def _leaders(devices: Mapping[str, DeviceConfig]) -> dict[str, str]:
    """Each device's leader: the first on its bus that names a link, or else the first on its bus."""
    of_bus: dict[str | None, str] = {}
    for name, device in sorted(devices.items(), key=lambda item: item[1].link is None):
        of_bus.setdefault(device.bus, name)
    return {name: name if device.bus is None else of_bus[device.bus] for name, device in devices.items()}


def _refuse_second_vcan_bus(devices: Mapping[str, DeviceConfig], leaders: Mapping[str, str]) -> None:
    """Raise if two CAN buses would share vcan0, where they would hear each other.

    The devices that have no `bus` count as one bus.
    """
    first_on_bus: dict[str | None, str] = {}
    for name, device in devices.items():
        leader = devices[leaders[name]]
        if (leader.link or leader.spec.link).strip().lower() == "can:":
            first_on_bus.setdefault(device.bus, name)
    if len(first_on_bus) > 1:
        first, second, *_ = first_on_bus.values()
        raise BenchError(
            f"{first} and {second} are on different CAN buses, and vcan0 can carry only one; give {second}"
            ' a link of its own, such as "socketcan:vcan1" or "slcan://127.0.0.1:0"'
        )


def _owners(devices: Mapping[str, DeviceConfig], leaders: Mapping[str, str]) -> dict[Name, str]:
    """The device that each name means. The devices on one bus may share any name but a VISA instrument's."""
    owners: dict[Name, str] = {}
    for name, device in devices.items():
        for text in device.names:
            with place(f"{device.where}: known_as"):
                known = parse_known_name(text)
                if device.spec.is_can and not isinstance(known, CanName):
                    raise BenchError(f"{text} cannot reach a CAN device; write a name such as can:can0")
                if isinstance(known, CanName) and not device.spec.is_can:
                    raise BenchError(f"{text} is a CAN channel, and {name} is not a CAN device")
                rival = owners.setdefault(known, name)
                if leaders[rival] != leaders[name] or (rival != name and isinstance(known, VisaName)):
                    remedy = "" if isinstance(known, VisaName) else ', or both the same "bus"'
                    raise BenchError(
                        f"{rival} and {name} are both known as {text}; give each its own name{remedy}"
                    )
    return owners


def _names_to_suit(device: DeviceConfig, names: list[Name]) -> list[Name]:
    """The names that decide the device's default link.

    A replay that was recorded on a byte stream under a name such as GPIB0::5::INSTR stays on that stream. Its
    recording does not say where a message ends, which an instrument bus would need to know.
    """
    spec = device.spec
    if not spec.replays or not spec.link.startswith(("tcp:", "pty:", "rfc2217:")):
        return names
    recorded = [parse_known_name(text) for text in spec.known_as]
    if not any(isinstance(name, VisaName) for name in recorded):
        return names
    # TCP serves a serial name as well.
    return [] if spec.link.startswith("tcp:") else [name for name in names if not isinstance(name, VisaName)]


def suited_link(default: str, names: Sequence[Name], *, has_modem_lines: bool) -> str:
    """Return the model's default link if it suits the devices' names, or else a link that does."""
    # A pty is used only on Linux. Nor is it used for a device that has both modem lines and a `known_as`
    # name, since a pty has no such lines. The port is then served by RFC 2217, with the same settings.
    can_be_pty = LINUX and not (has_modem_lines and names)
    if not can_be_pty and default.startswith("pty:"):
        _, question_mark, settings = default.partition("?")
        default = f"rfc2217://127.0.0.1:0{question_mark}{settings}"
    if not names or isinstance(names[0], CanName):
        return default
    sockets = [name.scheme for name in names if isinstance(name, SocketName)]
    if "udp" in sockets:
        if sockets.count("udp") < len(names):
            raise BenchError("known_as: no link serves both a udp:// name and a name of another kind")
        suited = ["udp://127.0.0.1:0"]
    # Only VXI-11 and HiSLIP carry END, clear, trigger and the status byte, which every VISA name implies
    # except that of a serial port (ASRL) or a raw socket.
    elif any(isinstance(name, VisaName) for name in names):
        suited = ["vxi11://127.0.0.1:0", "hislip://127.0.0.1:0"]
    elif all(isinstance(name, SerialName) for name in names):
        suited = ["pty:", "rfc2217://127.0.0.1:0"] if can_be_pty else ["rfc2217://127.0.0.1:0"]
    else:
        suited = ["tcp://127.0.0.1:0"]
    schemes = [link.partition(":")[0] for link in suited]
    return default if default.partition(":")[0] in schemes else suited[0]


def warn_of_lone_nodes(devices: Mapping[str, DeviceConfig], wirings: list[Wiring]) -> None:
    """Warn if CAN devices that were given neither a bus nor an address end up on separate links.

    The user probably expects such devices to hear each other.
    """

    def left_to_chance(device: DeviceConfig) -> bool:
        # A bare `can:` and a port of 0 both leave the choice of the address to the bench.
        link = device.link or "can:"
        return device.spec.is_can and not device.bus and link.endswith(("can:", ":0"))

    apart = []
    """For each link, the first CAN device that was given neither a bus nor an address."""
    for wiring in wirings:
        if names := [name for name in wiring.urls if left_to_chance(devices[name])]:
            apart.append(names[0])
    if len(apart) > 1:
        logger.warning(
            '%s and %s are on separate CAN buses; give them the same "bus" to join them, or each its own',
            *apart[:2],
        )
