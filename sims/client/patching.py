"""Ways to change a library from outside. Each is undone when its `ExitStack` closes."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

Wrap = Callable[[Any], Any]
"""Takes an original, and returns its replacement."""
_INHERITED = object()


class _Layer:
    """One replacement of a member. The redirection and the clock can both replace the same one."""

    def __init__(self, owner: Any, name: str, wrap: Wrap) -> None:
        self._owner = owner
        self._name = name
        self._wrap = wrap

    def put_on(self) -> None:
        self._covered = vars(self._owner).get(self._name, _INHERITED)
        setattr(self._owner, self._name, self._wrap(getattr(self._owner, self._name)))
        _layers.setdefault((self._owner, self._name), []).append(self)

    def take_off(self) -> None:
        """Undo this replacement, and keep any later ones. A test may close its bench before its end."""
        layers = _layers.pop((self._owner, self._name))
        at = layers.index(self)
        if at:
            _layers[self._owner, self._name] = layers[:at]
        if self._covered is _INHERITED:
            delattr(self._owner, self._name)
        else:
            setattr(self._owner, self._name, self._covered)
        for later in layers[at + 1 :]:
            later.put_on()


_layers: dict[tuple[Any, str], list[_Layer]] = {}
"""The replacements in force for each member, oldest first."""


def replace(undo: ExitStack, owner: Any, name: str, wrap: Wrap) -> None:
    """Replace a member of a class or a module. The class may have inherited the member."""
    layer = _Layer(owner, name, wrap)
    layer.put_on()
    undo.callback(layer.take_off)


def replace_everywhere(undo: ExitStack, *functions: tuple[Any, Wrap]) -> None:
    """Replace functions for every module that holds them, such as one that has used `from … import`."""
    pairs = []
    for function, wrap in functions:
        if isinstance(function, FunctionType) and not function.__closure__:
            _replace_in_place(undo, function, wrap)
        else:
            pairs.append((function, wrap(function)))
    if not pairs:
        return
    earlier = set(sys.modules)
    holders = _rebind(pairs, earlier)
    # Searching all modules takes milliseconds. So the undo searches only the modules that held one of the
    # functions, and those that have been imported since.
    undo.callback(lambda: _rebind([(new, old) for old, new in pairs], holders | (set(sys.modules) - earlier)))


def _replace_in_place(undo: ExitStack, function: FunctionType, wrap: Wrap) -> None:
    """Give a function the code of `_forward`, so that every existing reference calls the replacement."""
    original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    with_replacement = (function.__kwdefaults__ or {}) | {"_replacement": wrap(original)}
    for name, value in ("__kwdefaults__", with_replacement), ("__code__", _forward.__code__):
        undo.callback(setattr, function, name, getattr(function, name))
        setattr(function, name, value)


def _forward(*arguments: Any, _replacement: Any, **named: Any) -> Any:
    return _replacement(*arguments, **named)


def _rebind(pairs: list[tuple[Any, Any]], modules: set[str]) -> set[str]:
    """Replace the first of each pair with the second. Returns the names of the modules that held one."""
    replacements = {id(old): new for old, new in pairs}
    holders = set()
    for module_name in modules:
        module = sys.modules.get(module_name)
        if not issubclass(type(module), ModuleType):
            continue
        members = object.__getattribute__(module, "__dict__")  # `vars` would make a lazy module load itself.
        if replacements.keys().isdisjoint(map(id, members.values())):
            continue
        holders.add(module_name)
        for name, member in list(members.items()):
            if id(member) in replacements:
                members[name] = replacements[id(member)]
    return holders


def set_variables(undo: ExitStack, variables: Mapping[str, str]) -> None:
    """Set variables of the environment. The undo leaves alone any that the program has set since."""

    def restore(name: str, earlier: str | None) -> None:
        if os.environ.get(name) != variables[name]:
            return
        if earlier is None:
            del os.environ[name]
        else:
            os.environ[name] = earlier

    for name, value in variables.items():
        undo.callback(restore, name, os.environ.get(name))
        os.environ[name] = value


def when_imported(undo: ExitStack, name: str, patch: Callable[[Any], object]) -> None:
    """Call `patch` with a module: now if it has been imported, and whenever it is imported from now on.

    A module that has been dropped from `sys.modules` is imported as a new copy, which needs its own patch.
    """
    if sys.modules.get(name) is not None:
        patch(sys.modules[name])
    finder = _Finder(name, patch)
    sys.meta_path.insert(0, finder)
    undo.callback(finder.remove)


class _Finder:
    """Finds one module as the finders behind it would, and gives the module a `_Loader`."""

    def __init__(self, name: str, patch: Callable[[Any], object]) -> None:
        self._name = name
        self._patch = patch

    def remove(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader:
                    spec.loader = _Loader(spec.loader, self._patch)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Runs a module with its real loader, and then patches it. If the patch fails, so does the import."""

    def __init__(self, loader: Any, patch: Callable[[Any], object]) -> None:
        self._loader = loader
        self._patch = patch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._patch(module)
