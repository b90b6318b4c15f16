"""Describes a running bench to the redirection in `sims.client`."""

import os

from sims.bench.engine import Engine
from sims.bench.verdict import Allowance
from sims.client.directory import ACTIVE, Directory


def directory_of(engine: Engine) -> Directory:
    devices = {name: endpoint.as_json() for name, endpoint in engine.endpoints.items()}
    # Once a bench is in force, PYVISA_LIBRARY may no longer hold the user's own value.
    visa_library = ACTIVE[0].visa_library if ACTIVE else os.environ.get("PYVISA_LIBRARY")
    return Directory(devices, Allowance.HARDWARE in engine.config.allowed, visa_library)
