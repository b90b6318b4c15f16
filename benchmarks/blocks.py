"""Times a SCPI block of 64 MB, which is sent to a device that stores it, and is then read back."""

import re
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pyvisa

from benchmarks import servers
from benchmarks.rows import Row

SIZE = 64_000_000
ROUNDS = 7
_HEADER = b"#8%d" % SIZE
_MODEL = f"{servers.PEERS}/store.py:Store"


def _memory(server: servers.Server, key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0])


def _exchange(link: socket.socket, request: bytes, reply: memoryview) -> float:
    began = time.perf_counter()
    link.sendall(request)
    while reply:
        count = link.recv_into(reply)
        assert count, "the server has gone"
        reply = reply[count:]
    return time.perf_counter() - began


def raw_tcp() -> Row:
    """Time the block both ways, beside the floor: a C server that only moves the bytes."""
    room, block = memoryview(bytearray(SIZE + 16)), bytes(SIZE)
    with servers.ours(_MODEL) as ours, servers.compiled("bulk.c", SIZE) as floor:
        before = _memory(ours, "VmRSS")
        with (
            socket.create_connection(("127.0.0.1", ours.port)) as link,
            socket.create_connection(("127.0.0.1", floor.port)) as other,
        ):
            exchanges = [
                (link, b"DATA %b%b;*OPC?\n" % (_HEADER, block), room[:2]),
                (other, block, room[:1]),
                (link, b"DATA?\n", room[: len(_HEADER) + SIZE + 1]),
                (other, b"?", room[:SIZE]),
            ]
            rounds = [[SIZE / 1e6 / _exchange(*each) for each in exchanges] for _ in range(ROUNDS)]
        growth = (_memory(ours, "VmHWM") - before) / SIZE
    inward, floor_in, outward, floor_out = map(statistics.median, zip(*rounds, strict=True))
    return Row(
        "A 64 MB block on raw TCP",
        f"In: {inward:,.0f} MB/s, {inward / floor_in:.0%} of the floor. Out: {outward:,.0f} MB/s, "
        f"{outward / floor_out:.0%} of the floor. Memory: {growth:.1f} x its size.",
    )


def through_pyvisa(scheme: str, name: str) -> Row:
    def clocks() -> tuple[float, float, float]:
        """The wall clock, the client's CPU time and the server's."""
        return time.perf_counter(), time.process_time(), server.cpu_s()

    def timed(job: Callable[[], object]) -> str:
        rounds = []
        for _ in range(3):
            before = clocks()
            job()
            rounds.append([now - then for now, then in zip(clocks(), before, strict=True)])
        wall, client, ours = map(statistics.median, zip(*rounds, strict=True))
        return f"{SIZE / 1e6 / wall:,.0f} MB/s; CPU time {client:.2f} s in the client, {ours:.2f} s in us"

    with (
        servers.ours(_MODEL, "--link", f"psu={scheme}://127.0.0.1:0") as server,
        pyvisa.ResourceManager("@py").open_resource(server.visa, timeout=60_000) as device,
    ):
        message = b"DATA %b%b\n" % (_HEADER, bytes(SIZE))
        inward = timed(lambda: (device.write_raw(message), device.query("*OPC?")))
        outward = timed(lambda: device.query_binary_values("DATA?", "s", container=bytes, chunk_size=1 << 20))
    return Row(f"The same over {name}, with PyVISA-py", f"In: {inward}. Out: {outward}.")


def measure(peers: Path) -> Iterator[Row]:
    yield raw_tcp()
    yield through_pyvisa("vxi11", "VXI-11")
    yield through_pyvisa("hislip", "HiSLIP")
