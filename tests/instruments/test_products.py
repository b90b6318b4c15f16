"""`MODEL:PRODUCT` gives an instrument a product's identity."""

import pytest

from sims import Bench, BenchError


def identity(bench):
    client = bench[next(iter(bench))].connect()
    client.write(b"*RST;*IDN?\n")
    return client.read().decode().split(",")


@pytest.mark.parametrize("model", ["dmm:34410A", "DMM:34410a"])
def test_the_product_is_the_second_field_of_the_identity(start, model):
    assert identity(start(model, clock="virtual"))[1] == "34410A"


def test_the_option_identity_still_decides(start):
    assert identity(start("dmm:34410A", options={"dmm": {"identity": "A,B,1,2"}}, clock="virtual"))[1] == "B"


def test_an_unknown_product_gets_a_suggestion():
    with pytest.raises(BenchError, match=r'unknown product of dmm "34410" \(did you mean "34410A"'):
        Bench("dmm:34410")


def test_a_users_module_with_a_models_name_still_loads(start, tmp_path):
    (tmp_path / "daq.py").write_text(
        "from sims import ScpiDevice\nclass Mine(ScpiDevice): identity = 'A,Mine,1,2'"
    )
    (tmp_path / "bench.toml").write_text('[devices.mine]\nmodel = "daq:Mine"')
    assert identity(start(tmp_path / "bench.toml", clock="virtual"))[1] == "Mine"
