"""Stock clients, opened as the manual says, and a bench in another process."""

import json
import os
import resource
import select
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import can
import pytest
import pyvisa
import serial
from click.testing import CliRunner

from sims.cli import main

PATIENCE = 30
"""Seconds to wait for something that must come. No test passes or fails by being quick."""

NOBODY = 65534
ROOT = Path(__file__).parents[1]
OTDP_SIM = [sys.executable, "-m", "sims"]
PSU_IDENTITY = "OTDP Reference,reference-psu,SIM001,1.0"


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


class Socket:
    """A plain TCP client, with the methods of a pyserial port."""

    def __init__(self, endpoint):
        self.socket = socket.create_connection((endpoint.host, endpoint.port), timeout=PATIENCE)
        self._reader = self.socket.makefile("rb")
        self.write = self.socket.sendall
        self.read = self._reader.read
        self.readline = self._reader.readline
        self.fileno = self.socket.fileno

    def close(self):
        self._reader.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def open_port(endpoint, baudrate=115200, **settings):
    return serial.Serial(endpoint.path, baudrate, timeout=PATIENCE, **settings)


def open_rfc2217(endpoint, baudrate=115200, **settings):
    return serial.serial_for_url(f"{endpoint.url}?timeout={PATIENCE}", baudrate, timeout=PATIENCE, **settings)


def connect(endpoint):
    return Socket(endpoint) if endpoint.port else open_port(endpoint)


def open_visa(endpoint):
    manager = pyvisa.ResourceManager("@py")
    return manager.open_resource(endpoint.visa, read_termination="\n", timeout=PATIENCE * 1000)


def open_bus(endpoint):
    return can.Bus(**endpoint.python_can, **({"fd": True} if endpoint.url.startswith("socketcan") else {}))


def ask(client, line):
    client.write(line.encode() + b"\n")
    return client.readline().decode().removesuffix("\n")


def is_quiet(client):
    """Whether nothing has arrived. After a control call, all that was due has been handed over."""
    return not select.select([client], [], [], 0)[0]


def request(verb, operation_id="op", **arguments):
    return json.dumps({"operation_id": operation_id, "verb": verb, "arguments": arguments})


def cli(*arguments):
    """`otdp-sim ARGUMENTS` in this process, for a command that serves nothing."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def otdp_sim(*arguments, **settings):
    command = [*OTDP_SIM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=4 * PATIENCE, **settings)


def as_ordinary_user(folder):
    """What to put before a command, so that it runs in `folder` and not as root.

    Under root it runs as nobody, who is given the folder. Python or the project may be inside a directory
    that only root can enter. So the command gets its own mount namespace, where an empty tmpfs covers each
    such directory, and Python, the project and `folder` are mounted back at their usual paths.
    """
    start = ["env", "-C", str(folder), f"HOME={folder}", f"XDG_RUNTIME_DIR={folder}"]
    if os.getuid():
        return start
    os.chown(folder, NOBODY, NOBODY)
    hidden = {}
    for path in sorted({Path(each).resolve() for each in (sys.base_prefix, sys.prefix, ROOT, folder)}):
        if closed := [parent for parent in path.parents if not parent.stat().st_mode & 1]:
            hidden.setdefault(closed[-1], []).append(path)
    steps = [["umask", "022"]]
    for closed, paths in hidden.items():
        steps += [["cd", closed], ["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", closed]]
        for path in paths:  # The working directory is still the covered one.
            steps += [["mkdir", "-p", path], ["mount", "-c", "--bind", path.relative_to(closed), path]]
    script = "".join(f"{shlex.join(map(str, step))}; " for step in steps) + 'exec "$@"'
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return ["unshare", "--mount", "sh", "-ec", script, "sh", *user, *start]


def disk_of(size):
    """Settings for a process whose files cannot pass `size`. It must not cache cut-off bytecode."""
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    }


@contextmanager
def served(*arguments, program=OTDP_SIM, **settings):
    """`otdp-sim ARGUMENTS --json`, once it is ready. Its devices' endpoints are attributes."""
    command = [*program, *map(str, arguments), "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **settings) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            addresses = json.loads(line)
            devices = {
                name: SimpleNamespace(**{"port": None} | at) for name, at in addresses["devices"].items()
            }
            yield SimpleNamespace(process=process, addresses=addresses, **devices)
        finally:
            process.terminate()
            process.communicate(timeout=PATIENCE)


def resident_mib(pid):
    """The most memory that a process has held."""
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024
