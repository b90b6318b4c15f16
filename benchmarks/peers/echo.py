"""The least that a Python server can do, on the event loop that we use. Usage: echo.py PORT"""

import asyncio
import sys

import uvloop


class Echo(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.transport.write(data)


loop = uvloop.new_event_loop()
loop.run_until_complete(loop.create_server(Echo, "127.0.0.1", int(sys.argv[1])))
loop.run_forever()
