"""Lists the simulated devices, and finds the one that a VISA name means. No name leads to hardware."""

import atexit
import os
import re
from typing import Any, NamedTuple

from sims.bench import Bench
from sims.bench.engine import RUNNING, Engine
from sims.client.benches import Device, inherited_devices
from sims.client.directory import ACTIVE, Directory
from sims.control.client import Client
from sims.sources.pyvisa_sim import PyvisaFile
from virtual_bus.errors import BenchError, quote
from virtual_bus.names import of_visa, visa_spelling
from virtual_bus.visa_names import VisaName, parse_name

_served: dict[str, Bench] = {}
"""The benches that `FILE@otdp` has started, by file."""


class InMemory(NamedTuple):
    """A device of a bench in virtual time, in this process."""

    engine: Engine
    device: str


def listed(file: str | None) -> list[str]:
    """The names for `list_resources`.

    A name that ends in its resource class, such as `::INSTR`, is listed as it was written, and any other
    name in canonical form.
    The devices of `FILE@otdp` are listed as pyvisa-sim lists them: in canonical form, and only by the names
    that the file gives, if it gives any.
    """
    names = []
    if file:
        for _, fields in _devices(file):
            names += _known_as(fields) or _own_names(fields)
        return [parse_name(name).canonical for name in names]
    for _, fields in _devices(file):
        names += _known_as(fields) + _own_names(fields)
    return list(dict.fromkeys(map(_with_resource_class, names)))


def resolve(name: VisaName, file: str | None) -> VisaName | InMemory:
    """Where the device with this name really is. A `known_as` outranks another device's `visa` name."""
    devices = _devices(file)
    found = [(device, fields) for device, fields in devices if _is_among(name, _known_as(fields))]
    if not found:
        numeric = parse_name(re.sub("(?i)::localhost::", "::127.0.0.1::", name.canonical))
        found = [(device, fields) for device, fields in devices if _is_among(numeric, _own_names(fields))]
    if not found:
        known = [known for _, fields in devices for known in _known_as(fields)]
        in_use = f" (in use: {quote(known)})" if known else ""
        raise BenchError(f"no simulated device is known as {name.canonical}; give one that known_as{in_use}")
    # The devices on one bus may share a name.
    if len({(fields["url"], fields.get("engine")) for _, fields in found}) > 1:
        raise BenchError(f"{len(found)} benches in this process have a {name.canonical}; close all but one")
    device, fields = found[0]
    if (engine := fields.get("engine")) and engine.config.clock == "virtual":
        return InMemory(engine, device)
    if fields["url"] == "memory:" and not engine:
        raise BenchError(
            f"{device} is at memory:, which no other process can open; leave out its link,"
            ' and use a clock other than "virtual"'
        )
    # VISA has no name for an RFC 2217 port, so the URL takes the place of the board's number.
    if fields["url"].startswith("rfc2217:"):
        return VisaName("ASRL", "INSTR", {"board": fields["url"]}, fields["url"], fields["url"])
    addresses = _own_names(fields)
    if not addresses:
        raise BenchError(f"{device} is at {fields['url']}, which @otdp cannot open; leave out its link")
    return parse_name(addresses[0])


def serve(file: str) -> None:
    """Start the bench of `FILE@otdp`, or reset it if it is running already.

    The bench lasts as long as the process. A plain `@otdp`, with no file, does not see its devices.
    """
    if file in _served:
        _served[file].reset()
        return
    # Nothing in a pyvisa-sim file depends on the time, so its bench needs no real clock, and no sockets.
    is_timeless = file.lower().endswith(PyvisaFile.marks.suffixes)
    bench = _served[file] = Bench(file, clock="virtual" if is_timeless else None, _redirects=False)
    atexit.register(bench.engine.shut_down)


def _devices(file: str | None) -> list[Device]:
    """Return the devices of `FILE@otdp` or, with no file, those from the first place that has a bench.

    The places, in order, are this process, whatever has started this process, and the control API of a
    running bench.
    """
    if file:
        engines = [_served[file].engine]
    else:
        hidden = [bench.engine for bench in _served.values()]
        engines = [engine for engine in RUNNING if engine not in hidden]
    if engines:
        return [
            (name, endpoint.as_json() | {"engine": engine})
            for engine in engines
            for name, endpoint in engine.endpoints.items()
        ]
    if (devices := _parents_devices()) is not None:
        return devices
    try:
        return list(Client(os.environ.get("OTDP_SIM_CONTROL")).call("GET", "status")["devices"].items())
    except BenchError as error:
        raise BenchError(str(error).replace("--control", "OTDP_SIM_CONTROL")) from None


def _parents_devices() -> list[Device] | None:
    """The devices of the test, the `otdp-sim` or the program that has started this process, if one has."""
    # A program's own bench with no names is never passed on. It is one of this process that has stopped.
    benches = [bench for bench in ACTIVE if bench.targets or not bench.is_programs_own]
    programs_own = _devices_of([bench for bench in benches if bench.is_programs_own])
    if (of_the_test := inherited_devices()) is not None:
        return of_the_test + programs_own
    if not benches:
        return None
    return programs_own if benches[-1].is_programs_own else _devices_of(benches[-1:])


def _devices_of(benches: list[Directory]) -> list[Device]:
    return [(name, dict(fields)) for bench in benches for name, fields in bench.devices.items()]


def _known_as(fields: dict[str, Any]) -> list[str]:
    """The device's names that VISA can reach, as VISA spells them."""
    return [spelling for name in fields.get("known_as", ()) if (spelling := visa_spelling(name))]


def _is_among(name: VisaName, names: list[str]) -> bool:
    return of_visa(name) in (of_visa(parse_name(each)) for each in names)


def _own_names(fields: dict[str, Any]) -> list[str]:
    """The endpoint's `visa` name, if it has one that we may open.

    A USB name is left out, because libusb could take it to a real instrument.
    """
    name = fields.get("visa", "")
    return [name] if name.startswith(("TCPIP", "ASRL")) else []


def _with_resource_class(name: str) -> str:
    return name if re.search("::(INSTR|SOCKET|RAW)$", name) else parse_name(name).canonical
