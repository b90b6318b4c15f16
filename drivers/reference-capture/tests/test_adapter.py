"""Conformance tests (§11) against a mock host. They need only pytest, and touch no device."""

import asyncio
import hashlib
import json
from importlib import resources

import pytest

from reference_capture import create_plugin

PACKAGE = resources.files("reference_capture")
DESCRIPTOR = json.loads((PACKAGE / "descriptor.json").read_text())
VECTORS = json.loads((PACKAGE / "reference-capture.vectors.json").read_text())["vectors"]
READ = {"operation_id": "op", "verb": "read", "arguments": {"parameter": "voltage"}}
CAPTURE = {
    "operation_id": "op",
    "verb": "capture",
    "arguments": {"capture_id": "c", "format": "waveform_f64le", "sample_count": 2, "max_bytes": 16},
}


class Host:
    """Both the services and the context of §8. A reply is bytes, or an exception to raise."""

    operation_id = "op"
    deadline_monotonic = 1.0

    def __init__(self, *replies):
        self.replies, self.sent, self.artifact = list(replies), [], b""
        self.now, self.cancelled, self.marked, self.aborted, self.closes = 0.0, False, False, False, 0
        self.plugin = create_plugin()
        asyncio.run(self.plugin.open(DESCRIPTOR, self, self))

    def execute(self, request):
        self.marked = False
        return asyncio.run(self.plugin.execute(request, self))

    def outcome(self, request):
        result = self.execute(request)
        return result["status"], result["error"]["code"], result["error"]["dispatch_state"]

    def monotonic(self):
        return self.now

    def utc_now(self):
        return "2026-01-01T00:00:00Z"

    def is_cancelled(self):
        return self.cancelled

    async def mark_dispatch_started(self):
        self.marked = True

    async def transfer(self, transaction, context):
        if transaction["kind"] == "stream_send":
            assert self.marked
            self.sent.append(transaction["data"])
            return {}
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return {"data": reply}

    async def close_transport(self, context):
        self.closes += 1

    async def artifact_append(self, capture_id, data, context):
        self.artifact += data

    async def artifact_finalise(self, capture_id, metadata, context):
        return metadata | {
            "byte_length": len(self.artifact),
            "sha256": hashlib.sha256(self.artifact).hexdigest(),
        }

    async def artifact_abort(self, capture_id):
        self.aborted = True


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["id"])
def test_a_vector_gives_its_traffic_and_its_result(vector):
    host = Host(*(step["reply"].encode() if step["reply"] else TimeoutError() for step in vector["wire"]))
    result = host.execute(vector["request"])
    assert host.sent == [step["send"].encode() for step in vector["wire"]]
    assert (result["operation_id"], result["status"]) == (vector["id"], vector["expect"]["status"])
    part = "data" if result["status"] == "ok" else "error"
    assert result[part].items() >= vector["expect"][part].items()


@pytest.mark.parametrize("count", [0, 1.5, True, "2", None, float("nan")])
def test_a_count_of_the_wrong_type_is_refused_before_any_io(count):
    host, request = Host(), CAPTURE | {"arguments": CAPTURE["arguments"] | {"sample_count": count}}
    assert (host.outcome(request), host.sent) == (("error", "INVALID_ARGUMENT", "not_dispatched"), [])


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (b"1,2", "PROTOCOL_ERROR"),
        (b"1,2,3\n", "PROTOCOL_ERROR"),
        (b"1,1e999\n", "PROTOCOL_ERROR"),
        (ValueError("oversized"), "PROTOCOL_ERROR"),
        (TimeoutError(), "TIMEOUT"),
        (ConnectionError(), "TRANSPORT_ERROR"),
    ],
)
def test_a_broken_capture_is_aborted_and_its_late_reply_answers_nothing(reply, code):
    host = Host(reply, b"1\n")
    assert (host.outcome(CAPTURE), host.aborted) == (("unknown", code, "dispatched"), True)
    assert host.outcome(READ) == ("error", "TRANSPORT_ERROR", "not_dispatched")
    assert host.sent == [b"CAP? 2\n"]


def test_a_rejection_leaves_the_link_in_step():
    host = Host(b"ERR\n", b"3300\n")
    assert [host.execute(READ)["status"] for _ in range(2)] == ["error", "ok"]


def test_a_quiet_moment_is_not_a_reply():
    assert Host(b"", b"", b"3300\n").execute(READ)["data"]["value"] == 3.3


def test_nothing_is_sent_after_the_deadline_or_a_cancellation():
    host = Host()
    host.now = 1.0
    assert host.outcome(CAPTURE) == ("error", "TIMEOUT", "not_dispatched")
    host.now, host.cancelled = 0.0, True
    assert host.outcome(CAPTURE) == ("cancelled", "CANCELLED", "not_dispatched")
    assert host.sent == []


def test_closing_is_idempotent_and_final():
    host = Host()
    for plugin in (create_plugin(), host.plugin, host.plugin):
        asyncio.run(plugin.close(host))
    assert (host.outcome(READ), host.closes, host.sent) == (
        ("error", "TRANSPORT_ERROR", "not_dispatched"),
        1,
        [],
    )
