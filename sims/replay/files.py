"""Opens and creates recordings in whichever format a file has, or its name asks for."""

from pathlib import Path

from sims.files import CAN_LOGS, kind_of, refuse_foreign
from sims.replay.can_logs import CanLog
from virtual_bus.errors import BenchError
from virtual_bus.recording import Header, Recording, Sink
from virtual_bus.recording.reading import Reader
from virtual_bus.recording.writing import Writer


def open_recording(path: Path, channel: str | None = None) -> Recording:
    """`channel` chooses one bus of a CAN log."""
    if isinstance(source := open_source(path), CanLog):
        return source.recording(channel)
    if channel:
        raise no_channels(path)
    return source


def no_channels(path: Path) -> BenchError:
    return BenchError(f"{path} is not a CAN log, so it has no channel to choose")


def open_source(path: Path) -> Recording | CanLog:
    """A CAN log becomes a recording once its channel has been chosen."""
    try:
        kind = kind_of(path)
        with path.open("rb") as file:
            head = file.read(256)
    except OSError as error:
        raise BenchError(f"cannot read {path}: {error.strerror}") from None
    if kind == "can log":
        return CanLog(path)
    refuse_foreign(path, head)
    if kind == "vectors":
        from sims.replay.vectors import read_vectors

        return read_vectors(path)
    if kind != "recording":
        raise BenchError(f"{path} is not a recording, a CAN log or a file of vectors; it looks like a {kind}")
    return Reader(path).recording


def create_recording(path: Path, header: Header) -> Sink:
    if path.suffix.lower() in CAN_LOGS and header.has_can:
        from sims.replay.can_logs.writing import CanLogWriter

        return CanLogWriter(path, header)
    return Writer(path, header)
