"""Turns a device's dialogues, properties and channels into the tables that the device answers from.

A wrong entry does not affect the other entries. If its request can be read, an `Unusable` takes its place.
In the file, "q" is a request, "r" is its reply, and "e" is the reply to a setting that is refused.
"""

import math
from collections.abc import Mapping
from contextlib import suppress

from sims.sources.pyvisa_sim.device import Answer, Component, Property, Query, Setter, Unusable
from sims.sources.pyvisa_sim.document import Node, Reading, Table, subtable
from sims.sources.pyvisa_sim.templates import Command, Response, for_channel
from virtual_bus.errors import BenchError, place, quote

COMPONENT_KEYS = ("dialogues", "properties", "bases")
_TYPES: dict[str, type] = {"int": int, "float": float, "str": str}


def wire(text: str) -> bytes:
    """The bytes for a text of the file, in which line ends may be written with a backslash."""
    return text.replace("\\r", "\r").replace("\\n", "\n").encode(errors="replace")


def answer_of(table: Table, key: str) -> Answer:
    """Return the bytes of the text under `key`, without spaces at its ends, or None if the key is absent."""
    return wire(table[key].text.strip(" ")) if key in table else None


class Entries:
    """Reads the entries of one device."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.values: dict[str, Property] = {}
        """The properties by name. A channel's property is named GROUP.ID.PROPERTY."""
        self.unusable: dict[bytes, Unusable] = {}
        """The wrongly defined setters and groups of channels, keyed by how a request for each would begin."""

    def main(self, device: Table) -> Component:
        return _ComponentReader(self, self._reading, Component([""]), "").read(device)

    def groups(self, channels: Table, ids_of_resource: Table) -> list[Component]:
        groups = []
        for name, node in channels.items():
            with self._reading.entry() as problems:
                groups.append(self._group(name, node, ids_of_resource.get(name)))
            if problems:  # Any request that nothing else takes may have been meant for this group.
                # Every request begins with the empty key.
                self.unusable.setdefault(b"", Unusable(problems[0]))
        return groups

    def _group(self, name: str, node: Node, ids_of_resource: Node | None) -> Component:
        group = node.table("ids", "can_select", *COMPONENT_KEYS)
        ids = ids_of_resource.texts if ids_of_resource else []
        if not ids and "ids" in group:
            ids = group["ids"].texts
        component = Component(ids)
        if "can_select" in group and group["can_select"].plain() == "False":
            if "selected_channel" not in self.values:
                node.refuse('with can_select: False, the device needs a property "selected_channel"')
            component.selected_by = self.values["selected_channel"]
        return _ComponentReader(self, self._reading, component, name).read(group)


class _ComponentReader:
    """Fills in the component of a group of channels or, if `group` is empty, of the device itself."""

    def __init__(self, entries: Entries, reading: Reading, component: Component, group: str) -> None:
        self._entries = entries
        self._reading = reading
        self._component = component
        self._group = group
        self._queries: dict[str, dict[bytes, Query]] = {channel: {} for channel in component.ids}

    def read(self, table: Table) -> Component:
        if "bases" in table and table["bases"].plain():
            table["bases"].refuse('pyvisa-sim does not implement "bases" either; copy their entries here')
        for name, node in subtable(table, "properties").items():
            with self._reading.entry():
                self._add_property(name, node)
        for node in table.get("dialogues", ()):  # A dialogue replaces a getter that has the same query.
            with self._reading.entry():
                self._add_dialogue(node)
        # Where a query names no channel, the first channel answers, so its entries are written last.
        for channel, own in reversed(self._queries.items()):
            selected = channel if self._component.selected_by else ""
            self._component.queries |= {(selected, query): entry for query, entry in own.items()}
        return self._component

    def _add_dialogue(self, node: Node) -> None:
        dialogue = node.table("r", needs=("q",))
        response: Answer | Response | Unusable = None
        with self._reading.entry() as problems:
            response = answer = answer_of(dialogue, "r")
            # A dialogue's reply is fixed text, unless it uses pyvisa-sim's RANDOM directive.
            if answer and b"RANDOM" in answer:
                with place(node.place):
                    response = Response(answer.decode(), node.place)
        self._add_query(dialogue["q"], Unusable(problems[0]) if problems else response, {})

    def _add_property(self, name: str, node: Node) -> None:
        entry = node.table("default", "getter", "setter", "specs")
        properties: dict[str, Property] = {}
        with self._reading.entry() as problems:
            properties = self._values_of(name, node, _property(node, entry))
        if "getter" in entry:
            with self._reading.entry():
                self._add_getter(entry["getter"], properties, problems)
        if "setter" in entry:
            self._add_setter(entry["setter"], properties, problems)

    def _values_of(self, name: str, node: Node, template: Property) -> dict[str, Property]:
        """Copy `template` for each channel, and return the copies by channel ID.

        In a group, the key "" holds the template itself, which checks a setting for an unlisted channel.
        """
        self._reading.count(len(self._queries), node)
        properties = {"": template}
        for channel in self._queries:
            value = template.named(f"{self._group}.{channel}.{name}" if self._group else name)
            properties[channel] = value
            if self._entries.values.setdefault(value.name, value) is not value:
                node.refuse(f"two values would be named {quote(value.name)}; rename this one, or its group")
        return properties

    def _add_getter(self, node: Node, properties: dict[str, Property], property_problems: list[str]) -> None:
        query = node.table(needs=("q",))["q"]
        with self._reading.entry() as own:
            reply = node.table("type", needs=("q", "r"))["r"]
            template = reply.text.strip(" ")
            with place(reply.place):
                response = Response(template, reply.place)
        problems = property_problems + own
        self._add_query(query, Unusable(problems[0]) if problems else response, properties)

    def _add_setter(self, node: Node, properties: dict[str, Property], property_problems: list[str]) -> None:
        with self._reading.entry() as own:
            setter = node.table("r", "e", needs=("q",))
            template = setter["q"].text.strip(" ")
            with place(setter["q"].place):
                command = Command(template)
            answers = answer_of(setter, "r"), answer_of(setter, "e")
        if not (problems := property_problems + own):
            self._component.setters.append(Setter(command, properties, *answers))
            return
        with suppress(BenchError):  # A setter with no `q` is left out, since no request can be meant for it.
            # The beginning is the fixed text before the setter's first field.
            beginning = node.table(needs=("q",))["q"].text.lstrip(" ").partition("{")[0]
            self._entries.unusable.setdefault(beginning.encode(), Unusable(problems[0]))

    def _add_query(
        self, query: Node, response: Answer | Response | Unusable, sources: Mapping[str, Property]
    ) -> None:
        self._reading.count(len(self._queries), query)
        text = query.text.strip(" ")
        names_channel = self._group and not self._component.selected_by
        with place(query.place):
            for channel, own in self._queries.items():
                spelt = for_channel(text, channel) if names_channel else text
                own[wire(spelt)] = response, sources.get(channel)


def _property(node: Node, entry: Table) -> Property:
    default = entry["default"].plain() if "default" in entry else ""
    if not (specs := subtable(entry, "specs", "type", "min", "max", "valid")):
        return Property(default)
    if "type" not in specs or specs["type"].text not in _TYPES:
        entry["specs"].refuse('the specs need a "type", which is int, float or str')
    kind = _TYPES[specs["type"].text]
    bounds = {key: specs[key].text for key in ("min", "max") if key in specs}
    valid = specs["valid"].texts if "valid" in specs else []
    try:
        value = Property(kind(default), choices=list(map(kind, valid)))
        value.typed = True
        if kind is str:
            value.text_bounds = bounds.get("min"), bounds.get("max")
        else:
            value.minimum = kind(bounds["min"]) if "min" in bounds else -math.inf
            value.maximum = kind(bounds["max"]) if "max" in bounds else math.inf
        value.take(default)  # This raises if the default breaks the specs.
    except (ValueError, TypeError) as error:
        node.refuse(f"the default and the specs do not agree: {error}")
    return value
