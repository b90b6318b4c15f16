import sys

from tests.client.programs import output_of, run
from tests.clients import ROOT


def test_the_example_holds_its_oven_and_rides_out_a_lost_sensor(tmp_path):
    plot = tmp_path / "oven.png"
    result = run(ROOT / "examples/oven.toml", "--", sys.executable, ROOT / "examples/oven.py", plot)
    # At 70 degrees the oven loses 50 units of heat, and each watt gives 0.8.
    assert output_of(result) == ["The oven ends at 70 degrees, with 62.5 W.", "The sensor was lost for 60 s."]
    assert plot.read_bytes().startswith(b"\x89PNG")
