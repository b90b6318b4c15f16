"""From a pyvisa-sim file to a model for each of its resources."""

import copy
import importlib.machinery
import math
import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sims.pyvisa_files.device import Answer, Component, DefinedDevice, Property, Setter
from sims.pyvisa_files.document import Node, Reading
from sims.pyvisa_files.templates import Command, Response
from virtual_bus.errors import BenchError, place, quote, unknown
from virtual_bus.visa_names import VisaName, parse_name

NEWEST_SPEC = (1, 1)
_TYPES: dict[str, type] = {"int": int, "float": float, "str": str}
_COMPONENT = ("dialogues", "properties", "bases")

Table = dict[str, Node]


def models_of(path: Path, reading: Reading) -> list[type[DefinedDevice]]:
    """Each is named after its device, with a number if several resources have that one."""
    top = _top(reading.open(path))
    if not (resources := _table(top, "resources")):
        reading.open(path).refuse('there are no "resources"; add one, such as GPIB::1::INSTR: {device: NAME}')
    models, seen = [], Counter[str]()
    for resource, node in resources.items():
        entry = node.table("filename", "bundled", "channel_ids", needs=("device",))
        devices = _table(_top(reading.open(_other_file(entry))) if "filename" in entry else top, "devices")
        with place(node.place):
            visa = parse_name(resource)
            if (device := entry["device"].text) not in devices:
                raise unknown("device", device, devices)
        name = re.sub(r"^(?![a-z])", "device_", re.sub(r"\W+", "_", device.lower(), flags=re.ASCII))[:56]
        seen[name] += 1
        names = {"default_name": name + f"_{seen[name]}" * (seen[name] > 1), "_known_as": (resource,)}
        models.append(type(name, (DefinedDevice,), names | _members(devices[device], visa, entry)))
    return models


def crashes(model: type[DefinedDevice]) -> Iterator[str]:
    """The getters that cannot show their own defaults. pyvisa-sim raises an exception on such a query."""
    for component in (model.main, *model.groups):
        for response, source in component.queries.values():
            try:
                if isinstance(response, Response) and source:
                    response.render(source.default, random.Random(0))
            except BenchError as error:
                yield str(error)


def _top(root: Node) -> Table:
    top = root.table("devices", "resources", needs=("spec",))
    version = re.fullmatch(r"(\d{1,3})\.(\d{1,3})", top["spec"].text)
    if not version or not (1, 0) <= (int(version[1]), int(version[2])) <= NEWEST_SPEC:
        top["spec"].refuse(f'expected the spec "1.0" or "1.1", found {quote(top["spec"].text)}')
    return top


def _other_file(entry: Table) -> Path:
    """A bundled file is one of the user's own pyvisa-sim, which is found but not imported."""
    name = entry["filename"]
    if "bundled" not in entry or entry["bundled"].text.lower() in ("", "false"):
        return name.path.parent / name.text
    if not (package := importlib.machinery.PathFinder.find_spec("pyvisa_sim")) or not package.origin:
        name.refuse("a bundled file comes with pyvisa-sim; install that, or copy the file")
    return Path(package.origin).parent / name.text


def _table(table: Table, key: str, *known: str) -> Table:
    return table[key].table(*known) if key in table else {}


def _wire(text: str) -> bytes:
    return text.replace("\\r", "\r").replace("\\n", "\n").encode(errors="replace")


def _answer(table: Table, key: str) -> Answer:
    return _wire(table[key].text.strip(" ")) if key in table else None


def _members(node: Node, visa: VisaName, resource: Table) -> dict[str, Any]:
    device = node.table("eom", "delimiter", "error", "channels", *_COMPONENT)
    values: dict[str, Property] = {}
    main, groups = _component(device, Component([""]), "", values), []
    for name, group_node in _table(device, "channels").items():
        group = group_node.table("ids", "can_select", *_COMPONENT)
        ids = [*_table(resource, "channel_ids").get(name, ())] or [*group.get("ids", ())]
        component = Component([each.text for each in ids])
        if "can_select" in group and group["can_select"].text == "False":
            if "selected_channel" not in values:
                group_node.refuse('with can_select: False, the device needs a property "selected_channel"')
            component.selected_by = values["selected_channel"]
        groups.append(_component(group, component, name, values))
    eoms = {key.upper(): each.table("r", needs=("q",)) for key, each in _table(device, "eom").items()}
    eom = eoms.get(f"{visa.interface} {visa.resource_class}")
    return {
        "eom": (_answer(eom, "q"), _answer(eom, "r") or b"") if eom else (b"\n", b"\n"),
        "delimiter": device["delimiter"].text.encode() if "delimiter" in device else b";",
        "main": main,
        "groups": groups,
        **_errors(device),
        **{f"property {name}": value for name, value in values.items()},
    }


def _errors(device: Table) -> dict[str, Any]:
    if "error" in device and device["error"].is_text:
        return {"error": _wire(device["error"].text), "status_registers": {}, "error_queues": {}}

    def on_error(table: Table) -> Answer:
        return _wire(table["command_error"].text) if "command_error" in table else None

    error = _table(device, "error", "response", "status_register", "error_queue")
    registers: dict[bytes, int] = {}
    for node in error.get("status_register", ()):
        table = node.table(needs=("q",))
        if (bits := on_error(table)) is not None:
            if not re.fullmatch(rb"\d{1,20}", bits):
                node.refuse("command_error: expected the number of the bits that it sets")
            registers = dict.fromkeys(registers, 0)  # Only the last register that names an error shows it.
        registers[_wire(table["q"].text)] = int(bits or 0)
    queues = [node.table(needs=("q", "default")) for node in error.get("error_queue", ())]
    return {
        "error": on_error(_table(error, "response", "command_error", "query_error")),
        "status_registers": registers,
        "error_queues": {
            _wire(each["q"].text): (_wire(each["default"].text), on_error(each)) for each in queues
        },
    }


def _component(table: Table, component: Component, group: str, values: dict[str, Property]) -> Component:
    """It adds the properties to `values`. One of a channel is named GROUP.ID.PROPERTY."""
    if "bases" in table and list(table["bases"]):
        table["bases"].refuse('pyvisa-sim does not implement "bases" either; copy their entries here')
    queries: dict[str, dict[bytes, tuple[Answer | Response, Property | None]]] = {
        channel: {} for channel in component.ids
    }

    def add_query(
        node: Node, query: Answer, response: Answer | Response, sources: dict[str, Property]
    ) -> None:
        node.reading.count(len(queries), node)
        for channel, own in queries.items():
            named = group and not component.selected_by
            spelt = (query or b"").replace(b"{ch_id}", channel.encode()) if named else query or b""
            own[spelt] = response, sources.get(channel)

    for name, node in _table(table, "properties").items():
        entry = node.table("default", "getter", "setter", "specs")
        node.reading.count(len(queries), node)
        properties = {"": _property(node, entry)}
        for channel in queries:
            properties[channel] = value = copy.copy(properties[""])
            value.name = f"{group}.{channel}.{name}" if group else name
            if values.setdefault(value.name, value) is not value:
                node.refuse(f"two values would be named {quote(value.name)}; rename this one, or its group")
        if "getter" in entry:
            getter = entry["getter"].table("type", needs=("q", "r"))
            with place(getter["r"].place):
                response = Response(getter["r"].text.strip(" "), getter["r"].place)
            add_query(node, _answer(getter, "q"), response, properties)
        if "setter" in entry:
            setter = entry["setter"].table("r", "e", needs=("q",))
            with place(setter["q"].place):
                command = Command(setter["q"].text.strip(" "))
            component.setters.append(Setter(command, properties, _answer(setter, "r"), _answer(setter, "e")))
    for node in table.get("dialogues", ()):  # They come second, and so outrank the getters.
        dialogue = node.table("r", needs=("q",))
        answer = _answer(dialogue, "r")
        with place(node.place):
            random_reply = Response(answer.decode(), node.place) if answer and b"RANDOM" in answer else None
        add_query(node, _answer(dialogue, "q"), random_reply or answer, {})
    for channel, own in reversed(queries.items()):  # Where a query names no channel, the first one answers.
        component.queries |= {(channel if component.selected_by else "", q): each for q, each in own.items()}
    return component


def _property(node: Node, entry: Table) -> Property:
    default = entry["default"].text if "default" in entry else ""
    if not (specs := _table(entry, "specs", "type", "min", "max", "valid")):
        return Property(default)
    if "type" not in specs or specs["type"].text not in _TYPES:
        entry["specs"].refuse('the specs need a "type", which is int, float or str')
    kind = _TYPES[specs["type"].text]
    texts = {key: specs[key].text for key in ("min", "max") if key in specs}
    valid = [each.text for each in specs.get("valid", ())]
    try:
        bounds = {key: kind(text) for key, text in texts.items() if kind is not str}
        least, most = bounds.get("min", -math.inf), bounds.get("max", math.inf)
        value = Property(kind(default), minimum=least, maximum=most, choices=list(map(kind, valid)))
        value.typed = True
        value.take(default)
    except ValueError as error:
        node.refuse(f"the default and the specs do not agree: {error}")
    return value
