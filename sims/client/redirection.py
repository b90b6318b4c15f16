"""Redirects a bench's `known_as` names to its devices, in this process and in child processes.

Each library has a module here with a function `install`, which runs when the program imports the library.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from sims.client import children, hosts
from sims.client.directory import ACTIVE, Directory
from sims.client.patching import set_variables, when_imported
from sims.files import registry
from virtual_bus.names import CanName, SerialName, SocketName

_LIBRARIES: list[tuple[Callable[[Directory], object], str, str]] = [
    (lambda bench: bench.of_kind(SerialName), "serial", "sims.client.pyserial"),
    (lambda bench: bench.of_kind(SerialName), "os", "sims.client.port_files"),
    (lambda bench: bench.of_kind(SocketName) or bench.visa_hosts, "socket", "sims.client.sockets"),
    (lambda bench: bench.of_kind(CanName), "socket", "sims.client.can_sockets"),
    (lambda bench: bench.of_kind(CanName), "can", "sims.client.python_can"),
]
"""The names of a bench that a library could open, the library, and our module for that library."""
_BOUND_TO: dict[str, ModuleType] = {}
"""For each of our modules, the copy of its library that it has imported."""
_PATCHES: dict[Directory, ExitStack] = {}
"""What undoes each bench's patches, oldest first. A bench stays here until all later ones have ended too."""


def redirect(undo: ExitStack, bench: Directory) -> None:
    """Lead the bench's names to its devices until `undo` closes, here and in the processes that we start."""
    undo.callback(_end, bench)
    patches = install(bench)
    if bench.targets:
        file = patches.enter_context(published(bench))
        set_variables(patches, variables_for(bench, file, os.environ))


def install(bench: Directory) -> ExitStack:
    """Lead the bench's names to its devices in this process. Return the stack that undoes the patches."""
    earlier = list(_PATCHES)
    patches = _PATCHES[bench] = ExitStack()
    ACTIVE.append(bench)
    # One patch serves all the benches in `ACTIVE`, so only the first bench that needs it installs it.
    for names_of, library, module in _LIBRARIES:
        if names_of(bench) and not any(map(names_of, earlier)):
            _install_on_import(patches, library, module)
    if bench.visa_names:
        _install_on_import(patches, "pyvisa", "sims.client.visa", bench)
    if bench.targets and not any(other.targets for other in earlier):
        children.install(patches)
    return patches


def _end(bench: Directory) -> None:
    """Forget the bench's names, and undo the patches that no later bench can be relying on."""
    ACTIVE.remove(bench)
    while _PATCHES and next(reversed(_PATCHES)) not in ACTIVE:
        _, newest = _PATCHES.popitem()
        newest.close()


def _install_on_import(undo: ExitStack, library: str, module: str, *arguments: Any) -> None:
    def install_in(copy: ModuleType) -> None:
        # The library has been imported afresh. Our module still holds the old copy, so it is imported again.
        if _BOUND_TO.get(module, copy) is not copy:
            sys.modules.pop(module, None)
        _BOUND_TO[module] = copy
        import_module(module).install(undo, *arguments)

    when_imported(undo, library, install_in)


@contextmanager
def published(bench: Directory) -> Iterator[Path]:
    """A file that describes the bench to child processes, and lasts for the block."""
    with registry.kept(registry.ADDRESSES, json.dumps(bench.as_json())) as file:
        yield file


def variables_for(bench: Directory, file: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    """What a program's environment needs, besides `inherited`, so that its names lead to the bench."""
    files = [*filter(None, [inherited.get(children.VARIABLE)]), str(file)]
    variables = {children.VARIABLE: os.pathsep.join(files)} | children.with_hook(inherited)
    if bench.visa_names:
        variables["PYVISA_LIBRARY"] = "@otdp"
    return variables


def inherited() -> list[Directory]:
    """The benches that the environment describes. Raises `FileNotFoundError` if one has ended."""
    files = filter(None, os.environ.get(children.VARIABLE, "").split(os.pathsep))
    benches = []
    for file in files:
        each = json.loads(Path(file).read_bytes())
        hosts.STAND_INS.update(each["stand_ins"])
        benches.append(Directory(**{field.name: each[field.name] for field in fields(Directory)}))
    return benches
