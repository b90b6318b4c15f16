"""Redirects or refuses the kernel's CAN sockets, which a program may open without python-can."""

import errno
import socket
from contextlib import ExitStack
from typing import Any

from sims.client import directory
from sims.client.patching import replace
from virtual_bus.names import CanName


def install(undo: ExitStack) -> None:
    if hasattr(socket, "AF_CAN"):
        replace(undo, socket.socket, "bind", _with_interface)
        replace(undo, socket.socket, "connect", _with_interface)


def target_of(channel: object) -> directory.Target[CanName] | None:
    """The `known_as` name that matches a CAN channel, or None.

    A program that names no channel gets the bench's CAN bus, if there is exactly one.
    """
    known = directory.targets(CanName)
    for wanted in (str(channel).lower(), ""):
        for target in known:
            if target.name.channel == wanted:
                return target
    is_only_bus = len({target.endpoint["url"] for target in known}) == 1
    return known[0] if channel in (None, "") and is_only_bus else None


def _with_interface(original: Any) -> Any:
    def call(sock: socket.socket, address: Any) -> Any:
        if sock.family == socket.AF_CAN and not directory.is_on_a_bench_thread():
            address = (_interface_for(address[0]), *address[1:])
        return original(sock, address)

    return call


def _interface_for(asked: str) -> str:
    if any(endpoint["url"] == f"socketcan:{asked}" for endpoint in directory.endpoints()):
        return asked
    if target := target_of(asked):
        scheme, _, interface = str(target.endpoint["url"]).partition(":")
        if scheme == "socketcan":
            return interface
        raise OSError(
            errno.ENODEV,
            f"otdp-sim: a kernel CAN socket cannot reach {target.device} at {target.endpoint['url']};"
            ' use python-can, or give the device the link "socketcan:vcan0"',
        )
    if directory.refuses_others(CanName):
        raise OSError(errno.ENODEV, directory.refusal(f"can:{asked}", CanName))
    return asked
