"""The device that a pyvisa-sim definition describes. It tries each kind of entry in pyvisa-sim's order."""

import random
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sims.sources.pyvisa_sim.templates import Command, Response
from virtual_bus import Lines, StreamDevice, Value
from virtual_bus.core.traffic import spelt
from virtual_bus.errors import BenchError
from virtual_bus.model.framing import Framer
from virtual_bus.model.refusals import Refusal
from virtual_bus.model.surroundings import Client

LONGEST_LINE = 16 << 20
_KEPT_ERRORS = 1000

Answer = bytes | None
"""None means no reply. An empty answer is still sent, as a bare terminator."""


class Property(Value[Any]):
    typed = False
    """Whether the file gives the property "specs": a type and limits. If not, it accepts any setting."""
    text_bounds: tuple[str | None, str | None] = (None, None)
    """The `min` and `max` of a text property. A new value is compared with them in alphabetical order."""

    def take(self, found: Any) -> Any:
        """A setter's value, as it is stored. Raises ValueError if the specs refuse it."""
        if not self.typed:
            return found
        if self.numeric and isinstance(found, list | dict):
            raise ValueError("a number needs a setter with one field")
        value = self.type(found)
        if self.choices and value not in self.choices:
            raise ValueError(f"{value!r} is not among the valid values")
        if self.numeric and (value < self.minimum or value > self.maximum):
            raise ValueError(f"{value} is outside {self.minimum} to {self.maximum}")
        first, last = self.text_bounds
        if (first is not None and value < first) or (last is not None and value > last):
            raise ValueError(f"{value!r} sorts before its min or after its max")
        return value


class Unusable(NamedTuple):
    """Takes the place of an entry that is wrong. A request for that entry raises `problem` as an error."""

    problem: str


Query = tuple[Answer | Response | Unusable, Property | None]
"""What answers a query, and the property that it shows, if any."""


class Setter(NamedTuple):
    command: Command
    properties: Mapping[str, Property]
    """The property that is written, by the channel's ID."""
    accepted: Answer
    refused: Answer
    """The replies to a setting that the specs accept and to one that they refuse: "r" and "e" in the file."""


@dataclass
class Component:
    """A component holds the entries of the device itself, or of one group of its channels.

    `ids` lists the channels' IDs. For the device itself, it holds only the empty string.
    """

    ids: list[str]
    selected_by: Property | None = None
    """The property that holds the selected channel's ID, if this group's commands name no channel."""
    queries: dict[tuple[str, bytes], Query] = field(default_factory=dict)
    """The key is the selected channel's ID and the query. The ID is "" if the query names the channel."""
    setters: list[Setter] = field(default_factory=list)


class _Unknown(Exception):
    """No entry takes the query."""


class Errors(NamedTuple):
    """How a device shows that it has refused a query."""

    reply: Answer
    status_registers: Mapping[bytes, int]
    """For the query that reads each status register, the bits that an error sets in that register."""
    queues: Mapping[bytes, tuple[bytes, Answer]]
    """For each error queue's query: the answer when the queue is empty, and what an error adds."""


class Terminators(NamedTuple):
    query: bytes
    response: bytes


class Definition(NamedTuple):
    """All that a file says of one resource."""

    eom: Terminators
    delimiter: bytes
    main: Component
    groups: list[Component]
    unusable: Mapping[bytes, Unusable]
    """The wrongly defined setters and groups of channels, keyed by how a request for each would begin."""
    errors: Errors
    values: list[Property]


class _Queries(Lines):
    """A line framer that is `settled` whenever it holds no unfinished line.

    The session then ignores the END mark that follows each message on an instrument bus, and so need not make
    a new framer for every message.
    """

    @property
    def settled(self) -> bool:  # type: ignore[override]
        return not (self._held or self._skipping)


class DefinedDevice(StreamDevice):
    def __init__(self, definition: Definition) -> None:
        self.definition = definition

    def start(self) -> None:
        runner = self.device_runner
        self._random = random.Random(f"{runner.timeline.seed}/{runner.name}/responses")
        self._status = dict.fromkeys(self.definition.errors.status_registers, 0)
        self._errors = {query: deque[bytes](maxlen=_KEPT_ERRORS) for query in self.definition.errors.queues}
        self._unread = deque[Refusal | None](maxlen=_KEPT_ERRORS)
        """The refusals that only a status register or an error queue can tell the client of."""
        self._replied: dict[Client, tuple[bytes, bytes]] = {}
        """For each client, a refused query and the reply that says so, which the client may not have read."""

    def client_has_gone(self, client: Client) -> None:
        self._refuse_if_unread(client)

    def check_finished(self) -> None:
        for client in list(self._replied):
            self._refuse_if_unread(client)

    def list_commands(self) -> list[str]:
        commands: list[str] = []
        for component in (self.definition.main, *self.definition.groups):
            commands += [query.decode(errors="replace") for _, query in component.queries]
            commands += [setter.command.template for setter in component.setters]
        return list(dict.fromkeys(commands))

    def framer(self) -> Framer:
        terminator = self.definition.eom.query
        return _Queries(terminator, LONGEST_LINE) if terminator else Framer()

    def handle(self, request: bytes) -> bytes | None:
        """Answer each query of a line in a message of its own.

        The last answer is returned, and the earlier ones are sent directly.
        """
        if self._replied and not self.client.unread:
            self._replied.pop(self.client, None)
        reply = None
        delimiter = self.definition.delimiter
        queries = request.split(delimiter) if delimiter else [request]
        for query in queries:
            try:
                answer = self._answer(query)
            except _Unknown:
                answer = self._fail(query, f"no entry takes {query[:80]!r}")
            except BenchError:
                if reply is not None:
                    self.client.send(reply, request)
                raise
            if answer is not None:
                if reply is not None:
                    self.client.send(reply, request)
                reply = answer + self.definition.eom.response
        return reply

    def _answer(self, query: bytes) -> Answer:
        if entry := self.definition.main.queries.get(("", query)):
            return self._respond(*entry)
        if query in self._status:
            bits = self._status[query]
            self._status[query] = 0
            # A client that reads an error bit has been told of every refusal so far.
            while bits and self._unread:
                self.device_runner.refusals.mark_read(self._unread.popleft())
            return b"%d" % bits
        if query in self._errors:
            return self._next_error(query)
        with suppress(_Unknown):
            return self._set(self.definition.main, "", query)
        for group in self.definition.groups:
            with suppress(_Unknown):
                answer = self._ask_group(group, query)
                if answer != b"":  # pyvisa-sim takes a group's empty answer for no match.
                    return answer
        for beginning, entry_at_fault in self.definition.unusable.items():
            if query.startswith(beginning):
                raise BenchError(entry_at_fault.problem)
        raise _Unknown

    def _next_error(self, query: bytes) -> bytes:
        if not self._errors[query]:
            when_empty, _ = self.definition.errors.queues[query]
            return when_empty
        if self._unread:
            self.device_runner.refusals.mark_read(self._unread.popleft())
        return self._errors[query].popleft()

    def _ask_group(self, group: Component, query: bytes) -> Answer:
        selected = group.selected_by.read(self) if group.selected_by else ""
        if group.selected_by and selected not in group.ids:
            raise _Unknown
        if entry := group.queries.get((selected, query)):
            return self._respond(*entry)
        last_channel = group.ids[-1] if group.ids else ""  # pyvisa-sim's choice if a setter names no channel.
        return self._set(group, selected or last_channel, query)

    def _respond(self, response: Answer | Response | Unusable, source: Property | None) -> Answer:
        if isinstance(response, Unusable):
            raise BenchError(response.problem)
        if isinstance(response, Response):
            return response.render(source and source.read(self), self._random)
        return response

    def _set(self, component: Component, channel: str, query: bytes) -> Answer:
        """Try each setter in turn. The command applies to `channel`, unless it names another channel."""
        text = query.decode(errors="replace")
        for setter in component.setters:
            try:
                found = setter.command.parse(text)
            except BenchError:
                raise
            except ValueError:
                continue
            if found is None:
                continue
            if component is not self.definition.main:
                # The field `{ch_id}` names the channel, and "0" is the key of the first unnamed field.
                if isinstance(found, dict) and "ch_id" in found:
                    channel = found["ch_id"]
                    found = found.get("0", "")
                found = str(found)
            # A setting for an unlisted channel is checked by the property under "", but is not stored.
            target = setter.properties[channel] if channel in component.ids else None
            try:
                value = (target or setter.properties[""]).take(found)
            except (ValueError, OverflowError) as error:
                if setter.refused is not None:
                    return self._reply_to_refused(query, setter.refused)
                if component is not self.definition.main:
                    return self._fail(query, f"refused {query[:80]!r}: {error}")
                # Outside a group, a refusal that has no reply counts as no match, so the search goes on.
            else:
                if target:
                    target.write(self, value)
                return setter.accepted
        raise _Unknown

    def _fail(self, refused: bytes, reason: str) -> Answer:
        """Refuse a query in every way that the definition has: by reply, status register and error queue."""
        self.note(reason)
        # The verdict counts the refusal only if no reply tells the client of it, and the query cannot have
        # been meant for another device on a shared line.
        if self.definition.errors.reply is None and not self.device_runner.shares_a_line:
            self._unread.append(self.device_runner.refused(reason))
        elif not any(self.definition.errors) and self.definition.errors.reply is None:
            self.device_runner.pass_over()  # This device has no way to tell the client.
        for query, bits in self.definition.errors.status_registers.items():
            self._status[query] |= bits
        for query, (_, entry) in self.definition.errors.queues.items():
            if entry is not None:
                self._errors[query].append(entry)
        return self._reply_to_refused(refused, self.definition.errors.reply)

    def _reply_to_refused(self, query: bytes, reply: Answer) -> Answer:
        """Return the reply, and keep it in mind if the link will show whether the client reads it."""
        if reply is not None and self.client.keeps_output:
            self._replied.setdefault(self.client, (query, reply))
        return reply

    def _refuse_if_unread(self, client: Client) -> None:
        if (replied := self._replied.pop(client, None)) and client.unread:
            query, reply = replied
            answer = f"{spelt(reply)} (this reply or a later one was left in the device)"
            self.device_runner.refused(answer, depends_on_state=True, request=query)
