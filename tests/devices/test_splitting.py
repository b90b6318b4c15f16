"""However input is split across reads, the output is the same."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sims import Bench
from tests.clients import request

PIECES = {
    "reference-psu": [
        "*IDN?",
        "VOLT 3",
        "VOLT?;OUTP?",
        "OUTP ON",
        "MEAS:VOLT?",
        "SYST:ERR?",
        "x" * 4095,
        ";",
    ],
    "reference-capture": ["ID?", "V?", "CAP? 3", "CAP? 0", "x" * 65535],
    "reference-controller": [
        request("identify"),
        request("write", "é", parameter="led_state", value="red"),
        request("read", parameter="led_state"),
        request("stream_subscribe", subscription_id="s", parameters=["led_state"], min_interval_ms=100),
        request("stream_unsubscribe", subscription_id="s"),
        " " * 4040,
    ],
}


def output(model, chunks):
    with Bench(model, clock="virtual") as bench:
        client = bench[next(iter(bench))].connect()
        for chunk in chunks:
            client.write(chunk)
        bench.advance(0.2)
        return client.read()


@pytest.mark.parametrize("model", PIECES)
@given(data=st.data())
def test_the_output_does_not_depend_on_the_reads(model, data):
    piece = st.sampled_from(PIECES[model]).map(str.encode) | st.binary(max_size=8)
    lines = data.draw(st.lists(st.tuples(piece, st.sampled_from([b"\n", b"\n", b"\r\n", b""])), max_size=12))
    stream = b"".join(text + end for text, end in lines) + b"\n" + PIECES[model][0].encode() + b"\n"
    cuts = sorted(data.draw(st.sets(st.integers(0, len(stream)), max_size=40)))
    whole = output(model, [stream])
    assert b"OTDP Reference" in whole
    assert output(model, [stream[a:b] for a, b in pairwise([0, *cuts, len(stream)])]) == whole
