"""A model's command table, and the plan that it makes of a line: one step for each command."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from typing import Any

from sims.protocols.scpi import data, grammar
from sims.protocols.scpi.grammar import Header
from sims.protocols.scpi.status import COMMAND_ERROR, ScpiError
from virtual_bus.model.commands import parameters
from virtual_bus.model.device import Device
from virtual_bus.model.values import Value

Step = Callable[[Any], object]
"""Carries out one command on a device, and gives its response, if it has one."""
Planner = Callable[[list[str]], Step]


def count(arguments: list[str], least: int, most: int) -> None:
    if not least <= len(arguments) <= most:
        raise ScpiError(-109 if len(arguments) < least else -108)


def plan_read(value: Value[Any], adjustable: bool, arguments: list[str]) -> Step:
    count(arguments, 0, 1 if adjustable and value.numeric else 0)
    if arguments:
        limit = data.limit(arguments[0], value)
        return lambda _: limit
    attribute = value.attribute
    if value.type is str:
        return lambda device: data.show(getattr(device, attribute), value)
    return attrgetter(attribute)


def _plan_write(value: Value[Any], arguments: list[str]) -> Step:
    count(arguments, 1, 1)
    wanted = data.parse(arguments[0], value)

    def write(device: Device) -> None:
        if not device.fault("ignore_write"):
            setattr(device, value.attribute, wanted)

    return write


def _planner(method: Callable[..., Any]) -> Planner:
    accepted = parameters(method)
    for parameter in accepted:
        if parameter.annotation not in (bool, int, float, str):
            raise TypeError(f"{method.__qualname__}: {parameter.name} must be a bool, int, float or str")
    required = sum(parameter.default is parameter.empty for parameter in accepted)
    types = [
        Value(p.annotation() if p.default in (p.empty, None) else p.annotation(p.default)) for p in accepted
    ]

    def plan(arguments: list[str]) -> Step:
        count(arguments, required, len(accepted))
        parsed = list(map(data.parse, arguments, types))
        return (lambda device: method(device, *parsed)) if parsed else method

    return plan


def failing(code: int) -> Step:
    def fail(_: Device) -> None:
        raise ScpiError(code)

    return fail


class Table:
    def __init__(self, entries: Iterable[tuple[str, Value[Any] | Callable[..., Any]]]) -> None:
        self._planners: list[tuple[Header, Planner]] = []
        self._known: dict[str, Planner] = {}
        self.templates: list[tuple[re.Pattern[str], Callable[[str], Step]]] = []
        """Commands that are known by their text, and need not be SCPI. A group holds the arguments."""
        self.settings: list[Value[Any]] = []
        """The values that commands can write."""
        for pattern, target in entries:
            if not isinstance(target, Value):
                self._planners.append((Header(pattern), _planner(target)))
            elif pattern.endswith("?"):
                self._planners.append((Header(pattern), partial(plan_read, target, False)))
            else:
                self._planners.append((Header(pattern), partial(_plan_write, target)))
                self._planners.append((Header(pattern + "?"), partial(plan_read, target, True)))
                self.settings.append(target)

    def plan(self, line: bytes) -> list[Step]:
        """A faulty command's step only raises. After a command error the rest of the line is dropped."""
        steps = []
        for spellings in grammar.commands(line):
            try:
                steps.append(self._step(spellings))
            except ScpiError as error:
                steps.append(failing(error.code))
                if error.event == COMMAND_ERROR:
                    break
        return steps

    def _step(self, spellings: list[str]) -> Step:
        refusal = None
        for text in spellings:
            for template, planner in self.templates:
                if found := template.fullmatch(text):
                    try:
                        return planner((found[1] or "").strip(" \t"))
                    except ScpiError as error:  # Another setting may share the command, and take this token.
                        refusal = refusal or error
        if refusal:
            raise refusal
        header, arguments = grammar.parse(spellings[0])
        return (self._known.get(header) or self._look_up(header))(arguments)

    def _look_up(self, header: str) -> Planner:
        code = -113
        for pattern, planner in self._planners:
            if found := pattern.match(header):
                if len(self._known) < 1024:
                    self._known[header] = planner
                return planner
            if found is not None:
                code = -114
        raise ScpiError(code)
