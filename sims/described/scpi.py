"""A SCPI instrument that takes a descriptor's commands (§6.1), besides those that every instrument has.

A descriptor's commands are plain text, such as `MEAS? (@1)` or `V1={value}`, so they are matched as text.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from otdp_host import Descriptor
from otdp_host.descriptor import ErrorQueue, SelfTest
from otdp_host.descriptor.connection import LanSettings, UartScpiSettings
from otdp_host.descriptor.parameter import Parameter, ScpiBinding
from sims.described.values import Described, Settable, settable_model
from sims.protocols.scpi import ScpiDevice, ScpiError
from sims.protocols.scpi.data import decimal
from sims.protocols.scpi.grammar import forms
from sims.protocols.scpi.table import Step, failing
from virtual_bus import Lines
from virtual_bus.errors import BenchError

_TERMINATORS = {"lf": b"\n", "crlf": b"\r\n"}
_NUMBERS = {"int": r"[+-]?[0-9]{1,30}", "float": r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?"}
_LONGEST_LINE = 1 << 20


class _Command:
    """One of a descriptor's commands. As on any instrument, `VOLTage` may also be `VOLT` or `voltage`."""

    def __init__(self, text: str, plan: Callable[..., Step]) -> None:
        self.plan = plan
        self.text = text
        around = text.strip().removeprefix(":").split("{value}")
        self.exact = re.compile("(.*)".join(map(re.escape, text.strip().split("{value}"))))
        self.loose = re.compile(":?" + "(.*)".join(map(_spellings, around)), re.IGNORECASE)


def _spellings(text: str) -> str:
    def spell(piece: re.Match[str]) -> str:
        if piece["mnemonic"]:
            return f"(?:{'|'.join(forms(piece[0]))})"
        return r"\s" if piece[0] == " " else re.escape(piece[0])

    return re.sub(r"(?P<mnemonic>\b[A-Z]+[a-z]+)|.", spell, text)


class DescribedScpi(Settable, ScpiDevice):
    names: ClassVar[tuple[str, str]]
    own_commands: ClassVar[list[_Command]]
    command_terminator: ClassVar[bytes]
    line_limit: ClassVar[int]

    def framer(self) -> Lines:
        return Lines(self.command_terminator, self.line_limit)

    def identify(self) -> str:
        manufacturer, model = self.names
        model = "another-model" if self.fault("wrong_identity") else model
        return f"{manufacturer},{model},{self.serial},{self.firmware}"

    def reset(self) -> None:
        self.restore_settings()

    def _steps(self, line: bytes) -> list[Step]:
        steps: list[Step] = []
        path = ""
        for piece in line.decode(errors="surrogateescape").split(";"):
            text = piece.strip(" \t\r")
            if path and not text.startswith((":", "*")) and self._own(f"{path}:{text}"):
                text = f"{path}:{text}"
            own = self._own(text)
            steps += [own] if own else super()._steps(text.encode(errors="surrogateescape"))
            if not text.startswith("*"):
                path = text.partition(" ")[0].rpartition(":")[0]
        return steps

    def _own(self, text: str) -> Step | None:
        """Two settings may share a command, and differ only in the tokens that they take."""
        commands, refusal = self.own_commands, None
        for pattern, command in [*((c.exact, c) for c in commands), *((c.loose, c) for c in commands)]:
            if found := pattern.fullmatch(text) or (
                "{value}" in command.text and pattern.fullmatch(text + " ")
            ):
                try:
                    return command.plan(*found.groups())
                except ScpiError as error:
                    refusal = refusal or failing(error.code)
        return refusal


def build(descriptor: Descriptor) -> type[DescribedScpi]:
    settings = descriptor.transport.settings
    assert isinstance(settings, LanSettings | UartScpiSettings)
    values: dict[str, Described] = {}
    queries: dict[str, Described] = {}
    commands = []
    for parameter in descriptor.parameters:
        binding = _binding(parameter)
        value = values[parameter.name] = queries.get(binding.get or "") or Described(parameter)
        if binding.get and queries.setdefault(binding.get, value).parameter is parameter:
            commands.append(_Command(binding.get, partial(_plan_read, value)))
        if binding.set:
            commands.append(_Command(binding.set, partial(_plan_write, value)))
    if descriptor.diagnostics and (test := descriptor.diagnostics.self_test):
        commands.append(_Command(test.command, lambda: partial(_self_test, test)))
    if descriptor.diagnostics and (queue := descriptor.diagnostics.errors):
        commands.append(_Command(queue.command, lambda: partial(_next_error, queue)))
    on_lan = isinstance(settings, LanSettings)
    return settable_model(
        DescribedScpi,
        descriptor,
        values,
        names=(descriptor.identity.manufacturer, descriptor.identity.model),
        # A query goes before a setting that would take it for a value, and `VOLT RANGE x` before `VOLT x`.
        own_commands=sorted(commands, key=lambda command: ("{value}" in command.text, -len(command.text))),
        command_terminator=_TERMINATORS[settings.write_termination],
        terminator=_TERMINATORS[settings.read_termination],
        line_limit=getattr(settings, "max_frame_bytes", _LONGEST_LINE),
        default_link=f"tcp://127.0.0.1:{getattr(settings, 'port', 0)}" if on_lan else "pty:",
    )


def _binding(parameter: Parameter) -> ScpiBinding:
    assert isinstance(parameter.binding, ScpiBinding)
    return parameter.binding


def _tokens(parameter: Parameter) -> dict[Any, str]:
    codec = _binding(parameter).codec
    if codec.true_value and codec.false_value:
        return {True: codec.true_value, False: codec.false_value}
    return codec.enum_map or {}


def _plan_read(value: Described) -> Step:
    tokens = _tokens(value.parameter)
    spell = tokens.__getitem__ if tokens else decimal if value.type is float else str
    return lambda device: spell(getattr(device, value.attribute))


def _plan_write(value: Described, token: str) -> Step:
    try:
        wanted = value.check(_decode(value.parameter, token.strip(" \t")))
    except BenchError:
        raise ScpiError(-222 if value.numeric else -224) from None

    def write(device: Any) -> None:
        device.store(value, wanted)

    return write


def _decode(parameter: Parameter, token: str) -> Any:
    if parameter.type == "string":
        return token
    if not token:
        raise ScpiError(-109)
    if parameter.numeric:
        if not re.fullmatch(_NUMBERS[parameter.type], token):
            raise ScpiError(-104)
        return int(token) if parameter.type == "int" else float(token)
    tokens = _tokens(parameter)
    meanings = {spelt.upper(): meaning for meaning, spelt in tokens.items()}
    meanings |= {spelt: meaning for meaning, spelt in tokens.items()}
    if token not in meanings and token.upper() not in meanings:
        raise ScpiError(-224)
    return meanings.get(token, meanings.get(token.upper()))


def _self_test(test: SelfTest, device: ScpiDevice) -> str:
    if device.self_test() == 0:
        return test.pass_response
    return "0" if test.pass_response == "1" else "1"


def _next_error(queue: ErrorQueue, device: ScpiDevice) -> str:
    return device._status.next_error() if device._status.errors else f'{queue.no_error_code},"No error"'
