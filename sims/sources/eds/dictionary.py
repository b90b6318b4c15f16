"""The object dictionary. Each of its entries is one of the device's values, in the raw units of the bus."""

from collections.abc import Iterable, Mapping
from typing import Any

from sims.sources.eds.aborts import Code, require
from sims.sources.eds.profile import APPLICATION, INVALID, CobId
from sims.sources.eds.sheet import Entry, Sheet
from virtual_bus.errors import BenchError
from virtual_bus.model.device import Device
from virtual_bus.model.values import Value


class ObjectValue(Value[Any]):
    def __init__(self, entry: Entry, name: str, node_id: int) -> None:
        super().__init__(
            entry.default + node_id if entry.adds_node_id else entry.default,
            minimum=entry.lowest,
            maximum=entry.highest,
            # A read-only application entry is taken to be a measurement, so no reset changes it.
            measured=entry.index in APPLICATION and not entry.is_writable,
            name=name,
        )
        self.entry = entry

    def check(self, found: Any) -> Any:
        level = super().check(found)
        try:
            return self.entry.type.parse(level) if isinstance(level, str) else level
        except ValueError as error:
            raise BenchError(str(error)) from None

    def nearest(self, sample: Any) -> Any:
        return self.check(sample) if isinstance(sample, str) else super().nearest(sample)

    def check_length(self, length: int) -> None:
        if size := self.entry.type.size:
            reason = f"the length of {self.name} is {size}, not {length}"
            require(length <= size, Code.DATA_TOO_LONG, reason)
            require(length >= size, Code.DATA_TOO_SHORT, reason)

    def level_of(self, data: bytes) -> Any:
        """The level that a client means by these bytes. If the entry cannot take it, raise `Abort`."""
        self.check_length(len(data))
        level = self.entry.type.decode(data)
        if self.numeric:
            # The limits are rounded to the entry's type. Otherwise 0.1, which is slightly larger as a REAL32,
            # would exceed a limit of 0.1.
            kind = self.entry.type
            lowest, highest = (kind.decode(kind.encode(limit)) for limit in (self.minimum, self.maximum))
            reason = f"{self.name} takes {self.minimum} to {self.maximum}, not {level}"
            require(level <= highest, Code.VALUE_TOO_HIGH, reason)
            require(level >= lowest, Code.VALUE_TOO_LOW, reason)
        return level


class Dictionary:
    """The entries of one node, by index and sub-index."""

    def __init__(self, sheet: Sheet, values: Iterable[ObjectValue], device: Device) -> None:
        self.sheet = sheet
        self._device = device
        self._objects: dict[int, dict[int, ObjectValue]] = {}
        for value in values:
            self._objects.setdefault(value.entry.index, {})[value.entry.subindex] = value

    def indexes(self, area: range) -> list[int]:
        return sorted(index for index in self._objects if index in area)

    def values(self, area: range) -> list[ObjectValue]:
        return [value for index in self.indexes(area) for value in self._objects[index].values()]

    def members(self, index: int) -> Mapping[int, ObjectValue]:
        return self._objects.get(index, {})

    def find(self, index: int, subindex: int) -> ObjectValue:
        require(index in self._objects, Code.NO_SUCH_OBJECT)
        require(subindex in self._objects[index], Code.NO_SUCH_SUBINDEX)
        return self._objects[index][subindex]

    def data(self, value: ObjectValue) -> bytes:
        return value.entry.type.encode(value.read(self._device))

    def number(self, index: int, subindex: int = 0, *, default: int = 0) -> int:
        """The level of a communication parameter, or `default` if the entry is missing or is no integer."""
        value = self.members(index).get(subindex)
        return max(value.read(self._device), 0) if value and value.type is int else default

    def numbers(self, index: int) -> dict[int, int]:
        """The levels of an array's members, without its count."""
        return {subindex: self.number(index, subindex) for subindex in self.members(index) if subindex}

    def cob_id(self, index: int, subindex: int = 0, *, default: int = INVALID) -> CobId:
        return CobId(self.number(index, subindex, default=default))

    def put(self, index: int, subindex: int, number: int) -> None:
        """Write a whole number, if the node has an entry that can hold it."""
        value = self.members(index).get(subindex)
        if value and value.type is int and number <= value.entry.type.highest:
            value.write(self._device, number)
