"""Expected values come from OTDP §12."""

import pytest

from tests.clients import ask, open_port


@pytest.fixture
def port(bench, closing):
    return closing(open_port(bench["capture_device"].endpoint))


def test_it_answers_its_three_commands(port):
    assert ask(port, "ID?") == "OTDP Reference,reference-capture,SIM003,1.0"
    assert ask(port, "V?") == "3300"
    assert ask(port, "CAP? 1") == "1"
    assert ask(port, "CAP? 1024") == ",".join(str(n) for n in range(1, 1025))


@pytest.mark.parametrize(
    "line",
    [
        "",
        "id?",
        "V?\r",
        "*IDN?",
        "CAP?",
        "CAP? 0",
        "CAP? 1025",
        "CAP? -1",
        "CAP? 2.0",
        "CAP? 1_0",
        "CAP? \u0663",
    ],
)
def test_anything_else_is_rejected(port, line):
    assert ask(port, line) == "ERR"


def test_an_endless_line_is_rejected_once(port):
    assert ask(port, "CAP? " + "1" * 200_000) == "ERR"
    assert ask(port, "V?") == "3300"


def test_a_capture_samples_the_signal_every_millisecond(bench, port):
    bench["capture_device"].set("voltage", {"signal": "table", "samples": [0.5, -2, 4], "interval_s": 0.002})
    assert ask(port, "CAP? 5") == "0.5,0.5,-2,-2,4"
    assert ask(port, "V?") == "500"
