"""The checks by which a bench that reaches real hardware serves only the user who started it."""

import logging
import re
import socket
from contextlib import suppress
from ipaddress import ip_address

from virtual_bus.core.transport import QUEUE_BYTES
from virtual_bus.system.peers import UNKNOWN, why_a_stranger

RULE = "a bench that reaches real hardware serves only the user who started it"

_HTTP_REQUEST = re.compile(rb"(GET|HEAD|POST|OPTIONS) /")
"""The start of an HTTP request that a web page can make a browser send.

Other methods need not be listed, because a browser sends OPTIONS before it uses any of them for a page.
"""
_BROWSER_HEADER = re.compile(rb"\r\n(Origin:|User-Agent: Mozilla/)", re.IGNORECASE)
_TLS_CLIENT_HELLO = re.compile(rb"\x16\x03[\x01-\x03]..\x01\x00..\x03\x03", re.DOTALL)
"""The first bytes of a TLS handshake, which a browser sends for an https:// or wss:// address."""
_LONG_HEAD = 512
"""An HTTP request whose headers are unfinished after this many bytes is refused.

A page could use a long URL to push the headers that identify a browser out of the first read.
"""

logger = logging.getLogger("otdp_sim")


def input_left_behind(connection: socket.socket, refusal: str) -> bytes | None:
    """Return what a local client wrote, if it left before the system could say which user ran it.

    The result is empty if that client wrote nothing, and None for any other client. Such a client could
    belong to our own user, and will never learn of a refusal. `refusal` is the line that `Gate.refusal`
    returned.
    """
    with suppress(OSError):
        if UNKNOWN in refusal and ip_address(connection.getpeername()[0]).is_loopback:
            connection.setblocking(False)
            written = connection.recv(QUEUE_BYTES)
            if not connection.recv(1):  # This raises if the client is still there.
                return written
    return None


def may_be_a_web_page(first_read: bytes) -> bool:
    """Whether a connection's first bytes look as if a browser could have sent them.

    Any page can make our user's browser send a request, whose lines an instrument would obey. Other HTTP
    clients pass, so that a device which speaks HTTP can be recorded.
    """
    if not _HTTP_REQUEST.match(first_read):
        return bool(_TLS_CLIENT_HELLO.match(first_read))
    head, blank_line, _ = first_read.partition(b"\r\n\r\n")
    return bool(_BROWSER_HEADER.search(head)) or (not blank_line and len(head) >= _LONG_HEAD)


class Gate:
    """Checks who owns each connection to one listening port, before any of its input is acted on."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._reported: set[str] = set()
        """The reasons logged since a client was last let in. Each is logged once, to prevent a flood."""

    def refusal(self, connection: socket.socket) -> str | None:
        """Return a line that says why the client is refused, or None if it may come in."""
        reason = why_a_stranger(connection)
        if reason is None:
            self._reported.clear()
            return None
        line = f"{self._address} refused a client, because {reason}; {RULE}"
        if reason not in self._reported:
            self._reported.add(reason)
            logger.warning("%s", line)
        return line
