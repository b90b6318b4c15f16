"""Requests a second, from one client, in interleaved rounds. A ratio is the median of the rounds' ratios."""

import itertools
import os
import socket
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pyvisa
import serial

from benchmarks import servers
from benchmarks.rows import Row
from benchmarks.servers import Server

ROUNDS = 15
ROUND_S = 0.2
QUERY = b"VOLT?\r\n"
BATCH = 500

Work = Callable[[], object]
Client = Callable[[Server], AbstractContextManager[Work]]

_volts = (step / 1e6 for step in itertools.count(1))


@contextmanager
def _queries(server: Server, count: int = 1) -> Iterator[Work]:
    with socket.create_connection(("127.0.0.1", server.port)) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        queries = QUERY * count

        def work() -> None:
            link.sendall(queries)
            missing = count
            while missing:
                missing -= (link.recv(65536) or _gone()).count(b"\n")

        yield work


@contextmanager
def _readbacks(server: Server) -> Iterator[Work]:
    address = f"TCPIP::127.0.0.1::{server.port}::SOCKET"
    with pyvisa.ResourceManager("@py").open_resource(address, read_termination="\n") as supply:

        def work() -> None:
            supply.write(f"VOLT {(volts := next(_volts))}")
            assert float(supply.query("VOLT?")) == volts

        yield work


@contextmanager
def _pty_queries(server: Server) -> Iterator[Work]:
    with serial.Serial(server.path, timeout=5) as port:

        def work() -> None:
            port.write(QUERY)
            while not (port.read(port.in_waiting or 1) or _gone()).endswith(b"\n"):
                pass

        yield work


def _gone() -> bytes:
    raise ConnectionError("the server does not answer")


def _rate(work: Work) -> float:
    began, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < ROUND_S:
        work()
        count += 1
    return count / elapsed


@contextmanager
def visa_queries(server: Server) -> Iterator[Work]:
    manager = pyvisa.ResourceManager("@py")
    with manager.open_resource(
        server.visa, read_termination="\n", write_termination="\r\n" if server.port else "\n"
    ) as supply:
        yield lambda: float(supply.query("VOLT?"))


class Race:
    """Measures one client against several servers, in turns.

    The client and every server share one core, because across cores the cost of wake-ups decides much of the
    result. With `apart`, the client has another core.
    """

    def __init__(
        self, client: Client, rivals: Mapping[str, Server], *, each: int = 1, apart: bool = False
    ) -> None:
        anywhere = os.sched_getaffinity(0)
        self.rates: dict[str, list[float]] = {name: [] for name in rivals}
        with ExitStack() as stack:
            threads = {int(thread.name) for server in rivals.values() for thread in server.threads()}
            cores = dict.fromkeys(threads, max(anywhere))
            cores[0] = min(anywhere) if apart else max(anywhere)  # 0 means this thread, which is the client.
            for thread, core in cores.items():
                stack.callback(os.sched_setaffinity, thread, anywhere)
                os.sched_setaffinity(thread, {core})
            works = {name: stack.enter_context(client(server)) for name, server in rivals.items()}
            for _, name in itertools.product(range(ROUNDS), rivals):
                self.rates[name].append(each * _rate(works[name]))

    def ratio(self, rival: str) -> float:
        return statistics.median(
            ours / theirs for ours, theirs in zip(self.rates["ours"], self.rates[rival], strict=True)
        )

    def __str__(self) -> str:
        medians = {name: statistics.median(rates) for name, rates in self.rates.items()}
        figures = [f"{medians.pop('ours'):,.0f}/s"]
        for name, rate in medians.items():
            ratio = self.ratio(name)
            if name == "floor":
                share = f"{ratio:.0%} of the"
            elif ratio < 10:
                share = f"{ratio:.2f} x"
            else:
                share = f"{ratio:,.0f} x"
            figures.append(f"{share} {name} ({rate:,.0f}/s)")
        return ", ".join(figures)


def measure(peers: Path) -> Iterator[Row]:
    with (
        servers.ours("reference-psu") as ours,
        servers.ours("reference-psu", "--link", "psu=pty:") as our_pty,
        servers.sinstruments(peers, pty=True) as sinstruments,
        servers.lewis(peers) as lewis,
        servers.compiled("echo.c") as floor,
        servers.sinstruments(peers, model="DefaultPsu") as default,
        servers.python("bare.py", "echo") as echo,
    ):
        both = {"ours": ours, "sinstruments": sinstruments}
        others = {"sinstruments with LF": default, "lewis": lewis, "a Python echo": echo, "floor": floor}
        yield Row("One query at a time over TCP", str(Race(_queries, both | others)))
        apart = Race(_queries, both | {"a Python echo": echo, "floor": floor}, apart=True)
        yield Row("The same, with the client on another core", str(apart))
        yield Row("Write and readback with PyVISA-py", str(Race(_readbacks, both | {"lewis": lewis})))
        yield Row(
            f"{BATCH} queries in one write", str(Race(partial(_queries, count=BATCH), both, each=BATCH))
        )
        yield Row("A query over a pty, with pyserial", str(Race(_pty_queries, both | {"ours": our_pty})))
    for scheme, name, visa in (
        ("vxi11", "VXI-11", "127.0.0.1,{}::inst0"),
        ("hislip", "HiSLIP", "127.0.0.1::hislip0,{}"),
    ):
        with (
            servers.ours("reference-psu", "--link", f"psu={scheme}://127.0.0.1:0") as ours,
            servers.python("bare.py", scheme) as bare,
        ):
            bare.visa = f"TCPIP::{visa.format(bare.port)}::INSTR"
            race = Race(visa_queries, {"ours": ours, "a bare server": bare})
        yield Row(f"A query over {name}, with PyVISA-py", str(race))
