"""Expected values come from OTDP §12."""

import pytest

from sims import BenchError
from tests.clients import PATIENCE, open_bus
from virtual_bus import CanFrame


def test_the_first_frame_comes_one_period_after_the_start(bench):
    with open_bus(bench["can_sensor"].endpoint) as bus:
        bench.advance(0.019)
        assert bus.recv(0) is None
        bench.advance(0.001)
        frame = bus.recv(PATIENCE)
    assert (frame.arbitration_id, frame.is_extended_id, frame.is_fd) == (418, False, False)
    assert frame.data == bytes([0x04, 0xD2, 0xFF, 0x9C])


@pytest.mark.parametrize(
    ("volts", "amps", "payload"),
    [(0, 0, "00000000"), (655.35, 3276.7, "FFFF7FFF"), (0.29, -3276.8, "001D8000"), (1.15, -0.1, "0073FFFF")],
)
def test_values_are_packed_big_endian(start, volts, amps, payload):
    bench = start(clock="virtual", values={"can_sensor": {"voltage": volts, "current": amps}})
    bench.advance(0.02)
    assert bench["can_sensor"].traffic.output == [CanFrame(418, bytes.fromhex(payload))]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("voltage", 655.36),
        ("voltage", -0.01),
        ("voltage", 1.234),
        ("voltage", float("nan")),
        ("current", 3276.8),
        ("voltage", {"signal": "sine", "amplitude": 1, "period_s": 1}),
    ],
)
def test_a_value_that_the_frame_cannot_carry_is_refused(bench, name, value):
    with pytest.raises(BenchError, match=f"can_sensor: {name}"):
        bench["can_sensor"].set(name, value)
    assert (bench["can_sensor"].get("voltage"), bench["can_sensor"].get("current")) == (12.34, -10)


def test_the_period_is_an_option_and_does_not_drift(start):
    bench = start(clock="virtual", options={"can_sensor": {"period_ms": 0.7}})
    bench.advance(7)
    assert [entry.ns for entry in bench["can_sensor"].traffic] == [700_000 * n for n in range(1, 10_001)]
