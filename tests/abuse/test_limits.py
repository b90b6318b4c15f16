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
]


@pytest.mark.parametrize(("case", "size", "message"), REFUSALS, ids=[each[0].__name__ for each in REFUSALS])
def test_an_input_past_its_limit_is_refused(case, size, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BenchError, match=message):
        list(case(size))
