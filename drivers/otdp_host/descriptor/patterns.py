"""String patterns (§4): the anchored subset that regular expression engines agree on.

Matching uses pydantic's engine, which runs in linear time, so no pattern can stall the host.
"""

import re
from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, core_schema

_ASCII_CLASSES = {r"\d": "[0-9]", r"\D": "[^0-9]", r"\w": "[0-9A-Za-z_]", r"\W": "[^0-9A-Za-z_]"}
_ESCAPE = re.compile(r"\\.", re.DOTALL)


def matches(pattern: str, text: str) -> bool:
    return _compile(pattern).isinstance_python(text)


def pattern_problem(pattern: str) -> str | None:
    """Why the host can't use this pattern, if it can't."""
    for escape in _ESCAPE.findall(pattern):
        if escape[1].isalnum() and escape[1] not in "dDwWsStnrxu":
            return f"the escape {escape} is not portable"
    try:
        _compile(pattern)
    except SchemaError:
        return "it is malformed, too large, or uses look-around"
    outline = re.sub(r"\[[^]]*\]", "_", _ESCAPE.sub("_", pattern))
    if re.search(r"\(\?(?!:)", outline):
        return "flags and named groups are not portable"
    groups = 1
    while groups:
        outline, groups = re.subn(r"\([^()]*\)", "_", outline)
    if not all(branch.startswith("^") and branch.endswith("$") for branch in outline.split("|")):
        return "it is not anchored at both ends"
    return None


@lru_cache(maxsize=256)
def _compile(pattern: str) -> SchemaValidator:
    spelt_out = _ESCAPE.sub(lambda escape: _ASCII_CLASSES.get(escape[0], escape[0]), pattern)
    return SchemaValidator(core_schema.str_schema(pattern=spelt_out))
