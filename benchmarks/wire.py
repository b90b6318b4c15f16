"""Requests a second, from one client, in interleaved rounds. A ratio is the median of the rounds' ratios."""

import itertools
import os
import socket
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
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

Work = Callable[[], None]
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


class Race:
    """`pinned` puts the client and every server on one core."""

    def __init__(self, client: Client, rivals: Mapping[str, Server], *, pinned: bool, each: int = 1) -> None:
        anywhere = os.sched_getaffinity(0)
        self.rates: dict[str, list[float]] = {name: [] for name in rivals}
        with ExitStack() as stack:
            stack.callback(os.sched_setaffinity, 0, anywhere)
            for thread in (
                0,
                *(int(thread.name) for server in rivals.values() for thread in server.threads()),
            ):
                os.sched_setaffinity(thread, {max(anywhere)} if pinned else anywhere)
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
            share = f"{ratio:.0%} of the" if name == "floor" else f"{ratio:,.{2 if ratio < 10 else 0}f} x"
            figures.append(f"{share} {name} ({rate:,.0f}/s)")
        return ", ".join(figures)


def measure(peers: Path) -> Iterator[Row]:
    with (
        servers.ours("reference-psu") as ours,
        servers.ours("reference-psu", "--link", "psu=pty:") as our_pty,
        servers.sinstruments(peers, pty=True) as sinstruments,
        servers.lewis(peers) as lewis,
        servers.floor() as floor,
        servers.sinstruments(peers, model="DefaultPsu") as default,
        servers.python_echo() as echo,
    ):

        def race(client: Client, each: int = 1, **rivals: Server) -> tuple[Race, str]:
            pinned, unpinned = (Race(client, rivals, pinned=pinned, each=each) for pinned in (True, False))
            return pinned, f"{pinned}<br>Unpinned: {unpinned}"

        others = {"sinstruments with LF": default, "lewis": lewis, "Python echo": echo, "floor": floor}
        result, text = race(_queries, 1, ours=ours, sinstruments=sinstruments, **others)
        met = result.ratio("sinstruments") >= 1.3 and result.ratio("floor") >= 0.55
        yield Row("One query at a time over TCP", text, "1.3 x sinstruments, and 55% of the floor", met)

        result, text = race(_readbacks, ours=ours, sinstruments=sinstruments, lewis=lewis)
        met = result.ratio("sinstruments") >= 200
        yield Row("Write and readback with PyVISA-py, no value repeated", text, "200 x sinstruments", met)

        result, text = race(
            lambda server: _queries(server, BATCH), BATCH, ours=ours, sinstruments=sinstruments, floor=floor
        )
        yield Row(f"{BATCH} queries in one write", text, "20% of the floor", result.ratio("floor") >= 0.2)

        result, text = race(_pty_queries, ours=our_pty, sinstruments=sinstruments)
        yield Row(
            "Query over a pty, with pyserial",
            text,
            "faster than sinstruments",
            result.ratio("sinstruments") > 1,
        )
