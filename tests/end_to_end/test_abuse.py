"""Bad clients leave the state as it was, memory bounded, and everybody else served."""

import random
import resource
from contextlib import suppress
from pathlib import Path

import pytest

from tests.clients import Socket, ask, open_port, otdp_sim, resident_mib, served


@pytest.fixture
def bench():
    with served("up", "--free-ports") as bench:
        with Socket(bench.psu) as psu:
            ask(psu, "VOLT 5;*OPC?")
        before = resident_mib(bench.process.pid)
        yield bench
        with Socket(bench.psu) as psu, open_port(bench.capture_device) as digitiser:
            assert (ask(psu, "VOLT?;OUTP?"), ask(digitiser, "V?")) == ("5;0", "3300")
        assert resident_mib(bench.process.pid) - before < 50


def test_a_line_of_100_megabytes(bench):
    with Socket(bench.psu) as psu:
        psu.write(b"VOLT 1")
        for _ in range(100):
            psu.write(b"0" * 1_000_000)
        assert ask(psu, "\nSYST:ERR:ALL?") == '-363,"Input buffer overrun"'


def test_random_bytes(bench):
    with Socket(bench.psu) as psu:
        psu.write(random.Random(0).randbytes(2_000_000))
        assert ask(psu, "\nSYST:ERR:COUN?") == "32"


def test_a_client_that_never_reads(bench, closing):
    psu = closing(Socket(bench.psu))
    psu.socket.settimeout(1)
    with suppress(TimeoutError):
        for _ in range(1000):
            psu.write(b"*IDN?\n" * 20_000)
        pytest.fail("the bench never stopped reading")
    with Socket(bench.psu) as other:
        assert ask(other, "VOLT?") == "5"


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))


@pytest.mark.parametrize("model", ["reference-psu", "reference-controller", "reference-can"])
def test_too_many_devices_for_the_descriptors_is_one_message(tmp_path, runtime_directory, model):
    (tmp_path / "b.toml").write_text("".join(f'devices.d{n}.model = "{model}"\n' for n in range(64)))
    result = otdp_sim("up", tmp_path / "b.toml", "--free-ports", preexec_fn=few_descriptors)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert "ulimit -n" in result.stderr
    assert [path.name for path in Path(runtime_directory).glob("*/*")] == []


def test_too_many_clients_for_the_descriptors_is_a_warning_and_passes():
    with served("up", "reference-psu", "--free-ports", preexec_fn=few_descriptors) as bench:
        clients = [Socket(bench.psu) for _ in range(64)]
        assert "ulimit -n" in bench.process.stderr.readline()
        assert ask(clients[0], "VOLT?") == "0"
        for client in clients[:-1]:
            client.close()
        with clients[-1] as waiting:
            assert ask(waiting, "VOLT?") == "0"
