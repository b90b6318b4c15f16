"""Code that runs inside the user's program, and redirects the program's hard-coded names to a bench."""

import sys
from types import ModuleType


class _Package(ModuleType):
    """A package whose modules are looked up in `sys.modules` each time, and are not kept as attributes.

    pytester and `patch.dict` restore `sys.modules`, which leaves dropped modules behind as attributes. A
    bench could then be put in force in one copy of `directory` while a library consults another, empty copy,
    and lets the program reach hardware.
    """

    def __setattr__(self, name: str, value: object) -> None:
        if not isinstance(value, ModuleType):
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> ModuleType:
        if module := sys.modules.get(f"{__name__}.{name}"):
            return module
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


sys.modules[__name__].__class__ = _Package
