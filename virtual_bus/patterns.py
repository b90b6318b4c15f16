"""Regular expressions that users write. A pattern can backtrack for years, so each use has a time limit."""

import re
from collections.abc import Callable
from typing import Any

from virtual_bus.errors import BenchError, quote

LIMIT_S = 0.25
"""How much processor time one use of a pattern may take."""
LARGEST_UNROLLED = 100_000
"""The most characters that a pattern may have once its required repeats are written out."""

_TOKEN = re.compile(r"\{(\d+)[,\d]*\}|\\.|\[\^?\]?(?:\\.|[^]\\])*+\]?|\S", re.DOTALL)
"""One piece of a pattern: a count such as {3,5}, an escape, a class in brackets, or any other character."""


class Pattern:
    def __init__(self, text: str) -> None:
        import regex  # It is slow to load, and most benches have no pattern.

        self.text = text
        try:
            if _is_too_large(text):
                raise BenchError(
                    f"the repeats of {quote(text)} come to more than {LARGEST_UNROLLED} characters;"
                    " use a smaller count, or *"
                )
            self._compiled = regex.compile(text)
        except (regex.error, RecursionError, OverflowError, ValueError) as error:
            raise BenchError(f"not a regular expression: {error}") from None

    def search(self, text: str) -> bool:
        return self._limited(self._compiled.search, text) is not None

    def groups(self, text: str) -> tuple[str, ...] | None:
        """Return the groups of the first match, or None if nothing matches."""
        found = self._limited(self._compiled.search, text)
        return None if found is None else tuple(found.groups())

    def sub(self, replacement: str, text: str) -> str:
        return str(self._limited(self._compiled.sub, replacement, text))

    def _limited(self, method: Callable[..., Any], *arguments: str) -> Any:
        try:
            return method(*arguments, timeout=LIMIT_S)
        except TimeoutError:
            raise BenchError(
                f"the pattern {quote(self.text)} took more than {LIMIT_S} s on {quote(arguments[-1])}; "
                "avoid a repeat inside a repeat, such as (a+)+"
            ) from None


def _is_too_large(text: str) -> bool:
    """Whether a pattern is too large to compile.

    Compiling has no time limit, and it copies the body of a repeat for each round that is required.
    """
    size = 0
    last_item_size = 0
    group_starts = []
    for token in _TOKEN.finditer(text):
        piece, least_count = token[0], token[1]
        if piece == "(":
            group_starts.append(size)
        elif piece == ")" and group_starts:
            last_item_size = size - group_starts.pop()
        elif piece == "+" or least_count:
            size += last_item_size * int(least_count or 1)
        else:
            size += 1
            last_item_size = 1
        if size > LARGEST_UNROLLED:
            return True
    return False
