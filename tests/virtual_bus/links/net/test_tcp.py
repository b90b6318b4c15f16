import socket
import threading
from contextlib import ExitStack, suppress

import pytest

from tests.clients import PATIENCE, PSU_IDENTITY, Socket, ask, is_quiet, request
from virtual_bus import StreamDevice
from virtual_bus.links.net.tcp import MOST_CLIENTS
from virtual_bus.system.native import reset_on_close


def test_clients_share_the_state_but_not_their_half_lines(bench):
    with Socket(bench["psu"].endpoint) as first, Socket(bench["psu"].endpoint) as second:
        first.write(b"VOLT")
        assert ask(second, "VOLT 6;VOLT?") == "6"
        assert ask(first, "?") == "6"
        assert is_quiet(second)


def test_a_client_that_has_finished_sending_still_gets_its_replies(bench):
    with Socket(bench["psu"].endpoint) as client:
        client.write(b"*IDN?\n" * 1000)
        client.socket.shutdown(socket.SHUT_WR)
        assert client.read() == f"{PSU_IDENTITY}\n".encode() * 1000


def test_what_a_client_sent_before_it_left_takes_effect(bench):
    for volts in range(200):
        with Socket(bench["psu"].endpoint) as client:
            client.write(b"VOLT %de-2\n" % volts)
        assert bench["psu"].get("voltage_setpoint") == volts / 100


def test_a_client_that_does_not_read_is_held_back_and_loses_nothing(start):
    bench = start(links={"capture_device": "tcp://127.0.0.1:0"})
    device = bench["capture_device"]
    with Socket(device.endpoint) as slow, Socket(device.endpoint) as other:
        slow.write(b"CAP? 1024\n" * 4000)  # 16 MB of replies.
        assert any("overflow" in entry.text for entry in device.traffic.log)
        assert ask(other, "V?") == "3300"
        expected = ",".join(map(str, range(1, 1025))).encode() + b"\n"
        assert all(slow.readline() == expected for _ in range(4000))


def test_unsolicited_output_is_dropped_whole_for_a_client_that_does_not_read(start):
    bench = start("reference-controller", links={"controller": "tcp://127.0.0.1:0"})
    with Socket(bench["controller"].endpoint) as client:
        ask(
            client,
            request(
                "stream_subscribe", subscription_id="s" * 3000, parameters=["led_state"], min_interval_ms=100
            ),
        )
        bench.advance(1000)
        assert any("overflow" in entry.text for entry in bench["controller"].traffic.log)
        client.write(request("identify").encode() + b"\n")
        events = list(iter(lambda: client.readline().startswith(b'{"subscription_id"'), False))
    assert 300 < len(events) < 10_000


def test_clients_past_the_limit_are_turned_away(bench, caplog):
    with ExitStack() as stack:
        clients = [stack.enter_context(Socket(bench["psu"].endpoint)) for _ in range(MOST_CLIENTS)]
        with pytest.raises(ConnectionResetError), Socket(bench["psu"].endpoint) as extra:
            extra.readline()
        assert "at most 256 clients" in caplog.text
        clients.pop().close()
        with Socket(bench["psu"].endpoint) as extra:
            assert ask(extra, "VOLT?") == ask(clients[0], "VOLT?") == "0"


def test_the_default_host_is_loopback(start):
    endpoint = start(links={"psu": "TCP://:0"})["psu"].endpoint
    with open("/proc/net/tcp") as table:
        listening = [row.split()[1] for row in table if row.split()[3] == "0A"]
    assert f"0100007F:{endpoint.port:04X}" in listening


def test_a_port_can_be_bound_again_at_once(start):
    first = start()
    url = first["psu"].endpoint.url
    with Socket(first["psu"].endpoint) as client:
        ask(client, "VOLT?")
        first.close()
        with suppress(ConnectionResetError):
            assert client.read() == b""
    with Socket(start(links={"psu": url})["psu"].endpoint) as client:
        assert ask(client, "VOLT?") == "0"


@pytest.mark.parametrize("reply", [None, b"ok\n"])
def test_a_client_that_resets_while_the_bench_is_busy_is_heard_to_its_end(start, reply):
    """No control call is made meanwhile, since that would read the connection by other means."""
    busy, free, gone = threading.Event(), threading.Event(), threading.Event()
    heard = []

    class Slow(StreamDevice):
        def handle(self, request):
            busy.set()
            assert free.wait(PATIENCE)
            heard.append(request)
            return None if request == b"first" else reply

        def client_has_gone(self, client):
            gone.set()

    with Socket(start(Slow)["slow"].endpoint) as client:
        client.write(b"first\n")
        assert busy.wait(PATIENCE)
        client.write((b"x" * 99 + b"\n") * 200)  # This takes the bench two reads.
        reset_on_close(client.socket)
    free.set()
    assert gone.wait(PATIENCE)
    assert len(heard) == 201
