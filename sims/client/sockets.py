"""Redirects `tcp://` and `udp://` names in the module `socket`, on which asyncio and most clients build.

A bench's host name is never looked up. It resolves to a stand-in address from `hosts`. The program sees the
address that it asked for, and never the device's real one.
"""

import _socket
import errno
import socket
from contextlib import ExitStack, suppress
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from sims.client import directory, hosts
from sims.client.patching import replace, replace_everywhere, when_imported
from virtual_bus.names import SocketName, plain_host
from virtual_bus.visa_names import VisaName

_MAPPED = "::ffff:"
"""What stands before an IPv4 address on an IPv6 socket."""
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "")
_SCHEMES = {socket.SOCK_STREAM: "tcp", socket.SOCK_DGRAM: "udp"}

_shown: WeakKeyDictionary[socket.socket, dict[tuple[str, int], tuple[str, int]]] = WeakKeyDictionary()
"""For each redirected socket, the address to show in place of each device's real one."""
_permitted: WeakSet[socket.socket] = WeakSet()
"""The sockets that may send: they were connected under the redirection, or lead to no named device."""


def install(undo: ExitStack) -> None:
    undo.callback(_permitted.clear)
    replace(undo, _socket, "getaddrinfo", _getaddrinfo)
    replace_everywhere(undo, (socket.gethostbyname, _gethostbyname), (socket.gethostbyname_ex, _host_entry))
    wraps = {
        "connect": _with_address_last,
        "connect_ex": _connect_ex,
        "sendto": _with_address_last,
        "send": _if_permitted,
        "sendall": _if_permitted,
        "sendmsg": lambda original: _if_permitted(_with_address_last(original)),
        "getpeername": _getpeername,
        "recvfrom": _with_sender_last,
        "recvfrom_into": _with_sender_last,
        "recvmsg": _with_sender_last,
    }
    for name, wrap in wraps.items():
        if hasattr(socket.socket, name):
            replace(undo, socket.socket, name, wrap)
    # uvloop and Windows' proactor connect without the module `socket`. The selector loop replaces uvloop.
    when_imported(undo, "uvloop", lambda module: replace(undo, module, "Loop", _selector_loop))
    when_imported(undo, "asyncio.windows_events", lambda module: _patch_proactor(undo, module.IocpProactor))


def _selector_loop(_: Any) -> Any:
    import asyncio

    return asyncio.SelectorEventLoop


def _patch_proactor(undo: ExitStack, proactor: type) -> None:
    def wrap(original: Any) -> Any:
        def call(self: Any, sock: socket.socket, *arguments: Any) -> Any:
            return original(self, sock, *arguments[:-1], _route(sock, arguments[-1]))

        return call

    replace(undo, proactor, "connect", wrap)
    replace(undo, proactor, "sendto", wrap)


# Look-ups


@lru_cache(maxsize=1024)
def _plain(host: str | bytes) -> str:
    text = host if isinstance(host, str) else host.decode("ascii", "replace")
    text = "255.255.255.255" if text == "<broadcast>" else plain_host(text.lower().removeprefix(_MAPPED))
    return "127.0.0.1" if text in _THIS_MACHINE else text


@lru_cache(maxsize=1024)
def _address_of(host: str) -> str:
    return hosts.address_of(_plain(host))


def _at_host(host: object) -> list[directory.Target[SocketName]]:
    """The names that have this host, which may be given by its name or by its stand-in address."""
    if not isinstance(host, str | bytes) or directory.is_on_a_bench_thread():
        return []
    plain = _plain(host)
    known = directory.targets(SocketName)
    return [target for target in known if plain in (target.name.host, _address_of(target.name.host))]


def _visa_name_at(host: object) -> tuple[str, directory.Target[VisaName]] | None:
    """A name such as `TCPIP::HOST::INSTR` that has this host, with the host as that name spells it."""
    if not isinstance(host, str | bytes) or _plain(host) == "127.0.0.1" or directory.is_on_a_bench_thread():
        return None
    for bench in directory.ACTIVE:
        for named, target in bench.visa_hosts.items():
            if _plain(host) in (named, _address_of(named)) and not bench.hardware_allowed:
                return named, target
    return None


def _stand_in(host: Any) -> Any:
    """The address of a host that the bench names. Any other host is returned as it is."""
    if (found := _at_host(host)) and _plain(host) != "127.0.0.1":
        return _address_of(found[0].name.host)
    visa_name = _visa_name_at(host)
    return _address_of(visa_name[0]) if visa_name else host


def _getaddrinfo(original: Any) -> Any:
    def getaddrinfo(host: Any, port: Any, family: int = 0, *more: Any, **named: Any) -> Any:
        address = _stand_in(host)
        if address != host and family == socket.AF_INET6 and ":" not in address:
            address = _MAPPED + address
        return original(address, port, family, *more, **named)

    return getaddrinfo


def _gethostbyname(original: Any) -> Any:
    return lambda host: original(_stand_in(host))


def _host_entry(original: Any) -> Any:
    return lambda host: (host, [], [_stand_in(host)]) if _stand_in(host) != host else original(host)


# Traffic


def _route(sock: socket.socket, address: Any) -> Any:
    """Where traffic for an address must go. Raises `ConnectionRefusedError` if it must go nowhere."""
    is_internet = sock.family in (socket.AF_INET, socket.AF_INET6) and sock.type in _SCHEMES
    if not is_internet or not isinstance(address, tuple) or len(address) < 2:
        return address
    host, port = address[:2]
    _permitted.add(sock)
    scheme = _SCHEMES[sock.type]
    if not (at_host := _at_host(host)):
        if (visa_name := _visa_name_at(host)) and not _is_own_address(host, port):
            named_host, instrument = visa_name
            raise ConnectionRefusedError(
                errno.ECONNREFUSED,
                f"otdp-sim: {scheme}://{named_host}:{port} would reach the real {instrument.text}; open that"
                f" name with PyVISA, add this address to its known_as, or use run --isolate",
            )
        return address
    for target in at_host:
        if (target.name.scheme, target.name.port) == (scheme, port):
            return _lead_to(sock, target)
    named_host = at_host[0].name.host
    if _plain(named_host) == "127.0.0.1":  # This machine's other ports are not the instrument's.
        return address
    if directory.refuses_others(SocketName):
        message = directory.refusal(f"{scheme}://{named_host}:{port}", SocketName)
        raise ConnectionRefusedError(errno.ECONNREFUSED, message)
    return (named_host, *address[1:])


def _lead_to(sock: socket.socket, target: directory.Target[SocketName]) -> tuple[str, int]:
    name, endpoint = target.name, target.endpoint
    if not endpoint["url"].startswith(f"{name.scheme}:"):
        raise ConnectionRefusedError(errno.ECONNREFUSED, target.unreachable_by(f"a {name.scheme} socket"))
    real = {"0.0.0.0": "127.0.0.1", "::": "::1", "localhost": "127.0.0.1"}.get(
        plain_host(endpoint["host"]), plain_host(endpoint["host"])
    )
    shown = _address_of(name.host)
    if sock.family == socket.AF_INET6:
        # Let the IPv6 socket reach IPv4 addresses. That fails once the socket is bound, but most systems
        # allow such addresses anyway.
        with suppress(OSError):
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        real, shown = (host if ":" in host else _MAPPED + host for host in (real, shown))
    _shown.setdefault(sock, {})[real, endpoint["port"]] = shown, name.port
    return real, endpoint["port"]


def _is_own_address(host: str | bytes, port: int) -> bool:
    own = [endpoint for endpoint in directory.endpoints() if "host" in endpoint]
    return any((_plain(endpoint["host"]), endpoint["port"]) == (_plain(host), port) for endpoint in own)


def _refuse_if_connected_early(sock: socket.socket) -> None:
    """Raise `ConnectionRefusedError` if the socket's peer may be the real device behind one of the names."""
    if sock.family not in (socket.AF_INET, socket.AF_INET6) or sock.type not in _SCHEMES:
        return
    try:
        host, port = _socket.socket.getpeername(sock)[:2]
    except OSError:
        return  # The real call reports that the socket is not connected.
    if _is_own_address(host, port):
        return
    is_local = _plain(host) == "127.0.0.1"
    is_refusing = not is_local and directory.refuses_others(SocketName)
    for target in directory.targets(SocketName):
        has_host = _plain(target.name.host) == _plain(host)
        has_port = (target.name.scheme, target.name.port) == (_SCHEMES[sock.type], port)
        # A host's name is never looked up, so any other machine may be that host.
        may_have_host = is_refusing and target.name.host in hosts.STAND_INS
        if (has_host and is_refusing) or (has_port and (has_host or may_have_host)):
            raise ConnectionRefusedError(errno.ECONNREFUSED, directory.opened_too_early(f"{host}:{port}"))
    if _visa_name_at(host):
        raise ConnectionRefusedError(errno.ECONNREFUSED, directory.opened_too_early(f"{host}:{port}"))


def _if_permitted(original: Any) -> Any:
    def send(sock: socket.socket, *arguments: Any) -> Any:
        if sock not in _permitted and not directory.is_on_a_bench_thread():
            _refuse_if_connected_early(sock)
            _permitted.add(sock)
        return original(sock, *arguments)

    return send


def _as_shown(sock: socket.socket, address: Any) -> Any:
    if sock in _shown and isinstance(address, tuple):
        return (*_shown[sock].get(address[:2], address[:2]), *address[2:])
    return address


def _with_address_last(original: Any) -> Any:
    def call(sock: socket.socket, *arguments: Any) -> Any:
        return original(sock, *arguments[:-1], *(_route(sock, last) for last in arguments[-1:]))

    return call


def _connect_ex(original: Any) -> Any:
    def connect_ex(sock: socket.socket, address: Any) -> Any:
        try:
            return original(sock, _route(sock, address))
        except ConnectionRefusedError:
            return errno.ECONNREFUSED

    return connect_ex


def _getpeername(original: Any) -> Any:
    return lambda sock: _as_shown(sock, original(sock))


def _with_sender_last(original: Any) -> Any:
    def receive(sock: socket.socket, *arguments: Any, **named: Any) -> Any:
        *received, sender = original(sock, *arguments, **named)
        return (*received, _as_shown(sock, sender))

    return receive
