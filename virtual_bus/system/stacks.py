"""Reads the stacks of other threads while they run."""

import sys
from traceback import walk_stack
from types import FrameType

from virtual_bus.system.garbage import collection_paused


def current_stacks() -> dict[int, list[FrameType]]:
    """Each thread's frames, innermost first, by the thread's ID.

    Python 3.11 may collect garbage while it makes the object for a frame. A finaliser then lets the frame's
    thread run on, and the interpreter writes into a frame that has ended, and crashes.
    """
    with collection_paused():
        # A local name for these frames would make a cycle through our own, and keep all their data alive.
        return {
            thread: [frame for frame, _ in walk_stack(innermost)]
            for thread, innermost in sys._current_frames().items()  # noqa: SLF001
        }
