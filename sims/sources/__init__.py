"""The list of loaders, and how the loader for a source of devices is chosen.

Each kind of source has one file or folder here. That file or folder holds a `Loader`, which recognises such a
source, checks it, and describes its devices. Every bench imports all loaders, so a loader imports what it
needs for its work only once it has been chosen.
"""

import os
import re
import zlib
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path

from sims.recordings.formats.marks import HEAD, format_suffix
from sims.sources.base import Loader, Unreadable
from sims.sources.bench_file import BenchFile
from sims.sources.capture import PacketCapture, SpyLog
from sims.sources.code import BuiltIn, Code, Product
from sims.sources.dbc import Dbc
from sims.sources.descriptor import Descriptor
from sims.sources.driver import Driver
from sims.sources.eds import Eds
from sims.sources.fmu import Fmu
from sims.sources.lewis import Lewis
from sims.sources.manifest import Manifest, Worklist
from sims.sources.pyvisa_sim import PyvisaFile
from sims.sources.recording import Log, Traffic, Vectors
from sims.sources.unknown import Unknown

LOADERS: tuple[type[Loader], ...] = (
    BuiltIn,
    Product,
    Code,
    Driver,
    Lewis,
    Fmu,
    Dbc,
    Eds,
    BenchFile,
    PyvisaFile,
    Descriptor,
    Manifest,
    Traffic,
    Vectors,
    PacketCapture,
    SpyLog,
    Log,
    Worklist,
)
"""A loader's `marks` say how its sources are recognised. If several loaders fit, the first is chosen."""

_SEARCHED_FOR_KEYS = 1 << 20
"""How many bytes at the start of a JSON file are searched for a key that tells its kind."""
_GZIP_ONLY = 31
"""The `wbits` with which zlib takes a gzip header, and no other."""


def find_loader(source: str, folder: Path = Path()) -> Loader:
    """The loader for what a user gives as a model: a name, a file in `folder`, or else code."""
    for loader in LOADERS:
        if loader.marks.name and re.fullmatch(loader.marks.name, source, re.I):
            return loader(source, folder)
    loader = _recognise(folder / source) if os.path.isfile(folder / source) else Code
    return loader(source, folder)


def file_loader(path: Path) -> Loader:
    return _recognise(path)(str(path), Path())


def _recognise(path: Path) -> type[Loader]:
    """The loader that a file is meant for, even if the file is damaged."""
    try:
        with path.open("rb") as file:
            head = file.read(_SEARCHED_FOR_KEYS)
    except OSError as error:
        raise Unreadable(f"cannot read {path}: {error.strerror}") from None
    by_suffix = next((loader for loader in LOADERS if format_suffix(path) in loader.marks.suffixes), None)
    if by_suffix and not (by_suffix.marks.keys or by_suffix.marks.beginning):
        return by_suffix
    return _by_json_key(head) or _by_beginning(head) or by_suffix or Unknown


def _by_json_key(head: bytes) -> type[Loader] | None:
    if not head.removeprefix(BOM_UTF8).lstrip().startswith(b"{"):
        return None
    loaders = {key.encode(): loader for loader in LOADERS for key in loader.marks.keys}
    found = re.search(rb'"(%s)"\s*:' % b"|".join(loaders), head)
    return loaders[found[1]] if found else None


def _by_beginning(head: bytes) -> type[Loader] | None:
    with suppress(zlib.error):
        head = zlib.decompressobj(wbits=_GZIP_ONLY).decompress(head, HEAD)
    head = head[:HEAD].removeprefix(BOM_UTF8)
    return next(
        (each for each in LOADERS if each.marks.beginning and re.match(each.marks.beginning, head)), None
    )
