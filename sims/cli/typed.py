"""From what a user types in a shell to typed values."""

import json
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from virtual_bus.errors import BenchError, unknown

_ESCAPE = re.compile(rb"\\(?:x[0-9a-fA-F]{2}|[nrt\\])")


def parse_value(text: str, kind: str | None) -> Any:
    """As in JSON or a bench file. Where text is wanted, it needs no quotes."""
    if kind == "string" and not text.startswith(('"', "{")) and text != "null":
        return text
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, RecursionError):
        return float(text)
    with suppress(ValueError, RecursionError):
        return tomllib.loads(f"value = {text.lower() if kind == 'boolean' else text}")["value"]
    return text


def parse_fault_key(key: str, text: str, kind: str | None) -> dict[str, Any]:
    r"""In `data` and `on`, escapes such as \n and \xff stand for those bytes."""
    if kind != "string":
        return {key: parse_value(text, kind)}
    if key not in ("data", "on"):
        return {key: text}
    typed = text.encode(errors="surrogateescape")
    data = _ESCAPE.sub(lambda escape: escape[0].decode("unicode_escape").encode("latin-1"), typed)
    try:
        return {key: data.decode()}
    except UnicodeDecodeError:
        return {"hex": data.hex()} if key == "data" else {key: data.decode("latin-1")}


def lists_by_device(given: Sequence[str], devices: Sequence[str], option: str) -> dict[str, list[str]]:
    """As `by_device`, where a device may be named more than once."""
    found: dict[str, list[str]] = {}
    for text in given:
        for device, item in by_device([text], devices, option).items():
            found.setdefault(device, []).append(item)
    return found


def by_device(given: Sequence[str], devices: Sequence[str], option: str) -> dict[str, str]:
    """From DEVICE=ADDRESS. Where there is only one device, it need not be named."""
    addresses = {}
    for text in given:
        if named := re.fullmatch(r"([\w-]+)=(.*)", text):
            if named[1] not in devices:
                raise unknown("device", named[1], devices)
            addresses[named[1]] = named[2]
        elif len(devices) == 1:
            addresses[devices[0]] = text
        else:
            raise BenchError(
                f"say which device, as in {option} {devices[0]}={text} (of: {', '.join(devices)})"
            )
    return addresses
