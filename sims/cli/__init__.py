"""The `otdp-sim` command. Each subcommand is a thin layer over the library, and is imported on demand."""

import io
import logging
import pkgutil
import sys

import click

from sims.cli.terminal import WARNINGS
from virtual_bus.system import WINDOWS

COMMANDS = {
    "up": "sims.cli.serve:up",
    "down": "sims.cli.control:down",
    "run": "sims.cli.serve:run",
    "sweep": "sims.cli.sweep:sweep",
    "status": "sims.cli.control:status",
    "log": "sims.cli.control:log",
    "get": "sims.cli.control:get",
    "set": "sims.cli.control:set_value",
    "fault": "sims.cli.control:fault",
    "advance": "sims.cli.control:advance",
    "reset": "sims.cli.control:reset",
    "models": "sims.cli.models:models",
    "check": "sims.cli.check:check",
    "call": "sims.cli.call:call",
    "record": "sims.cli.record:record",
    "replay": "sims.cli.record:replay",
    "convert": "sims.cli.record:convert",
    "learn": "sims.cli.learn:learn",
    "verify": "sims.cli.verify:verify",
    "conform": "sims.cli.conform:conform",
    "pipette": "sims.cli.pipette:pipette",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(COMMANDS[cmd_name]) if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="otdp-sim")
def main() -> None:
    """Simulated bench devices on real wires, so that drivers run unmodified.

    Exit status: 0 good; 1 the thing under test failed; 2 bad usage, an unreadable file or a failed start.
    """
    for stream in (sys.stdout, sys.stderr):  # On Windows, a pipe's own encoding lacks most characters.
        if isinstance(stream, io.TextIOWrapper) and WINDOWS:
            stream.reconfigure(encoding="utf-8")
    logging.getLogger("otdp_sim").addHandler(WARNINGS)
