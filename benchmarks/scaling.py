"""CPU time and memory for a job of the usual size, and for one ten times as large.

Each job runs in a new process, where a small job of the same kind runs first to do the imports. The memory
figure is how far the process's peak rises above its size at the start of the job.
"""

import json
import multiprocessing
import re
import socket
import struct
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dpkt
from click.testing import CliRunner

from benchmarks.rows import Row
from sims import Bench, Block, ScpiDevice
from sims.cli import main
from virtual_bus import command

Job = Callable[[], None]
MIB = 1 << 20


class _Memory(ScpiDevice):
    @command("DATA")
    def store(self, data: bytes) -> None:
        self._data = data

    @command("DATA?")
    def read_back(self) -> Block:
        return Block(self._data)


def _block(mib: int, folder: Path) -> Job:
    """Send a block and read it back. The client holds only 1 MiB of it at a time."""

    def job() -> None:
        with Bench(devices={"memory": {"model": _Memory, "link": "tcp://127.0.0.1:0"}}) as bench:
            address = "127.0.0.1", bench["memory"].endpoint.port
            with socket.create_connection(address, timeout=60) as link, link.makefile("rb") as replies:
                header, piece = b"#%d%d" % (len(str(mib * MIB)), mib * MIB), bytes(range(256)) * (MIB // 256)
                for data in b"DATA " + header, *[piece] * mib, b"\nDATA?\n":
                    link.sendall(data)
                for data in header, *[piece] * mib, b"\n":
                    assert replies.read(len(data)) == data

    return job


def _dbc(messages: int, folder: Path) -> Job:
    lines = ["BU_: Node"]
    for number in range(messages):
        lines.append(f"BO_ {number} M{number}: 8 Node")
        lines += [f' SG_ S{n} : {8 * n}|8@1+ (0.5,0) [0|0] "" Node' for n in range(8)]
    lines += ['BA_DEF_ BO_ "GenMsgCycleTime" INT 0 65535;', 'BA_DEF_DEF_ "GenMsgCycleTime" 100;']
    (file := folder / "bus.dbc").write_text("\n".join(lines))

    def job() -> None:
        with Bench(file, clock="virtual") as bench:
            node = bench["bus"].connect()
            bench.advance(1)
            assert len(node.read()) >= 10 * messages

    return job


def _register_map(registers: int, folder: Path) -> Job:
    rows = "".join(f"r{number},holding,{number},{number}\n" for number in range(registers))
    (file := folder / "map.csv").write_text("name,table,address,value\n" + rows)
    meter = {"model": "modbus", "options": {"registers": str(file), "numbering": "zero"}}

    def job() -> None:
        with Bench(devices={"meter": meter}, clock="virtual") as bench:
            client = bench["meter"].connect()
            for address in range(registers):
                client.write(struct.pack(">4xHBBHH", 6, 1, 3, address, 1))  # type: ignore[arg-type]
                assert client.read()[-2:] == address.to_bytes(2)

    return job


def _conversation(messages: int) -> Iterator[tuple[str, str]]:
    """Yield SCPI traffic in which each setting is followed by its readback and by `*OPC?`.

    The number of different headers grows with the traffic: there is one for every 100 messages.
    """
    for number in range(messages // 5):
        header, level = f"SOUR{number % (messages // 100)}:VOLT", number % 97 / 4
        yield from (("in", f"{header} {level}\n"), ("in", f"{header}?\n"), ("out", f"{level:.3f}\n"))
        yield from (("in", "*OPC?\n"), ("out", "1\n"))


def _command(*arguments: object) -> Job:
    def job() -> None:
        result = CliRunner().invoke(main, [*map(str, arguments), "--overwrite"])
        assert result.exit_code == 0, result.output

    return job


def _capture(packets: int, folder: Path) -> Job:
    ends = {"in": (bytes([192, 0, 2, 1]), 50000), "out": (bytes([192, 0, 2, 50]), 5025)}
    sent = dict.fromkeys(ends, 0)
    with (folder / "a.pcap").open("wb") as file:
        writer = dpkt.pcap.Writer(file)
        for number, (way, text) in enumerate([("in", ""), ("out", ""), *_conversation(packets)]):
            back = "out" if way == "in" else "in"
            flags = 0 if text else dpkt.tcp.TH_SYN  # The two packets without text are the handshake.
            if number > 0:
                flags |= dpkt.tcp.TH_ACK
            ports = {"sport": ends[way][1], "dport": ends[back][1]}
            segment = dpkt.tcp.TCP(**ports, seq=sent[way], ack=sent[back], flags=flags, data=text.encode())
            packet = dpkt.ip.IP(src=ends[way][0], dst=ends[back][0], p=dpkt.ip.IP_PROTO_TCP, data=segment)
            writer.writepkt(dpkt.ethernet.Ethernet(data=packet), number / 1000)
            sent[way] += len(text) or 1  # A SYN takes up one sequence number.
    return _command("convert", folder / "a.pcap", folder / "a.jsonl")


def _learn(messages: int, folder: Path) -> Job:
    with (folder / "a.jsonl").open("w") as file:
        print(json.dumps({"otdp_sim_recording": 1, "devices": {"source": {"link": "tcp"}}}), file=file)
        for number, (way, text) in enumerate(_conversation(messages)):
            print(json.dumps({"time": number / 1000, way: text}), file=file)
    return _command("learn", folder / "a.jsonl", "-o", folder / "a.yaml")


JOBS: dict[str, tuple[Callable[[int, Path], Job], int]] = {
    "A block of {:,} MiB, sent and read back over TCP": (_block, 16),
    "A DBC of {:,} messages, loaded and played for a second": (_dbc, 200),
    "A map of {:,} registers, loaded and each one read": (_register_map, 2000),
    "A capture of {:,} packets, converted": (_capture, 3000),
    "`learn` from {:,} messages, with its check": (_learn, 2000),
}


def _status_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _cost(work: str, factor: int) -> tuple[float, float]:
    prepare, usual = JOBS[work]
    with tempfile.TemporaryDirectory() as folder:
        prepare(usual // 16, Path(folder))()
        job = prepare(usual * factor, Path(folder))
        Path("/proc/self/clear_refs").write_text("5")  # This resets VmHWM, the peak, to the present size.
        before, began = _status_mib("VmRSS"), time.process_time()
        job()
        return time.process_time() - began, _status_mib("VmHWM") - before


def measure(peers: Path) -> Iterator[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for work, (_, usual) in JOBS.items():
            costs = (pool.submit(_cost, work, factor).result() for factor in (1, 10))
            measured = "; ".join(f"{seconds:.2f} s of CPU and {mib:.0f} MiB" for seconds, mib in costs)
            yield Row(f"{work.format(usual)}; ten times as much", measured)
