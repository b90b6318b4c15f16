"""A wait for the bench takes exactly the simulated time that it should, by whichever call it is made."""

import asyncio
import os
import select
import selectors
import socket
import time

import pytest
import pyvisa
import serial


def about(seconds):
    return pytest.approx(seconds, abs=1e-4)


def by_select(link, timeout):
    return select.select([link], [], [], timeout)[0]


def by_poll(link, timeout):
    poller = select.poll()
    poller.register(link, select.POLLIN)
    return poller.poll(timeout * 1000)


def by_selector(kind):
    def wait(link, timeout):
        with kind() as selector:
            selector.register(link, selectors.EVENT_READ)
            return selector.select(timeout)

    return wait


def by_recv(link, timeout):
    link.settimeout(timeout)
    try:
        return link.makefile("rb").readline()
    except TimeoutError:
        return None


SELECTORS = [selectors.DefaultSelector, selectors.PollSelector, selectors.SelectSelector]


@pytest.mark.parametrize("wait", [by_select, by_poll, by_recv, *map(by_selector, SELECTORS)])
def test_a_wait_ends_at_its_time_out_or_at_the_reply(slow, connect, wait):
    bench = slow()
    link = connect(bench)
    link.sendall(b"AFTER 500\n")
    assert not wait(link, 300)
    assert bench.now == about(300)
    assert wait(link, 300)
    assert bench.now == about(500)


def test_a_wait_with_no_time_out_lasts_until_the_reply(slow, connect):
    bench = slow()
    link = connect(bench)
    link.sendall(b"AFTER 40000\n")
    assert (link.recv(9), bench.now) == (b"late\n", 40000)


def test_a_long_reply_takes_no_time_and_arrives_whole(slow, connect):
    bench = slow()
    link = connect(bench, timeout=0.001)
    link.sendall(b"BULK 20000000\n")
    assert len(link.makefile("rb").readline()) == 20_000_001
    assert bench.now == 0


def test_a_long_request_takes_no_time_and_arrives_whole(start, connect):
    bench = start("function-generator", clock="auto")
    link = connect(bench, "generator", timeout=0.001)
    link.sendall(b"*CLS\n" * 50_000 + b"FREQ 125;FREQ?\n")
    assert float(link.recv(99)) == 125


def test_udp(slow, closing):
    bench = slow("udp://127.0.0.1:0")
    link = closing(socket.socket(type=socket.SOCK_DGRAM))
    link.settimeout(100)
    link.sendto(b"AFTER 60\n", ("127.0.0.1", bench["slow"].endpoint.port))
    assert (link.recvfrom(9)[0], bench.now) == (b"late\n", 60)


def test_a_loop_that_polls_a_socket_ends(slow, connect):
    bench = slow()
    link = connect(bench)
    link.sendall(b"AFTER 1\n")
    while not select.select([link], [], [], 0)[0]:
        pass
    assert bench.now == pytest.approx(1, abs=0.002)


def test_a_loop_that_only_asks_the_device_ends(start, connect):
    ramp = {"signal": "ramp", "start": 0, "stop": 10, "duration_s": 1}
    bench = start("reference-capture", clock="auto", links={"capture_device": "tcp://127.0.0.1:0"})
    bench["capture_device"].set("voltage", ramp)
    link = connect(bench, "capture_device").makefile("rwb", buffering=0)
    while link.write(b"V?\n") and int(link.readline()) < 1000:
        pass
    assert bench.now == pytest.approx(0.1, abs=0.002)


def test_asyncio(slow):
    bench = slow()

    async def program():
        reader, writer = await asyncio.open_connection("localhost", bench["slow"].endpoint.port)
        await asyncio.sleep(1000)
        writer.write(b"AFTER 50\n")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(reader.readline(), 30)
        assert bench.now == about(1030)
        assert await reader.readline() == b"late\n"
        await asyncio.to_thread(time.sleep, 50)
        writer.close()

    asyncio.run(program())
    assert bench.now == about(1100)


def test_an_event_loop_that_is_older_than_the_bench(slow):
    with asyncio.Runner() as runner:
        runner.get_loop()
        bench = slow()
        runner.run(asyncio.sleep(3600))
    assert bench.now == about(3600)


def test_pyserial(slow):
    bench = slow("pty:")
    with serial.Serial(bench["slow"].endpoint.path, timeout=30) as port:
        port.write(b"AFTER 40\n")
        assert (port.readline(), bench.now) == (b"", about(30))
        assert (port.readline(), bench.now) == (b"late\n", about(40))


def test_in_waiting_counts_all_that_the_device_has_sent(slow):
    with serial.Serial(slow("pty:")["slow"].endpoint.path) as port:
        for _ in range(200):
            for count in (1, 2, 3):
                port.write(b"NOW?\n")
                time.sleep(0.001)
                assert port.in_waiting == 4 * count
            port.read(12)


def test_a_loop_that_spins_on_in_waiting_ends(slow):
    bench = slow("pty:")
    with serial.Serial(bench["slow"].endpoint.path) as port:
        port.write(b"AFTER 0.5\n")
        while not port.in_waiting:
            pass
    assert bench.now == pytest.approx(0.5, abs=0.002)


def test_a_serial_line_takes_ten_bits_for_each_byte(slow):
    bench = slow("pty:?baud=300")
    with serial.Serial(bench["slow"].endpoint.path, 300) as port:
        port.write(b"NOW?\n")
        assert (port.readline(), bench.now) == (b"now\n", about((5 + 4) * 10 / 300))


def test_a_pty_through_os(slow):
    bench = slow("pty:")
    fd = os.open(bench["slow"].endpoint.path, os.O_RDWR | os.O_NOCTTY)
    os.write(fd, b"NEVER?\n" * 500 + b"AFTER 90\n")
    assert (os.read(fd, 9), bench.now) == (b"late\n", 90.000001)  # A serial reply takes a microsecond.
    os.close(fd)


def test_a_pty_through_open_is_served_although_its_waits_are_not_seen(slow):
    with open(slow("pty:")["slow"].endpoint.path, "r+b", buffering=0) as port:
        port.write(b"NOW?\n")
        assert port.readline() == b"now\n"


def test_rfc2217(slow):
    bench = slow("rfc2217://127.0.0.1:0")
    with serial.serial_for_url(bench["slow"].endpoint.url, timeout=100) as port:
        began = bench.now
        port.write(b"AFTER 60\n")
        assert (port.readline(), bench.now - began) == (b"late\n", about(60))


@pytest.mark.parametrize("link", ["tcp://127.0.0.1:0", "pty:", "vxi11://127.0.0.1:0", "hislip://127.0.0.1:0"])
def test_pyvisa_py(slow, link):
    bench = slow(link)
    manager = pyvisa.ResourceManager("@py")
    settings = {"read_termination": "\n", "write_termination": "\n", "timeout": 300_000}
    with manager.open_resource(bench["slow"].endpoint.visa, **settings) as device:
        assert (device.query("AFTER 200"), bench.now) == ("late", pytest.approx(200, abs=0.01))
        with pytest.raises(pyvisa.VisaIOError, match="VI_ERROR_TMO"):
            device.query("NEVER?")
        assert bench.now == pytest.approx(500, abs=0.2)


def test_a_read_with_waitall_waits_for_the_rest_on_simulated_time(slow, connect):
    link = connect(slow())
    link.sendall(b"NOW?\nAFTER 600\n")
    assert link.recv(9, socket.MSG_WAITALL) == b"now\nlate\n"


def test_a_copy_of_a_socket_is_on_the_clock(slow, connect):
    with connect(slow()).dup() as link:
        link.sendall(b"AFTER 600\n")
        assert link.recv(9) == b"late\n"
