"""Whatever a file, a caller or a device says, the host answers with findings or an envelope."""

import functools
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from otdp_host import Operation, Result
from otdp_host.admission import review
from otdp_host.strict_json import walk
from tests.otdp_host.rig import PACKAGE, Wire, document, now, opened, virtual
from tests.otdp_host.test_uart_json import BATTERY, RED

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
texts = st.text(max_size=4) | st.sampled_from(["\ud800", "kind", "type", "ok", "x-a-b"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats(-1e308, 1e308) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)


@st.composite
def damaged(draw, original):
    """A copy with one value replaced, or one key added."""
    copy = json.loads(json.dumps(original))
    *route, last = draw(st.sampled_from([place for place, _ in walk(copy) if place]))
    parent = functools.reduce(lambda node, step: node[step], route, copy)
    parent[draw(st.just(last) | texts) if isinstance(parent, dict) else last] = draw(values)
    return copy


@seeded
@given(st.one_of([damaged(document(model)) for model in ("psu", "controller", "can", "capture")]))
def test_every_finding_has_a_place_and_a_remedy(edited):
    assert all(finding.path.startswith("$") and finding.remedy for finding in review(edited, PACKAGE))


RECEIPT = {"operation_id": "op", "verb": "write", "status": "ok", "data": RED | {"verification": BATTERY}}
WRITE = {"parameter": "led_state", "value": "red"}


@seeded
@given(st.just(WRITE) | damaged(WRITE), damaged(RECEIPT))
def test_any_request_and_any_reply_give_a_valid_result_by_the_deadline(arguments, reply):
    @virtual
    async def write():
        wire = Wire(json.dumps(reply).encode() + b"\n")
        controller = await opened("controller", wire)
        return await controller.run(Operation("write", arguments, id="op")), len(wire.sent), now()

    result, sends, elapsed = write()
    assert Result.parse(json.loads(json.dumps(result.to_dict()))).operation_id == "op"
    assert sends == (result.ok or result.error.dispatch_state != "not_dispatched")
    assert elapsed <= 2
