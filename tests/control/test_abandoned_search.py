"""A filter's search ends when the page that asked for it has moved on."""

import socket
import threading
from urllib.parse import urlsplit

from sims.control.rows import Rows
from sims.control.server import ControlServer
from tests.clients import PATIENCE


def test_a_search_stops_when_its_stream_is_closed(bench, closing, monkeypatch):
    began, left, ended = (threading.Event() for _ in range(3))
    taken, changes, abandon = [], Rows.changes, Rows.abandon

    def take(_, entry):
        taken.append(entry)
        began.set()
        left.wait(PATIENCE)

    monkeypatch.setattr(Rows, "_take", take)
    monkeypatch.setattr(Rows, "abandon", lambda rows: (abandon(rows), left.set()))
    monkeypatch.setattr(Rows, "changes", lambda rows: (changes(rows), ended.set())[0])
    bench.advance(10)
    address = urlsplit(closing(ControlServer(bench)).url)
    with socket.create_connection((address.hostname, address.port)) as page:
        page.sendall(f"GET /api/v1/events?text=x HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
        assert began.wait(PATIENCE)
    assert ended.wait(PATIENCE)
    assert len(taken) == 1 < len(bench.log())
