"""Puts the clock's replacements in place, and takes them away.

A replacement takes the calling thread's `Turn`, the real function and then the call's own arguments. A call
from a thread that is not the program's, and a call that the bench makes, goes straight to the real function.
"""

import gc
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import date, datetime
from functools import lru_cache, partial, wraps
from inspect import getattr_static
from types import BuiltinFunctionType, ClassMethodDescriptorType
from typing import Any

from sims.client.clock.scheduler import current_turn
from sims.client.patching import replace, when_imported
from virtual_bus.system.cpython import FunctionSwap, set_method
from virtual_bus.time.loop import as_the_bench

Replacement = Callable[..., Any]
Functions = Mapping[tuple[Any, str], Replacement]
"""Replacements of built-in functions, by module and name. A name that this system lacks is left out."""
Methods = Mapping[tuple[type, str], Replacement]
"""Replacements of methods, by class and name. A name that this Python lacks is left out."""

_IMMUTABLE_TYPE = 1 << 8
"""Py_TPFLAGS_IMMUTABLETYPE."""
_swaps: dict[int, FunctionSwap] = {}
"""The swap for each built-in function, by the function's `id`.

A swap is never freed, because another thread may still be inside the replacement when the swap is undone.
"""
_stored_methods: list[FunctionSwap] = []
_seen_methods: set[int] = set()
"""The IDs of the methods in `_stored_methods`, and of their real copies, which must not be replaced."""
_modules_at_last_search = 0


@contextmanager
def replaced(functions: Functions, methods: Methods) -> Iterator[None]:
    with ExitStack() as undo:
        for (module, name), replacement in functions.items():
            if hasattr(module, name):
                _replace_function(module, name, replacement, undo)
        for (kind, name), replacement in methods.items():
            if hasattr(kind, name):
                _replace_method(kind, name, replacement, undo)
        _replace_stored_class_methods(methods, undo)
        when_imported(undo, "_pytest.timing", partial(_keep_pytest_on_the_real_clock, undo))
        yield


def calling_module() -> str:
    """The name of the module that has called a replaced function. Call this directly from the replacement."""
    frame = sys._getframe(3)  # noqa: SLF001 - above us are the replacement and its wrapper
    return str(frame.f_globals.get("__name__"))


def _for_the_program(real: Any, replacement: Replacement) -> Callable[..., Any]:
    @wraps(real)
    def call(*arguments: Any, **named: Any) -> Any:
        turn = current_turn()
        if turn is None:
            return real(*arguments, **named)
        return replacement(turn, real, *arguments, **named)

    return call


def _replace_function(module: Any, name: str, replacement: Replacement, undo: ExitStack) -> None:
    function = getattr(module, name)
    if not isinstance(function, BuiltinFunctionType):
        replace(undo, module, name, lambda real: _for_the_program(real, replacement))
        return
    if id(function) not in _swaps:
        _swaps[id(function)] = FunctionSwap(function, lambda real: _for_the_program(real, replacement))
    _swap(function)
    undo.callback(_swap, function)


def _swap(function: Any) -> None:
    """Put a built-in function's replacement in place, or take it away again.

    That changes the function's hash, so the function is taken out of sets such as `os.supports_fd` first, and
    then put back.
    """
    features = os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks
    holders = [feature for feature in features if function in feature]
    for holder in holders:
        holder.remove(function)
    _swaps[id(function)].swap()
    for holder in holders:
        holder.add(function)


def _replace_method(kind: type, name: str, replacement: Replacement, undo: ExitStack) -> None:
    real = getattr_static(kind, name)
    method = _method_for_the_program(real, replacement)
    if kind.__flags__ & _IMMUTABLE_TYPE:
        set_method(kind, name, method)
        undo.callback(set_method, kind, name, real)
    else:
        replace(undo, kind, name, lambda _: method)


@lru_cache  # A sweep replaces the same methods for each of its runs.
def _method_for_the_program(real: Any, replacement: Replacement) -> object:
    method = _for_the_program(real, replacement)
    return classmethod(method) if isinstance(real, ClassMethodDescriptorType) else method


def _replace_stored_class_methods(methods: Methods, undo: ExitStack) -> None:
    """Replace each bound method that was stored earlier, as in `default_factory=datetime.now`.

    The search visits every object, so it is made again only after more modules have been imported.
    """
    global _modules_at_last_search
    if _modules_at_last_search != len(sys.modules):
        _modules_at_last_search = len(sys.modules)
        for stored in gc.get_referrers(date, datetime):
            if type(stored) is BuiltinFunctionType and id(stored) not in _seen_methods:
                _prepare_to_swap(stored, methods)
    for swap in _stored_methods:
        swap.swap()
        undo.callback(swap.swap)


def _prepare_to_swap(stored: Any, methods: Methods) -> None:
    kind = stored.__self__
    if not (isinstance(kind, type) and (replacement := methods.get((kind, stored.__name__)))):
        return

    def wrap(real: Any) -> Any:
        _seen_methods.update((id(stored), id(real)))
        return _for_the_program(
            real, lambda turn, _, *arguments, **named: replacement(turn, real, kind, *arguments, **named)
        )

    _stored_methods.append(FunctionSwap(stored, wrap))


def _keep_pytest_on_the_real_clock(undo: ExitStack, timing: Any) -> None:
    """Make `_pytest.timing` read the real clock, or pytest would report simulated durations for tests."""
    for name in ("perf_counter", "time"):
        if hasattr(timing, name):
            replace(undo, timing, name, lambda clock: partial(as_the_bench, clock))
