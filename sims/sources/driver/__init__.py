"""The loader for `driver:MODULE:Class`: a device made from a PyMeasure or QCoDeS driver.

The driver's code runs only in a confined child process, which calls each of its properties or parameters on
a wire with nothing behind it (`study.py`). The result is a table of plain data, which the device follows.
"""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sims.sources.base import Loader, Marks
from virtual_bus.errors import BenchError, place, quote, unknown
from virtual_bus.model.spec import DeviceSpec

if TYPE_CHECKING:
    from sims.sources.driver.table import Request, Table

_PATIENCE_S = 120
_BUS = "vxi11://127.0.0.1:0/inst0"
_ARGUMENTS_HELP = "A table of the keyword arguments that the program gives to the driver's constructor."
_FUNCTION_HELP = 'What a query such as READ? measures until the program chooses, such as "voltage".'

STUDIED: "dict[str, Table | str]" = {}
"""The result of each study so far, by its request's `repr`, so that a test suite runs each study once."""


class Driver(Loader):
    kind = "a driver"
    marks = Marks(name="driver:.+:.+")
    runs_code = True

    def specs(self) -> list[DeviceSpec]:
        from sims.devices.memory import REPLIES_HELP
        from sims.sources.driver.device import DriverDevice

        bare = replace(
            DriverDevice.device_spec(),
            name=self.source.rpartition(":")[2].lower(),
            link=_BUS,
            configure=self._configure,
            further_options={
                "arguments": _ARGUMENTS_HELP,
                "function": _FUNCTION_HELP,
                "replies": REPLIES_HELP,
            },
            takes_any_value=False,
        )
        result = _study(self.request({}, {}))
        # A constructor that fails now may succeed with the options, which come later.
        if isinstance(result, str) and result.startswith("its constructor failed"):
            return [bare]
        return [self._configure(bare, {}, self.folder)]

    def request(self, arguments: dict[str, Any], replies: dict[str, str]) -> "Request":
        from sims.sources.driver.table import Request

        module, _, name = self.source.partition(":")[2].rpartition(":")
        return Request(module, name, str(self.folder.resolve()), arguments, replies)

    def _configure(self, spec: DeviceSpec, options: dict[str, Any], folder: Path) -> DeviceSpec:
        from sims.devices.memory import take_replies
        from sims.sources.driver.device import values_of

        arguments, replies = options.pop("arguments", {}), take_replies(options)
        if not isinstance(arguments, dict):
            raise BenchError(f"arguments: expected a table, found {quote(arguments)}")
        table = _study(self.request(arguments, replies))
        if isinstance(table, str):
            with place(self.source):
                raise BenchError(table)
        values = values_of(table)
        spec = replace(spec, values={}, link=_link_for(table))
        function = _first_function(options.pop("function", None), table)
        return spec.with_values(values).with_arguments(table, values, replies, function)


def _first_function(name: object, table: "Table") -> str:
    """The measuring function for the option `function`, which is the name of a measurement."""
    from sims.sources.driver.functions import function_of

    if name is None:
        return ""
    measurements = [entry.name for entry in table.entries if not entry.writing]
    if name not in measurements:
        with place("function"):
            raise unknown("measurement", str(name), measurements)
    return function_of(str(name))


def _link_for(table: "Table") -> str:
    """A link on which the driver works with no further argument."""
    if "socket" in table.terminators and all(table.terminators["socket"]):
        return "tcp://127.0.0.1:0"
    if "lan" in table.terminators or "serial" not in table.terminators:
        return _BUS
    return "pty:" if sys.platform == "linux" else "rfc2217://127.0.0.1:0"


def _study(request: "Request") -> "Table | str":
    import pickle  # Every bench loads this module, and few need pickle.

    if repr(request) not in STUDIED:
        try:
            child = subprocess.run(
                [sys.executable, "-P", "-m", "sims.sources.driver.study"],
                input=pickle.dumps((sys.path, request)),
                capture_output=True,
                env=os.environ | {"OTDP_SIM_NAMES": ""},  # No open bench may redirect the study's own wire.
                timeout=_PATIENCE_S,
            )
        except subprocess.TimeoutExpired:
            return f"the driver did not return within {_PATIENCE_S} s"
        if child.returncode or not child.stdout:
            last_line = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            return f"the driver could not be studied: {last_line or f'exit status {child.returncode}'}"
        STUDIED[repr(request)] = pickle.loads(child.stdout)
    return STUDIED[repr(request)]
