"""The base of the twelve adapters: it builds OTDP results, checks the identity, and exchanges SCPI lines.

SCPI replies have no IDs. After an exchange that ends without a well-formed reply, a late reply could be taken
for the reply to the next query, so the adapter sends nothing more.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]
Settings = Mapping[str, Any]
"""SCPI headers with the values to set, in order, such as {"VOLT (@1)": 5, "OUTP:PROT:CLE": None}.

A header may end in a channel list. A header whose value is None is a command: it is sent as it stands, and is
not read back.
"""

SCPI_INFINITY = 9.9e37
"""SCPI's number for an overload or an open circuit. SCPI's not-a-number, 9.91E37, is slightly larger."""

# Every line that we send ends in SYST:ERR?, so every reply ends in an entry of the error queue.
_REPLY = re.compile(r'(?:(?P<answers>.*?);)?(?P<code>[+-]?\d+),"(?P<message>[ -~]*)"\n')


class Failure(Exception):
    """Why an operation failed. `code` is one of the error codes of OTDP §5."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def rejected(message: str) -> Failure:
    return Failure("DEVICE_REJECTED", message)


def invalid(message: str) -> Failure:
    return Failure("INVALID_ARGUMENT", message)


def numbers(answer: str) -> list[Any]:
    """Parse numbers that are separated by commas. An overload or a not-a-number becomes None."""
    found = [float(each) for each in answer.split(",")]
    if not all(map(math.isfinite, found)):
        raise ValueError("a number is not finite")
    return [each if abs(each) < SCPI_INFINITY else None for each in found]


def number(answer: str) -> float:
    """Parse one number, and raise ValueError if it is an overload or a not-a-number."""
    (found,) = numbers(answer)
    if found is None:
        raise ValueError("a number is missing")
    return float(found)


def block(answer: str) -> str:
    """The data in an IEEE 488.2 block of definite length: "#15hello" gives "hello"."""
    if re.match(r"#[1-9]", answer):
        length_digits = int(answer[1])
        start = 2 + length_digits
        if int(answer[2:start]) == len(answer) - start:
            return answer[start:]
    raise ValueError("a block has another length than it declares")


def channel_number(channel: str) -> str:
    """The instrument's number for a channel: its ID without the first two letters, so "ch2" gives "2"."""
    return channel[2:]


def _text(setting: Any) -> str:
    """A setting as SCPI spells it. True and False become 1 and 0."""
    if isinstance(setting, list):
        return ",".join(map(_text, setting))
    return setting if isinstance(setting, str) else f"{setting:.12g}"


def _same_numbers(setting: Any, answer: str) -> bool:
    """Whether an answer equals a numeric setting, however it is spelt: "+5.000E+00" equals 5."""
    if isinstance(setting, str):
        return False
    return _text([float(each) for each in answer.split(",")]) == _text(setting)


def _error_code(error: Exception, *, cancelled: bool) -> str:
    """The error code of OTDP §5 for an exception from a service of the host, or from parsing a reply."""
    if isinstance(error, TimeoutError):
        return "CANCELLED" if cancelled else "TIMEOUT"
    if isinstance(error, ConnectionError):
        return "TRANSPORT_ERROR"
    if isinstance(error, RuntimeError):
        return "RESOURCE_LIMIT"
    return "PROTOCOL_ERROR"


class ScpiAdapter:
    """An adapter that runs each action, and each core verb such as `identify`, by the method of that name.

    The action `otdp.dmm.measure/1.0.0` calls `measure(given)`, where `given` is the action's input. For a
    core verb, `given` is the request's arguments.
    """

    descriptor: Json
    services: Any
    context: Any
    """The context of the operation that is running."""

    async def open(self, descriptor: Json, services: Any, context: Any) -> None:
        self.descriptor = descriptor
        self.services = services
        self._in_step = True
        self._applied: dict[str, Settings] = {}

    async def close(self, context: Any) -> None:
        await self.services.close_transport(context)

    async def next_event(self, subscription_id: str, context: Any) -> None:
        return None

    # Runs one request and returns its result. A failure has the status "unknown" if the request changes state
    # and may have reached the instrument, unless it was rejected or its arguments were invalid.
    async def execute(self, request: Json, context: Any) -> Json:
        verb = request["verb"]
        arguments = request["arguments"]
        envelope = {"operation_id": request["operation_id"], "verb": verb}
        self.context = context
        self._dispatch_state = "not_dispatched"
        action = arguments.get("action_id")
        if verb == "invoke":
            policy = self.descriptor["actions"].get(action)
        else:
            policy = self.descriptor["operations"].get(verb)
        try:
            if not policy:
                raise Failure("UNSUPPORTED", "the descriptor offers no such verb or action")
            if verb != "invoke":
                return envelope | {"status": "ok", "data": await getattr(self, verb)(arguments)}
            unversioned = action.partition("/")[0]
            method = getattr(self, unversioned.rpartition(".")[2])
            result = await method(arguments["input"])
            return envelope | {"status": "ok", "data": {"action_id": action, "result": result}}
        except Failure as failure:
            code = failure.code
            message = str(failure)
        except (TimeoutError, ConnectionError, RuntimeError, ValueError) as error:
            code = _error_code(error, cancelled=context.is_cancelled())
            message = str(error)[:200] or "there was no answer in time"
        status = "cancelled" if code == "CANCELLED" else "error"
        may_have_acted = self._dispatch_state != "not_dispatched" and policy["side_effect"] == "state_change"
        if may_have_acted and code not in ("DEVICE_REJECTED", "INVALID_ARGUMENT"):
            status = "unknown"
        error_entry = {"code": code, "message": message, "dispatch_state": self._dispatch_state}
        return envelope | {"status": status, "error": error_entry}

    async def identify(self, _: Json) -> Json:
        (answer,) = await self.ask("*IDN?")
        expected = self.descriptor["identity"]
        found = dict(zip(("manufacturer", "model", "serial", "firmware"), answer.split(","), strict=True))
        if not all(found.values()):
            raise ValueError("the identity has an empty field")
        is_same = all(found[key] == expected[key] for key in ("manufacturer", "model"))
        if not is_same or found["firmware"] not in expected["supported_firmware"]:
            raise Failure("IDENTITY_MISMATCH", f"S13: this is {answer}")
        return found | {"source": "device"}

    async def ask(self, *commands: str) -> list[str]:
        """Send the commands as one line, and return the answer to each query among them.

        The line begins by clearing the error queue and ends by reading it. A queued error raises Failure.
        """
        if not self._in_step:
            raise Failure("TRANSPORT_ERROR", "replies are out of step with commands; reopen the driver")
        self.require_time()
        line = ";".join(each if each[0] == "*" else f":{each}" for each in ("*CLS", *commands, "SYST:ERR?"))
        await self.context.mark_dispatch_started()
        self._in_step = False
        self._dispatch_state = "unknown"
        await self.services.transfer({"kind": "stream_send", "data": f"{line}\n".encode()}, self.context)
        self._dispatch_state = "dispatched"
        limit = self.descriptor["transport"]["settings"]["max_response_bytes"]
        receive = {"kind": "stream_receive", "max_bytes": limit, "termination": "lf", "exact_bytes": None}
        received = await self.services.transfer(receive, self.context)
        reply = _REPLY.fullmatch(received["data"].decode("ascii"))
        if not reply:
            raise ValueError("the reply does not fit the queries")
        if int(reply["code"]) != 0:
            self._in_step = True
            raise rejected(f"the instrument reports {reply['code']}, {reply['message']}")
        answers = reply["answers"].split(";") if reply["answers"] else []
        queries = [each for each in commands if "?" in each]
        if len(answers) != len(queries):
            raise ValueError("the reply does not fit the queries")
        self._in_step = True
        return answers

    def require_time(self, margin_s: float = 0) -> None:
        """Raise TimeoutError if the operation is cancelled, or has no more than `margin_s` left."""
        if (
            self.context.is_cancelled()
            or self.services.monotonic() + margin_s >= self.context.deadline_monotonic
        ):
            raise TimeoutError

    async def set(self, settings: Settings) -> None:
        """Write the settings, and raise Failure unless each reads back as it was written."""
        lines = []
        for key, setting in settings.items():
            header, _, channels = key.partition(" ")
            if setting is None:
                lines.append(key)
            elif channels:
                lines.append(f"{header} {_text(setting)},{channels}")
            else:
                lines.append(f"{header} {_text(setting)}")
        await self._confirm(settings, *lines)

    async def apply(self, given: Json, settings: Settings) -> Json:
        """Write a configuration's settings, remember them for `confirm`, and return the action's result."""
        await self.set(settings)
        self._applied[given.get("channel", "")] = settings
        return {"configuration_id": given["configuration_id"], "effective_configuration": given}

    async def confirm(self, channel: str = "") -> None:
        """Raise Failure if a channel's configuration no longer holds, as after a front-panel change."""
        await self._confirm(self._applied[channel])

    async def _confirm(self, settings: Settings, *first: str) -> None:
        """Send the commands in `first`, and read every setting back on the same line."""
        kept = {key: setting for key, setting in settings.items() if setting is not None}
        queries = [re.sub(r"^\S+", r"\g<0>?", key) for key in kept]  # "VOLT (@1)" becomes "VOLT? (@1)".
        answers = await self.ask(*first, *queries)
        for (key, setting), answer in zip(kept.items(), answers, strict=True):
            wanted = _text(setting)
            if answer != wanted and not _same_numbers(setting, answer):
                raise rejected(f"{key} reads back as {answer[:40]}, not {wanted[:40]}")
