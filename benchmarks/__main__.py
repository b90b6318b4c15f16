"""Prints the table in docs/performance.md."""

import os
import platform
import re
from pathlib import Path

import click

from benchmarks import (
    auto,
    blocks,
    costs,
    dbc,
    drivers,
    fault_sweep,
    pipetting,
    plants,
    recordings,
    scaling,
    sources,
    suite,
    sweep,
    timing,
    wire,
)
from benchmarks.rows import HEADER

PARTS = {
    "auto": auto,
    "suite": suite,
    "plants": plants,
    "fault-sweep": fault_sweep,
    "drivers": drivers,
    "wire": wire,
    "blocks": blocks,
    "sources": sources,
    "timing": timing,
    "dbc": dbc,
    "costs": costs,
    "recordings": recordings,
    "sweep": sweep,
    "pipetting": pipetting,
    "scaling": scaling,
}


@click.command()
@click.option(
    "--peers", required=True, type=Path, help="The folder with the programs of sinstruments and lewis."
)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(peers: Path, parts: tuple[str, ...]) -> None:
    """Measure all parts, or those named. All take a quarter of an hour on an idle machine."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    print(
        f"{processor}, {len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}\n\n{HEADER}"
    )
    for part in parts or PARTS:
        for row in PARTS[part].measure(peers):
            print(row, flush=True)


if __name__ == "__main__":
    main()
