from pathlib import Path

import pytest

from tests.clients import otdp_sim

ROOT = Path(__file__).parents[2]
RECORDING, MANIFEST = "vectors/recordings/psu.jsonl", "examples/pipetting/manifest.json"


@pytest.mark.parametrize(
    "command",
    [
        "run {} -- true",
        "run --record {} -- true",
        "check {}",
        "call {0} --at serial:{0} identify",
        "replay {}",
        "verify {}",
        f"verify {RECORDING} --junit {{}}",
        f"convert {RECORDING} {{}}",
        "conform {}",
        "conform reference-can --junit {}",
        f"pipette {MANIFEST} {{}}",
        f"pipette {MANIFEST} examples/pipetting/worklist.csv --report {{}}",
    ],
)
def test_a_path_that_the_system_refuses_is_a_message_and_exit_2(command, tmp_path):
    result = otdp_sim(*command.format(tmp_path / ("x" * 300)).split(), cwd=ROOT)
    assert (result.returncode, "Traceback" in result.stderr) == (2, False), result.stderr
