"""A row of the table."""

from typing import NamedTuple


class Row(NamedTuple):
    work: str
    measured: str
    target: str
    met: bool

    def __str__(self) -> str:
        return f"| {self.work} | {self.measured} | {self.target} | {'met' if self.met else '**missed**'} |"


HEADER = "| Work | Measured | Target | |\n|---|---|---|---|"
