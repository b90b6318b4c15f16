"""How text from outside, a log entry and a fault read, in the terminal and in a test's report."""

import json
from collections.abc import Mapping
from typing import Any


def printable(text: str) -> str:
    """Spell out every control character but the line feed."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def log_line(time: float, device: str, connection: int, kind: str, text: str) -> str:
    mark = {"in": "<-", "out": "->"}.get(kind, kind)
    where = f"{device}#{connection}" if connection else device
    return f"{time:11.6f}  {where:<16} {mark:>7}  {text}".rstrip()


def fault_line(fault: Mapping[str, Any]) -> str:
    settings = (f"{k}={json.dumps(v)}" for k, v in fault.items() if k not in ("id", "kind", "hits", "spent"))
    state = f"({fault['hits']} hit{'s' * (fault['hits'] != 1)}{', spent' * fault['spent']})"
    return " ".join([f"fault {fault['id']}: {fault['kind']}", *settings, state])
