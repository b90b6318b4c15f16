"""Starts otdp-sim and its peers, each in a process of its own, on loopback."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PEERS = Path(__file__).parent / "peers"
_START_S = 30


@dataclass
class Server:
    pid: int
    ready_s: float
    port: int = 0
    path: str = ""
    visa: str = ""
    devices: dict[str, Any] = field(default_factory=dict)

    def threads(self) -> list[Path]:
        return list(Path(f"/proc/{self.pid}/task").iterdir())

    def cpu_s(self) -> float:
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in self.threads()) / 1e9


@contextmanager
def _running(command: Sequence[object], **settings: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(list(map(str, command)), **settings) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def ours(*arguments: object) -> Iterator[Server]:
    """Start `otdp-sim up` in its default configuration, with the traffic log on."""
    began = time.perf_counter()
    command = [Path(sys.executable).with_name("otdp-sim"), "up", "--free-ports", "--json", *arguments]
    with _running(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        devices = json.loads(process.stdout.readline())["devices"]
        psu = devices.get("psu", {})
        address = psu.get("port", 0), psu.get("path", ""), psu.get("visa", "")
        yield Server(process.pid, time.perf_counter() - began, *address, devices=devices)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def _peer(command: Sequence[object], port: int, path: str = "") -> Iterator[Server]:
    began = time.perf_counter()
    with _running(command, env=os.environ | {"PYTHONPATH": str(PEERS)}) as process:
        while True:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            if process.poll() is not None or time.perf_counter() > began + _START_S:
                raise RuntimeError(f"{command[0]} did not start")
            time.sleep(0.002)
        yield Server(process.pid, time.perf_counter() - began, port, path)


@contextmanager
def sinstruments(programs: Path, *, model: str = "Psu", pty: bool = False) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        port, path = _free_port(), f"{folder}/psu"
        transports = [{"type": "tcp", "url": f"127.0.0.1:{port}"}]
        if pty:
            transports.append({"type": "serial", "url": path})
        device = {"class": model, "package": "sinstruments_psu", "name": "psu", "transports": transports}
        (configuration := Path(folder, "psu.json")).write_text(json.dumps({"devices": [device]}))
        with _peer([programs / "sinstruments-server", "-c", configuration], port, path) as server:
            yield server


@contextmanager
def lewis(programs: Path) -> Iterator[Server]:
    port = _free_port()
    stream = f"stream: {{bind_address: 127.0.0.1, port: {port}}}"
    # With a cycle delay (-c) of 0, lewis is no faster, and spins on the core that the other servers share.
    command = [programs / "lewis", "-k", "lewis_devices", "psu", "-p", stream, "-c", 0.1, "-o", "none"]
    with _peer(command, port) as server:
        yield server


@contextmanager
def python(script: str, *arguments: object) -> Iterator[Server]:
    port = _free_port()
    with _peer([sys.executable, PEERS / script, port, *arguments], port) as server:
        yield server


@contextmanager
def compiled(source: str, *arguments: object) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-O2", "-o", f"{folder}/server", PEERS / source], check=True)
        port = _free_port()
        with _peer([f"{folder}/server", port, *arguments], port) as server:
            yield server
