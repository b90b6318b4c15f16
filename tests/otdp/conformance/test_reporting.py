"""What a report says: no false alarm on a talkative device, binary traffic, causes, and what it left out."""

import json

import pytest
from click.testing import CliRunner

from sims.cli.conform import conform
from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.cases import CASES
from sims.otdp.conformance.runner import NotApplicable, Trial, run_case
from sims.otdp.conformance.script import Step
from sims.otdp.conformance.subject import Subject
from tests.otdp.conformance.adapters import chatty, flow
from tests.otdp.conformance.subjects import as_adapter, baseline_of, package, saved


def talkative(folder, max_age_ms=0):
    document = json.loads(package("flow", folder)[0].read_text())
    document["identity"] |= {"model": chatty.MODEL, "firmware_policy": "listed", "supported_firmware": ["1"]}
    document["parameters"][0]["read_policy"]["max_age_ms"] = max_age_ms
    for policy in document["operations"].values():
        policy["timeout_ms"] = 1000
    return Baseline(
        Subject.load(saved(as_adapter(document, chatty), folder), f"{chatty.__name__}:ChattyMeter")
    )


@pytest.mark.parametrize("max_age_ms", [0, 1000])
def test_late_telemetry_that_looks_like_a_reply_is_only_a_warning(tmp_path, max_age_ms):
    result = run_case("", CASES["stale data"], talkative(tmp_path, max_age_ms))
    assert (result.status, list(result.warnings)) == ("passed", ["late-reply"]), result.reason


def test_an_adapter_may_refuse_an_edited_descriptor(tmp_path):
    baseline = talkative(tmp_path)
    assert baseline.identity.source == "device"
    result = run_case("", CASES["identity mismatch"], baseline)
    assert result.status == "not applicable"
    assert "refuses an edited descriptor" in result.reason


def test_the_reason_of_a_discarded_trial_outlasts_that_of_its_case(tmp_path):
    def discard(trace):
        raise NotApplicable("the trial showed nothing")

    def case(baseline):
        yield Trial([Step(baseline.working[0])], discard)
        raise NotApplicable("there is no trial")

    assert run_case("", case, baseline_of("flow", tmp_path)).reason == "the trial showed nothing"


def test_binary_traffic_is_shown_in_hexadecimal(tmp_path):
    baseline = baseline_of("flow", tmp_path, " or checksum != sum(body) % 256", "")
    traffic = run_case("", CASES["malformed response"], baseline).failures["bad-reply"].traffic
    assert any(line.endswith("<-  aa 01 01 01") for line in traffic)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import no_such_library", ["adapter.py:1", "it imports no_such_library, which is missing"]),
        ("def (", ["SyntaxError", "line 1", "this is Python 3."]),
        (
            "try:\n    1 / 0\nexcept Exception as error:\n    raise ImportError('no backend') from error",
            ["ImportError: no backend", "caused by ZeroDivisionError", "adapter.py:2"],
        ),
        ("def create_plugin():\n    raise OSError('no licence file')", ["OSError: no licence file"]),
    ],
)
def test_an_adapter_that_cannot_be_loaded_gives_the_cause(tmp_path, source, expected):
    descriptor, model = package("flow", tmp_path)
    module = f"{tmp_path.name}_adapter"
    (tmp_path / f"{module}.py").write_text(source)
    descriptor.write_text(descriptor.read_text().replace(flow.__name__, module))
    result = CliRunner().invoke(conform, [str(descriptor), "--model", model])
    assert result.exit_code == 2
    assert [each for each in expected if each not in result.output] == [], result.output
    assert "is its package installed" not in result.output


def test_the_report_ends_with_what_was_not_checked(tmp_path):
    descriptor, model = package("flow", tmp_path)
    descriptor.write_text(descriptor.read_text().replace('"L/min"', '"L/s"'))
    arguments = [str(descriptor), "--model", model]
    listed = json.loads(CliRunner().invoke(conform, [*arguments, "--json"]).stdout)["not_checked"]
    assert listed[0] == "parameters for which the model has no value of that name, type and unit: flow"
    ending = "".join(f"- {line}\n" for line in listed)
    assert CliRunner().invoke(conform, arguments).stdout.endswith(f"Not checked:\n{ending}")
