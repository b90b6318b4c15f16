"""The table of addresses that `up` prints, with lines to paste for each client."""

import json
import shlex
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from sims import Bench
from virtual_bus.formatting import printable
from virtual_bus.links.base import Endpoint


def _clients(endpoint: Endpoint) -> Iterator[tuple[str, str]]:
    for name in endpoint.known_as or ():
        yield "PyVISA", f'pyvisa.ResourceManager("@otdp").open_resource({json.dumps(name)})'
    if endpoint.visa:
        settings = r'read_termination="\n", write_termination="\n"'
        settings += f", baud_rate={endpoint.baud}" if endpoint.baud else ""
        yield (
            "PyVISA",
            f'pyvisa.ResourceManager("@py").open_resource({json.dumps(endpoint.visa)}, {settings})',
        )
    if endpoint.url.startswith("rfc2217:"):
        yield (
            "pyserial",
            f"serial.serial_for_url({json.dumps(endpoint.url)}, {endpoint.baud or 115200}, timeout=1)",
        )
    elif endpoint.url.startswith("usbtmc:"):
        yield "shell", f"usbip --tcp-port {endpoint.port} list --remote {endpoint.host}"
    elif endpoint.port and not endpoint.url.startswith(("vxi11:", "hislip:")):
        yield "shell", f"nc {'-u ' * endpoint.url.startswith('udp:')}{endpoint.host} {endpoint.port}"
    if endpoint.path and endpoint.visa:
        yield "pyserial", f"serial.Serial({json.dumps(endpoint.path)}, {endpoint.baud or 115200}, timeout=1)"
    if bus := endpoint.python_can:
        yield (
            "python-can",
            f"can.Bus({', '.join(f'{key}={json.dumps(value)}' for key, value in bus.items())})",
        )
        if bus["interface"] == "socketcan":
            yield "shell", f"candump {shlex.quote(bus['channel'])}"


def announce(bench: Bench, control: str) -> None:
    console = Console(soft_wrap=True, highlight=False)  # A line that is folded cannot be pasted.
    endpoints = {name: bench[name].endpoint for name in bench}
    rows = [("DEVICE", "MODEL", "ADDRESS"), *((name, at.model, at.url) for name, at in endpoints.items())]
    widths = [max(len(row[column]) for row in rows) + 2 for column in (0, 1)]
    for index, (name, model, url) in enumerate(rows):
        line = printable(f"{name:{widths[0]}}{model:{widths[1]}}{url}")
        console.print(Text(line, style="" if index else "bold"))
    for name, endpoint in endpoints.items():
        for index, (client, line) in enumerate(_clients(endpoint)):
            if not index:
                console.print(Text(f"\n{name}", style="bold"))
            console.print(Text.assemble((f"  {client:12}", "dim"), printable(line)))
    console.print(Text.assemble("\nLive page and control API: ", (control, "bold")))
