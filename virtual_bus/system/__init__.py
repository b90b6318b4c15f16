"""All that depends on the operating system. No other package calls it directly.

`native` has what every system gives in a way of its own. With OTDP_SIM_PORTABLE set, Linux's special calls
are turned off, and it behaves as macOS does.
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
    """Processes can reach each other's loopback addresses only if they have the same."""
    try:
        return os.stat("/proc/self/ns/net").st_ino
    except OSError:
        return 0
