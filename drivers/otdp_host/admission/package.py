"""Checks that a descriptor stays within its package, pins what it needs, and has no secrets.

These are OTDP's rules S14 and S18.
"""

import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from otdp_host.admission.findings import Finding
from otdp_host.descriptor import Adapter, Descriptor
from otdp_host.descriptor.connection import Custom
from otdp_host.descriptor.pins import ConfigurationFile, Pin
from otdp_host.profiles.standard import CATALOG_DIGESTS, MEASUREMENT_DIGESTS
from otdp_host.shapes import EXTENSION
from otdp_host.strict_json import json_path, show, walk

_ADAPTER = "$.integration.adapter"
_DISTRIBUTION = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")
_EXACT_VERSION = re.compile(r"(\d+!)?\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z0-9.]+)?")
_URL = re.compile(r"[a-z][a-z0-9+.-]+:")
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:[^/\s@]+@")

# S18 forbids an extension to hold a credential, ask for an installation or bear on safety. We can judge only
# by the names of its keys, so these patterns catch the usual cases and may miss others.
_SECRET = re.compile(
    r"passw(or)?d|secret|credential|(api|auth|access|private)[-_]?(key|token)|^(x-\w+-)?token$", re.IGNORECASE
)
_INSTALL = re.compile(r"(auto|pip)[-_]?install|(^|[-_])install$", re.IGNORECASE)
_SAFETY = re.compile(r"safety|interlock|override|bypass", re.IGNORECASE)


def findings(descriptor: Descriptor, folder: Path) -> Iterator[Finding]:
    for index, source in enumerate(descriptor.provenance.sources):
        if not _URL.match(source.reference) and absence(folder, source.reference.partition("#")[0]):
            at = f"$.provenance.sources[{index}].reference"
            problem = f"{show(source.reference)} isn't here"
            yield Finding("S14", at, problem, "add it to the package, or cite it by URL", "warning")
    for index, vectors in enumerate(descriptor.provenance.test_vectors):
        at = f"$.provenance.test_vectors[{index}].path"
        if why := absence(folder, vectors.path):
            yield _misplaced(at, vectors.path, why)
        # Only the start of the file is read. A longer JSON file is thus cut short and does not parse, so
        # `_is_empty` takes it to hold vectors.
        elif _is_empty(first_bytes(folder, vectors.path, 4096)):
            remedy = "add vectors of success and of failure (§11)"
            yield Finding("S14", at, f"{show(vectors.path)} holds no test vectors", remedy)
    for at, pin in _pins(descriptor):
        yield from _pinned_file(folder, pin, at)
    if descriptor.integration.adapter:
        yield from _code(descriptor.integration.adapter)
    yield from _contents(descriptor)


def absence(folder: Path, name: str) -> str | None:
    """Why `name` is not a file of the package, or None if it is one. Symbolic links are followed."""
    if "\0" in name:
        return "is missing"
    target = Path(os.path.realpath(folder / name))
    if os.path.isabs(name) or not target.is_relative_to(os.path.realpath(folder)):
        return "is outside the package"
    return None if os.path.isfile(target) else "is missing"


def first_bytes(folder: Path, name: str, size: int) -> bytes:
    """The first `size` bytes of the file `name`, or no bytes if the package has no such file."""
    if absence(folder, name):
        return b""
    with (folder / name).open("rb") as file:
        return file.read(size)


def _is_empty(content: bytes) -> bool:
    """Whether a file holds no vectors. OTDP gives them no format, so text that isn't JSON may be vectors."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        return not content.strip()
    vectors = document.get("vectors", document) if isinstance(document, dict) else document
    return not vectors


def _misplaced(at: str, name: str, why: str) -> Finding:
    return Finding("S14", at, f"{show(name)} {why}", "keep it in the descriptor's folder, or below")


def _pins(descriptor: Descriptor) -> Iterator[tuple[str, Pin]]:
    """Every pinned file of the descriptor, with the JSON path of its pin."""
    for key in ("contracts", "decoders"):
        for index, pin in enumerate(getattr(descriptor, key) or ()):
            yield f"$.{key}[{index}]", pin
    if isinstance(descriptor.transport, Custom) and descriptor.transport.provider:
        yield "$.transport.provider", descriptor.transport.provider
    if (adapter := descriptor.integration.adapter) and adapter.configuration:
        for index, pin in enumerate(adapter.configuration.files):
            yield f"{_ADAPTER}.configuration.files[{index}]", pin


def _pinned_file(folder: Path, pin: Pin, at: str) -> Iterator[Finding]:
    why = absence(folder, pin.path)
    if why == "is missing" and pin.sha256 in CATALOG_DIGESTS | MEASUREMENT_DIGESTS:
        return  # The host knows the standard's own files, so the package need not carry them.
    if why == "is missing" and not isinstance(pin, ConfigurationFile):
        remedy = "a host that runs this contract will need it"
        yield Finding("S14", f"{at}.path", f"{show(pin.path)} is missing", remedy, "warning")
    elif why:
        yield _misplaced(f"{at}.path", pin.path, why)
    else:
        with (folder / pin.path).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != pin.sha256:
                problem = f"{show(pin.path)} has another digest"
                yield Finding("S14", f"{at}.sha256", problem, "review the file, and pin it again")


def _code(adapter: Adapter) -> Iterator[Finding]:
    """The entry point is not in Python's standard library, and each dependency is one exact release."""
    if re.split("[.:]", adapter.entry_point)[0] in sys.stdlib_module_names:
        problem = f"{adapter.entry_point} is part of Python, not of the package"
        yield Finding("S14", f"{_ADAPTER}.entry_point", problem, "name the adapter's own factory")
    for index, dependency in enumerate(adapter.dependencies):
        at = f"{_ADAPTER}.dependencies[{index}]"
        if not _EXACT_VERSION.fullmatch(dependency.version):
            problem = f"{show(dependency.version)} is not an exact version"
            yield Finding("S14", f"{at}.version", problem, 'pin one release, such as "1.2.3"')
        if not _DISTRIBUTION.fullmatch(dependency.distribution):
            remedy = "name an installed distribution: nothing is fetched"
            yield Finding("S18", f"{at}.distribution", "this is not a distribution's name", remedy)


def _contents(descriptor: Descriptor) -> Iterator[Finding]:
    """S18: look for credentials and forbidden extensions. No finding quotes a value, which may be secret."""
    removal = "remove it: credentials belong to the bench's configuration"
    for place, value in walk(descriptor.to_dict()):
        if isinstance(value, str) and _PASSWORD_IN_URL.search(value):
            yield Finding("S18", json_path(place), "this URL holds a password", removal)
        if not any(EXTENSION.fullmatch(str(step)) for step in place):
            continue
        key = str(place[-1])
        at = json_path(place)
        if _SECRET.search(key):
            yield Finding("S18", at, "this extension holds a credential", removal)
        elif _INSTALL.search(key):
            yield Finding("S18", at, "this extension asks for an installation", "declare a dependency")
        elif _SAFETY.search(key):
            remedy = "make sure that nothing safety-critical depends on it"
            yield Finding("S18", at, "hosts ignore this extension", remedy, "warning")
