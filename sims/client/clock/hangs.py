"""Describes a program all of whose threads wait for ever."""

import sys
import threading
import traceback
from collections.abc import Iterable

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
    frames = sys._current_frames()  # noqa: SLF001
    parts = [f"{reason}\n"]
    for thread in threads:
        stack = []
        for frame, line in traceback.walk_stack(frames[thread.ident or 0]):
            module = str(frame.f_globals.get("__name__"))
            if module.startswith(_HARNESS):
                break
            if not module.startswith(("sims.", "virtual_bus.")):
                stack.append((frame, line))
        lines = traceback.StackSummary.extract(reversed(stack[:_SHOWN_FRAMES])).format()
        parts.append(f"\n{thread.name} waits at:\n{''.join(lines)}")
    return "".join(parts).rstrip()
