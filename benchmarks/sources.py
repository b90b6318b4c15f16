"""Compares our devices with pyvisa-sim and pymodbus's server, and an oscilloscope trace with bare numpy."""

import json
import socket
import struct
import tempfile
import time
import timeit
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyvisa

from benchmarks import servers
from benchmarks.rows import Row
from benchmarks.servers import Server
from benchmarks.wire import ROUNDS, Race, Work
from sims import Bench

POINTS = 1_000_000
_QUERIES = 2000
_NAMES = {"GPIB": "GPIB0::8::INSTR", "SOCKET": "TCPIP::localhost::5025::SOCKET", "ASRL": "ASRL3::INSTR"}
_FILE = f"""
spec: "1.1"
devices:
  psu:
    eom:
      GPIB INSTR: {{q: "\\n", r: "\\n"}}
      TCPIP SOCKET: {{q: "\\n", r: "\\n"}}
      ASRL INSTR: {{q: "\\n", r: "\\n"}}
    properties:
      volts: {{default: 0, getter: {{q: "VOLT?", r: "{{}}"}}}}
      reading: {{default: 1.5, getter: {{q: "READ?", r: "{{:+.8E}}"}}, specs: {{type: float}}}}
resources: {json.dumps({name: {"device": "psu"} for name in _NAMES.values()})}
"""


def pyvisa_file(work: str, request: str, reply: str) -> Row:
    """Compare the rate of queries through `@otdp` with pyvisa-sim's, on the same file.

    Both run on this thread, so they are compared by CPU time, in interleaved rounds.
    """
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        (file := Path(folder, "psu.yaml")).write_text(_FILE)
        stack.enter_context(Bench(file, clock="virtual"))
        queries = []
        for library, name in [
            (f"{file}@sim", _NAMES["GPIB"]),
            *(("@otdp", name) for name in _NAMES.values()),
        ]:
            manager = pyvisa.ResourceManager(library)
            supply = manager.open_resource(name, read_termination="\n", write_termination="\n")
            queries.append(partial(stack.enter_context(supply).query, request))
        assert {query() for query in queries} == {reply}
        rounds = [
            [timeit.timeit(query, timer=time.process_time, number=_QUERIES) for query in queries]
            for _ in range(ROUNDS)
        ]
    theirs, *ours = _QUERIES / np.transpose(rounds)
    figures = [
        f"{kind} {np.median(rates):,.0f}/s ({np.median(rates / theirs):.2f} x)"
        for kind, rates in zip(_NAMES, ours, strict=True)
    ]
    measured = f"{', '.join(figures)}, beside pyvisa-sim's {np.median(theirs):,.0f}/s"
    return Row(work, measured)


@contextmanager
def _modbus_reads(server: Server) -> Iterator[Work]:
    with socket.create_connection(("127.0.0.1", server.port)) as link:
        # After the transaction, protocol, length and unit, function 3 reads ten registers from 0.
        request = struct.pack(">3H2B2H", 1, 0, 6, 1, 3, 0, 10)

        def work() -> None:
            link.sendall(request)
            assert len(link.recv(256)) == 29  # Nine bytes of header, and two for each register.

        yield work


def modbus() -> Row:
    registers = ", ".join(
        f'{{ name = "r{n}", table = "holding", address = {n}, type = "uint16" }}' for n in range(10)
    )
    with tempfile.TemporaryDirectory() as folder:
        settings = f'model = "modbus"\nlink = "tcp://127.0.0.1:0"\noptions.registers = [{registers}]'
        (file := Path(folder, "bench.toml")).write_text(f"[devices.psu]\n{settings}\n")
        with servers.ours(file) as ours, servers.python("pymodbus_server.py") as theirs:
            race = Race(_modbus_reads, {"ours": ours, "pymodbus's server": theirs})
    return Row("A Modbus TCP read of ten registers", str(race))


def scope_trace() -> Row:
    def bare() -> bytes:
        volts = 0.7 * np.sin(np.arange(POINTS) * 1e-5 + 0.3) + noise.normal(0, 0.01, POINTS)
        return np.clip(np.rint(volts * 32) + 128, 1, 255).astype(np.uint8).tobytes()

    def ours() -> None:
        client.write(b"DIG CHAN1;:WAV:DATA?\n")
        bench.advance(1)
        assert len(client.read()) > POINTS

    noise = np.random.default_rng(0)
    signal = {"signal": "lowpass", "source": "generator.output", "cutoff_hz": 1000, "noise": 0.01}
    with Bench(
        "function-generator", "oscilloscope", values={"scope": {"ch1": signal}}, clock="virtual"
    ) as bench:
        bench["generator"].connect().write(b"APPL:SIN 1000,2,0\n")
        (client := bench["scope"].connect()).write(b"CHAN1:RANG 8;:WAV:POIN:MODE RAW;:WAV:POIN %d\n" % POINTS)
        rounds = [
            [timeit.timeit(job, timer=time.process_time, number=1) for job in (ours, bare)] for _ in range(15)
        ]
    mine, least = np.median(rounds, axis=0)
    measured = f"{mine * 1e3:.0f} ms, {mine / least:.2f} x the bare numpy calls ({least * 1e3:.0f} ms)"
    return Row("A million-point oscilloscope trace of a filtered, noisy sine", measured)


def measure(peers: Path) -> Iterator[Row]:
    yield pyvisa_file("A PyVISA query of a pyvisa-sim file, in process, in virtual time", "VOLT?", "0")
    yield pyvisa_file("The PyVISA query, with a meter's reply of 15 characters", "READ?", "+1.50000000E+00")
    yield modbus()
    yield scope_trace()
