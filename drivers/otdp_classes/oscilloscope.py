"""The adapter of `oscilloscope`."""

from typing import Any, ClassVar

from otdp_classes.acquisition import AcquisitionAdapter, edge_settings
from otdp_classes.datasets import axis, variable
from otdp_classes.scpi import Json, Settings, block, channel_number, numbers

_COUPLINGS = {"ac": "AC", "dc": "DC", "ground": "GND"}
_LAST_CODE = 126.9 / 199
"""The distance from mid-scale, as a fraction of the range, at which the 8-bit converter's scale ends.

A sample that is at least this far out may have been clipped, so it is reported as missing. The last code
is 127 of the range's 199 steps from mid-scale, and a tenth of a step allows for rounding in the reply.
"""


class Adapter(AcquisitionAdapter):
    START: ClassVar = ("SING",)

    def sweep_settings(self, given: Json) -> Settings:
        trigger = given["trigger"]
        window_s = given["sample_count"] / given["sample_rate_hz"]
        settings: dict[str, Any] = {f"CHAN{number}:DISP": False for number in range(1, 5)}
        for each in given["channels"]:
            node = f"CHAN{channel_number(each['channel'])}"
            settings |= {
                f"{node}:DISP": True,
                f"{node}:INV": False,
                f"{node}:PROB": each["probe_ratio"],
                f"{node}:RANG": each["range_v"],
                f"{node}:OFFS": each["offset_v"],
                f"{node}:COUP": _COUPLINGS[each["coupling"]],
            }
        averages = given.get("averaging_count", 1)
        if trigger["kind"] == "edge":
            trigger_source = f"CHAN{channel_number(trigger['source_channel'])}"
        else:
            trigger_source = self.SOURCES[trigger["kind"]]
        return settings | {
            # Select the last channel given. That is not read back, since `read_out` changes the selection.
            f"WAV:SOUR {node}": None,
            "WAV:FORM": "ASC",
            "WAV:POIN:MODE": "RAW",
            "WAV:POIN": given["sample_count"],
            "TIM:REF": "CENT",
            "TIM:RANG": window_s,
            "TIM:POS": (0.5 - given["pretrigger_fraction"]) * window_s,
            "ACQ:TYPE": "AVER" if averages > 1 else "NORM",
            "ACQ:COUN": max(averages, 2),
            "TRIG:SOUR": trigger_source,
            "TRIG:SWE": "NORM",
            "STOP": None,  # Only a stopped oscilloscope offers its whole memory.
            **edge_settings(trigger),
        }

    async def read_out(self) -> Json:
        axes: dict[tuple[float, float], Json] = {}
        variables = []
        for each in self.configuration["channels"]:
            channel = each["channel"]
            preamble, data = await self.ask(
                f"WAV:SOUR CHAN{channel_number(channel)}", "WAV:PRE?", "WAV:DATA?"
            )
            _, _, count, _, step_s, origin_s, _, _, _, _ = numbers(preamble)
            volts = numbers(block(data))
            if count != len(volts) or None in (step_s, origin_s, *volts):
                raise ValueError("the transfer was cut short")
            # Channels share an axis only if they were sampled at the same times.
            times = axis("time", len(volts), origin_s, step_s, f"time_{channel}" if axes else "time")
            name = axes.setdefault((origin_s, step_s), times)["id"]
            volts = [v if abs(v - each["offset_v"]) < _LAST_CODE * each["range_v"] else None for v in volts]
            variables.append(variable(channel, "voltage", channel, volts, name, "clipped"))
        return {"kind": "waveform", "axes": [*axes.values()], "variables": variables}
