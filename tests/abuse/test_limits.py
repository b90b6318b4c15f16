"""Keeps the refusals that caps.py measures. Each input here is only just past its limit, and so is quick."""

import pytest

from sims import BenchError
from tests.abuse import large_files, large_inputs

MIB = 1 << 20
REFUSALS = [
    (large_inputs.formula_comparisons, 12, "too many chains such as a < b < c"),
    (large_inputs.uds_identifier_bytes, 17 * MIB, "identifiers may hold 16 MiB in all"),
    (large_inputs.clock_description, (1 << 16) + 1, "hangs up"),
    (large_files.can_log_channels, 257, "at most 256 channels"),
    (large_inputs.memory_channels, 10_001, "Out of memory"),
    (large_inputs.memory_bytes, 17 * MIB, "Out of memory"),
    (large_inputs.memory_reply, 17 * MIB, "Out of memory"),
    (large_inputs.memory_path, 300, "the path is too long"),
    (large_inputs.ignore_patterns, 101, "at most 100 patterns"),
    (large_files.eds_bad_entries, 66_000, "at most 65,536 entries"),
    (large_files.eds_long_name, 200_000, "line 1: written out for each member"),
    (large_files.arxml_signal_bits, 8 * MIB + 1, "a LENGTH may be at most"),
    (large_files.touchstone_ports, 2000, "at most 256 ports"),
    (large_files.fmu_array, 100_001, "at most 100000 variables"),
    (large_files.fmu_elements, 2_000_000, "at most 2000000 tags and attributes"),
]


@pytest.mark.parametrize(("case", "size", "message"), REFUSALS, ids=[each[0].__name__ for each in REFUSALS])
def test_an_input_past_its_limit_is_refused(case, size, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BenchError, match=message):
        list(case(size))
