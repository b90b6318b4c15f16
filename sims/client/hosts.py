"""The IP addresses that stand in for a bench's host names, in a redirected Python and under `--isolate`.

They are on loopback, so they lead to no hardware.
"""

import ipaddress
from itertools import count

_FIRST = ipaddress.IPv4Address("127.77.0.1")

STAND_INS: dict[str, str] = {}
"""A host keeps its address for as long as the process runs, and child processes inherit the table."""


def address_of(host: str, written: str = "") -> str:
    """A host's IP address, which is the host itself unless it is a name. A new one is not in `written`."""
    if host in STAND_INS:
        return STAND_INS[host]
    if host == "localhost":
        return "127.0.0.1"
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        taken = set(STAND_INS.values())
        addresses = (str(_FIRST + offset) for offset in count(len(taken)))
        free = (address for address in addresses if address not in taken and address not in written)
        return STAND_INS.setdefault(host, next(free))
