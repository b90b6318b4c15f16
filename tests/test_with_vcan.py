"""The arguments of scripts/with-vcan. The tests marked `vcan` run inside its guest."""

import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "with-vcan"


@pytest.mark.parametrize("name", ["", "can 0", "can0;ls", "--try", "lo", "sixteen_letters_"])
def test_a_name_that_no_interface_can_have_is_refused_before_anything_runs(name):
    result = subprocess.run([SCRIPT, "--interface", name, "echo", "ran"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert "--interface needs a name such as can0" in result.stderr
