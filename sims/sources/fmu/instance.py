"""One running FMU, which hides the differences between FMI 2 and FMI 3. Only `worker.py` makes one."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir, suppress
from enum import IntEnum
from typing import Any

import fmpy
from fmpy import fmi2, fmi3
from fmpy.fmi1 import FMICallException

from sims.sources.fmu.archive import Archive
from sims.sources.fmu.variables import Batch, Setting
from virtual_bus.errors import BenchError


class Status(IntEnum):
    OK = 0
    WARNING = 1
    DISCARD = 2
    ERROR = 3
    FATAL = 4
    PENDING = 5


class _Complaint(threading.local):
    text = ""
    """The latest warning or error that an FMU has logged during the current call."""


_complaint = _Complaint()


def _log(_environment: object, status: int, _category: object, message: bytes | None) -> None:
    if status > Status.OK and message:
        _complaint.text = message.decode(errors="replace").strip()


def _fmi2_callbacks() -> Any:
    callbacks = (fmi2.fmi2CallbackFunctions * 1)()  # An array is passed to C as a pointer.
    callbacks[0].logger = fmi2.fmi2CallbackLoggerTYPE(lambda where, _name, *rest: _log(where, *rest))
    callbacks[0].allocateMemory = fmi2.fmi2CallbackAllocateMemoryTYPE(fmpy.calloc)
    callbacks[0].freeMemory = fmi2.fmi2CallbackFreeMemoryTYPE(fmpy.free)
    # FMPy's proxy fills in the printf placeholders of log messages. If it cannot load, they stay.
    with suppress(OSError):
        from fmpy.logging import addLoggerProxy

        addLoggerProxy(callbacks)
    return callbacks[0]


class Instance:
    def __init__(self, archive: Archive, folder: str, name: str) -> None:
        """`folder` holds the archive's files, unpacked."""
        self._archive = archive
        self._is_running = False
        self._is_corrupt = False
        """Whether the FMU has returned the status "fatal", after which FMI allows no further call."""
        self._batches: Sequence[Batch] = ()
        kind = fmi2.FMU2Slave if archive.is_fmi2 else fmi3.FMU3Slave
        try:
            # FMPy changes the working directory, and does not restore it if the binary fails to load.
            with chdir(os.getcwd()):
                self._fmu = kind(
                    guid=archive.token,
                    modelIdentifier=archive.identifier,
                    unzipDirectory=folder,
                    instanceName=name,
                )
        except Exception as error:
            raise BenchError(f"cannot load the binary of {archive.path.name}: {error}") from None
        if archive.is_fmi2:
            self._callbacks = _fmi2_callbacks()
            self._call(self._fmu.instantiate, callbacks=self._callbacks)
        else:
            self._call(self._fmu.instantiate, logMessage=_log)

    def initialise(self, settings: Sequence[Setting], batches: Sequence[Batch]) -> list[list[Any]]:
        """Apply `settings` and initialise the FMU. Return the levels of `batches`, as `step` does later."""
        self._batches = batches
        fmu, archive = self._fmu, self._archive
        experiment = {"tolerance": archive.tolerance, "startTime": archive.start_s}
        if archive.is_fmi2:
            self._call(fmu.setupExperiment, **experiment)
        # FMI 2 takes inputs only in initialisation mode, and guesses for start values only before it.
        self._write([setting for setting in settings if not setting.is_input])
        self._call(fmu.enterInitializationMode, **({} if archive.is_fmi2 else experiment))
        self._write([setting for setting in settings if setting.is_input])
        self._call(fmu.exitInitializationMode)
        self._is_running = True
        return [self._read(*batch) for batch in batches]

    def step(self, settings: Sequence[Setting], elapsed_s: float, step_s: float) -> list[list[Any]]:
        self._write(settings)
        outcome = self._call(self._fmu.doStep, self._archive.start_s + elapsed_s, step_s)
        if not self._archive.is_fmi2:
            _, wants_to_end, _, _ = outcome
            if wants_to_end:
                raise BenchError("it has ended its simulation")
        return [self._read(*batch) for batch in self._batches]

    def close(self) -> None:
        if self._is_running:
            self._call(self._fmu.terminate)
        if not self._is_corrupt:
            self._fmu.freeInstance()

    def _write(self, settings: Sequence[Setting]) -> None:
        for setting in settings:
            self._call(getattr(self._fmu, f"set{setting.fmi_type}"), [setting.reference], setting.levels)

    def _read(self, fmi_type: str, references: list[int], count: int) -> list[Any]:
        size: Mapping[str, int] = {} if self._archive.is_fmi2 else {"nValues": count}
        levels: list[Any] = self._call(getattr(self._fmu, f"get{fmi_type}"), references, **size)
        if fmi_type == "Boolean":
            return list(map(bool, levels))
        if fmi_type == "String" and self._archive.is_fmi2:
            return [(level or b"").decode(errors="replace") for level in levels]
        return levels

    def _call(self, function: Callable[..., Any], *arguments: object, **settings: object) -> Any:
        _complaint.text = ""
        try:
            return function(*arguments, **settings)
        except FMICallException as error:
            self._is_corrupt = error.status == Status.FATAL
            status = next((each.name.lower() for each in Status if each == error.status), error.status)
            problem = f'{error.function} returned "{status}"'
        except Exception as error:  # FMPy raises a plain exception if the FMU gives it no instance.
            problem = str(error)
        self._is_running = False
        raise BenchError(f"{problem}: {_complaint.text}" if _complaint.text else problem)
