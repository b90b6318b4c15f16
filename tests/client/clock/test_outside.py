"""Waits for what is not the bench pass in real time. What cannot follow the clock fails by name."""

import asyncio
import multiprocessing
import os
import select
import socket
import subprocess
import sys
import threading
import time

import pytest

from sims import BenchError, ModelError
from sims.client.clock.hangs import Hung

NAP = ["sleep", "0.3"]
LATE_SERVER = """
import socket, time
with socket.create_server(("127.0.0.1", 0)) as server:
    print(server.getsockname()[1], flush=True)
    client, _ = server.accept()
    time.sleep(0.3)
    client.sendall(b"row\\n")
    client.recv(1)
"""


@pytest.fixture
def late_server():
    """The port of a server in another process, which speaks 0.3 s after a client has connected."""
    with subprocess.Popen([sys.executable, "-c", LATE_SERVER], stdout=subprocess.PIPE) as server:
        yield int(server.stdout.readline())
        server.kill()


def by_polling():
    with subprocess.Popen(NAP) as child:
        while child.poll() is None:
            time.sleep(0.05)


def by_asyncio():
    async def run():
        child = await asyncio.create_subprocess_exec(*NAP)
        await asyncio.wait_for(child.wait(), 100)

    asyncio.run(run())


@pytest.mark.parametrize(
    "wait",
    [
        lambda: subprocess.run(NAP, timeout=100),
        lambda: subprocess.run(NAP, timeout=100, capture_output=True),
        lambda: subprocess.run(NAP),
        by_polling,
        by_asyncio,
    ],
)
def test_a_child_process_is_waited_for_in_real_time(slow, wait):
    bench = slow()
    wait()
    assert bench.now < 100
    time.sleep(1000)
    assert bench.now >= 1000


def test_time_passes_during_a_wait_for_a_child_and_ends_it(slow):
    bench = slow()
    with pytest.raises(subprocess.TimeoutExpired):
        subprocess.run(["sleep", "100"], timeout=0.3)
    assert 0.3 <= bench.now < 100


def test_another_server_has_its_real_time_to_answer(late_server, slow):
    slow()
    with socket.create_connection(("127.0.0.1", late_server), timeout=100) as link:
        assert link.recv(9) == b"row\n"
        link.settimeout(0.05)
        with pytest.raises(TimeoutError):
            link.recv(9)


def test_asyncio_waits_for_another_server_and_the_bench_together(late_server, slow):
    bench = slow()

    async def program():
        device, to_device = await asyncio.open_connection("127.0.0.1", bench["slow"].endpoint.port)
        database, to_database = await asyncio.open_connection("127.0.0.1", late_server)
        to_device.write(b"AFTER 0.1\n")
        replies = await asyncio.wait_for(asyncio.gather(device.readline(), database.readline()), 100)
        to_device.close()
        to_database.close()
        return replies

    assert asyncio.run(program()) == [b"late\n", b"row\n"]


def test_a_pipe_that_a_child_was_given_is_waited_for_in_real_time(slow):
    slow()
    reader, writer = os.pipe()
    with subprocess.Popen(["sh", "-c", "sleep 0.1; echo"], stdout=writer):
        assert select.select([reader], [], [], 100)[0] == [reader]
    os.close(reader)
    os.close(writer)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_socket_that_a_forked_child_holds_is_waited_for_in_real_time(slow):
    slow()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        if not (child := os.fork()):
            time.sleep(0.1)
            theirs.send(b"x")
            os._exit(0)
        ours.settimeout(100)
        assert ours.recv(1) == b"x"
    os.waitpid(child, 0)


def test_a_loop_that_looks_for_a_childs_file_has_its_real_time(slow, tmp_path):
    bench = slow()
    with subprocess.Popen(["sh", "-c", "sleep 0.2; touch ready"], cwd=tmp_path):
        while not (tmp_path / "ready").exists():
            assert bench.now < 30
            time.sleep(0.05)


def test_a_loop_that_tries_a_childs_server_has_its_real_time(slow):
    bench = slow()
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        program = f"import socket, time; time.sleep(0.2); socket.socket(fileno={server.fileno()}).listen()"
        with subprocess.Popen([sys.executable, "-c", program], pass_fds=[server.fileno()]):
            while True:
                with socket.socket() as link:
                    if link.connect_ex(server.getsockname()) == 0:
                        break
                assert bench.now < 30
                time.sleep(0.05)


def test_a_loop_that_looks_for_a_stop_file_with_no_child_jumps(slow, tmp_path):
    bench = slow()
    while not (tmp_path / "stop").exists() and bench.now < 1000:
        time.sleep(1)
    assert bench.now == pytest.approx(1000, abs=0.01)


def test_a_look_for_a_file_leaves_a_childs_exit_status_alone(slow, tmp_path):
    slow()
    with subprocess.Popen(["sh", "-c", "exit 3"]) as child:
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert not (tmp_path / "missing").exists()
        assert os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1]) == 3


def test_os_still_lists_what_its_functions_support(slow):
    with slow():
        assert {os.open, os.stat} <= os.supports_dir_fd
    assert {os.open, os.stat} <= os.supports_dir_fd


def test_a_queue_of_multiprocessing_is_waited_for_in_real_time(slow):
    slow()
    context = multiprocessing.get_context("spawn")
    results = context.Queue()
    child = context.Process(target=results.put, args=["done"])
    child.start()
    assert results.get(timeout=100) == "done"
    child.join()


def test_other_threads_go_on_while_one_is_blocked_where_we_cannot_see(slow):
    slow()
    reader, writer = os.pipe()
    threading.Timer(0.05, os.write, [writer, b"x"]).start()
    with open(reader, "rb", buffering=0) as pipe:
        assert pipe.read(1) == b"x"
    os.close(writer)


def test_another_process_is_refused(slow):
    bench = slow()
    address = "127.0.0.1", bench["slow"].endpoint.port
    subprocess.run([sys.executable, "-c", f"import socket; socket.create_connection({address})"], check=True)
    time.sleep(1)
    with pytest.raises(BenchError, match=r"(?s)cannot follow the clock.*second process.*speed"):
        bench.check()


def test_a_program_that_waits_for_ever_fails_with_its_stacks_and_traffic(slow, connect):
    bench = slow()
    link = connect(bench)
    answered = threading.Event()

    def read_the_reply():
        link.recv(9)
        answered.set()

    reader = threading.Thread(target=read_the_reply, name="reader")
    reader.start()
    link.sendall(b"NEVER?\n")
    with pytest.raises(Hung):
        answered.wait()
    link.sendall(b"NOW?\n")
    reader.join()
    parts = r"reader waits at:.*link.recv\(9\).*MainThread waits at:.*answered.wait\(\).*traffic:.*NEVER\?"
    with pytest.raises(ModelError, match=f"(?s){parts}"):
        bench.check()


def test_a_device_that_keeps_talking_to_nobody_does_not_hide_a_hang(start, connect):
    bench = start(clock="auto")
    with pytest.raises(Hung, match=r"nothing has come in 3,6\d\d simulated seconds"):
        connect(bench, "psu").recv(9)
    with pytest.raises(ModelError, match="waits for ever"):
        bench.check()
