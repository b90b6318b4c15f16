"""Runs programs with hard-coded names in a network of their own, from which nothing leads out."""

import os
import subprocess
import sys
import textwrap

import pytest

from tests.clients import OTDP_SIM, PATIENCE

_ISOLATED = """
import os, sys
from virtual_bus.errors import BenchError
from virtual_bus.system.namespace import isolate
try:
    isolate()
except BenchError:
    sys.exit(77)
os.execv(sys.argv[1], sys.argv[1:])
"""


def isolated(*command, **variables):
    result = subprocess.run(
        [sys.executable, "-c", _ISOLATED, *map(str, command)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=4 * PATIENCE,
    )
    if result.returncode == 77:
        pytest.skip("there are no user namespaces here")
    return result


def python(source, *options):
    return ["--", sys.executable, *options, "-c", textwrap.dedent(source)]


def run(*arguments, **variables):
    return isolated(*OTDP_SIM, "run", *arguments, **variables)


def output_of(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()
