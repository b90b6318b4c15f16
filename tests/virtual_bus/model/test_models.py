"""What the base classes give to a model that a user writes."""

from typing import ClassVar

import can
import pytest

from sims import Bench, BenchError, ModelError, ScpiDevice, ScpiError
from tests.clients import Socket, ask, is_quiet
from virtual_bus import CanDevice, CanFrame, LineDevice, Value, command
from virtual_bus.core.traffic import LOG_BYTES


class Oven(LineDevice):
    degrees = Value(20)

    @command("HEAT {degrees} IN {seconds}")
    def heat(self, degrees: int, seconds: float):
        yield self.sleep(seconds)
        self.degrees = degrees
        return "done"

    @command("T?")
    def read(self):
        return self.degrees

    @command("BYE")
    def bye(self):
        self.client.close()
        return "bye"

    @command("BUG")
    def bug(self):
        return 1 / 0

    @command("LATE BUG")
    def late_bug(self):
        self.after(1, self.bug)


@pytest.fixture
def oven(start, closing):
    bench = start(Oven)
    return bench, closing(Socket(bench["oven"].endpoint))


def test_a_reply_that_takes_time_holds_back_the_next_request(oven):
    bench, client = oven
    client.write(b"HEAT 180 IN 1.5\nT?\n")
    bench.advance(1.499)
    assert is_quiet(client)
    bench.advance(0.001)
    assert client.read(9) == b"done\n180\n"


def test_a_process_that_takes_no_time_answers_without_advance(oven):
    assert ask(oven[1], "HEAT 30 IN 0") == "done"


def test_a_reset_ends_a_process(oven):
    bench, client = oven
    client.write(b"HEAT 180 IN 1\n")
    bench.reset()
    bench.advance(2)
    assert ask(client, "T?") == "20"


def test_a_model_can_hang_up_after_its_reply(oven):
    oven[1].write(b"BYE\nT?\n")
    assert oven[1].read() == b"bye\n"


@pytest.mark.parametrize("line", ["BUG", "LATE BUG"])
def test_an_exception_in_a_model_is_reported_and_the_bench_goes_on(oven, line):
    bench, client = oven
    assert ask(client, f"{line}\nT?") == "20"
    bench.advance(1)
    with pytest.raises(ModelError, match="oven raised ZeroDivisionError") as raised:
        bench.close()
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


def test_a_model_that_cannot_start_stops_the_bench_from_starting():
    class Broken(Oven):
        def start(self):
            self.every(0, self.read)

    with pytest.raises(BenchError, match="period must be positive"):
        Bench(Broken)


def test_the_log_keeps_only_the_newest_traffic(start):
    oven = start(Oven, clock="virtual")["oven"]
    client = oven.connect()
    for _ in range(1000):
        client.write(b"x" * 10_000)
    client.write(b"\nT?\n")
    assert sum(len(entry.data) for entry in oven.traffic) < LOG_BYTES
    assert oven.traffic.dropped > 0
    assert oven.traffic.output == b"20\n"


class Counter(ScpiDevice):
    coupling = Value("DC", choices=("AC", "DC", "GROund"))
    label = Value("")
    gate = Value(1e3, unit="Hz", minimum=1, maximum=1e9)
    averages = Value(1, minimum=1, maximum=64)
    commands: ClassVar = {
        "INPut2:COUPling": coupling,
        "DISPlay:TEXT": label,
        "GATE": gate,
        "AVERage": averages,
    }

    @command("FETCh?")
    def fetch(self, count: int = 1):
        yield self.sleep(0.1 * count)
        if count > 3:
            raise ScpiError(201, 'Too "many"')
        return [self.gate] * count


@pytest.mark.parametrize(
    ("line", "reply"),
    [
        ("INP2:COUP ground;COUP?", "GRO"),
        ("INP:COUP AC\nSYST:ERR?", '-114,"Header suffix out of range"'),
        ("""DISP:TEXT 'it''s; "on"';TEXT?""", '"it\'s; ""on"""'),
        ("GATE 2 MHZ;GATE?", "2000000"),
        ("AVER 7.6;AVER?", "8"),
        ("GATE?;FETC? 2;FETC?;*OPC?", "1000;1000,1000;1000;1"),
        ("FETC? 4;:SYST:ERR?", '201,"Too ""many"""'),
    ],
)
def test_the_scpi_layer_serves_another_instrument(start, line, reply):
    bench = start(Counter, clock="virtual")
    client = bench["counter"].connect()
    client.write(line.encode() + b"\n")
    bench.advance(1)
    assert client.read().decode() == reply + "\n"


class Printer(LineDevice):
    jobs = Value([])

    @command("PRINT {job}")
    def take(self, job):
        self.jobs.append(job)
        return b"\x06"


def test_a_command_may_answer_in_bytes(start):
    client = start(Printer, clock="virtual")["printer"].connect()
    client.write(b"PRINT a\n")
    assert client.read() == b"\x06\n"


def test_a_list_that_one_device_changes_is_fresh_in_the_next(start):
    first, second = (start(Printer, clock="virtual")["printer"] for _ in range(2))
    first.connect().write(b"PRINT b\n")
    assert (first.get("jobs"), second.get("jobs")) == (["b"], [])


class Tank(LineDevice):
    level = Value(0, measured=True)
    valve = Value(0)
    faults: ClassVar = {"stuck": "The valve stays shut."}

    @command("FILL")
    def fill(self):
        self.valve = 1
        yield self.sleep(1)
        if self.fault("stuck"):
            return "stuck"
        self.level += 5
        self.client.send(b"full\n")
        return "done"

    @command("LEAK")
    def leak(self):
        self.env.process(self.fill())


def test_a_measured_value_that_the_model_wrote_outlasts_a_power_cycle_but_not_a_reset(start):
    bench = start(Tank, clock="virtual")
    tank = bench["tank"]
    tank.connect().write(b"FILL\n")
    bench.advance(1)
    tank.inject("power_cycle")
    assert (tank.get("level"), tank.get("valve")) == (5, 0)
    tank.reset()
    assert tank.get("level") == 0


def test_a_handler_that_waits_keeps_its_client_and_its_request(start):
    bench = start(Tank, clock="virtual")
    first, second = bench["tank"].connect(), bench["tank"].connect()
    bench["tank"].inject("stuck", on="FILL", after=1)
    first.write(b"FILL\nFILL\n")
    second.write(b"?\n")
    bench.advance(2)
    assert (first.read(), second.read()) == (b"full\ndone\nstuck\n", b"")


def test_a_process_that_the_bench_could_not_watch_is_refused(start):
    bench = start(Tank, clock="virtual")
    bench["tank"].connect().write(b"LEAK\n")
    with pytest.raises(ModelError, match=r"use self\.process"):
        bench.check()


class Repeater(CanDevice):
    def handle(self, frame):
        yield self.sleep(0.1)
        self.send(CanFrame(frame.id + 1, bytearray(frame.data)))


def test_a_can_handler_may_answer_later_and_a_fault_can_aim_at_its_request(start, closing):
    bench = start(Repeater)
    bench["repeater"].inject("drop", on="010#")
    bus = closing(can.Bus(**bench["repeater"].endpoint.python_can))
    for number in (0x10, 0x20):
        bus.send(can.Message(arbitration_id=number, data=b"hi", is_extended_id=False))
    bench.advance(0.1)
    answer = bus.recv(5)
    assert (answer.arbitration_id, answer.data) == (0x21, b"hi")


class Asked(CanDevice):
    def handle(self, frame):
        if frame.id == 0x10:
            yield self.sleep(0.1)
            self.send(CanFrame(0x11, b""))
            self.send(CanFrame(0x12, b""))


class Asking(CanDevice):
    def start(self):
        self.after(0.1, lambda: self.send(CanFrame(0x10, b"")))

    def handle(self, frame):
        if frame.id == 0x11:
            self.send(CanFrame(0x50, b""))


def test_a_can_handler_keeps_its_request_while_a_neighbour_answers(start):
    bench = start(Asked, Asking, clock="virtual", links={"asked": "socketcan:a", "asking": "socketcan:a"})
    bench["asked"].inject("drop", on="010#", after=1)
    bench.advance(1)
    assert [entry.data.id for entry in bench["asked"].traffic if entry.kind == "out"] == [0x11]


class Careless(LineDevice):
    @command("WAIT")
    def wait(self):
        yield 0.1

    @command("BEGIN")
    def begin(self):
        self.process(self.wait())

    @command("PING")
    def ping(self):
        return "pong"


@pytest.mark.parametrize("line", [b"WAIT", b"BEGIN"])
def test_yielding_a_number_fails_the_test_and_the_client_goes_on(start, line):
    bench = start(Careless, clock="virtual")
    client = bench["careless"].connect()
    client.write(line + b"\nPING\n")
    assert client.read() == b"pong\n"
    with pytest.raises(ModelError, match=r"such as self\.sleep\(seconds\), not 0\.1"):
        bench.check()


@pytest.mark.parametrize("name", ["fault", "terminator"])
def test_a_value_may_not_hide_what_the_base_class_needs(name):
    advice = rf'write {name}_ = Value\(\.\.\., name="{name}"\)'
    with pytest.raises(TypeError, match=advice):
        type("Relay", (ScpiDevice,), {name: Value(False)})
    with pytest.raises(TypeError, match=advice):
        type("Relay", (type("Mixin", (), {name: Value(False)}), ScpiDevice), {})


def test_two_attributes_may_not_share_one_value():
    with pytest.raises(TypeError, match=r"Relay\.coil and contact are one Value; declare each apart"):

        class Relay(ScpiDevice):
            coil = contact = Value(False)


class Scope(Counter):
    status = Value(7)
    commands: ClassVar = {"STATe?": status}
    faults: ClassVar = {"overheat": "It gets hot."}

    @command("CURVe?")
    def curve(self):
        return b"#13\xff\x00\xc3"

    @command("TRIP")
    def trip(self, bits: int):
        self.set_condition(questionable=bits)


@pytest.mark.parametrize(
    ("line", "reply"),
    [
        (b"STAT?;AVER?", b"7;1"),
        (b"CURV?;*OPC?", b"#13\xff\x00\xc3;1"),
        (b"TRIP 3;TRIP 2;STAT:QUES:COND?;EVEN?;EVEN?", b"2;3;0"),
    ],
)
def test_a_subclass_adds_to_its_bases_commands(start, line, reply):
    scope = start(Scope, clock="virtual")["scope"]
    client = scope.connect()
    client.write(line + b"\n")
    assert client.read() == reply + b"\n"
    assert {"overheat", "reject"} <= scope.fault_kinds.keys()


def test_tables_follow_the_method_resolution_order_and_none_removes_an_entry(start):
    class Plain(Scope):
        pass

    class Other(Scope):
        other = Value(8)
        commands: ClassVar = {"STATe?": other}
        faults: ClassVar = {"wrong_identity": None}

    both = start(type("Both", (Plain, Other), {}), clock="virtual")["both"]
    client = both.connect()
    client.write(b"STAT?\n")
    assert client.read() == b"8\n"
    assert both.fault_kinds.keys() & {"overheat", "wrong_identity"} == {"overheat"}


def test_a_value_that_a_command_lists_stays_a_value():
    with pytest.raises(TypeError, match=r"Odd\.status must stay a Value, or commands needs 'STATe\?': None"):
        type("Odd", (Scope,), {"status": property(lambda _: 3)})


def test_text_is_in_the_traffic_if_a_request_holds_it(start):
    counter = start(Counter, clock="virtual")["counter"]
    counter.connect().write(b"GATE 5\n")
    assert ("GATE 5" in counter.traffic, b"GATE 6" in counter.traffic) == (True, False)


def test_devices_join_the_reference_bench():
    with Bench.reference(devices={"tank": {"model": Tank}}, clock="virtual") as bench:
        assert list(bench) == ["psu", "controller", "can_sensor", "capture_device", "tank"]
