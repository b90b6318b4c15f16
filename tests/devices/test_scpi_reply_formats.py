"""A model's own spelling of numbers and errors, in the NR1 and NR3 forms of IEEE 488.2 (8.7)."""

import math

import numpy as np
import pytest

from sims.protocols.scpi import ReplyFormats, ScpiDevice, ScpiError
from virtual_bus import command

SIGNED = ReplyFormats(real="%+.3E", integer="%+d", error_code="%+d")


def meter(start, formats, answer=None):
    class Meter(ScpiDevice):
        reply_formats = formats
        error_queue_length = 2

        @command("READ?")
        def read(self):
            return answer

        @command("FAIL")
        def fail(self):
            raise ScpiError(803, "Not permitted with OUTPUT off")

    client = start(Meter, clock="virtual")["meter"].connect()

    def ask(line):
        client.write(line.encode() + b"\n")
        return client.read().decode().removesuffix("\n")

    return ask


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        (1.0, "+1.000E+00"),
        (-0.0, "+0.000E+00"),
        (-math.inf, "-9.900E+37"),
        (math.nan, "+9.910E+37"),
        (np.float64(0.25), "+2.500E-01"),
        (7, "+7"),
        (True, "1"),
        ((7, 0.5, False, "ON"), "+7,+5.000E-01,0,ON"),
        (np.array([1.0, -20.0]), "+1.000E+00,-2.000E+01"),
    ],
)
def test_the_type_of_an_answer_chooses_its_pattern(start, answer, text):
    ask = meter(start, SIGNED, answer)
    assert [ask("READ?"), ask("READ?"), ask("*RST;READ?")] == [text] * 3


def test_an_exponent_is_padded(start):
    ask = meter(start, ReplyFormats(real="%+.1E", exponent_digits=3), [3e9, 2e-3])
    assert ask("READ?") == "+3.0E+009,+2.0E-003"


def test_a_product_has_its_own_error_codes_and_queue_length(start):
    ask = meter(start, SIGNED)
    assert ask("FAIL;FAIL;FAIL;SYST:ERR:ALL?") == '+803,"Not permitted with OUTPUT off",-350,"Queue overflow"'
    assert ask("SYST:ERR?") == '+0,"No error"'


def test_an_empty_queue_can_have_its_own_answer(start):
    ask = meter(start, ReplyFormats(error_code="%+d", no_error='0,"No error"'))
    assert ask("SYST:ERR?") == '0,"No error"'
