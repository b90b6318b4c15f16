"""From what a user types in a shell to the JSON that the control API takes."""

import json
import re
import tomllib
from contextlib import suppress
from typing import Any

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
        return {"hex": data.hex()} if key == "data" else {key: data.decode(errors="replace")}
