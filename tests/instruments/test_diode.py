"""The example in which a PyMeasure procedure traces a diode's curve."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_an_unedited_procedure_traces_shockleys_equation(tmp_path):
    script = [sys.executable, EXAMPLES / "diode.py", tmp_path / "diode.csv"]
    command = [sys.executable, "-m", "sims", "run", EXAMPLES / "diode.toml", "--clock", "auto", "--", *script]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "The ideality factor is 1.75.\nThe saturation current is 2.5 nA." in output
    amps, volts = np.loadtxt(tmp_path / "diode.csv", delimiter=",", comments=("#", "Current"), unpack=True)
    assert amps == pytest.approx(np.geomspace(1e-6, 1e-2, 41))
    assert volts == pytest.approx(1.75 * 0.025852 * np.log1p(amps / 2.5e-9), abs=1e-6)
