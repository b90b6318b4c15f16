"""Redirects serial names in pyserial.

The class `serial.Serial` itself is patched, so its subclasses and names imported earlier are redirected too.
A port on a pty keeps pyserial's own code, apart from what a pty lacks. A port on a network link passes its
work to a `NetworkPort`.
"""

import errno
import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import serial

from sims.client import directory
from sims.client.bench_port import BenchPort
from sims.client.network_port import NetworkPort
from sims.client.patching import replace, replace_everywhere, when_imported
from virtual_bus.names import SerialName, plain_port

_PASSED_ON = (
    "fileno",
    "reset_input_buffer",
    "reset_output_buffer",
    "send_break",
    "cancel_read",
)
_LINES = {"cts": True, "dsr": True, "cd": True, "ri": False}
"""The modem lines that a device drives. A pty has none, so it reports these states of a ready device."""
_WITHOUT_EFFECT = ("set_low_latency_mode", "_set_rs485_mode", "set_buffer_size")
"""The methods that tune serial hardware. They do nothing on a port that leads to a bench."""

_ports: WeakKeyDictionary[Any, NetworkPort | None] = WeakKeyDictionary()
"""The open ports that lead to a bench, each with its `NetworkPort`, or with None if it is on a pty."""
_followed: WeakKeyDictionary[Any, BenchPort] = WeakKeyDictionary()
"""The same ports, each with its `BenchPort`."""


def install(undo: ExitStack) -> None:
    wraps: dict[str, Any] = {"open": _open, "close": _close, "_reconfigure_port": _reconfigure}
    wraps |= {"read": _read, "write": _write, "flush": _flush}
    wraps |= {name: partial(_method, name) for name in _PASSED_ON}
    wraps |= {name: partial(_property, name) for name in (*_LINES, "in_waiting", "out_waiting")}
    wraps |= dict.fromkeys(_WITHOUT_EFFECT, _without_effect)
    wraps |= {
        "_update_dtr_state": partial(_driven_line, "dtr"),
        "_update_rts_state": partial(_driven_line, "rts"),
        "_update_break_state": partial(_driven_line, "break_condition"),
    }
    for name, wrap in wraps.items():
        if hasattr(serial.Serial, name):
            replace(undo, serial.Serial, name, wrap)
    undo.callback(_close_all)
    when_imported(
        undo, "serial.tools.list_ports", lambda module: replace_everywhere(undo, (module.comports, _comports))
    )


def _close_all() -> None:
    """Close the bench's ports. A later bench may get the same pty, and must not hear from them."""
    for port in list(_ports):
        with suppress(OSError):
            serial.Serial.close(port)


def _endpoint_of(asked: str) -> Mapping[str, Any] | None:
    """The endpoint that a port leads to, or None if the program may have the real port."""
    if directory.is_on_a_bench_thread():
        return None
    for target in directory.targets(SerialName):
        if target.name.port == plain_port(asked):
            if "path" in target.endpoint or target.endpoint["url"].startswith(("rfc2217:", "tcp:")):
                return target.endpoint
            raise serial.SerialException(errno.ENODEV, target.unreachable_by("pyserial"))
    for endpoint in directory.endpoints():
        if "path" in endpoint and os.path.realpath(endpoint["path"]) == os.path.realpath(asked):
            return endpoint
    if directory.refuses_others(SerialName):
        raise serial.SerialException(errno.ENOENT, directory.refusal(asked, SerialName))
    return None


def _open(original: Any) -> Any:
    def open_port(port: Any) -> None:
        endpoint = None if port.port is None or port.is_open else _endpoint_of(port.portstr)
        if endpoint is None:
            original(port)
            return
        if "path" not in endpoint:
            network = NetworkPort(None, **port.get_settings())
            network.port, network.dtr, network.rts = endpoint["url"], port.dtr, port.rts
            network.open()
            _ports[port] = network
            port.fd = None  # pyserial's own `close` reads this, if it runs as the port is collected.
            port.is_open = True
        else:
            asked, port.portstr = port.portstr, endpoint["path"]
            _ports[port] = None
            try:
                original(port)
            finally:
                port.portstr = asked
                if not port.is_open:
                    del _ports[port]
        _followed[port] = BenchPort(endpoint, by_name=not directory.is_own_port(port.portstr))

    return open_port


def _close(original: Any) -> Any:
    def close(port: Any) -> None:
        _followed.pop(port, None)
        if (network := _ports.pop(port, None)) is not None:
            network.close()
            port.is_open = False
        else:
            original(port)

    return close


def _reconfigure(original: Any) -> Any:
    def reconfigure(port: Any, *arguments: Any, **named: Any) -> None:
        if port not in _ports:
            _refuse_if_open(port)
            original(port, *arguments, **named)
        elif (network := _ports[port]) is not None:
            network.apply_settings(port.get_settings())
        else:
            # A pty has 8 data bits and no parity, and refuses anything else.
            fields = vars(port)
            asked = {name: fields[name] for name in ("_parity", "_bytesize")}
            fields.update(_parity=serial.PARITY_NONE, _bytesize=serial.EIGHTBITS)
            try:
                original(port, *arguments, **named)
            finally:
                fields.update(asked)
            if followed := _followed.get(port):
                followed.declare_frame(port)

    return reconfigure


def _refuse_if_open(port: Any) -> None:
    if port.is_open and port not in _ports and directory.refuses_others(SerialName):
        raise serial.SerialException(directory.opened_too_early(port.port))


def _method(name: str, original: Any) -> Any:
    def method(port: Any, *arguments: Any, **named: Any) -> Any:
        if (network := _ports.get(port)) is not None:
            return getattr(network, name)(*arguments, **named)
        _refuse_if_open(port)
        return original(port, *arguments, **named)

    return method


def _read(original: Any) -> Any:
    passed_on = _method("read", original)

    def read(port: Any, size: int = 1) -> Any:
        if followed := _followed.get(port):
            followed.before_transfer(port)
        return passed_on(port, size)

    return read


def _write(original: Any) -> Any:
    passed_on = _method("write", original)

    def write(port: Any, data: Any) -> Any:
        if not (followed := _followed.get(port)):
            return passed_on(port, data)
        followed.before_transfer(port)
        count = passed_on(port, data)
        followed.wrote(port, count)
        return count

    return write


def _flush(original: Any) -> Any:
    passed_on = _method("flush", original)

    def flush(port: Any) -> None:
        passed_on(port)
        if followed := _followed.get(port):
            followed.wait_until_empty()

    return flush


def _property(name: str, original: property) -> property:
    def read(port: Any) -> Any:
        if (network := _ports.get(port)) is not None:
            return getattr(network, name)
        return _LINES[name] if port in _ports and name in _LINES else original.__get__(port)

    return property(read)


def _driven_line(name: str, original: Any) -> Any:
    def update(port: Any) -> None:
        if port not in _ports:
            _refuse_if_open(port)
            original(port)
        elif (network := _ports[port]) is not None:
            setattr(network, name, getattr(port, name))

    return update


def _without_effect(original: Any) -> Any:
    return lambda port, *arguments, **named: None if port in _ports else original(port, *arguments, **named)


def _comports(original: Any) -> Any:
    def comports(include_links: bool = False) -> list[Any]:
        ours = {target.name.port: _described(target) for target in reversed(directory.targets(SerialName))}
        others = [] if directory.refuses_others(SerialName) else original(include_links)
        return [*sorted(ours.values()), *(each for each in others if each.device not in ours)]

    return comports


def _described(target: directory.Target[SerialName]) -> Any:
    from serial.tools.list_ports_common import ListPortInfo

    name = target.name
    info = ListPortInfo(name.port, skip_link_detection=True)
    info.description = target.device
    if name.vid is not None:
        info.vid, info.pid, info.serial_number = name.vid, name.pid, name.serial
        info.manufacturer, info.product = "otdp-sim", target.device
        info.apply_usb_info()
    return info
