"""Redirects a bench's `known_as` names to its devices, in this process and in child processes.

Each library has a module here with a function `install`, which runs when the program imports the library.
"""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from sims.client import children, hosts
from sims.client.directory import ACTIVE, Directory
from sims.client.patching import when_imported
from sims.files import registry
from virtual_bus.names import CanName, SerialName, SocketName

_LIBRARIES: list[tuple[Callable[[Directory], object], str, str]] = [
    (lambda bench: bench.of_kind(SerialName), "serial", "sims.client.pyserial"),
    (lambda bench: bench.of_kind(SerialName), "os", "sims.client.port_files"),
    (lambda bench: bench.of_kind(SocketName) or bench.visa_hosts, "socket", "sims.client.sockets"),
    (lambda bench: bench.of_kind(CanName), "socket", "sims.client.can_sockets"),
    (lambda bench: bench.of_kind(CanName), "can", "sims.client.python_can"),
    (lambda bench: bench.targets, "os", "sims.client.children"),
]
"""The names of a bench that a library could open, the library, and our module for that library."""
_BOUND_TO: dict[str, ModuleType] = {}
"""For each of our modules, the copy of its library that it has imported."""
_PATCHES: dict[str, ExitStack] = {}
"""What undoes each of our modules that is in place. One installation serves all the benches in `ACTIVE`."""
_CHANGING = threading.RLock()


def redirect(undo: ExitStack, bench: Directory) -> None:
    """Lead the bench's names to its devices until `undo` closes, here and in the processes that we start."""
    install(undo, bench)
    if bench.targets:
        file = str(undo.enter_context(published(bench)))
        with _CHANGING:
            _set_inherited_files([*_inherited_files(), file])
        undo.callback(_withdraw, file)


def install(undo: ExitStack, bench: Directory) -> None:
    """Lead the bench's names to its devices in this process, until `undo` closes."""
    undo.callback(_patch_what_is_needed)
    ACTIVE.append(bench)
    undo.callback(ACTIVE.remove, bench)
    _patch_what_is_needed()
    if bench.visa_names:
        _install_on_import(undo, "pyvisa", "sims.client.visa", bench)


def _patch_what_is_needed() -> None:
    with _CHANGING:
        for names_of, library, module in _LIBRARIES:
            is_needed = any(map(names_of, ACTIVE))
            if is_needed and module not in _PATCHES:
                _PATCHES[module] = ExitStack()
                _install_on_import(_PATCHES[module], library, module)
            elif not is_needed and module in _PATCHES:
                _PATCHES.pop(module).close()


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
    """What a COMMAND's environment needs, besides `inherited`, so that its names lead to the bench."""
    files = [*filter(None, [inherited.get(children.VARIABLE)]), str(file)]
    variables = {children.VARIABLE: os.pathsep.join(files)} | children.with_hook(inherited)
    if bench.visa_names:
        variables["PYVISA_LIBRARY"] = "@otdp"
    return variables


def inherited() -> list[Directory]:
    """The benches that the environment describes. Raises `FileNotFoundError` if one has ended."""
    benches = []
    for file in _inherited_files():
        each = json.loads(Path(file).read_bytes())
        hosts.STAND_INS.update(each["stand_ins"])
        benches.append(Directory(**{field.name: each[field.name] for field in fields(Directory)}))
    return benches


def _inherited_files() -> list[str]:
    return [file for file in os.environ.get(children.VARIABLE, "").split(os.pathsep) if file]


def _set_inherited_files(files: list[str]) -> None:
    if files:
        os.environ[children.VARIABLE] = os.pathsep.join(files)
    else:
        os.environ.pop(children.VARIABLE, None)


def _withdraw(file: str) -> None:
    with _CHANGING:
        _set_inherited_files([each for each in _inherited_files() if each != file])
