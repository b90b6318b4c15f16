"""Regular expressions that users write. One can backtrack for years, so each use has a time limit."""

from collections.abc import Callable
from typing import Any

import regex

from virtual_bus.errors import BenchError, quote

LIMIT_S = 0.25
"""Of processor time, for one use of a pattern."""


class Pattern:
    def __init__(self, text: str) -> None:
        self.text = text
        try:
            self._compiled = regex.compile(text)
        except (regex.error, RecursionError, OverflowError, ValueError) as error:
            raise BenchError(f"not a regular expression: {error}") from None

    def search(self, text: str) -> bool:
        return self._limited(self._compiled.search, text) is not None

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
