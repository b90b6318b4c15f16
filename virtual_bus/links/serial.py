"""`serial:PATH?baud=9600`: an existing serial port, for real hardware in the loop."""

from typing import ClassVar

import serial

from virtual_bus.errors import BenchError
from virtual_bus.links.base import Endpoint, Link, Site
from virtual_bus.links.stream import open_stream
from virtual_bus.links.uart import LineSettings
from virtual_bus.system.pty import TerminalError


def open_port(url: str) -> serial.Serial:
    path, _, query = url.removeprefix("serial:").partition("?")
    line = LineSettings.parse(query)
    try:
        return serial.Serial(
            path, line.baud, line.data_bits, line.parity, line.stop_bits, rtscts=line.rtscts, exclusive=True
        )
    except (serial.SerialException, TerminalError, ValueError) as error:
        remedy = "check that it exists, that nothing else holds it and that you may open it, or use pty:"
        raise BenchError(f"cannot open the serial port: {error}; {remedy}") from None


class SerialLink(Link):
    impossible: ClassVar = dict.fromkeys(("disconnect", "refuse"), "only a hand can unplug a real port")

    recorded_as = "pty"

    @classmethod
    def complete(cls, url: str, site: Site) -> str:
        path, mark, query = url.removeprefix("serial:").partition("?")
        return f"serial:{site.path(path)}{mark}{query}"

    def open(self) -> None:
        port = self.resources.enter_context(open_port(self.url))
        self._stream = open_stream(self.loop, port.fileno(), self.url, self.resources)
        self.endpoint = Endpoint(self.url)  # The client is at the far end of a cable, which has no path here.

    def start(self) -> None:
        self._stream.attach(self.connect)
