"""Turns one command's arguments into a step, which carries the command out on a device.

A planner is a function that parses the arguments once, and returns the step. That step is then run each time
that the same line comes.
"""

import math
import types
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import Parameter
from operator import attrgetter
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from sims.protocols.scpi import data
from sims.protocols.scpi.channels import (
    ChannelList,
    Channels,
    PerChannel,
    is_channel_list,
    parse_channel_list,
)
from sims.protocols.scpi.grammar import Argument
from sims.protocols.scpi.responses import Block
from sims.protocols.scpi.status import ScpiError
from virtual_bus.model.commands import parameters
from virtual_bus.model.device import Device
from virtual_bus.model.values import Value

Step = Callable[[Any], object]
"""A step takes the device, and gives the command's response, or None."""
Suffixes = Mapping[str, int]
"""The numbers in a command's header by name, such as `channel` for the 2 of `CHAN2:RANG`."""
Planner = Callable[[Suffixes, Sequence[Argument]], Step]
ValuePlanner = Callable[[Value[Any], Sequence[Argument]], Step]


def count(arguments: Sequence[Argument], least: int, most: float) -> None:
    """Refuse too few or too many arguments."""
    if len(arguments) < least:
        raise ScpiError(-109)  # Missing parameter
    if len(arguments) > most:
        raise ScpiError(-108)  # Parameter not allowed


def failing(code: int) -> Step:
    """Return a step that raises the SCPI error `code` when it is run."""

    def fail(_: Device) -> None:
        raise ScpiError(code)

    return fail


def plan_read(value: Value[Any], arguments: Sequence[Argument], *, adjustable: bool) -> Step:
    """Plan a value's query.

    `adjustable` means that a command can also set the value. The query of an adjustable number may ask for a
    limit instead, as in `VOLT? MAX`.
    """
    count(arguments, 0, 1 if adjustable and value.numeric else 0)
    if arguments:
        limit = data.limit(arguments[0], value)
        return lambda _: limit
    if value.type is str:
        return lambda device: data.show(value.read(device), value)
    if value.type is list and value.choices:
        return lambda device: tuple(data.show(each, value) for each in value.read(device))
    if value.type is bytes and adjustable:
        return lambda device: Block(value.read(device))
    # `attrgetter` is used where possible because it is implemented in C, and so is quicker than `value.read`.
    return attrgetter(value.attribute) if value.attribute else value.read


def plan_write(value: Value[Any], arguments: Sequence[Argument]) -> Step:
    count(arguments, 1, math.inf if value.type is list else 1)
    if value.type is list:
        entry = _entry(value)
        wanted: Any = [data.parse(argument, entry) for argument in arguments]
    elif value.type is bytes:
        wanted = data.block(arguments[0])
    else:
        wanted = data.parse(arguments[0], value)

    def write(device: Any) -> None:
        if not device.fault("ignore_write"):
            device.take_setting(value, wanted)

    return write


def _entry(value: Value[list[Any]]) -> Value[Any]:
    """A `Value` that describes one entry of a list. Each entry has the list's unit, limits and choices."""
    first = value.default[0] if value.default else 0.0
    return Value(first, unit=value.unit, minimum=value.minimum, maximum=value.maximum, choices=value.choices)


def value_planner(plan: ValuePlanner, value: Value[Any]) -> Planner:
    return lambda _, arguments: plan(value, arguments)


def channel_planner(plan: ValuePlanner, values: Mapping[int, Value[Any]], channels: Channels) -> Planner:
    """Make a planner for a value that exists once for each channel.

    The command acts on the channels in a list after its arguments, or else on the channel in its suffix, or
    else on the selected channel. If the model has no selected channel, it acts on the first.
    """

    # An unknown channel gives -222, "Data out of range", or in a suffix -114, "Header suffix out of range".
    def plan_channel(number: int, arguments: Sequence[Argument], code_if_unknown: int = -222) -> Step:
        if number not in values:
            raise ScpiError(code_if_unknown)
        return plan(values[number], arguments)

    def planner(suffixes: Suffixes, arguments: Sequence[Argument]) -> Step:
        if arguments and is_channel_list(arguments[-1]):
            steps = [plan_channel(number, arguments[:-1]) for number in parse_channel_list(arguments[-1])]
            # An empty channel list gives -222 when the command runs.
            return partial(_on_each_channel, steps or [failing(-222)])
        if suffixes:
            (number,) = suffixes.values()
            return plan_channel(number, arguments, code_if_unknown=-114)
        if selected := channels.selected:
            return lambda device: plan_channel(getattr(device, selected.attribute), arguments)(device)
        return plan_channel(channels.numbers[0], arguments)

    return planner


def _on_each_channel(steps: list[Step], device: Device) -> tuple[object, ...] | None:
    answers = tuple(step(device) for step in steps)
    return None if answers[0] is None else answers  # A command that is not a query has no response.


def method_planner(method: Callable[..., Any], suffix_names: Sequence[str]) -> Planner:
    """Make a planner that calls `method`.

    Each parameter gets the numeric suffix that has the same name, or else the command's next argument.
    """
    declared = parameters(method)
    if missing := set(suffix_names) - {parameter.name for parameter in declared}:
        raise TypeError(f"{method.__qualname__} needs an argument {min(missing)}, for that numeric suffix")
    by_position = [each for each in declared if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)]
    by_name = set(suffix_names) - {each.name for each in by_position}
    readers = {each.name: _reader(method, each) for each in by_position if each.name not in suffix_names}
    single = [each for each in by_position if each.name in readers and each.kind is not each.VAR_POSITIONAL]
    least = len([each for each in single if each.default is each.empty])
    takes_any_number = len(single) < len(readers)
    most = math.inf if takes_any_number else len(single)

    def planner(suffixes: Suffixes, arguments: Sequence[Argument]) -> Step:
        count(arguments, least, most)
        if not arguments and not suffixes:
            return method
        waiting = list(reversed(arguments))  # The next argument is the last, so that `pop` takes it.
        parsed: list[Any] = []
        for each in by_position:
            if each.name in suffixes:
                parsed.append(suffixes[each.name])
            elif each.kind is each.VAR_POSITIONAL:
                parsed += map(readers[each.name], reversed(waiting))
            elif waiting and not _is_left_out(each, waiting):
                parsed.append(readers[each.name](waiting.pop()))
            else:
                parsed.append(each.default)
        named = {name: suffixes[name] for name in by_name}
        return lambda device: method(device, *parsed, **named)

    def _is_left_out(parameter: Parameter, waiting: list[Argument]) -> bool:
        """Whether this optional parameter is skipped, as only a channel list is left: `MEAS:VOLT? (@1)`."""
        optional = parameter.default is not parameter.empty and parameter is not single[-1]
        ends_in_list = optional and readers[single[-1].name] is parse_channel_list
        return ends_in_list and len(waiting) == 1 and is_channel_list(waiting[0])

    return planner


def _reader(method: Callable[..., Any], parameter: Parameter) -> Callable[[Argument], Any]:
    """What turns an argument into the type that the parameter is annotated with."""
    kind = parameter.annotation
    if get_origin(kind) in (Union, types.UnionType) and get_args(kind)[1:] == (types.NoneType,):
        kind = get_args(kind)[0]  # `float | None` is read as `float`.
    if get_origin(kind) is Annotated:
        kind, like, *_ = get_args(kind)
        if isinstance(like, PerChannel):
            like = like.template
        if isinstance(like, Value):
            return partial(data.parse, value=like)
    if get_origin(kind) is Literal:
        return partial(data.parse, value=Value(get_args(kind)[0], choices=get_args(kind)))
    if kind is bytes:
        return data.block
    if kind is ChannelList:
        return parse_channel_list
    if kind not in (bool, int, float, str):
        kinds = "a bool, int, float or str, or bytes, a ChannelList or a Literal"
        raise TypeError(f"{method.__qualname__}: {parameter.name} must be {kinds}")
    value = Value(kind() if parameter.default in (parameter.empty, None) else kind(parameter.default))
    return partial(data.real if kind is float else data.parse, value=value)
