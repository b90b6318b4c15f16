"""String patterns (§4): the anchored subset that regular expression engines agree on.

No pattern can stall the host: a match has a time limit, and a pattern too large to compile is refused.
"""

import re
from functools import lru_cache

import regex

LIMIT_S = 0.25
"""The processor time that one match may take."""
_LARGEST_UNROLLED = 100_000
"""The most elements that a pattern may have once its repeats are written out."""

_ASCII_CLASSES = {r"\d": "[0-9]", r"\D": "[^0-9]", r"\w": "[0-9A-Za-z_]", r"\W": "[^0-9A-Za-z_]"}
"""Replacements for the escapes that `regex` would otherwise apply to all of Unicode's digits and letters."""
_ESCAPE = re.compile(r"\\.", re.DOTALL)


def matches(pattern: str, text: str) -> bool:
    """Whether the whole text matches. Raise TimeoutError if finding out takes more than LIMIT_S."""
    return _compile(pattern).fullmatch(text, timeout=LIMIT_S) is not None


def pattern_problem(pattern: str) -> str | None:
    """Why the host can't use this pattern, if it can't."""
    for escape in _ESCAPE.findall(pattern):
        if escape[1].isalnum() and escape[1] not in "dDwWsStnrxu":
            return f"the escape {escape} is not portable"
    outline = _outline(pattern)
    if re.search(r"\(\?(?!:)|\(\*|\{(?!\d+(,\d*)?\})", outline):
        return "look-around, flags, named groups and braces without a count are not portable"
    try:
        if too_large(pattern):
            return "its repeats make it too large"
        _compile(pattern)
    except (regex.error, RecursionError, OverflowError, ValueError):
        return "it is malformed"
    # Collapse the groups, from the innermost out, so that only top-level alternatives are left.
    groups = 1
    while groups:
        outline, groups = re.subn(r"\([^()]*\)", "_", outline)
    if not all(branch.startswith("^") and branch.endswith("$") for branch in outline.split("|")):
        return "it is not anchored at both ends"
    return None


def too_large(pattern: str) -> bool:
    return _unrolled_size(_outline(pattern)) > _LARGEST_UNROLLED


def _outline(pattern: str) -> str:
    """The pattern's structure: each escape and each character class is replaced by "_"."""
    return re.sub(r"\[[^]]*\]", "_", _ESCAPE.sub("_", pattern))


def _unrolled_size(outline: str) -> int:
    """Estimate how many elements the pattern compiles to.

    Compiling has no time limit, and it copies the body of a repeat once for each required round.
    """
    size = 0
    last = 0  # The size of the latest element or group, which is what a repeat copies.
    group_starts = []
    for token in re.finditer(r"\{(?P<rounds>\d+)[,\d]*\}|.", outline, re.DOTALL):
        if token[0] == "(":
            group_starts.append(size)
        elif token[0] == ")" and group_starts:
            last = size - group_starts.pop()
        elif token[0] == "+" or token["rounds"]:
            size += last * int(token["rounds"] or 1)
        else:
            size = size + 1
            last = 1
        if size > _LARGEST_UNROLLED:
            break
    return size


@lru_cache(maxsize=32)
def _compile(pattern: str) -> "regex.Pattern[str]":
    spelt_out = _ESCAPE.sub(lambda escape: _ASCII_CLASSES.get(escape[0], escape[0]), pattern)
    # An escape inside a character class has now become a nested class, which only VERSION1 understands.
    return regex.compile(spelt_out, regex.VERSION1, cache_pattern=False)
