"""Redirects every PyVISA resource manager to the library `@otdp`, and keeps other libraries from hardware.

A manager or a resource may have been created before the test began, so PyVISA's classes are patched.
"""

import importlib.util
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import Any
from weakref import WeakSet

from pyvisa import ResourceManager, highlevel
from pyvisa.ctwrapper.highlevel import IVIVisaLibrary
from pyvisa.errors import InvalidSession
from pyvisa.highlevel import VisaLibraryBase
from pyvisa.resources import Resource

from sims.client.directory import Directory, endpoints, is_on_a_bench_thread
from sims.client.patching import Wrap, replace
from virtual_bus.errors import BenchError
from virtual_bus.names import Name, of_visa
from virtual_bus.visa_names import parse_name

_SIMULATORS = ("otdp", "sim")
"""The backends that reach no hardware: ours, and pyvisa-sim."""
_OUR_LIBRARY = "pyvisa_otdp.library"
_SIMULATING_MODULES = {_OUR_LIBRARY, "pyvisa_sim.highlevel"}


class HardwareRefused(InvalidSession):
    """An operation would reach hardware. This is an `InvalidSession` so that PyVISA's `close` ignores it."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.args = (
            f"{name} would reach hardware, while the bench has VISA names. Open it while the bench runs,"
            ' with open_resource. For an instrument that is not on the bench, give allow=["hardware"].',
        )


def install(undo: ExitStack, bench: Directory) -> None:
    if not importlib.util.find_spec("pyvisa_py"):
        raise BenchError("PyVISA cannot be redirected without PyVISA-py; run: pip install 'otdp-sim[visa]'")
    # PyVISA may have cached a copy of our backend that has since been dropped from `sys.modules`. That copy
    # cannot see this bench.
    if _OUR_LIBRARY not in sys.modules:
        highlevel._WRAPPERS.pop("otdp", None)  # noqa: SLF001
    redirection = _Redirection(bench)
    replacements: list[tuple[type, str, Wrap]] = [
        (ResourceManager, "__new__", redirection.new_manager),
        (ResourceManager, "list_resources", redirection.list_resources),
        (ResourceManager, "resource_info", redirection.resource_info),
        (Resource, "__init__", redirection.new_resource),
        (Resource, "session", redirection.session),
    ]
    undo.callback(_close, redirection.resources)
    for owner, name, wrap in replacements:
        replace(undo, owner, name, wrap)

    def guard(library: type) -> None:
        if "open" in vars(library):
            replace(undo, library, "open", redirection.open)

    def guard_later_libraries(_: Any) -> Any:
        earlier = vars(VisaLibraryBase).get("__init_subclass__")  # Another bench may have put one there.

        def on_subclass(library: type) -> None:
            if earlier:
                earlier.__func__(library)
            guard(library)

        return classmethod(on_subclass)

    for library in _libraries():
        guard(library)
    replace(undo, VisaLibraryBase, "__init_subclass__", guard_later_libraries)


class _Redirection:
    """Each public method takes a member of one of PyVISA's classes, and returns that member's replacement."""

    def __init__(self, bench: Directory) -> None:
        self.resources: WeakSet[Resource] = WeakSet()
        """The resources that the program has created with one of this bench's VISA names."""
        self._names = {target.name for target in bench.targets}
        self._hardware_allowed = bench.hardware_allowed
        self._usual_library = bench.visa_library
        # A program that starts a bench and asks for pyvisa-sim too means to use both.
        self._spared = _SIMULATORS if bench.is_programs_own else ("otdp",)

    def new_manager(self, original: Any) -> Any:
        """Choose a new manager's library.

        Unless hardware is allowed, `@otdp` replaces a vendor's library, which then need not be installed.
        """

        def new(cls: type, visa_library: Any = "") -> Any:
            if isinstance(visa_library, str) and not is_on_a_bench_thread():
                if self._hardware_allowed:
                    visa_library = visa_library or self._usual_library or _default_library()
                elif visa_library.rpartition("@")[2] not in _SIMULATORS:
                    visa_library = "@otdp"
            return original(cls, visa_library)

        return staticmethod(new)

    def list_resources(self, original: Any) -> Any:
        def list_resources(manager: ResourceManager, query: str = "?*::INSTR") -> tuple[str, ...]:
            if self._is_left_alone(manager.visalib):
                return original(manager, query)  # type: ignore[no-any-return]
            others = original(manager, query) if self._may_open_others(manager.visalib) else ()
            return tuple(dict.fromkeys([*ResourceManager("@otdp").list_resources(query), *others]))

        return list_resources

    def resource_info(self, original: Any) -> Any:
        def resource_info(manager: ResourceManager, resource_name: str, extended: bool = True) -> Any:
            return original(self._manager_for(manager, resource_name), resource_name, extended)

        return resource_info

    def new_resource(self, original: Any) -> Any:
        def initialise(resource: Resource, resource_manager: ResourceManager, resource_name: str) -> None:
            original(resource, self._manager_for(resource_manager, resource_name), resource_name)
            with suppress(BenchError):  # The name may be an alias from a vendor's library.
                if _parsed(resource_name) in self._names and not is_on_a_bench_thread():
                    self.resources.add(resource)

        return initialise

    def session(self, original: Any) -> Any:
        """Refuse hardware even on a resource that is already open, since every operation reads `session`."""

        def session(resource: Resource) -> Any:
            if type(resource.visalib).__module__ in _SIMULATING_MODULES:  # Each query comes here three times.
                return resource._session or original.fget(resource)  # noqa: SLF001
            handle = original.fget(resource)
            self._refuse_hardware(resource.visalib, resource._resource_name)  # noqa: SLF001
            return handle

        return property(session, original.fset)

    def open(self, original: Any) -> Any:
        """Refuse hardware to a program that calls a library's `open` directly."""

        def open_session(
            library: VisaLibraryBase, session: int, resource_name: str, *more: Any, **named: Any
        ) -> Any:
            self._refuse_hardware(library, resource_name)
            return original(library, session, resource_name, *more, **named)

        return open_session

    def _manager_for(self, manager: ResourceManager, name: str) -> ResourceManager:
        return ResourceManager("@otdp") if self._belongs_to_the_bench(manager.visalib, name) else manager

    def _refuse_hardware(self, library: VisaLibraryBase, name: str) -> None:
        if _backend(library) in _SIMULATORS or _is_a_devices_own(name):
            return
        if self._belongs_to_the_bench(library, name):
            raise HardwareRefused(name)

    def _belongs_to_the_bench(self, library: VisaLibraryBase, name: str) -> bool:
        """Whether `@otdp`, rather than `library`, must open or refuse this name."""
        if self._is_left_alone(library):
            return False
        return not self._may_open_others(library) or _is_on_a_bench(name)

    def _is_left_alone(self, library: VisaLibraryBase) -> bool:
        """Whether a call needs no redirection, as when it goes to `@otdp` or the bench itself makes it."""
        return _backend(library) in self._spared or is_on_a_bench_thread()

    def _may_open_others(self, library: VisaLibraryBase) -> bool:
        """Whether `library` may open the names that are on no bench."""
        return self._hardware_allowed or _backend(library) in _SIMULATORS


def _close(resources: Iterable[Resource]) -> None:
    """Close a bench's resources. If left open, they would silently lose a later test's writes."""
    for resource in list(resources):
        with suppress(Exception):  # A fault may have cut its connection, and backends raise anything.
            resource.close()


def _libraries(base: type[VisaLibraryBase] = VisaLibraryBase) -> Iterator[type]:
    for library in base.__subclasses__():
        yield library
        yield from _libraries(library)


def _backend(library: VisaLibraryBase) -> str:
    """The name behind the @ in a library's specification. PyVISA finds a backend by its package's name."""
    return type(library).__module__.partition(".")[0].removeprefix("pyvisa_")


def _default_library() -> str:
    """What PyVISA chooses when PYVISA_LIBRARY is not set."""
    return "@ivi" if IVIVisaLibrary.get_library_paths() else "@py"


def _parsed(name: str) -> Name:
    return of_visa(parse_name(name))


def _is_a_devices_own(name: str) -> bool:
    """Whether the name is the address at which a simulated device really listens. USB could be hardware."""
    own = (endpoint.get("visa", "") for endpoint in endpoints())
    try:
        return _parsed(name) in (_parsed(each) for each in own if each.startswith(("TCPIP", "ASRL")))
    except BenchError:  # The name may be an alias from a vendor's library.
        return False


def _is_on_a_bench(name: str) -> bool:
    try:
        return _parsed(name) in map(_parsed, ResourceManager("@otdp").list_resources("?*"))
    except BenchError:  # The name may be an alias from a vendor's library.
        return False
