"""Bad clients leave the state as it was, memory bounded, and everybody else served."""

import random
from contextlib import suppress

import pytest

from tests.clients import Socket, ask, open_port, resident_mib, served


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
