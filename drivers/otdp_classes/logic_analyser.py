"""The adapter of `logic-analyser`."""

import re
from typing import Any

from otdp_classes.acquisition import AcquisitionAdapter, sampler_settings
from otdp_classes.datasets import axis, variable
from otdp_classes.scpi import Json, Settings, block, invalid, number

_ARGUMENTS = {
    "uart": (("rx",), ("baud", "data_bits", "parity", "stop_bits")),
    "i2c": (("scl", "sda"), ()),
    "spi": (("clk", "cs", "mosi", "miso"), ("cpol", "cpha", "bit_order", "word_bits")),
}
_FRAME = re.compile(r',([^,]+),([^,]+),"((?:[0-9a-f]{2})*)",([a-z]+),(-1|\d+),([a-z]+)')
_COLUMNS = {"start_s": "float64", "end_s": "float64", "payload_hex": "string", "status": "string"}
_COLUMNS |= {"address": "uint64", "direction": "string"}


class Adapter(AcquisitionAdapter):
    def sweep_settings(self, given: Json) -> Settings:
        thresholds = {f"INP:THR (@{each['channel'][2:]})": each["threshold_v"] for each in given["channels"]}
        return {**sampler_settings(given), **thresholds}

    async def read_out(self) -> Json:
        channels = [each["channel"] for each in self.configuration["channels"]]
        rate, *answers = await self.ask("ACQ:SRAT?", *(f"FETC? {each[2:]}" for each in channels))
        lines = [block(answer).lower() for answer in answers]
        if not {*"".join(lines)} <= {*"01x"} or number(rate) <= 0:
            raise ValueError("the levels are not 0, 1 and X at some rate")
        variables = [
            variable(channel, "digital_level", channel, [*line], "time", dtype="logic")
            for channel, line in zip(channels, lines, strict=True)
        ]
        return {
            "kind": "digital_trace",
            "axes": [axis("time", len(lines[0]), 0, 1 / number(rate))],
            "variables": variables,
        }

    async def decode(self, given: Json) -> Json:
        if given["acquisition_id"] != self.acquisition_id:
            raise invalid("the analyser no longer holds this acquisition; decode before the next one")
        roles, names = _ARGUMENTS[given["protocol"]]
        channels = [given["line_map"][role] for role in roles]
        settings = [str(given["settings"][name]).removesuffix("_first") for name in names]
        arguments = ",".join([*(channel[2:] for channel in channels), *settings])
        (answer,) = await self.ask(f"DEC:{given['protocol'].upper()}? {arguments}")
        rows: list[tuple[Any, ...]] = [
            (number(start), number(end), payload, status, None if address == "-1" else address, direction)
            for start, end, payload, status, address, direction in _FRAME.findall(answer)
        ]
        if len(rows) != number(answer.partition(",")[0]):
            raise ValueError("the transfer was cut short")
        rows = rows or [(None,) * len(_COLUMNS)]  # An axis cannot be empty.
        variables = [
            variable(
                name, "time" if dtype == "float64" else name, "", [*column], "index", "absent", dtype=dtype
            )
            | {"channel_ids": channels}
            for (name, dtype), column in zip(_COLUMNS.items(), zip(*rows, strict=True), strict=True)
        ]
        context = {"decoder": f"otdp-sim {given['protocol']} 1.0", "settings": given["settings"]}
        fields = {"kind": "event_log", "axes": [axis("index", len(rows))], "variables": variables}
        return await self.publish(given, fields | {"context": context})
