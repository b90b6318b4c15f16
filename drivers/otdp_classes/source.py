"""An instrument with an output to switch, which is never configured while that is on."""

from otdp_classes.datasets import publish, variable
from otdp_classes.scpi import Json, ScpiAdapter, Settings, number, rejected


class SourceAdapter(ScpiAdapter):
    def switch(self, channel: str) -> str:
        """The header that switches a channel."""
        return "OUTP"

    def settings(self, given: Json) -> Settings:
        raise NotImplementedError

    async def require_off(self, channel: str) -> None:
        header, _, channels = self.switch(channel).partition(" ")
        if await self.ask(f"{header}? {channels}".strip()) != ["0"]:
            raise rejected(f"{channel} is on; disable it first")

    async def configure(self, given: Json) -> Json:
        settings = self.settings(given)
        await self.require_off(given["channel"])
        return await self.apply(given, settings)

    async def output(self, given: Json) -> Json:
        channel, enabled = given["channel"], given["enabled"]
        if enabled:
            await self.confirm(channel)
        await self.set({self.switch(channel): enabled})
        return {"channel": channel, "enabled": enabled, "assurance": "readback"}

    async def measure_power(self, given: Json, direction: str, lists: dict[str, str]) -> Json:
        """`lists` holds what follows the queries of each channel."""
        variables = []
        for channel, where in lists.items():
            answers = await self.ask(*(f"MEAS:{node}?{where}" for node in ("VOLT", "CURR", "POW")))
            found = dict(zip(("voltage", "current", "power"), map(number, answers), strict=True))
            if found["voltage"] * found["current"] * found["power"] < 0:
                raise ValueError("the signs of the voltage, the current and the power disagree")
            variables += [
                variable(f"{channel}_{name}", name, channel, [each]) for name, each in found.items()
            ]
        return await publish(self, given, variables, context={"direction": direction})
