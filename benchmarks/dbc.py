"""A full 500 kbit/s bus from a DBC, read over slcan.

It has 100 messages of eight signals. In each, one signal is a rolling counter, one follows a sine, and one
is a CRC.
"""

import socket
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import servers
from benchmarks.rows import Row

CYCLES_MS = [10] * 20 + [20] * 30 + [100] * 50
RATE = sum(1000 // cycle for cycle in CYCLES_MS)
SECONDS = 20


def _bench_file(folder: Path) -> Path:
    lines = ["BU_: Node"]
    for number in range(len(CYCLES_MS)):
        lines.append(f"BO_ {number} M{number}: 8 Node")
        lines += [f' SG_ S{n} : {8 * n}|8@1+ ({0.5 if 0 < n < 7 else 1},0) [0|0] "" Node' for n in range(8)]
    lines.append('BA_DEF_ BO_ "GenMsgCycleTime" INT 0 65535;')
    lines += [f'BA_ "GenMsgCycleTime" BO_ {number} {cycle};' for number, cycle in enumerate(CYCLES_MS)]
    (folder / "bus.dbc").write_text("\n".join(lines))
    names = [f"M{number}" for number in range(len(CYCLES_MS))]
    sine = '{ signal = "sine", amplitude = 50, offset = 60, period_s = 2 }'
    (file := folder / "bus.toml").write_text(
        '[devices.bus]\nmodel = "bus.dbc"\nlink = "slcan://127.0.0.1:0"\n'
        f"options.counters = {[f'{name}.S0' for name in names]}\n"
        + "".join(f'options.checksums."{name}.S7" = "crc8-sae-j1850"\n' for name in names)
        + "".join(f'values."{name}.S1" = {sine}\n' for name in names)
    )
    return file


def measure(peers: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, servers.ours(_bench_file(Path(folder))) as bench:
        address = "127.0.0.1", urlsplit(bench.devices["bus"]["url"]).port
        with socket.create_connection(address, timeout=5) as link:
            began, used = time.perf_counter(), bench.cpu_s()
            frames = 0
            rest = b""
            arrivals: list[float] = []
            while frames < RATE * SECONDS:
                data = link.recv(1 << 16)
                assert data, "the bench has gone"
                whole, end, rest = (rest + data).rpartition(b"\r")
                complete = whole + end
                frames += complete.count(b"\r")
                arrivals += [time.perf_counter()] * complete.count(b"t000")
            elapsed = time.perf_counter() - began
            # CPU time is counted per second of the bus, so that falling behind looks no cheaper.
            load = (bench.cpu_s() - used) / (frames / RATE)
    # Drift is measured on the frames of message M0. Its cycle is 10 ms, so each lost frame would add 10 ms.
    lags = [moment - index * CYCLES_MS[0] / 1000 for index, moment in enumerate(arrivals)]
    drift = statistics.median(lags[-200:]) - statistics.median(lags[:200])
    yield Row(
        f"A DBC of {RATE:,} frames a second with counters and CRCs, for {SECONDS} s",
        f"{frames / elapsed:,.0f}/s on {load:.0%} of a core, drift {drift * 1e3:.2f} ms",
    )
