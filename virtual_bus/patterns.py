"""Regular expressions that users write. One can backtrack for years, so each use has a time limit."""

import re
from collections.abc import Callable
from typing import Any

import regex

from virtual_bus.errors import BenchError, quote

LIMIT_S = 0.25
"""Of processor time, for one use of a pattern."""
LARGEST_UNROLLED = 100_000

_TOKEN = re.compile(r"\{(\d+)[,\d]*\}|\\.|\[\^?\]?(?:\\.|[^]\\])*+\]?|\S", re.DOTALL)


class Pattern:
    def __init__(self, text: str) -> None:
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
        """Of the first match, if there is one."""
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
    """Compiling has no time limit, and it copies the body of a repeat for each round that is required."""
    size = last = 0
    opened = []
    for token in _TOKEN.finditer(text):
        if token[0] == "(":
            opened.append(size)
        elif token[0] == ")" and opened:
            last = size - opened.pop()
        elif token[0] == "+" or token[1]:
            size += last * int(token[1] or 1)
        else:
            size, last = size + 1, 1
        if size > LARGEST_UNROLLED:
            return True
    return False
