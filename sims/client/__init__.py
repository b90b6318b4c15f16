"""Code that runs inside the user's program, and redirects the program's hard-coded names to a bench."""

import sys
from types import ModuleType


class _Package(ModuleType):
    """A package whose modules are looked up in `sys.modules` each time, and are not kept as attributes.

    pytester and `patch.dict` restore `sys.modules`, but a module that they drop would stay as an attribute of
    its package. There could then be two copies of `directory`. A bench could be listed in one, while a
    patched library consults the other, finds no bench, and lets the program reach hardware.
    """

    def __setattr__(self, name: str, value: object) -> None:
        if not isinstance(value, ModuleType):
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> ModuleType:
        if module := sys.modules.get(f"{__name__}.{name}"):
            return module
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


sys.modules[__name__].__class__ = _Package
