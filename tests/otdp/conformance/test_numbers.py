"""Wrong numbers: the model's truth finds them without any vector, and a package's vectors are run."""

import json
import re
import shutil

import pytest

from otdp_classes import dmm, scpi
from reference_capture import protocol
from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.cases import CASES
from sims.otdp.conformance.runner import run_case
from sims.otdp.conformance.subject import Subject
from sims.otdp.conformance.unchecked import unchecked
from sims.otdp.descriptors import descriptor_path
from tests.otdp.conformance.test_classes import mistaken

VECTORS = "package's vectors"


def run(case, name, factory=None):
    return run_case(case, CASES[case], Baseline(Subject.load(name, factory=factory)))


@pytest.mark.parametrize(
    ("name", "check", "old", "new"),
    [
        ("dmm", "true-samples", "[reading], why", "[reading and reading * 1000], why"),
        (
            "dc-psu",
            "true-samples",
            "channel, [each])",
            "channel, [each / 1000 if name != 'voltage' else each])",
        ),
        ("electronic-load", "true-samples", '("VOLT", "CURR", "POW")', '("CURR", "VOLT", "POW")'),
        ("embedded-controller", "true-samples", "rpm / 60", "rpm"),
        (
            "oscilloscope",
            "true-samples",
            "len(volts), origin_s, step_s",
            "len(volts), origin_s, step_s * 1000",
        ),
        ("oscilloscope", "true-samples", "len(volts), origin_s, step_s", "len(volts), 0, step_s"),
        ("daq", "true-samples", "1 / number(rate)", "1 / 10_000"),
        (
            "oscilloscope",
            "true-settings",
            "edge_settings(trigger)",
            'edge_settings(trigger | {"slope": "rising"})',
        ),
        ("spectrum-analyser", "true-settings", '_DETECTORS[given["detector"]]', '"POS"'),
        ("oscilloscope", "true-settings", '0.5 - given["pre', '0.5 + given["pre'),
        (
            "function-generator",
            "true-settings",
            '100 * given["duty_cycle"]',
            '100 - 100 * given["duty_cycle"]',
        ),
    ],
)
def test_a_wrong_number_differs_from_the_model(name, check, old, new):
    result = run("class: numbers", name, mistaken(name, old, new))
    assert check in result.failures, result.reason


def test_an_overload_is_not_a_valid_reading(monkeypatch):
    monkeypatch.setattr(dmm, "numbers", lambda answer: [float(answer)])
    assert "true-samples" in run("class: failures", "dmm").failures


def test_a_capture_with_the_wrong_interval_fails_its_vector(monkeypatch):
    monkeypatch.setattr(protocol, "SAMPLE_INTERVAL_S", 1)
    message = run(VECTORS, "reference-capture").failures["vector"].message
    assert message == "three-samples: the result's data's sample_interval_s should be 0.001, but is 1"


def test_an_adapter_that_never_reads_the_error_queue_does_not_pass():
    factory = mistaken("dc-psu", "if int(reply[", "if False and int(reply[")
    assert "rejection" in run("device rejection", "dc-psu", factory).warnings
    assert run(VECTORS, "dc-psu", factory).failures["vector"].message.startswith("rejected: ")


def test_a_driver_that_never_sees_a_refusal_is_listed_as_not_checked(monkeypatch):
    # The adapter ends each line with *ESE? instead of SYST:ERR?, and takes that 0 for an empty queue.
    monkeypatch.setattr(scpi, "_REPLY", re.compile(r"(?:(?P<answers>.*);)?(?P<code>\+?0)\n"))
    baseline = Baseline(Subject.load("dc-psu", factory=mistaken("dc-psu", '"SYST:ERR?"', '"*ESE?"')))
    result = run_case("device rejection", CASES["device rejection"], baseline)
    assert result.status == "not applicable"
    assert any(line.startswith("how a refusal is reported") for line in unchecked(baseline, [result]))


def test_our_adapter_sees_the_rejection():
    result = run("device rejection", "dc-psu")
    assert (result.status, result.warnings) == ("passed", {})


@pytest.fixture
def edited_vectors(tmp_path):
    """Copies a built-in package, and lets a function change its list of vectors."""

    def edit(name, change):
        shutil.copy(descriptor_path(name), tmp_path)
        document = json.loads(descriptor_path(name).with_suffix(".vectors.json").read_text())
        change(document["vectors"])
        (tmp_path / f"{name}.vectors.json").write_text(json.dumps(document))
        return tmp_path / f"{name}.json"

    return edit


def test_other_bytes_than_a_vector_expects_are_shown(edited_vectors):
    package = edited_vectors("reference-psu", lambda vectors: vectors[0]["wire"][0].update(send="*IDX?\n"))
    message = run(VECTORS, package).failures["vector"].message
    assert message == r"identify: from byte 0, it should have sent b'*IDX?\n', but sent b'*IDN?\n'"


def test_a_vector_that_cannot_be_run_is_named_and_fails_nothing(edited_vectors):
    def spoil(vectors):
        vectors[0]["values"] = {"no_such_value": 1}
        vectors[1]["setup"] = "warm up for an hour"

    baseline = Baseline(Subject.load(edited_vectors("dmm", spoil)))
    assert run_case(VECTORS, CASES[VECTORS], baseline).status == "passed"
    assert [line.rpartition(": ")[2] for line in unchecked(baseline, []) if "not run" in line] == [
        "volts",
        "kelvins",
    ]


def test_a_rejected_line_still_answers_its_query_of_the_error_queue(start):
    bench = start(devices={"it": {"model": "dc-psu"}}, clock="virtual")
    bench["it"].inject("reject")
    connection = bench["it"].connect()
    connection.write(b"VOLT 2;VOLT?;:SYST:ERR?\nVOLT 3\nsystem:error:next?\nSYST:ERR?\n")
    bench.advance(1)
    replies = b"".join(entry.data for entry in bench.log() if entry.kind == "out")
    assert [int(line.split(b",")[0]) for line in replies.splitlines()] == [-200, -200, 0]
    assert bench["it"].get("voltage1") == 0
