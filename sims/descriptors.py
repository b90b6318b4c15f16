"""Where a descriptor is, given its path or the name of a built-in model."""

from importlib import resources
from pathlib import Path

BUILT_IN = ("reference-psu", "reference-controller", "reference-can", "reference-capture")


def descriptor_path(name: str) -> Path:
    """Raise FileNotFoundError if `name` is neither a built-in model nor a file."""
    if name in BUILT_IN:
        return Path(str(resources.files("sims.vectors") / f"{name}.json"))
    if not Path(name).exists():
        raise FileNotFoundError(f"{name}: no such file, and no such built-in model ({', '.join(BUILT_IN)})")
    return Path(name)
