"""Every kind of link, by its scheme. A new one is a module and a line here."""

import pkgutil
from contextlib import ExitStack
from typing import TYPE_CHECKING

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.errors import BenchError, unknown
from virtual_bus.links.base import Link

if TYPE_CHECKING:
    from virtual_bus.time.loop import Loop

_LINKS = {
    "tcp": ("stream", "tcp:TcpLink"),
    "pty": ("stream", "pty:PtyLink"),
    "serial": ("stream", "serial:SerialLink"),
    "socat": ("stream", "socat:SocatLink"),
    "socketcan": ("can", "socketcan:named_can_link"),
    "slcan": ("can", "slcan:SlcanLink"),
    "can": ("can", "socketcan:any_can_link"),
    "memory": (None, "memory:MemoryLink"),
}


def check_link(url: str, medium: str) -> str:
    """The URL with its scheme in lower case, if a device of this medium can use it."""
    scheme, _, rest = url.strip().partition(":")
    if medium == "stream" and (port := rest or scheme).isdecimal() and scheme.lower() not in _LINKS:
        raise BenchError(f"for a TCP port, write tcp://{scheme if rest else '127.0.0.1'}:{port}")
    scheme = scheme.lower()
    suitable = [f"{name}:" for name, (carried, _) in _LINKS.items() if carried in (medium, None)]
    if scheme not in _LINKS:
        raise unknown("kind of link", f"{scheme}:", suitable)
    if f"{scheme}:" not in suitable:
        kind = "CAN" if medium == "can" else "byte-stream"
        raise BenchError(f'a {kind} device cannot use "{scheme}:" (it can use: {", ".join(suitable)})')
    return f"{scheme}:{rest}"


def open_link(url: str, runner: DeviceRunner, loop: "Loop", resources: ExitStack) -> Link:
    make = pkgutil.resolve_name(f"{__name__}.{_LINKS[url.partition(':')[0]][1]}")
    try:
        link: Link = make(url, runner, loop, resources)
    except OSError as error:
        raise BenchError(
            f"{error.strerror} (for too many open files, raise the limit with ulimit -n)"
        ) from None
    return link
