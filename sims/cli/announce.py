"""The table of addresses that `up` prints, with lines to paste for each client."""

from rich.console import Console
from rich.text import Text

from sims import Bench
from sims.control.snippets import clients
from virtual_bus.formatting import printable
from virtual_bus.model.spec import NO_LINK


def announce(bench: Bench, control: str) -> None:
    console = Console(soft_wrap=True, highlight=False)  # A line that is folded cannot be pasted.
    endpoints = {name: bench[name].endpoint for name in bench}
    rows = [("DEVICE", "MODEL", "ADDRESS")]
    rows += [(name, at.model, "no link" if at.url == NO_LINK else at.url) for name, at in endpoints.items()]
    widths = [max(len(row[column]) for row in rows) + 2 for column in (0, 1)]
    for index, (name, model, url) in enumerate(rows):
        line = printable(f"{name:{widths[0]}}{model:{widths[1]}}{url}")
        console.print(Text(line, style="bold" if index == 0 else ""))
    for name, endpoint in endpoints.items():
        for index, (client, line) in enumerate(clients(endpoint)):
            if index == 0:
                console.print(Text(f"\n{name}", style="bold"))
            console.print(Text.assemble((f"  {client:12}", "dim"), printable(line)))
    console.print(Text.assemble("\nLive page and control API: ", (control, "bold")))
