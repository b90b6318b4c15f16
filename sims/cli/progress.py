"""Shows a sweep's progress on stderr: as a bar on a terminal, and as a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from sims.cli.terminal import say

_LINE_EVERY_S = 10


@contextmanager
def progress(total: int, what: str) -> Iterator[Callable[[], None]]:
    """Yield a function to call as each of `total` items is done. `what` names the items, as in "seeds"."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    said_at = time.monotonic()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("sweep", total=total)

        def advance() -> None:
            nonlocal said_at
            bar.advance(task)
            if not console.is_terminal and time.monotonic() - said_at > _LINE_EVERY_S:
                said_at = time.monotonic()
                say(f"sweep: {int(bar.tasks[0].completed)} of {total} {what}")

        yield advance
