"""Joins a Python program to the bench that has started it. `hook/sitecustomize.py` calls `start`."""

import os
from contextlib import ExitStack

from sims.client import redirection

_FOR_GOOD = ExitStack()
"""This stack is never closed, so that the program's exit handlers are redirected too."""


def start() -> None:
    """Put in place what the environment asks for. It stays for as long as the process does."""
    if "OTDP_SIM_CLOCK" in os.environ:
        from sims.client.clock.channel import follow_the_command_clock

        # The clock's patches go in first. The redirection then wraps them, so the clock sees each address
        # after it has been redirected.
        follow_the_command_clock()
    for bench in redirection.inherited():
        redirection.install(_FOR_GOOD, bench)
