"""The example in which two instruments measure a filter."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_unedited_drivers_find_the_corner_and_plot_it(tmp_path):
    script = [sys.executable, EXAMPLES / "bode.py", tmp_path / "bode.png"]
    command = [sys.executable, "-m", "sims", "run", EXAMPLES / "bode.toml", "--", *script]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert int(re.search(r"corner is at (\d+) Hz", output)[1]) == pytest.approx(1500, rel=0.02)
    assert (tmp_path / "bode.png").read_bytes().startswith(b"\x89PNG")
