"""A SCPI instrument that takes a descriptor's commands (OTDP §6.1), as well as the standard commands.

A descriptor's commands are plain text, such as `MEAS? (@1)` or `V1={value}`, and need not be SCPI.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from otdp_host import Descriptor
from otdp_host.descriptor import ErrorQueue, SelfTest
from otdp_host.descriptor.connection import LanSettings, ScpiSettings, UsbSettings
from otdp_host.descriptor.parameter import Parameter, ScpiBinding
from sims.protocols.scpi import ScpiDevice, ScpiError, data, grammar
from sims.protocols.scpi.framer import ScpiFramer
from sims.protocols.scpi.steps import Step, count, plan_read
from sims.protocols.scpi.table import Table, TextPlanner
from sims.sources.descriptor.values import Described, Settable, settable_spec
from virtual_bus import Lines
from virtual_bus.errors import BenchError
from virtual_bus.model.framing import Framer
from virtual_bus.model.spec import DeviceSpec

_TERMINATORS = {"lf": b"\n", "crlf": b"\r\n", "transport_eom": b"\n"}
_SCPI_BOOLEAN = {True: "1", False: "0"}
"""SCPI's own tokens for a Boolean. A parameter that uses them also takes ON and OFF."""


class DescribedScpi(Settable, ScpiDevice):
    """A SCPI device whose values and commands come from a descriptor. Each value is a `Described`."""

    def __init__(self, descriptor: Descriptor, described: Mapping[str, Described], table: Table) -> None:
        super().__init__(descriptor, described)
        settings = descriptor.transport.settings
        assert isinstance(settings, ScpiSettings)
        self.command_table = table
        self.command_terminator = _TERMINATORS[settings.write_termination]
        self.terminator = _TERMINATORS[settings.read_termination]
        self.line_limit = getattr(settings, "max_frame_bytes", ScpiDevice.line_limit)

    def framer(self) -> Framer:
        if self.command_table.has_blocks:
            return ScpiFramer(self.command_terminator, self.line_limit)
        return Lines(self.command_terminator, self.line_limit)

    def identify(self) -> str:
        identity = self.descriptor.identity
        model = identity.model
        if self.fault("wrong_identity"):
            model = "another-model"
        return f"{identity.manufacturer},{model},{self.serial},{self.firmware}"

    def reset(self) -> None:
        self.restore_settings()

    def next_error(self, no_error_code: int) -> str:
        return self._next_error() if self._status.errors else f'{no_error_code},"No error"'


def build(descriptor: Descriptor) -> DeviceSpec:
    settings = descriptor.transport.settings
    assert isinstance(settings, ScpiSettings)
    values: dict[str, Described] = {}
    by_query: dict[str, Described] = {}
    commands: list[tuple[str, TextPlanner]] = []
    for parameter in descriptor.parameters:
        binding = _binding(parameter)
        if binding.get in by_query:  # Parameters with the same query share one value.
            value = by_query[binding.get]
        else:
            value = Described(parameter)
            if binding.get:
                by_query[binding.get] = value
                commands.append((binding.get, partial(_plan_read, value)))
        values[parameter.name] = value
        if binding.set:
            commands.append((binding.set, partial(_plan_write, value)))
    if descriptor.diagnostics and (test := descriptor.diagnostics.self_test):
        commands.append((test.command, partial(_plan_plain, partial(_self_test, test))))
    if descriptor.diagnostics and (queue := descriptor.diagnostics.errors):
        commands.append((queue.command, partial(_plan_plain, partial(_next_error, queue))))
    table = DescribedScpi.command_table.copy()
    # Queries go first, so that a setting's {value} cannot match the end of a query. Then longer commands go
    # first, so that `VOLT RANGE x` is tried before `VOLT x`.
    commands.sort(key=lambda command: ("{value}" in command[0], -len(command[0])))
    table.prepend_texts(commands)
    table.has_blocks = not _hash_may_be_text(descriptor, [text for text, _ in commands])
    return replace(settable_spec(DescribedScpi, descriptor, values, table), link=_default_link(settings))


def _hash_may_be_text(descriptor: Descriptor, commands: list[str]) -> bool:
    """Whether a `#` can occur in a command, a token or a string setting.

    If it can, text such as `#12` must not be taken for the start of a SCPI binary block.
    """
    if any(each.type == "string" and _binding(each).set for each in descriptor.parameters):
        return True
    tokens = [token for each in descriptor.parameters for token in _tokens(each).values()]
    return any("#" in text for text in commands + tokens)


def _default_link(settings: ScpiSettings) -> str:
    """Choose the link that suits the descriptor's transport.

    A USBTMC device gets VXI-11, which does all that USBTMC does and needs no help from the kernel.
    """
    if isinstance(settings, LanSettings):
        return f"{'tcp' if settings.protocol == 'raw' else 'vxi11'}://127.0.0.1:{settings.port}"
    return "vxi11://127.0.0.1:0" if isinstance(settings, UsbSettings) else "pty:"


def _binding(parameter: Parameter) -> ScpiBinding:
    assert isinstance(parameter.binding, ScpiBinding)
    return parameter.binding


def _tokens(parameter: Parameter) -> dict[Any, str]:
    """For each setting of a Boolean or an enumeration, the text that stands for it on the wire."""
    codec = _binding(parameter).codec
    if codec.true_value and codec.false_value:
        return {True: codec.true_value, False: codec.false_value}
    return codec.enum_map or {}


def _plan_plain(step: Step, text: str) -> Step:
    """Plan a command that takes no arguments."""
    count(grammar.arguments(text), 0, 0)
    return step


def _plan_read(value: Described, text: str) -> Step:
    if value.numeric:
        return plan_read(value, grammar.arguments(text), adjustable=not value.measured)
    if tokens := _tokens(value.parameter):
        return _plan_plain(lambda device: tokens[value.read(device)], text)
    return _plan_plain(lambda device: str(value.read(device)), text)


def _plan_write(value: Described, text: str) -> Step:
    try:
        wanted = value.check(text if value.parameter.type == "string" else _decode(value, text))
    except BenchError:
        raise ScpiError(-224) from None  # Illegal parameter value.
    return lambda device: device.store(value, wanted)


def _decode(value: Described, text: str) -> Any:
    """Turn a command's argument into a setting. An exact token is preferred to one in another case."""
    tokens = _tokens(value.parameter)
    for meaning, token in tokens.items():
        if token == text:
            return meaning
    for meaning, token in tokens.items():
        if token.upper() == text.upper():
            return meaning
    count(grammar.arguments(text), 1, 1)
    if tokens and tokens != _SCPI_BOOLEAN:
        raise ScpiError(-224)  # Illegal parameter value.
    # An integer has no decimal point (OTDP §6.1). A word such as MAX is taken only if a space or a comma
    # comes before the value, so `VOLT MAX` is accepted and `V1=MAX` is not.
    stands_alone = re.search("[ ,]{value}", _binding(value.parameter).set or "")
    if (value.type is int and "." in text) or (text.isalpha() and not stands_alone):
        raise ScpiError(-104)  # Data type error.
    return data.parse(text, value)


def _self_test(test: SelfTest, device: ScpiDevice) -> str:
    if device.self_test() == 0:
        return test.pass_response
    # The test has failed, so the answer must differ from the one that means a pass.
    return "0" if test.pass_response == "1" else "1"


def _next_error(queue: ErrorQueue, device: DescribedScpi) -> str:
    return device.next_error(queue.no_error_code)
