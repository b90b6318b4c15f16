"""Checks that the configuration which an action reports is the one that the model has."""

import math
from collections.abc import Iterator
from typing import Any

from sims.otdp.conformance.trace import Act
from virtual_bus.errors import quote

Json = dict[str, Any]

_TOLERANCE = 1e-3


def claims(act: Act) -> Iterator[tuple[str, Json]]:
    """Each channel in a result's effective configuration, with the settings that are claimed for it."""
    assert act.result
    claimed = act.result.data.result["effective_configuration"]
    shared = {key: each for key, each in claimed.items() if key != "channels"}
    for own in claimed.get("channels", [{}]):
        settings = shared | own
        if "nplc" in (aperture := settings.get("aperture", {})):
            seconds = aperture["nplc"] / aperture["line_frequency_hz"]
            settings["aperture"] = aperture | {"seconds": seconds}
        yield settings.pop("channel", ""), settings


def difference(act: Act) -> str | None:
    """Say which claimed setting the model does not have, or return None."""
    for channel, settings in claims(act):
        for field, actual in act.settings[channel].items():
            if field in settings and not _agree(settings[field], actual):
                where = f" for {channel}" if channel else ""
                return (
                    f"it claims {field} {quote(settings[field])}{where}, but the device has {quote(actual)}"
                )
    return None


def unchecked(act: Act) -> Iterator[str]:
    """Name each claimed setting for which the model supplies no value to compare."""
    for channel, settings in claims(act):
        known = {"configuration_id", *act.settings.get(channel, ())}
        yield from (field for field in settings if field not in known)


def _agree(claimed: Any, actual: Any) -> bool:
    """Whether two settings agree. A key that only one of two objects has is passed over."""
    if isinstance(claimed, dict) and isinstance(actual, dict):
        return all(_agree(claimed[key], actual[key]) for key in claimed.keys() & actual.keys())
    if {type(claimed), type(actual)} <= {int, float}:
        return math.isclose(claimed, actual, rel_tol=_TOLERANCE, abs_tol=1e-12)
    return bool(claimed == actual)
