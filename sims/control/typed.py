"""From what a user types, in a shell or on the page, to typed values."""

import json
import re
import tomllib
from collections.abc import Mapping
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


def parse_bytes(text: str) -> bytes:
    r"""Escapes such as \n and \xff stand for those bytes."""
    typed = text.encode(errors="surrogateescape")
    return _ESCAPE.sub(lambda escape: escape[0].decode("unicode_escape").encode("latin-1"), typed)


def parse_keys(texts: Mapping[str, str], keys: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The table of a fault or a signal, whose `keys` each have a `type`. `data` and `on` take escapes."""
    table: dict[str, Any] = {}
    for key, text in texts.items():
        if (kind := keys.get(key, {}).get("type")) != "string":
            table[key] = parse_value(text, kind)
        elif key not in ("data", "on"):
            table[key] = text
        else:
            data = parse_bytes(text)
            try:
                table[key] = data.decode()
            except UnicodeDecodeError:
                table |= {"hex": data.hex()} if key == "data" else {key: data.decode("latin-1")}
    return table
