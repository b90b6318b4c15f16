"""A serial port: pyserial sets it up, and the event loop moves its bytes."""

import asyncio
import os
import termios

import serial

from otdp_host.descriptor.connection import SerialSettings
from otdp_host.transports import StreamTransport

_PARITY = {"none": serial.PARITY_NONE, "even": serial.PARITY_EVEN, "odd": serial.PARITY_ODD}


class UartTransport(StreamTransport):
    def __init__(self, path: str, settings: SerialSettings) -> None:
        super().__init__()
        try:
            # Exclusive, because two readers of one port would steal each other's replies.
            self._port = serial.Serial(
                path,
                baudrate=settings.baud,
                bytesize=settings.data_bits,
                parity=_PARITY[settings.parity],
                stopbits=settings.stop_bits,
                rtscts=settings.rtscts,
                exclusive=True,
            )
        except (termios.error, OverflowError, ValueError) as error:
            raise OSError(f"the port refused the descriptor's settings (S12): {error}") from error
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
                data = data[os.write(self._fd, data) :]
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
