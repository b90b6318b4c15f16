"""Records the data and settings that a driver reports, and the model's own, so that they can be compared."""

from otdp_host import Driver, Result
from otdp_host.envelopes import Invoked, Manifest
from sims.otdp.conformance.actions import CONFIGURES, action_name
from sims.otdp.conformance.settings import claims
from sims.otdp.conformance.trace import Act, Trace

_MEASURING = ("measure", "fetch", "telemetry")


def keep_published(trace: Trace, act: Act, driver: Driver, result: Result) -> None:
    (runner,) = trace.bench.engine.runners.values()
    if isinstance(result.data, Invoked) and action_name(act.step.request) in CONFIGURES:
        in_force = getattr(runner.device, "settings_in_force", None)
        act.settings = {channel: in_force(channel) if in_force else {} for channel, _ in claims(act)}
    elif isinstance(result.data, Manifest):
        act.captured = driver.artifacts.pop(result.data.artifact_id)
        if act.step.request.arguments.get("format") == "waveform_f64le":
            _keep_waveform(act, result.data)
    elif isinstance(result.data, Invoked) and action_name(act.step.request) in _MEASURING:
        dataset = driver.dataset(result)
        act.published = driver.arrays(result)
        act.channels = {variable.id: variable.channel_ids for variable in dataset.variables}
        act.is_partial = dataset.status != "complete"
    if act.published:
        act.sent_samples = dict(getattr(runner.device, "sent_samples", {}))
        act.sent_axes = dict(getattr(runner.device, "sent_axes", {}))


def _keep_waveform(act: Act, manifest: Manifest) -> None:
    import numpy as np  # It is slow to import, and most drivers have no captures.

    from otdp_host.datasets.arrays import Array

    samples = np.frombuffer(act.captured, "<f8")
    times = Array("time", "time", "s", np.arange(len(samples)) * (manifest.sample_interval_s or 0))
    act.published = {"capture": Array("capture", "", manifest.unit or "", samples, (times,))}
    act.channels = {"capture": ()}
