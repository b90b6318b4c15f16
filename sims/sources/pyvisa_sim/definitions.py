"""From a pyvisa-sim file to a definition of each of its resources.

A resource or an entry that is wrong is left out, and the reason is kept in the `Reading`, which
collects the problems that are met while the file is read.
"""

import importlib.machinery
import random
import re
from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from sims.sources.pyvisa_sim.device import Answer, DefinedDevice, Definition, Errors, Terminators
from sims.sources.pyvisa_sim.document import Node, Reading, Table, subtable
from sims.sources.pyvisa_sim.entries import COMPONENT_KEYS, Entries, answer_of, wire
from sims.sources.pyvisa_sim.templates import Response
from virtual_bus.errors import BenchError, place, quote, unknown
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.visa_names import VisaName, parse_name

_NEWEST_SPEC = (1, 1)
_LONGEST_NAME = 56
"""The length to which a device's name is cut, which leaves room to append a number."""


class Resource(NamedTuple):
    device_name: str
    visa_name: str
    definition: Definition

    def spec(self) -> DeviceSpec:
        spec = DefinedDevice.device_spec().with_arguments(self.definition).with_values(self.definition.values)
        return replace(spec, name=self.device_name, known_as=(self.visa_name,))


def resources_of(path: Path, reading: Reading) -> list[Resource]:
    """The file's resources. Each is named after its device, with a number if several share the device."""
    top = _top(reading.open(path))
    if not (resources := subtable(top, "resources")):
        reading.open(path).refuse('there are no "resources"; add one, such as GPIB::1::INSTR: {device: NAME}')
    found: dict[VisaName, Resource] = {}
    names: set[str] = set()
    for resource, node in resources.items():
        with reading.entry() as problems:
            entry = node.table("filename", "bundled", "channel_ids", needs=("device",))
            file = _top(reading.open(_other_file(entry))) if "filename" in entry else top
            devices = subtable(file, "devices")
            device = entry["device"].text
            with place(node.place):
                visa = parse_name(resource)
                if device not in devices:
                    raise unknown("device", device, devices)
            name = _free_name(device, names)
            names.add(name)
            definition = _definition(devices[device], visa, entry)
            if visa in found:
                reading.unusable[f"{node.place}: {resource} replaces an earlier resource of that name"] = None
            found[visa] = Resource(name, resource, definition)
        reading.lost_resources += problems
    if not found:
        raise BenchError(reading.lost_resources[0])
    return list(found.values())


def _free_name(device: str, taken: Container[str]) -> str:
    """Turn a device's name in the file into a lower-case identifier that is not among `taken`."""
    name = re.sub(r"\W+", "_", device.lower(), flags=re.ASCII)
    if not name[:1].isalpha():
        name = f"device_{name}"
    name = name[:_LONGEST_NAME]
    if name not in taken:
        return name
    return next(numbered for number in count(2) if (numbered := f"{name}_{number}") not in taken)


def crashes(definition: Definition) -> Iterator[str]:
    """Yield a message for each reply that cannot format its property's default or its random numbers.

    pyvisa-sim would raise an exception on such a reply.
    """
    components = (definition.main, *definition.groups)
    replies = {response: source for each in components for response, source in each.queries.values()}
    for response, source in replies.items():
        try:
            if isinstance(response, Response):
                response.render(source and source.default, random.Random(0))
        except BenchError as error:
            yield str(error)


def _top(root: Node) -> Table:
    """Return a file's top-level table. A `spec` version that we cannot read is refused."""
    top = root.table("devices", "resources", needs=("spec",))
    spec = top["spec"].text
    is_version = re.fullmatch(r"1(\.\d{1,3})*", spec)
    if not is_version or tuple(map(int, spec.split("."))) > _NEWEST_SPEC:
        top["spec"].refuse(f'expected the spec "1.0" or "1.1", found {quote(spec)}')
    return top


def _other_file(entry: Table) -> Path:
    """The file that a resource names.

    A bundled file is found in the user's pyvisa-sim package, without importing that package.
    """
    name = entry["filename"]
    if "bundled" not in entry or entry["bundled"].text.lower() in ("", "false"):
        return name.path.parent / name.text
    if not (package := importlib.machinery.PathFinder.find_spec("pyvisa_sim")) or not package.origin:
        name.refuse("a bundled file comes with pyvisa-sim; install that, or copy the file")
    return Path(package.origin).parent / name.text


def _definition(node: Node, visa: VisaName, resource: Table) -> Definition:
    device = node.table("eom", "delimiter", "error", "channels", *COMPONENT_KEYS)
    entries = Entries(node.reading)
    main = entries.main(device)
    groups = entries.groups(subtable(device, "channels"), subtable(resource, "channel_ids"))
    return Definition(
        eom=_terminators(device, visa),
        delimiter=device["delimiter"].text.encode() if "delimiter" in device else b";",
        main=main,
        groups=groups,
        unusable=entries.unusable,
        errors=_errors(device),
        values=list(entries.values.values()),
    )


def _terminators(device: Table, visa: VisaName) -> Terminators:
    """What ends a query, and what ends a response, on this kind of resource."""
    # In the file, "eom" is the end of a message, "q" a query, and "r" a response.
    kinds = {kind.upper(): node for kind, node in subtable(device, "eom").items()}
    own = kinds.pop(f"{visa.interface} {visa.resource_class}", None)
    for other in kinds.values():  # The other kinds are read only so that their mistakes are reported.
        with other.reading.entry():
            other.table("r", needs=("q",))
    if own is None:
        return Terminators(b"\n", b"\n")
    eom = own.table("r", needs=("q",))
    return Terminators(answer_of(eom, "q") or b"", answer_of(eom, "r") or b"")


def _errors(device: Table) -> Errors:
    if "error" in device and device["error"].is_text:
        return Errors(wire(device["error"].text), {}, {})

    def on_error(table: Table) -> Answer:
        return wire(table["command_error"].text) if "command_error" in table else None

    error = subtable(device, "error", "response", "status_register", "error_queue")
    registers: dict[bytes, int] = {}
    for node in error.get("status_register", ()):
        table = node.table(needs=("q",))
        if (bits := on_error(table)) is not None:
            if not re.fullmatch(rb"\d{1,20}", bits):
                node.refuse("command_error: expected the number of the bits that it sets")
            registers = dict.fromkeys(registers, 0)  # Only the last register with a command_error gets bits.
        registers[wire(table["q"].text)] = int(bits or 0)
    queues = [node.table(needs=("q", "default")) for node in error.get("error_queue", ())]
    return Errors(
        reply=on_error(subtable(error, "response", "command_error", "query_error")),
        status_registers=registers,
        queues={wire(each["q"].text): (wire(each["default"].text), on_error(each)) for each in queues},
    )
