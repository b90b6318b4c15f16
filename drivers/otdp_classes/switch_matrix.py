"""The adapter of `switch-matrix`. It uses the first card, whose relays join six rows to eight columns."""

import re

from otdp_classes.scpi import Json, ScpiAdapter, invalid, rejected

_ENDS = {
    100 + 8 * row + column + 1: (f"r{row + 1}", f"c{column + 1}") for row in range(6) for column in range(8)
}
_RELAYS = {frozenset(ends): relay for relay, ends in _ENDS.items()}


class Adapter(ScpiAdapter):
    async def route(self, given: Json) -> Json:
        paths = [frozenset(connection.values()) for connection in given["connections"]]
        if not all(path in _RELAYS for path in paths):
            raise invalid("a connection joins a row to a column")
        wanted, closed = {_RELAYS[path] for path in paths}, await self._closed()
        await self._move("OPEN", closed - wanted, closed & wanted)
        await self._move("MULT:CLOS", wanted - closed, wanted)
        return {"configuration_id": given["configuration_id"], "effective_configuration": given}

    async def open_all(self, given: Json) -> Json:
        if closed := await self._closed("ROUT:OPEN:ALL"):
            raise rejected(f"the relays {sorted(closed)} are still closed")
        return {"connections": [], "assurance": "readback"}

    async def read_routes(self, given: Json) -> Json:
        ends = [_ENDS[relay] for relay in sorted(await self._closed())]
        return {"connections": [{"from": row, "to": column} for row, column in ends], "assurance": "readback"}

    async def _move(self, node: str, relays: set[int], expected: set[int]) -> None:
        command = f"ROUT:{node} (@{','.join(map(str, sorted(relays)))})"
        if relays and (closed := await self._closed(command)) != expected:
            raise rejected(f"the closed relays are {sorted(closed)}, not {sorted(expected)}")

    async def _closed(self, *commands: str) -> set[int]:
        (answer,) = await self.ask(*commands, "ROUT:CLOS?")
        if not re.fullmatch(r"\(@(\d{3}(,\d{3})*)?\)", answer):
            raise ValueError("the answer is no list of relays")
        return {*map(int, re.findall(r"\d+", answer))} & _ENDS.keys()
