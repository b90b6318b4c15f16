"""What a SCPI model sends, against SCPI-99 (vol. 1, 7.2.1 and vol. 2, 21.8) and IEEE 488.2 (8.7 and 11.5)."""

import json
import math
import random
import re
import struct
from decimal import Decimal

import numpy as np
import pytest

from sims import ScpiDevice, ScpiError
from tests.clients import cli
from virtual_bus import command


class Echo(ScpiDevice):
    @command("FAIL")
    def fail(self, code: int):
        raise ScpiError(code)

    @command("READ?")
    def read(self):
        return []


def ask(device, line):
    client = device.connect()
    client.write(line.encode() + b"\n")
    return client.read().decode().removesuffix("\n")


def spelt(start, numbers):
    model = type("Meter", (Echo,), {"read": lambda self: numbers})
    return ask(start(model, clock="virtual")["meter"], "READ?").split(",")


@pytest.mark.parametrize(
    ("code", "message", "bit"),
    [
        (-100, "Command error", 5),
        (-161, "Invalid block data", 5),
        (-199, "Command error", 5),
        (-213, "Init ignored", 4),
        (-230, "Data corrupt or stale", 4),
        (-241, "Hardware missing", 4),
        (-299, "Execution error", 4),
        (-340, "Calibration failed", 3),
        (-410, "Query INTERRUPTED", 2),
        (-500, "Power on", 7),
        (-600, "User request", 6),
        (-700, "Request control", 1),
        (-800, "Operation complete", 0),
        (-899, "Operation complete", 0),
        (-900, "Device-specific error", 3),
        (100, "Device-specific error", 3),
    ],
)
def test_an_error_has_its_standard_message_and_sets_the_bit_of_its_class(start, code, message, bit):
    echo = start(Echo, clock="virtual")["echo"]
    assert ask(echo, f"*CLS;FAIL {code};*ESR?;:SYST:ERR?") == f'{1 << bit};{code},"{message}"'


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (1e-5, "1.0E-05"),
        (-2.5e-7, "-2.5E-07"),
        (1e16, "1.0E+16"),
        (1e-300, "1.0E-300"),
        (0.0001, "0.0001"),
        (-0.0, "0"),
        (math.inf, "9.9E+37"),
        (-math.inf, "-9.9E+37"),
        (math.nan, "9.91E+37"),
        (np.float64(1e-5), "1.0E-05"),
        (np.float32(1e-5), "1.0E-05"),
        (Decimal("1E-7"), "1.0E-07"),
        (Decimal("1.50"), "1.50"),
        (Decimal("-Infinity"), "-9.9E+37"),
        ("1e-05", "1e-05"),
    ],
    ids=repr,
)
def test_a_number_is_spelt_as_the_standards_say_and_text_is_left_alone(start, number, text):
    assert spelt(start, [number]) == [text]


def test_any_finite_number_is_nr1_nr2_or_nr3_and_reads_back_the_same(start):
    numbers = list(filter(math.isfinite, struct.unpack("2000d", random.Random(0).randbytes(16_000))))
    texts = spelt(start, numbers)
    assert all(re.fullmatch(r"-?\d+(\.\d+(E[+-]\d+)?)?", text) for text in texts)
    assert list(map(float, texts)) == numbers


def test_a_recording_with_another_spelling_of_a_number_verifies_with_a_tolerance_of_zero(start, tmp_path):
    path = tmp_path / "psu.jsonl"
    with start("reference-psu", clock="virtual", record=path) as bench:
        assert ask(bench["psu"], "VOLT 0.00001;VOLT?") == "1.0E-05"
    path.write_text(path.read_text().replace(json.dumps("1.0E-05\n"), json.dumps("1e-05\n")))
    assert [cli("verify", path, *options).exit_code for options in ([], ["--tolerance", "0"])] == [1, 0]
