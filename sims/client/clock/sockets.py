"""Sockets. What the program sends to the bench is handled before the call returns."""

import socket
from collections.abc import Callable
from typing import Any

from sims.client.clock.children import note_a_look_outside
from sims.client.clock.descriptors import BENCH
from sims.client.clock.replacing import Functions, Methods, calling_module
from sims.client.clock.scheduler import Turn
from sims.client.clock.waiting import deliver, times_out

_PIECE_BYTES = 1 << 14
"""The most that is sent to the bench at once. TCP sends this much without waiting for an ACK."""
_FREE_EMPTY_READS = 10
_EMPTY_READ_S = 0.05
"""The simulated time that each empty read takes, after `_FREE_EMPTY_READS` of them in a row.

A client that mistakes a closed connection for a slow one reads it in a loop, and time must pass for that loop
to reach its time-out.
"""
_DONT_WAIT = int(getattr(socket, "MSG_DONTWAIT", 0))  # A plain number is quicker to test than an enum.


def _wait(turn: Turn, link: socket.socket, flags: int, *, to_write: bool) -> None:
    """Wait as the socket's own call would, and raise if its time-out passes."""
    timeout = 0 if flags & _DONT_WAIT else link.gettimeout()
    fd = link.fileno()
    if fd < 0:
        return
    readers, writers = ((), (fd,)) if to_write else ((fd,), ())
    if times_out(turn, timeout, readers=readers, writers=writers) and timeout != 0:
        raise TimeoutError("timed out")


def _receiving(flags_at: int) -> Callable[..., Any]:
    """Make the replacement of a method that reads. `flags_at` is the index of `flags` among its arguments."""

    def receive(turn: Turn, real: Any, link: socket.socket, *arguments: Any, **named: Any) -> Any:
        flags = arguments[flags_at] if len(arguments) > flags_at else named.get("flags", 0)
        _wait(turn, link, flags, to_write=False)
        result = real(link, *arguments, **named)
        data = result[0] if isinstance(result, tuple) else result
        size = data if isinstance(data, int) else len(data)
        turn.scheduler.received_bytes += size
        turn.empty_reads = 0 if size else turn.empty_reads + 1
        if turn.empty_reads > _FREE_EMPTY_READS:
            times_out(turn, _EMPTY_READ_S)
        return result

    return receive


_receive = _receiving(flags_at=1)


def _recv(turn: Turn, real: Any, link: socket.socket, size: int, flags: int = 0, /) -> Any:
    """Replace `recv`. With MSG_WAITALL, read piece by piece, or the real call would block for the rest."""
    if flags != socket.MSG_WAITALL or link.gettimeout() is not None or link.type != socket.SOCK_STREAM:
        return _receive(turn, real, link, size, flags)
    data = bytearray()
    while len(data) < size and (piece := _receive(turn, real, link, size - len(data))):
        data += piece
    return bytes(data)


def _accept(turn: Turn, real: Any, link: socket.socket) -> Any:
    _wait(turn, link, 0, to_write=False)
    return real(link)


def _is_to_the_bench(turn: Turn, link: socket.socket) -> bool:
    return turn.scheduler.descriptors.peer_of(link.fileno()) is BENCH


def _connect_outside(turn: Turn, real: Any, link: socket.socket, address: Any) -> Any:
    """Connect to an address that is not the bench's.

    If that fails while a child process runs, the child may be about to listen there. So the thread's next
    short wait passes in real time.
    """
    try:
        # On failure, `connect` raises, whereas `connect_ex` returns an error number.
        error_number = real(link, address)
    except OSError:
        note_a_look_outside(turn)
        raise
    if error_number:
        note_a_look_outside(turn)
    return error_number


def _connect(turn: Turn, real: Any, link: socket.socket, address: Any) -> Any:
    descriptors = turn.scheduler.descriptors
    if not descriptors.is_bench_address(address):
        return _connect_outside(turn, real, link, address)
    deliver(turn)  # The bench must first learn of any socket that the program has closed.
    descriptors.add_bench(link)
    if link.type == socket.SOCK_STREAM:
        descriptors.connections += 1
        # Nagle's algorithm would hold a write back for a time that is not simulated.
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        return real(link, address)
    finally:
        deliver(turn)


def _send(turn: Turn, real: Any, link: socket.socket, data: Any, flags: int = 0, /) -> Any:
    if not _is_to_the_bench(turn, link):
        return real(link, data, flags)
    if link.type != socket.SOCK_STREAM:
        return _send_message(turn, real, link, data, flags)
    rest = memoryview(data).cast("B")
    size = len(rest)
    while True:
        _wait(turn, link, flags, to_write=True)
        rest = rest[real(link, rest[:_PIECE_BYTES], flags) :]
        deliver(turn)
        if not rest or link.gettimeout() == 0 or flags & _DONT_WAIT:
            return size - len(rest)


def _sendall(turn: Turn, real: Any, link: socket.socket, data: Any, flags: int = 0, /) -> None:
    if not _is_to_the_bench(turn, link):
        real(link, data, flags)
        return
    rest = memoryview(data).cast("B")
    while rest := rest[_send(turn, socket.SocketType.send, link, rest, flags) :]:
        pass


def _sendto(turn: Turn, real: Any, link: socket.socket, *arguments: Any) -> Any:
    if arguments and turn.scheduler.descriptors.is_bench_address(arguments[-1]):
        turn.scheduler.descriptors.add_bench(link)
    return _send_message(turn, real, link, *arguments)


def _send_message(turn: Turn, real: Any, link: socket.socket, *arguments: Any) -> Any:
    sent = real(link, *arguments)
    if _is_to_the_bench(turn, link):
        deliver(turn)
    return sent


def _socketpair(turn: Turn, real: Any, *arguments: Any, **named: Any) -> Any:
    pair = real(*arguments, **named)
    if not is_for_another_process(calling_module()):
        turn.scheduler.descriptors.add_pair(*pair)
    return pair


def is_for_another_process(module: str) -> bool:
    """Whether the pipes that `module` makes lead to another process.

    Those of `multiprocessing` do, although this process may keep both of their ends open.
    """
    return module.startswith("multiprocessing.")


def _dup(turn: Turn, real: Any, link: socket.socket) -> Any:
    copy = real(link)
    if _is_to_the_bench(turn, link):
        turn.scheduler.descriptors.add_bench(copy)
    return copy


FUNCTIONS: Functions = {(socket, "socketpair"): _socketpair}
METHODS: Methods = {
    (socket.socket, "accept"): _accept,
    (socket.socket, "connect"): _connect,
    (socket.socket, "connect_ex"): _connect,
    (socket.socket, "dup"): _dup,
    (socket.socket, "recv"): _recv,
    (socket.socket, "recvfrom"): _receiving(flags_at=1),
    (socket.socket, "recv_into"): _receiving(flags_at=2),
    (socket.socket, "recvfrom_into"): _receiving(flags_at=2),
    (socket.socket, "recvmsg"): _receiving(flags_at=2),
    (socket.socket, "recvmsg_into"): _receiving(flags_at=2),
    (socket.socket, "send"): _send,
    (socket.socket, "sendall"): _sendall,
    (socket.socket, "sendto"): _sendto,
    (socket.socket, "sendmsg"): _send_message,
}
