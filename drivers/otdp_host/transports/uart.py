"""The transport for a serial port: pyserial sets the port up, and the event loop moves its bytes."""

import asyncio
import os
import sys

import serial

from otdp_host.descriptor.connection import SerialSettings
from otdp_host.transports import StreamTransport
from otdp_host.transports.threaded_port import PATIENCE_S, ThreadedPort

if sys.platform == "win32":
    # Windows has no termios, so the name stands for an error that `open_port` catches anyway.
    TerminalError = OverflowError
else:
    from termios import error as TerminalError

_PARITY = {"none": serial.PARITY_NONE, "even": serial.PARITY_EVEN, "odd": serial.PARITY_ODD}


def open_port(name: str, settings: SerialSettings) -> StreamTransport:
    """Open a serial port by its path, by a name such as COM3, or by an rfc2217:// URL."""
    line = settings.baud, settings.data_bits, _PARITY[settings.parity], settings.stop_bits
    try:
        # The port is opened exclusively, because two readers would steal each other's replies.
        port = serial.serial_for_url(name, *line, PATIENCE_S, rtscts=settings.rtscts, exclusive=True)
    except (TerminalError, OverflowError, ValueError) as error:
        raise OSError(f"the port refused the descriptor's settings (S12): {error}") from error
    return ThreadedPort(port) if sys.platform == "win32" or "://" in name else UartTransport(port)


class UartTransport(StreamTransport):
    def __init__(self, port: serial.Serial) -> None:
        super().__init__()
        self._port = port
        self._fd = self._port.fileno()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._fd, self._read)

    def _read(self) -> None:
        try:
            data = os.read(self._fd, 65536)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            self.feed(data)
        else:
            self._loop.remove_reader(self._fd)
            self.lose("the serial port went away")

    async def send(self, data: bytes) -> None:
        while data:
            try:
                written = os.write(self._fd, data)
                data = data[written:]
            except BlockingIOError:
                await self._writable()

    async def _writable(self) -> None:
        ready = asyncio.Event()
        self._loop.add_writer(self._fd, ready.set)
        try:
            await ready.wait()
        finally:
            self._loop.remove_writer(self._fd)

    async def close(self) -> None:
        self._loop.remove_reader(self._fd)
        self._port.close()
