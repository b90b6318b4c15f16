"""A descriptor's patterns: what they match, and that none can stall the host."""

import pytest

from tests.otdp_host.rig import REFUSED, Wire, document, errors, opened, outcome, retyped, virtual

SLOW = "^(?:a|aa)+$"


def patterned(pattern):
    return retyped("string", string_constraints={"min_length": 1, "max_length": 200, "pattern": pattern})


@virtual
async def test_a_pattern_that_runs_out_of_time_is_named_and_the_driver_goes_on():
    wire = Wire(b"a" * 90 + b"!\n", b"aaa\n")
    psu = await opened("psu", wire, patterned(SLOW))
    write = await psu.call("write", parameter="output_enabled", value="a" * 90 + "!")
    assert (outcome(write), wire.sent) == (REFUSED, [])
    read = await psu.call("read", parameter="output_enabled")
    assert read.error.code == "PROTOCOL_ERROR"
    for result in (write, read):
        assert f'the pattern "{SLOW}" of output_enabled took more than 0.25 s' in result.error.message
    assert (await psu.call("read", parameter="output_enabled")).data.value == "aaa"


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^[\w-]+$", "a-1", "é"),
        (r"^[^\d]$", "٣", "3"),
        ("^a$|^ab$", "ab", "abb"),
        (r"^\x41{2,}$", "AA", "A"),
    ],
)
@virtual
async def test_a_pattern_takes_the_whole_value_and_its_classes_are_ascii(pattern, good, bad):
    psu = await opened("psu", Wire(f"{good}\n".encode(), f"{bad}\n".encode()), patterned(pattern))
    assert [(await psu.call("read", parameter="output_enabled")).ok for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    "pattern",
    [
        "^(?:a{1000}){1000}$",
        "^a{" + "9" * 5000 + "}$",
        "^" + "(" * 40 + "a" + ")+" * 40 + "$",
        "^" + "(" * 5000 + ")" * 5000 + "$",
        "^a{e<=1}$",
        "^a(*FAIL)$",
        "^a)$",
    ],
    ids=lambda pattern: pattern[:20],
)
def test_a_pattern_that_is_too_large_or_needs_one_engine_is_not_admitted(pattern):
    assert [finding.rule for finding in errors(document("psu", patterned(pattern)))] == ["S07"]
