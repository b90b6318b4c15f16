import socket

import pytest

from virtual_bus import LineDevice, command


class Slow(LineDevice):
    """It answers at once, after a while, never, or with much data."""

    @command("NOW?")
    def answer(self):
        return "now"

    @command("AFTER {seconds}")
    def after(self, seconds: float):
        yield self.sleep(seconds)
        return "late"

    @command("NEVER?")
    def never(self):
        return None

    @command("BULK {size}")
    def bulk(self, size: int):
        return "x" * size


@pytest.fixture
def slow(start):
    """Starts a `Slow` device named `slow` on a link, on the clock `auto`."""

    def slow(link="tcp://127.0.0.1:0"):
        return start(devices={"slow": {"model": Slow, "link": link}}, clock="auto")

    return slow


@pytest.fixture
def connect(closing):
    def connect(bench, name="slow", timeout=None):
        endpoint = bench[name].endpoint
        return closing(socket.create_connection((endpoint.host, endpoint.port), timeout))

    return connect
