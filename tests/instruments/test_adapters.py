"""Each instrument's adapter against its model: the vectors in virtual time, and whole jobs over TCP."""

import json
from contextlib import suppress

import numpy as np
import pytest

from otdp_host import BlockingDriver, Operation, admit
from sims.devices import CLASSES
from sims.otdp.descriptors import descriptor_path
from sims.otdp.virtual_time.driver import VirtualDriver

VECTORS = [
    pytest.param(model, vector, id=f"{model}-{vector['id']}")
    for model in CLASSES
    for vector in json.loads(descriptor_path(model).with_suffix(".vectors.json").read_text())["vectors"]
]


def holds(found, expected):
    """Whether `found` has what is expected. An expected object lists only the keys that matter."""
    if isinstance(expected, dict):
        return all(key in found and holds(found[key], each) for key, each in expected.items())
    return found == expected


@pytest.mark.parametrize(("model", "vector"), VECTORS)
def test_a_vector_gives_its_results_and_its_requests(start, closing, model, vector):
    bench = start(devices={"it": {"model": model, "values": vector.get("values", {})}}, clock="virtual")
    driver = closing(VirtualDriver(admit(descriptor_path(model)), bench, "it"))
    for number, step in enumerate(vector["steps"], 1):
        given, expected = dict(step["input"]), step["expect"]
        if "dataset_id" in given:
            given["dataset_id"] = driver.add_waveform([0, 1, 0, -1], 4000)
        with suppress(KeyError):
            driver.device.inject(step["fault"])
        arguments = driver.invoke_arguments(step["action_id"], given)
        result = driver.run(Operation("invoke", arguments, f"{vector['id']}-{number}"))
        driver.device.clear_faults()
        found = result.status, result.error and result.error.code
        assert found == (expected["status"], expected.get("code")), result
        if result.ok:
            assert holds(result.data.result, expected.get("result", {})), result
        for name, values in expected.get("values", {}).items():
            (variable,) = (each for each in result.data.result["variables"] if each["id"] == name)
            assert np.ravel(variable["values"]).tolist() == pytest.approx(
                np.ravel(values).tolist(), abs=0.002
            )
    assert [f"{line.decode()}\n" for line in driver.device.traffic.requests] == [
        each["send"] for each in vector["wire"]
    ]


def test_a_long_record_comes_as_an_artifact_with_its_axis(start, closing):
    sine = {"signal": "sine", "amplitude": 1, "period_s": 0.001}
    scope = start("oscilloscope", values={"scope": {"ch1": sine}}, clock="real")["scope"]
    driver = closing(BlockingDriver(descriptor_path("oscilloscope"), scope.endpoint.url))
    channel = {"channel": "ch1", "coupling": "dc", "range_v": 4, "offset_v": 0, "probe_ratio": 1}
    trigger = {"kind": "edge", "source_channel": "ch1", "slope": "rising", "level_v": 0}
    timing = {"sample_rate_hz": 1e7, "sample_count": 20_000, "pretrigger_fraction": 0.25}
    assert driver.invoke("configure", channels=[channel], trigger=trigger, **timing).ok
    assert driver.invoke("arm", max_duration_ms=60_000).ok
    fetched = driver.invoke("fetch")
    assert fetched.data.result["variables"][0]["artifact"]["byte_length"] == 160_000
    volts = driver.arrays(fetched)["ch1"]
    (times,) = volts.axes
    assert (volts.unit, times.unit, times.values[0]) == ("V", "s", -0.0005)
    assert volts.values == pytest.approx(np.sin(2000 * np.pi * times.values), abs=4 / 398 + 1e-5)


def test_an_acquisition_that_a_later_one_replaced_is_not_decoded(start, closing):
    bench = start(devices={"it": {"model": "logic-analyser"}}, clock="virtual")
    driver = closing(VirtualDriver(admit(descriptor_path("logic-analyser")), bench, "it"))
    timing = {"sample_rate_hz": 8000, "sample_count": 96, "trigger": {"kind": "immediate"}}
    assert driver.invoke("configure", channels=[{"channel": "ch1", "threshold_v": 1.5}], **timing).ok
    for name in ("first", "second"):
        assert driver.invoke("arm", acquisition_id=name, max_duration_ms=1000).ok
        assert driver.invoke("fetch").ok
    settings = {"baud": 1000, "data_bits": 8, "parity": "none", "stop_bits": 1}
    uart = {"protocol": "uart", "line_map": {"rx": "ch1"}, "settings": settings}
    refused = driver.invoke("decode", acquisition_id="first", **uart)
    assert (refused.status, refused.error and refused.error.code) == ("error", "INVALID_ARGUMENT")
    assert driver.invoke("decode", acquisition_id="second", **uart).ok


def test_the_meter_does_not_claim_a_four_wire_resistance_without_auto_zero(start, closing):
    bench = start(devices={"it": {"model": "dmm"}}, clock="virtual")
    driver = closing(VirtualDriver(admit(descriptor_path("dmm")), bench, "it"))
    given = {"function": "resistance_4w", "range": {"mode": "auto"}, "aperture": {"seconds": 0.02}}
    refused = driver.invoke("configure", channel="ch1", autozero=False, **given)
    assert (refused.status, refused.error and refused.error.code) == ("error", "INVALID_ARGUMENT")
    assert driver.invoke("configure", channel="ch1", autozero=True, **given).ok
