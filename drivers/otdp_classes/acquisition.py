"""Arming, triggering, fetching and aborting, for any instrument that acquires."""

import asyncio
from typing import ClassVar

from otdp_classes.datasets import publish
from otdp_classes.scpi import Failure, Json, ScpiAdapter, Settings, channel_number, rejected

_LONGEST_POLL_S = 0.25
"""The pause between two queries of the acquisition's state doubles until it reaches this."""
_LONGEST_DURATION_MS = 2**53
"""A longer max_duration_ms is cut to this, so that it fits in a float."""
_STATES = ("IDLE", "ARMED", "RUNNING", "COMPLETE", "ABORTED")


class AcquisitionAdapter(ScpiAdapter):
    """The base of an adapter that acquires. A subclass defines `sweep_settings` and `read_out`."""

    START: ClassVar[tuple[str, ...]] = ("INIT",)
    """The commands that arm the instrument."""
    SAFE_STATE: ClassVar[Settings] = {}
    """The settings that switch the instrument's output off after an acquisition, if it has an output."""
    SOURCES: ClassVar = {"immediate": "IMM", "software": "BUS", "edge": "EDGE"}
    """The instrument's trigger source for each of OTDP's kinds of trigger."""

    configuration: Json
    acquisition_id: str | None = None
    """The ID of the acquisition that the instrument holds. It holds only one."""

    def sweep_settings(self, given: Json) -> Settings:
        """The settings that carry out the input of `configure`."""
        raise NotImplementedError

    async def read_out(self) -> Json:
        """Read the acquired data, and return the manifest's `kind`, `axes`, `variables` and other fields."""
        raise NotImplementedError

    async def configure(self, given: Json) -> Json:
        self.acquisition_id = None
        result = await self.apply(given, {"ABOR": None, "FORM ASC": None, **self.sweep_settings(given)})
        self.configuration = given
        return result

    async def arm(self, given: Json) -> Json:
        await self.confirm(self.configuration.get("channel", ""))
        self.acquisition_id = given["acquisition_id"]
        self._started_at = self.services.utc_now()
        self._deadline = (
            self.services.monotonic() + min(given["max_duration_ms"], _LONGEST_DURATION_MS) / 1000
        )
        return await self._progress(given, ("ARMED", "RUNNING", "COMPLETE"), "ABOR", *self.START)

    async def trigger(self, given: Json) -> Json:
        return await self._progress(given, ("RUNNING", "COMPLETE"), "*TRG")

    async def abort(self, given: Json) -> Json:
        await self._progress(given, ("IDLE", "COMPLETE", "ABORTED"), "ABOR")
        await self._make_safe()
        return {"acquisition_id": given["acquisition_id"], "state": "aborted"}

    async def fetch(self, given: Json) -> Json:
        """Wait for the acquisition to end, and publish its data.

        The settings are read back after the data, so that data taken with changed settings is refused.
        """
        pause_s = 0.001
        while (state := await self._state()) in ("ARMED", "RUNNING"):
            if self.services.monotonic() > self._deadline:
                await self.abort(given)
                raise Failure("TIMEOUT", "the acquisition outlasted its max_duration_ms, and was aborted")
            pause_s = min(2 * pause_s, _LONGEST_POLL_S)
            self.require_time(pause_s)
            await asyncio.sleep(pause_s)
        await self._make_safe()
        if state != "COMPLETE" and not (state == "ABORTED" and given["allow_partial"]):
            raise rejected(f"the acquisition is {state.lower()}")
        fields = await self.read_out()
        wanted = self.configuration
        await self.confirm(wanted.get("channel", ""))
        points = wanted.get("sample_count") or wanted["points"]
        count = len(points) if isinstance(points, list) else points  # An SMU's sweep lists its points.
        if state == "ABORTED":
            fields |= {"status": "partial", "status_reason": "the acquisition was aborted"}
        elif any(axis["length"] != count for axis in fields["axes"]):
            raise ValueError("the transfer was cut short")
        return await self.publish(given, fields)

    async def publish(self, given: Json, fields: Json) -> Json:
        """Publish a dataset of `fields`, adding this acquisition's configuration, start time and trigger."""
        wanted = self.configuration
        fields["context"] = {"configuration": wanted} | fields.get("context", {})
        trigger = {"source": wanted["trigger"]["kind"], "time_relative_s": 0}
        names = given | {"configuration_id": wanted["configuration_id"]}
        return await publish(self, names, started_at=self._started_at, trigger=trigger, **fields)

    async def _make_safe(self) -> None:
        if self.SAFE_STATE:
            await self.set(self.SAFE_STATE)

    async def _state(self, *commands: str) -> str:
        """Send the commands, and return the acquisition's state after them."""
        (state,) = await self.ask(*commands, "ACQ:STAT?")
        if state not in _STATES:
            raise ValueError("the state of the acquisition is not one that we know")
        return state

    async def _progress(self, given: Json, expected: tuple[str, ...], *commands: str) -> Json:
        """Send the commands, and raise Failure unless they leave the acquisition in an `expected` state."""
        if (state := await self._state(*commands)) not in expected:
            raise rejected(f"the acquisition is {state.lower()}")
        return {"acquisition_id": given["acquisition_id"], "state": state.lower()}


def edge_settings(trigger: Json) -> Settings:
    """The level and the slope of an edge trigger. Other triggers have neither."""
    if trigger["kind"] != "edge":
        return {}
    return {"TRIG:LEV": trigger["level_v"], "TRIG:SLOP": "POS" if trigger["slope"] == "rising" else "NEG"}


def sampler_settings(given: Json) -> Settings:
    """The settings that the DAQ and the logic analyser share: channels, sampling and trigger."""
    trigger = given["trigger"]
    return {
        "ROUT:SCAN": f"(@{','.join(channel_number(each['channel']) for each in given['channels'])})",
        "SAMP:RATE": given["sample_rate_hz"],
        "SAMP:COUN": given["sample_count"],
        "SAMP:COUN:PRET": 0,
        "TRIG:SOUR": AcquisitionAdapter.SOURCES[trigger["kind"]],
        "TRIG:CHAN": int(channel_number(trigger.get("source_channel", "ch1"))),
        **edge_settings(trigger),
    }
