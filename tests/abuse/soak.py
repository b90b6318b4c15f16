"""The soak: python -m tests.abuse.soak [SECONDS]

100 clients in ten processes connect, pipeline, stall and are killed, with faults firing and a recording on.
Every request has a reply that no other has. On `psu` and `controller` each must come, in order. `flaky` also
hangs up, so there a connection may end early. Meanwhile, on every link, the clients of victims.py are killed
partway through an SCPI binary block. The bench's memory must stay flat, and it must end with as many open
file descriptors as it began with.
"""

import asyncio
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.abuse import victims
from tests.clients import OTDP_SIM, PSU_IDENTITY, ROOT, otdp_sim, request, served

PROCESSES = CLIENTS_EACH = 10
PATIENCE = 120
HARMLESS = """[
    { kind = "delay", ms = 1, jitter_ms = 30, probability = 0.01 },
    { kind = "delay", ms = 5, probability = 0.005, direction = "request" },
    { kind = "split", size = 7, ms = 2, probability = 0.005 },
]"""
BENCH = f"""
[devices]
psu = {{ model = "reference-psu", faults = {HARMLESS} }}
controller = {{ model = "reference-controller", link = "tcp://127.0.0.1:0", faults = {HARMLESS} }}
flaky = {{ model = "reference-psu", faults = [
    {{ kind = "disconnect", probability = 0.001 }},
    {{ kind = "disconnect", how = "reset", probability = 0.001 }},
] }}
sensor = {{ model = "reference-can", faults = [{{ kind = "duplicate", probability = 0.1 }}] }}
""" + "".join(
    f'{link} = {{ model = "{ROOT}/tests/protocols/scpi/instrument.py:Source", link = "{link}:{address}" }}\n'
    for link, address in (dict.fromkeys(victims.CLIENTS, "//127.0.0.1:0") | {"pty": ""}).items()
)


def exchange(device, chance, padding):
    """A request, and a test of its reply."""
    if device == "controller":
        name = f"{chance.getrandbits(64):x}" + "x" * 40 * padding
        return request("identify", name), lambda reply: json.loads(reply)["operation_id"] == name
    volts = chance.randrange(10_000_000) / 1e6
    tail = f";{PSU_IDENTITY}" * padding
    return (
        f"VOLT {volts};VOLT?" + ";*IDN?" * padding,
        lambda reply: float(reply.removesuffix(tail + "\n")) == volts,
    )


async def converse(device, reader, writer, chance, replies):
    for _ in range(chance.randint(1, 20)):
        stall = chance.random() < 0.0005  # Then several megabytes of replies go unread for a while.
        count, padding = (2000, 80) if stall else (chance.choice([1, 1, 1, 5, 50]), 0)
        exchanges = [exchange(device, chance, padding) for _ in range(count)]
        writer.write("".join(line + "\n" for line, _ in exchanges).encode())
        await asyncio.sleep(3 if stall else chance.random() / 20)
        for line, is_right in exchanges:
            reply = (await asyncio.wait_for(reader.readline(), PATIENCE)).decode()
            if not reply.endswith("\n"):
                raise ConnectionResetError
            assert is_right(reply), (line, reply)
            replies.value += 1
        await asyncio.sleep(chance.random() / 5)


async def listen(reader, writer, chance):
    writer.write(b"t7FF8AA")  # It leaves in the middle of a frame.
    for _ in range(chance.randint(1, 200)):
        assert await asyncio.wait_for(reader.readuntil(b"\r"), PATIENCE) == b"t1A2404D2FF9C\r"


async def client(ports, chance, replies):
    while True:
        device = chance.choices(list(ports), [4, 4, 2, 1])[0]
        reader, writer = await asyncio.open_connection("127.0.0.1", ports[device])
        with suppress(*[ConnectionError] * (device == "flaky")):
            await (
                listen(reader, writer, chance)
                if device == "sensor"
                else converse(device, reader, writer, chance, replies)
            )
        writer.transport.abort()


def clients(ports, seed, replies, seconds):
    async def run():
        async with asyncio.timeout(seconds):  # So that none outlives a supervisor that was killed.
            await asyncio.gather(
                *(client(ports, random.Random(f"{seed}/{n}"), replies) for n in range(CLIENTS_EACH))
            )

    asyncio.run(run())


def usage(pid):
    """Return a process's resident memory in MiB, and its number of open file descriptors."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20, len(os.listdir(f"/proc/{pid}/fd"))


def opened(pid):
    """Describe each of a process's file descriptors."""
    found = {int(link.name): os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}
    for each in psutil.Process(pid).net_connections():
        found[each.fd] = f"{each.laddr} to {each.raddr}, {each.status}"
    return set(found.values())


def harass(bench, seconds):
    """Gives the bench's usage each second, and the numbers of replies and of kills."""
    names = "psu", "controller", "flaky", "sensor"
    ports = {name: int(getattr(bench, name).url.rpartition(":")[2]) for name in names}
    counters = [multiprocessing.Value("q", lock=False) for _ in range(PROCESSES)]
    processes, samples, chance, kills = {}, [], random.Random(0), 0

    def kill(slot):
        (process := processes.pop(slot)).kill()
        process.join()
        assert process.exitcode == -9, "a client has failed"

    try:
        for second in range(seconds):
            for slot in set(range(PROCESSES)) - processes.keys():
                arguments = ports, f"{second}/{slot}", counters[slot], 2 * seconds + PATIENCE
                processes[slot] = multiprocessing.Process(target=clients, args=arguments, daemon=True)
                processes[slot].start()
            time.sleep(1)
            samples.append(usage(bench.process.pid))
            assert all(process.is_alive() for process in processes.values()), "a client has failed"
            if chance.random() < 0.1:
                kill(chance.randrange(PROCESSES))
                kills += 1
    finally:
        for slot in list(processes):
            kill(slot)
    return samples, sum(counter.value for counter in counters), kills


@contextmanager
def killing(bench, seconds):
    """Run the clients of victims.py, and yield live counts of those killed, by link and client's name."""
    rivals = [(link, b"second") for link in victims.LOCKING]
    lines = [*((link, b"first") for link in victims.CLIENTS), *rivals]
    kills = {line: multiprocessing.Value("q", lock=False) for line in lines}
    processes = [
        multiprocessing.Process(
            target=victims.succession, args=(link, bench, name, count, seconds), daemon=True
        )
        for (link, name), count in kills.items()
    ]
    for process in processes:
        process.start()
    yield kills
    for process in processes:
        process.join(2 * PATIENCE)
        assert process.exitcode == 0, "a victim has failed"


@contextmanager
def telling(bench):
    """If the clients have failed because the bench has died, say how it did."""
    try:
        yield
    except AssertionError as error:
        if bench.process.poll():
            error.add_note(f"The bench ended with status {bench.process.returncode}.")
            error.add_note(bench.process.stderr.read())
        raise


def soak(seconds, folder):
    (folder / "bench.toml").write_text(BENCH)
    with (
        served("up", folder / "bench.toml", "--free-ports", "--record", folder / "soak.jsonl") as bench,
        telling(bench),
    ):

        def status():
            return json.loads(otdp_sim("status", "--json", "--control", bench.addresses["control"]).stdout)

        status()
        time.sleep(1)
        _, idle_descriptors = usage(bench.process.pid)
        idle = opened(bench.process.pid)
        (filler := multiprocessing.Process(target=victims.fill_logs, args=[bench])).start()
        filler.join()
        assert filler.exitcode == 0
        with killing(bench, seconds) as killed:
            samples, replies, kills = harass(bench, seconds)
        hits = [fault["hits"] for device in status()["devices"].values() for fault in device["faults"]]
        time.sleep(2)
        _, descriptors = usage(bench.process.pid)
        leaked = opened(bench.process.pid) - idle
        bench.process.terminate()
        exit_status, complaints = bench.process.wait(), bench.process.stderr.read()
    quarter = len(samples) // 4
    memory = [statistics.median(mib for mib, _ in samples[n * quarter :][:quarter]) for n in range(4)]
    size = (folder / "soak.jsonl").stat().st_size
    print(f"{replies:,} replies, {sum(hits):,} faults, {kills * CLIENTS_EACH} clients killed")
    counts = {link: sum(n.value for line, n in killed.items() if link in line) for link in victims.CLIENTS}
    print("killed in mid-block:", ", ".join(f"{count} on {link}" for link, count in counts.items()))
    print(f"{size >> 20} MiB recorded")
    print("MiB by quarter:", *(f"{mib:.1f}" for mib in memory))
    print(
        f"descriptors: {idle_descriptors} before, at most {max(n for _, n in samples)}, {descriptors} after"
    )
    assert (exit_status, complaints) == (0, ""), f"the bench ended with status {exit_status}:\n{complaints}"
    assert all(hits)
    assert all(count.value > 3 for count in killed.values())
    assert memory[3] <= 1.1 * memory[1]
    assert descriptors == idle_descriptors, f"{leaked} beside {bench.addresses}"
    subprocess.run([*OTDP_SIM, "check", folder / "soak.jsonl"], check=True, timeout=seconds + PATIENCE)


if __name__ == "__main__":
    os.environ["PYTHONFAULTHANDLER"] = "1"  # The bench inherits this, and shows where it has crashed.
    with tempfile.TemporaryDirectory() as folder:
        soak(int(sys.argv[1]) if sys.argv[1:] else 600, Path(folder))
