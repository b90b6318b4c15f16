"""The variables through which a COMMAND finds the bench's addresses, within the system's limits."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from sims.bench import Bench
from sims.bench.config import variable_name
from sims.bench.directory import directory_of
from sims.client import benches, children, redirection
from sims.files import registry
from virtual_bus.system.processes import argument_room

_LONGEST_VARIABLE = 128 << 10
"""Linux's MAX_ARG_STRLEN, which counts the name, the equals sign and the closing NUL."""
_POINTER = 8
"""The size of the pointer to each variable, which also counts against the system's limit."""

logger = logging.getLogger("otdp_sim")


@contextmanager
def environment(addresses: Mapping[str, Any]) -> Iterator[dict[str, str]]:
    """Yield the command's environment, with as many addresses as fit and the path of a file of them all."""
    line = json.dumps(addresses)
    with registry.kept(registry.ADDRESSES, f"{line}\n") as file:
        variables = os.environ | {
            "OTDP_SIM_JSON_FILE": str(file),
            "OTDP_SIM_CONTROL": addresses["control"],
            "OTDP_SIM_JSON": line,
        }
        # If a test has started this `otdp-sim`, the command must use our bench and not the test's benches.
        variables.pop(benches.VARIABLE, None)
        left_out = []
        if len(f"OTDP_SIM_JSON={line}\0") > _LONGEST_VARIABLE:
            del variables["OTDP_SIM_JSON"]
            left_out.append("OTDP_SIM_JSON")
        room = argument_room() // 2 - _size(variables)  # Half is left for the command's own use.
        unnamed = []
        for device, endpoint in addresses["devices"].items():
            own = {
                f"OTDP_SIM_{variable_name(device)}_{field.upper()}": str(value)
                for field, value in endpoint.items()
                if isinstance(value, str | int)
            }
            room -= _size(own)
            if room >= 0:
                variables |= own
                continue
            unnamed.append(device)
            for name in own:  # An inherited variable of this name would point to another bench's device.
                variables.pop(name, None)
        if unnamed:
            left_out.append(f"the variables of {len(unnamed)} devices, from {unnamed[0]} on")
        if left_out:
            logger.warning(
                "the environment has no room for %s; read the file that OTDP_SIM_JSON_FILE names",
                " or ".join(left_out),
            )
        yield variables


@contextmanager
def joined(
    bench: Bench, command: list[str], variables: dict[str, str], *, is_isolated: bool = False
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Yield the command and its variables, changed so that each Python process in it joins the bench.

    To join is to redirect the bench's `known_as` names, and to follow the clock `auto` if the bench has it.
    """
    directory = directory_of(bench.engine)
    directory.is_isolated = is_isolated
    # A bench with no `known_as` names usually needs no hook. But if this process has inherited an outer
    # bench's names, this bench is published too, so that `@otdp` finds it rather than the outer one.
    if not (directory.targets or bench.clock == "auto" or children.VARIABLE in variables):
        yield command, variables
        return
    with ExitStack() as stack:
        file = stack.enter_context(redirection.published(directory))
        needed = redirection.variables_for(directory, file, variables)
        if bench.clock == "auto":
            from sims.cli.clock_server import offered

            needed |= stack.enter_context(offered(bench.engine))
        yield children.hooked(command, needed[children.VARIABLE]), variables | needed


def _size(variables: Mapping[str, str]) -> int:
    return sum(len(os.fsencode(f"{name}={value}\0")) + _POINTER for name, value in variables.items())
