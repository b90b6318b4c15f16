"""Keeps the fuzz targets working, and what they have found fixed."""

import pytest

from tests.abuse import files, targets, wires

HALF_A_PAIR = b'"\\ud800"'
ONE_PROPERTY = b"""spec: "1.1"
devices:
  a:
    properties:
      p: {default: %s, getter: {q: "P?", r: "%s"}, setter: {q: "P {:x}"}, specs: {type: int}}
resources:
  ASRL1::INSTR: {device: a}
\0P %s
P?
"""
(VEHICLE,) = files.SEEDS[files.databases]
FINDINGS = {
    files.pyvisa_files: [
        ONE_PROPERTY % (b"-1", b"{:c}", b"41"),
        ONE_PROPERTY % (b"1", b"{:.2f}", b"f" * 400),
        ONE_PROPERTY % (b"1", b"{}", b"f" * 5000),
        (ONE_PROPERTY % (b"1", b"{}", b"1")).replace(b"type: int", b"type: int, max: " + b"9" * 400),
        files.SEEDS[files.pyvisa_files][0] + b"L 2\r\n",  # It names no channel.
        files.SEEDS[files.pyvisa_files][0].replace(b" selected:\n", b' "":\n') + b"S a\r\nM?\r\n",
        files.SEEDS[files.pyvisa_files][0].replace(b"ids: [1, ", b"ids: [%s, " % HALF_A_PAIR),
    ],
    files.databases: [
        VEHICLE.replace(b"BO_ 256 10;", b"BO_ 256 %s;" % (b"9" * 5000)),
        VEHICLE.replace(b"Index M : 0|", b"Index M : -1|"),
        VEHICLE.replace(b"Current : 0|32@", b"Current : 0|3@"),
    ],
    wires.scpi_blocks: [b"INIT NAN", b"INIT 1e300", b"SETT INF", b"SETT -1"],
    targets.envelopes: [
        b'{"operation_id":"a","verb":"identify","arguments":{%s:1}}' % HALF_A_PAIR,
        b'{"operation_id":%s,"verb":"identify","arguments":{}}' % HALF_A_PAIR,
        b'{"operation_id":"a","verb":"write","arguments":{"parameter":"led_state","value":%s}}' % HALF_A_PAIR,
        b'{"operation_id":"a","verb":"stream_subscribe","arguments":'
        b'{"subscription_id":%s,"parameters":["led_state"],"min_interval_ms":100}}' % HALF_A_PAIR,
    ],
    targets.recordings: [
        b'{"otdp_sim_recording": 1, "devices": {"a": {"model": "%s"}}}\n{"in": "x"}' % (b"x" * 300)
    ],
}


@pytest.mark.parametrize(
    ("target", "data"),
    [
        pytest.param(target, data, id=f"{target.__name__}-{number}")
        for target, seeds in targets.SEEDS.items()
        for number, data in enumerate([*seeds, *FINDINGS.get(target, ())])
    ],
)
def test_a_parser_keeps_its_invariants(target, data):
    target(data)
