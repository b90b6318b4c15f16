"""What a user pastes to reach a device: each form of its address, and a line for each client."""

import json
import shlex
from collections.abc import Iterator

from virtual_bus.links.base import Endpoint
from virtual_bus.model.spec import NO_LINK
from virtual_bus.names import visa_spelling


def addresses(endpoint: Endpoint) -> Iterator[tuple[str, str]]:
    if endpoint.url != NO_LINK:
        yield "URL", endpoint.url
    if endpoint.path:
        yield "Path", endpoint.path
    if endpoint.visa:
        yield "VISA name", endpoint.visa
    for name in endpoint.known_as or ():
        yield "VISA name" if visa_spelling(name) == name else "Known as", name


def clients(endpoint: Endpoint) -> Iterator[tuple[str, str]]:
    """Yield the name of each client that can reach the endpoint, with the line of code or shell to use."""
    for name in filter(None, map(visa_spelling, endpoint.known_as or ())):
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
        netcat = "nc -u" if endpoint.url.startswith("udp:") else "nc"
        yield "shell", f"{netcat} {endpoint.host} {endpoint.port}"
    if endpoint.path and endpoint.visa:
        yield "pyserial", f"serial.Serial({json.dumps(endpoint.path)}, {endpoint.baud or 115200}, timeout=1)"
    if bus := endpoint.python_can:
        yield (
            "python-can",
            f"can.Bus({', '.join(f'{key}={json.dumps(value)}' for key, value in bus.items())})",
        )
        if bus["interface"] == "socketcan":
            yield "shell", f"candump {shlex.quote(bus['channel'])}"
