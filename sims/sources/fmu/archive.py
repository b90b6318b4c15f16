"""Reads what an FMU's archive says of itself, and refuses one that cannot run here. It runs no code."""

import logging
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import fmpy

from sims.sources.fmu.variables import Variable, variables_of
from virtual_bus.errors import BenchError

MOST_BYTES = 2 << 30
"""The limit on the total size of an archive's files, once they are unpacked."""
_MOST_FILES = 100_000
_LARGEST_DESCRIPTION = 64 << 20
_MOST_MARKUP = 2_000_000
"""How many tags and attributes a model description may have. Each takes over 100 bytes once it is parsed."""
_DESCRIPTION = "modelDescription.xml"

logger = logging.getLogger("otdp_sim")


class Archive(NamedTuple):
    path: Path
    is_fmi2: bool
    token: str
    """The GUID of FMI 2, or the instantiation token of FMI 3."""
    identifier: str
    """The name of the binary, without its suffix."""
    variables: list[Variable]
    start_s: float
    """The FMU's own time when the device starts."""
    step_s: float | None
    tolerance: float | None

    def unpack(self, folder: str) -> None:
        try:
            _checked_names(self.path)  # The file may have been replaced since the bench was made.
            fmpy.extract(self.path, folder)
        except Exception as error:
            raise BenchError(f"cannot unpack {self.path.name}: {error}") from None


def read_archive(path: Path) -> Archive:
    try:
        names = _checked_names(path)
        _check_markup(path)
        # Many exporters break a minor rule of the schema, and their FMUs run all the same.
        return _archive(path.absolute(), fmpy.read_model_description(path, validate=False), names)
    except BenchError:
        raise
    except Exception as error:  # FMPy raises plain exceptions, and lets those of zipfile and lxml through.
        raise BenchError(f"it is damaged, or is not an FMU ({error}); export it again") from None


def _checked_names(path: Path) -> list[str]:
    """The names of the archive's files, if it is within the limits."""
    with zipfile.ZipFile(path) as archive:
        files = archive.infolist()
        if len(files) > _MOST_FILES or sum(file.file_size for file in files) > MOST_BYTES:
            raise BenchError(f"an FMU may unpack to at most {MOST_BYTES >> 30} GiB and {_MOST_FILES} files")
        if _DESCRIPTION not in archive.namelist():
            raise BenchError(f"it is not an FMU, because it has no {_DESCRIPTION} at its top")
        if archive.getinfo(_DESCRIPTION).file_size > _LARGEST_DESCRIPTION:
            raise BenchError(f"its {_DESCRIPTION} may take at most {_LARGEST_DESCRIPTION >> 20} MiB")
        return archive.namelist()


def _check_markup(path: Path) -> None:
    with zipfile.ZipFile(path) as archive, archive.open(_DESCRIPTION) as file:
        xml = file.read(_LARGEST_DESCRIPTION)
    if xml.count(b"<") + xml.count(b"=") > _MOST_MARKUP:
        raise BenchError(
            f"its {_DESCRIPTION} may have at most {_MOST_MARKUP} tags and attributes;"
            " hide the model's internal variables"
        )


def _archive(path: Path, description: Any, names: list[str]) -> Archive:
    if not description.fmiVersion.startswith(("2.", "3.")):
        raise BenchError(f"it follows FMI {description.fmiVersion}; export it for FMI 2 or 3")
    if not (interface := description.coSimulation):
        offered = "model exchange" if description.modelExchange else "scheduled execution"
        raise BenchError(f"it offers only {offered}, so it has no solver; export it for co-simulation")
    is_fmi2 = description.fmiVersion.startswith("2.")
    _require_binary(names, fmpy.platform if is_fmi2 else fmpy.platform_tuple, interface.modelIdentifier)
    variables, left_out = variables_of(description)
    if left_out:
        logger.warning("%s: binary variables and clocks are left out: %s", path.name, ", ".join(left_out))

    def suggested(setting: str) -> float | None:
        text = getattr(description.defaultExperiment, setting, None)
        return None if text is None else float(text)

    return Archive(
        path,
        is_fmi2,
        description.guid,
        interface.modelIdentifier,
        variables,
        start_s=suggested("startTime") or 0.0,
        step_s=float(interface.fixedInternalStepSize or 0) or suggested("stepSize"),
        tolerance=suggested("tolerance"),
    )


def _require_binary(names: list[str], platform: str, identifier: str) -> None:
    binary = f"binaries/{platform}/{identifier}{fmpy.sharedLibraryExtension}"
    if binary not in names:
        platforms = {name.split("/")[1] for name in names if name.startswith("binaries/")} - {"", platform}
        others = f" (it has binaries for {', '.join(sorted(platforms))})" if platforms else ""
        raise BenchError(
            f"it lacks {binary}, the binary for this platform{others}; export it for {platform}, "
            'or build its sources with "fmpy compile"'
        )
