"""What can go wrong on a deck or in a worklist: a warning, or an error that refuses an operation."""

from typing import Literal, NamedTuple


class Hazard(NamedTuple):
    """Something that goes wrong on the deck. An `error` stops its operation, and a `warning` does not."""

    kind: str
    message: str
    severity: Literal["error", "warning"] = "error"
    well: str = ""
    """The address of the well or tip that the hazard concerns, if any."""

    def as_json(self) -> dict[str, str]:
        fields = {"kind": self.kind, "message": self.message, "severity": self.severity}
        if self.well:
            fields["well"] = self.well
        return fields


class Refused(Exception):
    """An operation cannot be done. `hazard` says why."""

    channel = 0
    """When several transfers are made at once, the index of the one that was refused."""

    def __init__(self, kind: str, message: str, well: str = "") -> None:
        super().__init__(message)
        self.hazard = Hazard(kind, message, "error", well)
