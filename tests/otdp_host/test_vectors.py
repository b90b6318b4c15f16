"""Our own vectors, each through the driver that its descriptor names."""

import json
from importlib import resources

import pytest

from otdp_host import CanDataFrame, Operation
from tests.otdp_host.rig import PACKAGE, Bus, Wire, opened, virtual

VECTORS = [
    pytest.param(model, vector, id=f"{model}-{vector['id']}")
    for model in ("psu", "controller", "can", "capture")
    for vector in json.loads((PACKAGE / f"reference-{model}.vectors.json").read_text())["vectors"]
]


async def play(model, vector):
    """Return the result envelope, and what was sent."""
    replies = [step["reply"] and step["reply"].encode() for step in vector["wire"]]
    transport = Bus() if model == "can" else Wire(*replies)
    driver = await opened(model, transport)
    for frame in vector.get("frames", ()):
        flags = frame.get("extended", False), frame.get("fd", False)
        transport.feed(
            CanDataFrame(frame["id"], bytes.fromhex(frame["data"]), *flags), frame["age_ms"] / 1000
        )
    request = vector["request"]
    result = await driver.run(Operation(request["verb"], request["arguments"], request["operation_id"]))
    return result.to_dict(), transport.sent


@pytest.mark.parametrize(("model", "vector"), VECTORS)
@virtual
async def test_a_vector_gives_its_traffic_and_its_result(model, vector):
    result, sent = await play(model, vector)
    assert sent == [step["send"].encode() for step in vector["wire"]]
    assert result["status"] == vector["expect"]["status"]
    part = "data" if result["status"] == "ok" else "error"
    assert result[part].items() >= vector["expect"][part].items()


@pytest.mark.parametrize(
    ("built_in", "packaged"),
    [("reference-capture.json", "descriptor.json"), ("reference-capture.vectors.json",) * 2],
)
def test_the_built_in_digitiser_is_the_one_in_the_adapters_package(built_in, packaged):
    assert (PACKAGE / built_in).read_bytes() == (resources.files("reference_capture") / packaged).read_bytes()
