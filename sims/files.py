"""Which of our data formats a file is meant to be, even if it is not a valid one."""

import re
from pathlib import Path
from typing import Literal

Kind = Literal["descriptor", "manifest", "vectors", "recording", "can log"]

CAN_LOGS = (".asc", ".blf", ".csv", ".log", ".trc")

_TELLING_KEYS: dict[str, Kind] = {
    "otdp_version": "descriptor",
    "descriptor_version": "descriptor",
    "protocol_id": "manifest",
    "deck": "manifest",
    "resources": "manifest",
    "vectors": "vectors",
    "otdp_sim_recording": "recording",
}
_TELLING_KEY = re.compile(rf'"({"|".join(_TELLING_KEYS)})"\s*:')


def kind_of(path: Path) -> Kind:
    """The first telling key decides. With none, the file's name does."""
    with path.open(encoding="utf-8", errors="replace") as file:
        found = _TELLING_KEY.search(file.read(1 << 20))
    if found:
        return _TELLING_KEYS[found[1]]
    suffix = path.suffix.lower()
    return "descriptor" if suffix == ".json" else "can log" if suffix in CAN_LOGS else "recording"


def names_descriptors(vectors: Path) -> bool:
    """Only such vectors can be played. Those in a descriptor's package may have any layout."""
    return b'"descriptor"' in vectors.read_bytes()
