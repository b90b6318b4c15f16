"""Arming, triggering, fetching and aborting, for any instrument that acquires."""

import asyncio
from typing import Any, ClassVar

from otdp_classes.datasets import publish
from otdp_classes.scpi import Failure, Json, ScpiAdapter, Settings, rejected

LONGEST_POLL_S = 0.25
_STATES = ("IDLE", "ARMED", "RUNNING", "COMPLETE", "ABORTED")


class AcquisitionAdapter(ScpiAdapter):
    """A subclass gives `sweep_settings` and `read_out`."""

    START: ClassVar[tuple[str, ...]] = ("INIT",)
    SAFE_STATE: ClassVar[Settings] = {}
    """What must hold once an acquisition is over, if it has an output."""
    SOURCES: ClassVar = {"immediate": "IMM", "software": "BUS", "edge": "EDGE"}

    configuration: Json
    acquisition_id: str | None = None
    """The one acquisition that the instrument holds."""

    def sweep_settings(self, given: Json) -> Settings:
        raise NotImplementedError

    async def read_out(self) -> Json:
        """The manifest's `kind`, `axes` and `variables`, and any other field."""
        raise NotImplementedError

    async def configure(self, given: Json) -> Json:
        self.acquisition_id = None
        result = await self.apply(given, {"ABOR": None, "FORM ASC": None, **self.sweep_settings(given)})
        self.configuration = given
        return result

    async def arm(self, given: Json) -> Json:
        await self.confirm(self.configuration.get("channel", ""))
        self.acquisition_id, self._started_at = given["acquisition_id"], self.services.utc_now()
        self._deadline = self.services.monotonic() + min(given["max_duration_ms"], 2**53) / 1000
        return await self._progress(given, ("ARMED", "RUNNING", "COMPLETE"), "ABOR", *self.START)

    async def trigger(self, given: Json) -> Json:
        return await self._progress(given, ("RUNNING", "COMPLETE"), "*TRG")

    async def abort(self, given: Json) -> Json:
        await self._progress(given, ("IDLE", "COMPLETE", "ABORTED"), "ABOR")
        await self._make_safe()
        return {"acquisition_id": given["acquisition_id"], "state": "aborted"}

    async def fetch(self, given: Json) -> Json:
        pause_s = 0.001
        while (state := await self._state()) in ("ARMED", "RUNNING"):
            if self.services.monotonic() > self._deadline:
                await self.abort(given)
                raise Failure("TIMEOUT", "the acquisition outlasted its max_duration_ms, and was aborted")
            self.require_time(pause_s := min(2 * pause_s, LONGEST_POLL_S))
            await asyncio.sleep(pause_s)
        await self._make_safe()
        if state != "COMPLETE" and not (state == "ABORTED" and given["allow_partial"]):
            raise rejected(f"the acquisition is {state.lower()}")
        fields, wanted = await self.read_out(), self.configuration
        await self.confirm(wanted.get("channel", ""))
        count: Any = wanted.get("sample_count") or wanted["points"]
        if state == "ABORTED":
            fields |= {"status": "partial", "status_reason": "the acquisition was aborted"}
        elif any(
            each["length"] != (len(count) if isinstance(count, list) else count) for each in fields["axes"]
        ):
            raise ValueError("the transfer was cut short")
        return await self.publish(given, fields)

    async def publish(self, given: Json, fields: Json) -> Json:
        wanted = self.configuration
        fields["context"] = {"configuration": wanted} | fields.get("context", {})
        trigger = {"source": wanted["trigger"]["kind"], "time_relative_s": 0}
        names = given | {"configuration_id": wanted["configuration_id"]}
        return await publish(self, names, started_at=self._started_at, trigger=trigger, **fields)

    async def _make_safe(self) -> None:
        if self.SAFE_STATE:
            await self.set(self.SAFE_STATE)

    async def _state(self, *commands: str) -> str:
        (state,) = await self.ask(*commands, "ACQ:STAT?")
        if state not in _STATES:
            raise ValueError("the state of the acquisition is not one that we know")
        return state

    async def _progress(self, given: Json, expected: tuple[str, ...], *commands: str) -> Json:
        if (state := await self._state(*commands)) not in expected:
            raise rejected(f"the acquisition is {state.lower()}")
        return {"acquisition_id": given["acquisition_id"], "state": state.lower()}


def edge_settings(trigger: Json) -> Settings:
    if trigger["kind"] != "edge":
        return {}
    return {"TRIG:LEV": trigger["level_v"], "TRIG:SLOP": "POS" if trigger["slope"] == "rising" else "NEG"}


def sampler_settings(given: Json) -> Settings:
    """What a DAQ and a logic analyser share."""
    trigger = given["trigger"]
    return {
        "ROUT:SCAN": f"(@{','.join(each['channel'][2:] for each in given['channels'])})",
        "SAMP:RATE": given["sample_rate_hz"],
        "SAMP:COUN": given["sample_count"],
        "SAMP:COUN:PRET": 0,
        "TRIG:SOUR": AcquisitionAdapter.SOURCES[trigger["kind"]],
        "TRIG:CHAN": int(trigger.get("source_channel", "ch1")[2:]),
        **edge_settings(trigger),
    }
