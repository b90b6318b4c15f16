"""Looking at a thread, and interrupting it, from another one."""

import ctypes
import sys
from pathlib import Path


def interrupt(thread_id: int, kind: type[BaseException]) -> None:
    """Raise an exception at the thread's next line of Python. A call that blocks in C is not woken."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), ctypes.py_object(kind))


def is_held_up(native_id: int | None) -> bool:
    """Whether a thread wants to run, and lacks only a processor or a page from the disk. Only Linux tells."""
    if sys.platform != "linux":
        return False
    try:
        status = Path(f"/proc/self/task/{native_id}/stat").read_bytes()
    except OSError:
        return False
    state = status.rpartition(b")")[2].split()[0]  # The state follows the name, which is in brackets.
    return state != b"S"
