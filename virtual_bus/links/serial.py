"""`serial:PATH?baud=9600`: an existing serial port, for real hardware in the loop."""

import logging
import termios
from contextlib import ExitStack
from typing import ClassVar

import serial

from virtual_bus.core.session import StreamStation
from virtual_bus.errors import BenchError
from virtual_bus.links.base import Endpoint, Link
from virtual_bus.links.stream import Stream
from virtual_bus.links.uart import LineSettings
from virtual_bus.time.loop import Loop

logger = logging.getLogger("otdp_sim")


def open_port(url: str) -> serial.Serial:
    path, _, query = url.removeprefix("serial:").partition("?")
    line = LineSettings.parse(query)
    try:
        return serial.Serial(
            path, line.baud, line.data_bits, line.parity, line.stop_bits, rtscts=line.rtscts, exclusive=True
        )
    except (serial.SerialException, termios.error, ValueError) as error:
        remedy = "check that it exists, that nothing else holds it and that you may open it, or use pty:"
        raise BenchError(f"cannot open the serial port: {error}; {remedy}") from None


class SerialLink(Link):
    impossible: ClassVar = dict.fromkeys(("disconnect", "refuse"), "only a hand can unplug a real port")

    def __init__(self, url: str, runner: StreamStation, loop: Loop, resources: ExitStack) -> None:
        port = resources.enter_context(open_port(url))
        self._closing = False
        self._stream = Stream(loop, port.fileno(), self._closed)
        resources.callback(self._close)
        # The client is at the far end of a cable, which has no path that we know.
        self.endpoint = Endpoint(url)
        self._connect = runner.connect

    def start(self) -> None:
        self._stream.attach(self._connect)

    def _closed(self) -> None:
        if not self._closing:
            logger.warning("%s has gone; restart the bench when it is back", self.endpoint.url)

    def _close(self) -> None:
        self._closing = True
        self._stream.abandon()
