"""What every adapter here does: envelopes, identity, and one checked line of SCPI for each exchange.

SCPI has no IDs. Once an exchange has ended without a well-formed reply, this instance sends nothing more.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]
Settings = Mapping[str, Any]
"""Each header with its setting. A header may end in a channel list. With None, it is sent as it stands."""

_REPLY = re.compile(r'(?:(.*?);)?([+-]?\d+),"([ -~]*)"\n')
_CODES = {TimeoutError: "TIMEOUT", ConnectionError: "TRANSPORT_ERROR", RuntimeError: "RESOURCE_LIMIT"}


class Failure(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def rejected(message: str) -> Failure:
    return Failure("DEVICE_REJECTED", message)


def invalid(message: str) -> Failure:
    return Failure("INVALID_ARGUMENT", message)


def numbers(answer: str) -> list[Any]:
    """SCPI's overload and its not-a-number, from 9.9E37 up, become None."""
    found = [float(each) for each in answer.split(",")]
    if not all(map(math.isfinite, found)):
        raise ValueError("a number is not finite")
    return [each if abs(each) < 9.9e37 else None for each in found]


def number(answer: str) -> float:
    (found,) = numbers(answer)
    if found is None:
        raise ValueError("a number is missing")
    return float(found)


def block(answer: str) -> str:
    if (
        not re.match(r"#[1-9]", answer)
        or int(answer[2 : (start := 2 + int(answer[1]))]) != len(answer) - start
    ):
        raise ValueError("a block has another length than it declares")
    return answer[start:]


def _text(setting: Any) -> str:
    if isinstance(setting, list):
        return ",".join(map(_text, setting))
    return setting if isinstance(setting, str) else f"{setting:.12g}"


class ScpiAdapter:
    """An action is a method of its name, which takes the input. So is a core verb, with its arguments."""

    descriptor: Json
    services: Any
    context: Any
    """That of the operation which is running."""

    async def open(self, descriptor: Json, services: Any, context: Any) -> None:
        self.descriptor, self.services, self._in_step = descriptor, services, True
        self._applied: dict[str, Settings] = {}

    async def close(self, context: Any) -> None:
        await self.services.close_transport(context)

    async def next_event(self, subscription_id: str, context: Any) -> None:
        return None

    async def execute(self, request: Json, context: Any) -> Json:
        verb, arguments = request["verb"], request["arguments"]
        envelope = {"operation_id": request["operation_id"], "verb": verb}
        self.context, self._dispatch_state = context, "not_dispatched"
        action = arguments.get("action_id")
        policy = (
            self.descriptor["actions"].get(action)
            if verb == "invoke"
            else self.descriptor["operations"].get(verb)
        )
        try:
            if not policy:
                raise Failure("UNSUPPORTED", "the descriptor offers no such verb or action")
            if verb != "invoke":
                return envelope | {"status": "ok", "data": await getattr(self, verb)(arguments)}
            result = await getattr(self, action.partition("/")[0].rpartition(".")[2])(arguments["input"])
            return envelope | {"status": "ok", "data": {"action_id": action, "result": result}}
        except Failure as failure:
            code, message = failure.code, str(failure)
        except (TimeoutError, ConnectionError, RuntimeError, ValueError) as error:
            code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), "PROTOCOL_ERROR")
            code = "CANCELLED" if code == "TIMEOUT" and context.is_cancelled() else code
            message = str(error)[:200] or "there was no answer in time"
        status = "cancelled" if code == "CANCELLED" else "error"
        may_have_acted = self._dispatch_state != "not_dispatched" and policy["side_effect"] == "state_change"
        if may_have_acted and code not in ("DEVICE_REJECTED", "INVALID_ARGUMENT"):
            status = "unknown"
        error_entry = {"code": code, "message": message, "dispatch_state": self._dispatch_state}
        return envelope | {"status": status, "error": error_entry}

    async def identify(self, _: Json) -> Json:
        (answer,), expected = await self.ask("*IDN?"), self.descriptor["identity"]
        found = dict(zip(("manufacturer", "model", "serial", "firmware"), answer.split(","), strict=True))
        if not all(found.values()):
            raise ValueError("the identity has an empty field")
        is_same = all(found[key] == expected[key] for key in ("manufacturer", "model"))
        if not is_same or found["firmware"] not in expected["supported_firmware"]:
            raise Failure("IDENTITY_MISMATCH", f"S13: this is {answer}")
        return found | {"source": "device"}

    async def ask(self, *commands: str) -> list[str]:
        """Send the commands as one line, and give the answer to each query. A queued error rejects them."""
        if not self._in_step:
            raise Failure("TRANSPORT_ERROR", "replies are out of step with commands; reopen the driver")
        self.require_time()
        line = ";".join(each if each[0] == "*" else f":{each}" for each in ("*CLS", *commands, "SYST:ERR?"))
        await self.context.mark_dispatch_started()
        self._in_step, self._dispatch_state = False, "unknown"
        await self.services.transfer({"kind": "stream_send", "data": f"{line}\n".encode()}, self.context)
        self._dispatch_state = "dispatched"
        limit = self.descriptor["transport"]["settings"]["max_response_bytes"]
        receive = {"kind": "stream_receive", "max_bytes": limit, "termination": "lf", "exact_bytes": None}
        reply = _REPLY.fullmatch(
            (await self.services.transfer(receive, self.context))["data"].decode("ascii")
        )
        answers = reply[1].split(";") if reply and reply[1] else []
        if not reply or (not int(reply[2]) and len(answers) != sum("?" in each for each in commands)):
            raise ValueError("the reply does not fit the queries")
        self._in_step = True
        if int(reply[2]):
            raise rejected(f"the instrument reports {reply[2]}, {reply[3]}")
        return answers

    def require_time(self, margin_s: float = 0) -> None:
        if (
            self.context.is_cancelled()
            or self.services.monotonic() + margin_s >= self.context.deadline_monotonic
        ):
            raise TimeoutError

    async def set(self, settings: Settings) -> None:
        """Write some settings, and demand that each reads back."""
        lines = []
        for key, setting in settings.items():
            header, _, channels = key.partition(" ")
            lines.append(
                key if setting is None else f"{header} {_text(setting)}{',' * bool(channels)}{channels}"
            )
        await self._confirm(settings, *lines)

    async def apply(self, given: Json, settings: Settings) -> Json:
        """Make a configuration, and give its result."""
        await self.set(settings)
        self._applied[given.get("channel", "")] = settings
        return {"configuration_id": given["configuration_id"], "effective_configuration": given}

    async def confirm(self, channel: str = "") -> None:
        """Demand that a configuration still holds, as it would not after a change on the front panel."""
        await self._confirm(self._applied[channel])

    async def _confirm(self, settings: Settings, *first: str) -> None:
        kept = {key: setting for key, setting in settings.items() if setting is not None}
        answers = await self.ask(*first, *(re.sub(r"^\S+", r"\g<0>?", key) for key in kept))
        for (key, setting), answer in zip(kept.items(), answers, strict=True):
            wanted = _text(setting)
            if answer != wanted and (
                isinstance(setting, str) or _text([*map(float, answer.split(","))]) != wanted
            ):
                raise rejected(f"{key} reads back as {answer[:40]}, not {wanted[:40]}")
