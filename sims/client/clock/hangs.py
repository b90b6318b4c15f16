"""Describes a program all of whose threads wait for ever."""

import threading
import traceback
from collections.abc import Iterable

from virtual_bus.system.stacks import current_stacks

_SHOWN_FRAMES = 12
_HARNESS = ("_pytest", "runpy")
"""The modules that start the program. A stack is shown without their frames, and without their callers'."""


class Hung(BaseException):
    """Raised in a program that would wait for ever. As a BaseException, it gets past a loop that retries."""


def endless_wait(silence_s: float) -> str:
    reason = "every thread of the program waits for ever"
    if silence_s:
        reason += f": none has a time-out, and nothing has come in {silence_s:,.0f} simulated seconds"
    return reason


def describe(reason: str, threads: Iterable[threading.Thread]) -> str:
    stacks = current_stacks()
    parts = [f"{reason}\n"]
    for thread in threads:
        stack = []
        for frame in stacks[thread.ident or 0]:
            module = str(frame.f_globals.get("__name__"))
            if module.startswith(_HARNESS):
                break
            if not module.startswith(("sims.", "virtual_bus.")):
                stack.append((frame, frame.f_lineno))
        lines = traceback.StackSummary.extract(reversed(stack[:_SHOWN_FRAMES])).format()
        parts.append(f"\n{thread.name} waits at:\n{''.join(lines)}")
    return "".join(parts).rstrip()
