"""The IP addresses that stand in for a bench's host names, in a redirected Python and under `--isolate`.

They are on loopback, so they lead to no hardware.
"""

import ipaddress
from itertools import count

_FIRST = ipaddress.IPv4Address("127.77.0.1")

STAND_INS: dict[str, str] = {}
"""The stand-in address of each host name. It never changes, and child processes inherit the table."""


def address_of(host: str, written: str = "") -> str:
    """Return `host` if it is an IP address, or else the address that stands in for that name.

    `written` is the text of the bench's links and `known_as` names. A new stand-in avoids any address in it.
    """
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
