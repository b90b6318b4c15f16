"""Finds a descriptor's plugin (§8), and calls it so that the host survives an exception or an overrun."""

import asyncio
import importlib
import inspect
import platform
import re
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from otdp_host.declarative.passive_can import PassiveCanPlugin
from otdp_host.declarative.scpi import ScpiPlugin
from otdp_host.declarative.uart_json import UartJsonPlugin
from otdp_host.descriptor import Adapter, Descriptor
from otdp_host.imports import import_beside
from otdp_host.operation import Context, Operation
from otdp_host.results import Commissioning
from otdp_host.services import Services

# How long a plugin may run past its deadline. A transfer raises TimeoutError at the deadline itself, and the
# plugin then needs a moment to return its result.
GRACE_S = 0.05


class Plugin(Protocol):
    """The DevicePlugin of §8."""

    async def open(self, descriptor: dict[str, Any], services: Services, context: Context) -> None: ...
    async def execute(self, request: dict[str, Any], context: Context) -> dict[str, Any]: ...
    async def next_event(self, subscription_id: str, context: Context) -> dict[str, Any] | None: ...
    async def close(self, context: Context) -> None: ...


class LoadedAdapter(NamedTuple):
    factory: Callable[[], Plugin]
    file: str | None
    """The file in which the factory is written."""


def create(descriptor: Descriptor, record: Commissioning, factory: Callable[[], Plugin] | None) -> Plugin:
    """Make the plugin from `factory` if given, else from the descriptor's adapter or a declarative driver.

    Raise ValueError if it can't be made.
    """
    adapter = descriptor.integration.adapter
    if factory is None:
        if adapter is None:
            if descriptor.transport.type == "can":
                return PassiveCanPlugin(descriptor, record)
            return ScpiPlugin(descriptor) if descriptor.is_declarative_scpi else UartJsonPlugin(descriptor)
        factory = load(adapter, descriptor.folder).factory
    try:
        plugin = factory()
    except (Exception, SystemExit) as error:
        raise ValueError(f"the adapter's factory raised {_cause(error)}") from error
    for method in ("open", "execute", "next_event", "close"):
        if not callable(getattr(plugin, method, None)):
            raise ValueError(f"S15: the adapter has no {method} method")
    return plugin


def load(adapter: Adapter, folder: Path | None) -> LoadedAdapter:
    """Import an adapter's factory, or raise ValueError.

    Code beside the descriptor, in `folder`, is preferred to installed code.
    """
    for dependency in adapter.dependencies:
        from importlib import metadata  # slow to import, and seldom needed

        try:
            installed = metadata.version(dependency.distribution)
        except metadata.PackageNotFoundError:
            installed = "none"
        if installed != dependency.version:
            wanted = f"{dependency.distribution} {dependency.version}"
            raise ValueError(f"S14: the adapter needs {wanted}, but {installed} is installed")
    module_name, _, factory_name = adapter.entry_point.partition(":")
    try:
        module = import_beside(module_name, folder) if folder else importlib.import_module(module_name)
        factory = getattr(module, factory_name)
    except (Exception, SystemExit) as error:
        advice = _advice(error, module_name)
        raise ValueError(f"can't load {adapter.entry_point} ({_cause(error)}){advice}") from error
    # Find the module that defines the factory, since the entry point's module might merely re-export it.
    if inspect.isfunction(factory) or inspect.isclass(factory):
        module = inspect.getmodule(factory) or module
    if folder:
        _refuse_a_renamed_copy(folder, module, factory_name)
    return LoadedAdapter(factory, getattr(module, "__file__", None))


def _cause(error: BaseException) -> str:
    """An exception with the line that raised it, and the same for each exception that it was raised from."""
    causes = []
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link and link not in seen:
        seen.append(link)
        text = f"{type(link).__name__}: {link}" if str(link) else type(link).__name__
        frames = [each for each in traceback.extract_tb(link.__traceback__) if not _is_loader(each.filename)]
        if frames and not isinstance(link, SyntaxError):  # A SyntaxError's text names its place.
            text += f", at {frames[-1].filename}:{frames[-1].lineno}"
        causes.append(text)
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return "; caused by ".join(causes)


def _is_loader(file: str) -> bool:
    """Whether a file is part of Python's import machinery or of the host."""
    folders = (Path(__file__).parent, Path(importlib.__file__).parent)
    return file.startswith("<frozen") or Path(file).parent in folders


def _advice(error: BaseException, module_name: str) -> str:
    if isinstance(error, SyntaxError):
        return f"; this is Python {platform.python_version()}, so does it need a newer one?"
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return ""
    is_the_adapter = f"{module_name}.".startswith(f"{error.name}.")
    return "; is its package installed?" if is_the_adapter else f"; it imports {error.name}, which is missing"


def _refuse_a_renamed_copy(folder: Path, loaded: ModuleType, factory_name: str) -> None:
    """Raise ValueError if `folder` is a renamed copy of a package, but the original's factory was loaded.

    That happens when the copy's entry point or imports still use the old name.
    """
    file = getattr(loaded, "__file__", None)
    if not file or Path(file).resolve().is_relative_to(folder) or not (folder / "__init__.py").is_file():
        return
    inside = folder.joinpath(*loaded.__name__.split(".")[1:])
    twin = inside / "__init__.py" if inside.is_dir() else inside.with_suffix(".py")
    if twin.is_file() and re.search(rf"(?m)^(def|class) {factory_name}\b".encode(), twin.read_bytes()):
        raise ValueError(
            f"the entry point leads to {file}, not to {twin} beside the descriptor;"
            " give the package the same name in its folder, its entry point and its imports"
        )


async def supervise(operation: Operation, call: Callable[[Context], Awaitable[object]]) -> bool:
    """Make one call into a plugin, and record its outcome. Return False if the call had to be cut short.

    The call runs in a task of its own, so the host can abandon a call that won't stop.
    """

    async def record() -> None:
        try:
            returned = await call(Context(operation))
            raised = None
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            returned = None
            raised = error
        if operation.finished_at is None:
            operation.returned = returned
            operation.raised = raised
            operation.finished_at = loop.time()
        ended.set()

    loop = asyncio.get_running_loop()
    ended = asyncio.Event()
    limit = operation.deadline + GRACE_S
    operation.started_at = loop.time()
    task = loop.create_task(record())
    timer = loop.call_at(limit, ended.set)
    try:
        await ended.wait()
    finally:
        timer.cancel()
        finished = task.done()
        if not finished:
            operation.finished_at = loop.time()
            task.cancel()
            await asyncio.sleep(0)  # Let the task see its cancellation.
    assert operation.finished_at is not None
    operation.overran = not finished or operation.finished_at > limit
    return finished
