"""Imports the code that lies beside a file, even if another module in this process has the same name.

A module keeps its own name if it can, so that a test which imports it gets the same object. If the name is
taken, by an installed package or by another copy, the module gets an alias such as `acme@1`. The module that
already has the name is called the rival here, and is left alone. The modules in the aliased module's
folder then get a custom `__import__`, so that they find each other under their aliases. A `PrivateCopy` uses
aliases in the same way to import code afresh, so that the copy shares its state with nobody.

Throughout, `own` is the spec of the module that is wanted, as opposed to its rival. A spec with no `origin`
is that of a namespace package, which is a folder without an `__init__.py`.
"""

import builtins
import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Mapping, Sequence
from functools import cache, partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

# These modules are never aliased: a second copy would have classes that the running copy does not recognise.
_SHARED = {*sys.stdlib_module_names, "otdp_host", "sims", "virtual_bus"}
_alias_numbers = count(1)


def import_beside(module: str, folder: Path) -> ModuleType:
    """Import from the package that `folder` is in, else from `folder` or its `src`, else as Python would."""
    importlib.invalidate_caches()
    root = _root_beside(module, folder)
    return _root_at(root).load(module) if root else importlib.import_module(module)


def folder_of(module: str, folder: Path) -> Path:
    """The folder from which the module's top-level package would be imported. No code is run."""
    importlib.invalidate_caches()
    top = module.partition(".")[0]
    if root := _root_beside(module, folder):
        return root
    spec = importlib.util.find_spec(top)
    if spec is None or (place := _place(spec)) is None:
        raise ModuleNotFoundError(f"No module named {top!r}", name=top)
    return place.parent.parent if place.stem == "__init__" else place.parent


def _root_beside(module: str, folder: Path) -> Path | None:
    """The first folder near `folder` that holds the module. `import_beside` describes the search order."""
    folder = folder.resolve()
    top = module.partition(".")[0]
    around = [each.parent for each in (folder, *folder.parents) if each.name == top]
    roots = (*around, folder, folder / "src")
    return next((root for root in roots if _holds(root, module.split("."))), None)


def import_file(file: Path) -> ModuleType:
    """Import a file by its path. The file can import the modules beside it, as a script can."""
    importlib.invalidate_caches()
    file = file.resolve()
    return _root_at(file.parent).load(file.stem.replace(".", "_"), file)


def _holds(root: Path, parts: list[str]) -> bool:
    """Whether the module with the dotted name `parts` is to be imported from `root`.

    A folder without an `__init__.py` may hold only data, so it counts only if the module itself is in it.
    """
    first, *rest = parts
    found = _spec_in(root, first)
    if found is None:
        return False
    if found.origin:
        return bool(found.submodule_search_locations) or not rest
    return _holds(root / first, rest) if rest else False


def _spec_in(folder: Path, name: str) -> ModuleSpec | None:
    finder = pkgutil.get_importer(str(folder))
    return finder.find_spec(name) if finder else None


def _place(spec: ModuleSpec) -> Path | None:
    """A module's file, or the first folder of a namespace package."""
    place = spec.origin or next(iter(spec.submodule_search_locations or ()), None)
    return Path(place).resolve() if place else None


def _rival(own: ModuleSpec) -> ModuleSpec | None:
    """The module that a plain import of the top-level name `own.name` would give, if that is not `own`."""
    name = own.name
    unknown = ModuleSpec(own.name, None, origin="unknown")
    if name in sys.modules:
        other = getattr(sys.modules[name], "__spec__", None) or unknown
    elif any(each.startswith(f"{name}.") for each in list(sys.modules)):
        other = unknown  # Submodules have outlived their package, and an import would use them.
    else:
        other = importlib.util.find_spec(name) or own
    return None if _place(other) == _place(own) else other


def _is_importer_itself(own: ModuleSpec, importer: str | None) -> bool:
    """Whether a file imports its own name. A can.py that imports `can` means the library, not itself."""
    return own.origin == importer and not own.submodule_search_locations


class _Root:
    """A folder that holds top-level modules, like an entry of `sys.path`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._aliases: dict[Path | None, str] = {}
        self._importlib = ModuleType("importlib")
        """The `importlib` that this folder's modules get. Its `import_module` searches this folder first."""
        # A module's `__getattr__` supplies the names that it lacks: here, the rest of the real importlib.
        overrides = {"__getattr__": partial(getattr, importlib), "import_module": self._import_module}
        vars(self._importlib).update(overrides)

    def load(self, module: str, file: Path | None = None) -> ModuleType:
        if str(self._folder) not in sys.path:
            sys.path.append(str(self._folder))
        top, dot, rest = module.partition(".")
        own = importlib.util.spec_from_file_location(top, file) if file else _spec_in(self._folder, top)
        assert own
        if _rival(own) or not importlib.util.find_spec(top) or self._has_a_taken_name():
            top = self._adopt(own)
        return importlib.import_module(top + dot + rest)

    def _has_a_taken_name(self) -> bool:
        """Whether any module in this folder has a rival. If none has, Python's own import is enough."""
        names = {each.stem for each in self._folder.iterdir()}
        names |= {each.name for each in self._packages_around()}
        neighbours = (self._neighbour(name) for name in names if name.isidentifier())
        return any(_rival(own) for own in neighbours if own)

    def _packages_around(self) -> list[Path]:
        """This folder and its parents, keeping only those that are packages."""
        return [each for each in (self._folder, *self._folder.parents) if (each / "__init__.py").is_file()]

    def _neighbour(self, name: str) -> ModuleSpec | None:
        """The module `name`, if it is in this folder or is a package that contains this folder; else None."""
        if name in _SHARED:
            return None
        around = [each.parent for each in self._packages_around() if each.name == name]
        own = _spec_in(around[0] if around else self._folder, name)
        if own is None or own.origin or _place(own) in self._aliases:
            return own
        rival = _rival(own)
        # As in Python's own import, a folder without an `__init__.py` gives way to a real module of its name.
        return None if rival and rival.origin else own

    def _adopt(self, own: ModuleSpec) -> str:
        """Arrange for a top-level module to be loaded with this folder's `__import__`.

        Return the name to import it by, which is an alias if it has a rival.
        """
        place = _place(own)
        rival = _rival(own)
        if rival and place not in self._aliases:
            self._aliases[place] = f"{own.name}@{next(_alias_numbers)}"
        if rival and not rival.origin and not own.origin:  # A namespace package keeps its other parts.
            own.submodule_search_locations = [str(place), *(rival.submodule_search_locations or ())]
        name = self._aliases.get(place, own.name)
        _FINDER.adopt(name, self, own)
        return name

    def _redirected(self, module: str, importer: str | None = None) -> str:
        """The name to import when the file `importer` asks for `module`."""
        top, dot, rest = module.partition(".")
        own = self._neighbour(top) if top.isidentifier() else None
        if own is None or _is_importer_itself(own, importer):
            return module
        return self._adopt(own) + dot + rest

    def import_statement(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        """The `__import__` of this folder's modules."""
        if level == 0:
            name = self._redirected(name, (globals or {}).get("__file__"))
        module = builtins.__import__(name, globals, locals, fromlist, level)
        return self._importlib if module is importlib else module

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        return importlib.import_module(self._redirected(importlib.util.resolve_name(name, package)))


# Each folder has one _Root, so that its modules keep their aliases.
_root_at = cache(_Root)


class PrivateCopy(_Root):
    """Imports a module afresh, under an alias, so that its classes and globals belong to this copy alone.

    What the module imports from its own package is copied too. So is what it imports from its folder, unless
    that folder holds installed libraries.
    """

    def __init__(
        self, module: str, folder: Path, stand_ins: Mapping[str, ModuleType], parts: tuple[str, ...]
    ) -> None:
        """`folder` is what `folder_of` gives, and `stand_ins` replace the modules of those names.

        `parts` are prefixes of dotted names within other libraries. A `from` import of a module with such a
        prefix gets a copy as well. The rest of each library stays shared.
        """
        super().__init__(folder)
        self._module = module
        self._stand_ins = stand_ins
        self._parts = parts
        self._libraries = {part.partition(".")[0] for part in parts}
        self._is_installed = any(folder.glob("*.dist-info"))
        self._suffix = f"@{next(_alias_numbers)}"

    def run(self) -> ModuleType:
        """Import the copy, and return its module."""
        if str(self._folder) not in sys.path:
            sys.path.append(str(self._folder))
        try:
            return importlib.import_module(self._redirected(self._module))
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(str(error).replace(self._suffix, "")) from error

    def discard(self) -> None:
        """Let the modules be freed once nothing uses them."""
        for table in (sys.modules, _FINDER.adopted):
            for name in list(table):
                if name.partition(".")[0].endswith(self._suffix):
                    del table[name]

    def _redirected(self, module: str, importer: str | None = None) -> str:
        top = module.partition(".")[0]
        if top in self._libraries:
            is_copied = module.startswith(self._parts)
            own = importlib.util.find_spec(top) if is_copied else None
        elif top == self._module.partition(".")[0]:
            own = _spec_in(self._folder, top)
        elif top.isidentifier() and not self._is_installed:
            own = self._neighbour(top)
        else:
            own = None
        if own is None or _is_importer_itself(own, importer):
            return module
        _FINDER.adopt(top + self._suffix, self, own)
        return top + self._suffix + module.removeprefix(top)

    def import_statement(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        if level == 0 and name in self._stand_ins:
            return self._stand_ins[name]
        if level == 0 and not fromlist and name.partition(".")[0] in self._libraries:
            return builtins.__import__(name)  # The statement binds the whole library, which is shared.
        return super().import_statement(name, globals, locals, fromlist, level)


class _Finder:
    """Finds the modules that a `_Root` has registered through `adopt`, and their submodules."""

    def __init__(self) -> None:
        self.adopted: dict[str, tuple[_Root, ModuleSpec]] = {}

    def adopt(self, name: str, root: _Root, own: ModuleSpec) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        self.adopted[name] = root, own

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if top not in self.adopted:
            return None
        root, own = self.adopted[top]
        if name != top:
            spec = PathFinder.find_spec(name, path)
        elif own.origin:
            spec = importlib.util.spec_from_file_location(name, own.origin)
        else:
            spec = ModuleSpec(name, None)
            spec.submodule_search_locations = own.submodule_search_locations
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin, root)
        return spec


_FINDER = _Finder()


class _Loader(SourceFileLoader):
    """Runs a module's source with the `__import__` of its `_Root`, in place of the built-in function."""

    def __init__(self, name: str, path: str, root: _Root) -> None:
        super().__init__(name, path)
        self._root = root

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._root.import_statement}
        super().exec_module(module)
