"""Which numbers in a file count as readings that were saved."""

import pytest

from sims.sweep.saved import count_saved, count_saved_on_purpose
from virtual_bus.core.traffic import Entry


@pytest.mark.parametrize(
    ("replies", "text", "count"),
    [
        (b"+2.50000E-01\n-3.5\n", b"volts\n0.25\n-3.5\n", 2),
        (b"4.70312\n", b"4.70 V\n", 1),
        (b"4.5\n", b'{"volts":4.5}', 1),
        (b"4.70312\n", b"4.71 V\n", 0),
        (b"2.5\n3.5\n", b"2.5\n2.5\n", 1),
        (b"2.5\n2.5\n", b"2.5\n2.5\n", 2),
        (b"25.2\n", b"25,0.5\n", 0),
        (b"12\n", b"2030-01-12 12:12:12 ch12\n", 0),
        (b'1\n0,"No error"\n', b"0,1\n", 0),
    ],
)
def test_a_reading_counts_once_if_a_number_in_the_file_is_its_rounding(replies, text, count):
    assert count_saved([replies], [text]) == count


def test_a_mean_that_equals_a_reading_by_chance_does_not_count():
    messages = []
    for volts in (b"5.01", b"5.02", b"5.03", b"6.03", b"6.04", b"6.05"):
        messages += [("in", b"VOLT?\n"), ("out", volts + b"\n")]
    for amps in (b"0.51", b"0.61"):
        messages += [("in", b"CURR"), ("in", b"?\n"), ("out", amps + b"\n")]
    exchanges = [Entry(0, 0, "psu", kind, 1, data) for kind, data in messages]
    assert count_saved_on_purpose(exchanges, [b"5.02,0.51\n6.04,0.61\n"]) == 2
