"""Starts the bench that a recording is verified against. Code that a recording names is never imported."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sims.bench import Bench
from sims.bench.config import BenchConfig, DeviceConfig, label_of
from sims.recordings.buses import followers_of
from sims.sources import find_loader
from virtual_bus.errors import BenchError, place, quote
from virtual_bus.proxy import proxy_for
from virtual_bus.recording import RecordedDevice, Recording

logger = logging.getLogger("otdp_sim")


def start_bench(
    recording: Recording, model: str | None, at: Mapping[str, str], record: Path | None, allow: Sequence[str]
) -> Bench:
    header, config = recording.header, BenchConfig([model] if model else [])
    with place(recording.path):
        devices = _real(recording, at) if at else _modelled(recording, config.devices)
        for name, device in devices.items():
            if name in header.devices and device.spec.is_can != (header.devices[name].link == "can"):
                raise BenchError(
                    f"{device.label} cannot stand in for {name}: one is on CAN and the other is not"
                )
            if name in header.devices and device.spec.has_link != header.devices[name].has_link:
                raise BenchError(f"{device.label} cannot stand in for {name}: only one of them is a plant")
        return Bench(
            devices=devices,
            clock="real" if at else "virtual",
            seed=config.seed if header.seed is None else header.seed,
            epoch=header.epoch or config.epoch,
            allow=[*config.allowed, *allow],
            record=record,
            _redirects=False,
        )


def _real(recording: Recording, at: Mapping[str, str]) -> dict[str, DeviceConfig]:
    """Return a proxy for each real device, whose URL `at` gives by its recorded name."""
    # Listing the control events reads the whole file, so any damage shows before an instrument is sent
    # anything.
    controls = [event for event in recording.events() if event.kind == "control" and event.device in at]
    if controls:
        logger.warning(
            "%s: recorded settings, faults and resets cannot be applied to a real device", recording.path
        )
    specs = {name: proxy_for(url) for name, url in at.items()}
    return {name: DeviceConfig(spec, label_of(spec), name, link="memory:") for name, spec in specs.items()}


def _modelled(recording: Recording, given: Mapping[str, DeviceConfig]) -> dict[str, DeviceConfig]:
    """Return a model for each recorded device: the one from `--model`, or else the recorded one."""
    recorded = recording.header.devices
    # If no name matches, a single given model may still stand in for a single recorded device.
    if given and not given.keys() & recorded.keys():
        is_plant = not next(iter(given.values())).spec.has_link
        alike = [name for name, device in recorded.items() if device.has_link != is_plant]
        if len(given) > 1 or len(alike) != 1:
            raise BenchError(
                f"its devices ({', '.join(recorded)}) are not those of --model ({', '.join(given)}); "
                "give a bench file that uses the recorded names"
            )
        given = dict(zip(alike, given.values(), strict=True))
    devices = {}
    followers = followers_of(recording.header)
    for name, device in recorded.items():
        with place(name):
            own = given.get(name) or _named_model(device, name, recording.path.parent)
            inherited = {key: found for key, found in device.options.items() if key not in own.options}
            if option := own.spec.code_in_options(inherited):
                raise BenchError(
                    f"its option {option} names code, and a recording is not trusted to name code; "
                    "give --model a bench file that has this option"
                )
        devices[name] = replace(
            own,
            # The devices of a CAN bus hear each other live. Any other device gets a link of its own, since
            # the recording has each request once for every device that heard it.
            link="memory:" if own.spec.has_link else None,
            bus=f"bus of {followers.get(name, name)}" if device.link == "can" else None,
            values=device.values | {**own.values},
            options=device.options | {**own.options},
            faults=device.faults or own.faults,
        )
    # The recorded devices come first, and in their order, which is the order in which they hear a frame.
    return devices | {name: device for name, device in given.items() if name not in devices}


def _named_model(device: RecordedDevice, name: str, folder: Path) -> DeviceConfig:
    if device.model is None:
        raise BenchError("it was a real device; name a model with --model, or its address with --at")
    if (loader := find_loader(device.model, folder)).runs_code:
        raise BenchError(
            f"its model {quote(device.model)} is neither built in nor a data file, and a recording is not "
            "trusted to name code; name it with --model"
        )
    return DeviceConfig(loader.spec(name), device.model, name, folder)
