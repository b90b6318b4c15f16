"""Joins a Python program to the bench that has started it. `hook/sitecustomize.py` calls `start`."""

import os
from collections.abc import Mapping
from pathlib import Path

HOOK = Path(__file__).with_name("hook")
"""The folder whose `sitecustomize` calls `start`."""


def start() -> None:
    """Put in place what the environment asks for. It stays for as long as the process does."""


def with_hook(variables: Mapping[str, str]) -> dict[str, str]:
    """The variable that makes each Python call `start`, for a program whose environment is `variables`."""
    given = variables.get("PYTHONPATH")
    others = [entry for entry in given.split(os.pathsep) if entry != str(HOOK)] if given else []
    return {"PYTHONPATH": os.pathsep.join([str(HOOK), *others])}
