"""The calls that depend on the operating system. Outside this package, only the clock `auto` makes any.

`native.py` chooses between Linux's calls and portable ones. With OTDP_SIM_PORTABLE set, Linux takes the
portable ones too, and so runs the code that macOS runs.
"""

import os
import sys

from virtual_bus.errors import BenchError

LINUX = sys.platform == "linux" and not os.environ.get("OTDP_SIM_PORTABLE")
WINDOWS = sys.platform == "win32"


def require_linux(what: str, remedy: str) -> None:
    if not LINUX:
        raise BenchError(f"{what} needs Linux; {remedy}")


def network_id() -> int:
    """The ID of our network namespace. Only processes with the same ID share their loopback addresses."""
    try:
        return os.stat("/proc/self/ns/net").st_ino
    except OSError:
        # Without /proc, every process is taken to be in the same namespace.
        return 0
