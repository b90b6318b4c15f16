"""Lists what a run of the cases leaves unchecked, so that a pass is not taken for more than it is."""

from collections.abc import Iterator

from sims.otdp.conformance import settings
from sims.otdp.conformance.actions import standard_name
from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.cases import UNSEEN_REJECTION
from sims.otdp.conformance.results import CaseResult
from sims.otdp.conformance.vectors import not_run

_UNCOMPARED = ("", "decode", "decode_annotated", "read_routes", "upload")
"""The actions whose results are never compared with the model. The empty name means any vendor's action."""


def unchecked(baseline: Baseline, results: list[CaseResult]) -> list[str]:
    lines = [*_values(baseline), *_datasets(baseline), *not_run(baseline.subject)]
    worked = {each.arguments["action_id"] for each in baseline.working if each.verb == "invoke"}
    if untried := sorted({*(baseline.subject.descriptor.actions or ())} - worked):
        lines.append(f"actions that worked with no input that we know: {', '.join(untried)}")
    if others := sorted(each for each in worked if standard_name(each) in _UNCOMPARED):
        lines.append(f"results that only the package's vectors check: {', '.join(others)}")
    if any(observation.act and observation.act.published for observation in baseline.observations.values()):
        lines.append(
            "metadata that no vector gives, such as calibration, trigger time and reference impedance"
        )
    if any(result.excuse == UNSEEN_REJECTION and not result.trials for result in results):
        lines.append(f"how a refusal is reported: {UNSEEN_REJECTION}")
    if skipped := sum(result.status == "not applicable" for result in results):
        lines.append(f"the cases that are not applicable: {skipped} of {len(results)}")
    if not any(result.name == "seeded sweep" for result in results):
        lines.append("random series of requests and faults, which --seeds tries")
    return [*lines, "anything in which the real device differs from its model"]


def _values(baseline: Baseline) -> Iterator[str]:
    subject = baseline.subject
    if names := [each.name for each in subject.descriptor.parameters if each.name not in subject.values]:
        yield f"parameters for which the model has no value of that name, type and unit: {', '.join(names)}"


def _datasets(baseline: Baseline) -> Iterator[str]:
    names: dict[str, dict[str, None]] = {}
    for request in baseline.working:
        act = baseline.observations[request].act
        source = request.arguments.get("action_id", request.verb)
        if act and act.settings:
            names.setdefault(source, {}).update(dict.fromkeys(settings.unchecked(act)))
        if act and act.published:
            from sims.otdp.conformance import samples  # It imports numpy, which is slow.

            names.setdefault(source, {}).update(dict.fromkeys(samples.unchecked(act)))
    for source, missing in names.items():
        if missing:
            yield f"what {source} reports, where the model tells no truth: {', '.join(missing)}"
