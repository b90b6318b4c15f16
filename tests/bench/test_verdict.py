"""At its end, a run fails for an error that nobody read, and for a test's fault that never fired."""

import sys

import can
import minimalmodbus
import pytest
import pyvisa
from pymeasure.instruments.keithley import Keithley2400

from sims import Bench, BenchError, ModelError
from tests.clients import PATIENCE, ROOT, Socket, ask, open_bus, open_port, open_visa, otdp_sim
from virtual_bus import LineDevice, command

LIMIT = [{"name": "limit", "table": "holding", "address": 0}]


@pytest.fixture
def psu(start, closing):
    bench = start("reference-psu")
    return bench, bench["psu"], closing(Socket(bench["psu"].endpoint))


def verdict(bench):
    with pytest.raises(ModelError) as raised:
        bench.check(finished=True)
    return str(raised.value)


def test_the_report_names_each_command_its_answer_and_the_way_to_allow_it(psu):
    bench, _, client = psu
    client.write(b"VOLTT 5\nVOLT 500\nVOLT 500\nVOLT 5\n")
    bench.check()
    assert verdict(bench).splitlines() == [
        "psu refused these requests, and the client never read the error:",
        '  VOLTT 5  ->  -113,"Undefined header"',
        '  VOLT 500  ->  -222,"Data out of range" (2 times)',
        'If that is intended, give allow=["unread-errors"] or --allow unread-errors.',
    ]


@pytest.mark.parametrize("query", ["SYST:ERR?;ERR?", "SYST:ERR:ALL?", "*ESR?"])
def test_errors_that_the_client_has_been_told_of_pass(psu, query):
    bench, _, client = psu
    client.write(b"VOLTT 5\nVOLT 500\n")
    assert ask(client, query)
    client.write(b"*CLS\n")
    bench.check(finished=True)


def test_reading_one_error_of_two_leaves_the_other(psu):
    bench, _, client = psu
    client.write(b"VOLTT 5\nVOLT 500\n")
    ask(client, "SYST:ERR?")
    report = verdict(bench)
    assert ("VOLT 500" in report, "VOLTT" in report) == (True, False)


@pytest.mark.parametrize("how", ["*CLS", "reset", "power_cycle"])
def test_an_error_that_is_cleared_unread_still_counts(psu, how):
    bench, device, client = psu
    client.write(b"VOLTT 5\n")
    if how == "reset":
        bench.reset()
    elif how == "power_cycle":
        device.inject("power_cycle")
    else:
        client.write(b"*CLS\n")
    assert ask(client, "*ESR?;:SYST:ERR?").endswith('0,"No error"')
    assert "VOLTT 5" in verdict(bench)


def test_a_client_that_reads_an_overflowed_queue_to_its_end_has_been_told(psu):
    bench, _, client = psu
    client.write(b"VOLTT 5\n" * 100)
    assert "-350" in ask(client, "SYST:ERR:ALL?")
    bench.check(finished=True)


@pytest.mark.parametrize(
    "fault",
    [
        {"kind": "reject"},
        {"kind": "corrupt", "direction": "request", "at": 0},
        {"kind": "replace", "direction": "request", "data": "VOLT 500"},
        {"kind": "truncate", "direction": "request"},
    ],
    ids=lambda fault: fault["kind"],
)
def test_an_error_that_a_fault_caused_does_not_count_but_the_next_does(psu, fault):
    bench, device, client = psu
    device.inject(fault.pop("kind"), times=1, **fault)
    assert ask(client, "VOLT 5\nSYST:ERR:COUN?") == "1"
    bench.check(finished=True)
    client.write(b"VOLTT 5\n")
    assert "VOLTT 5" in verdict(bench)


@pytest.mark.parametrize("has_fault", [False, True])
def test_an_interrupted_query_counts_unless_a_fault_made_its_reply_late(start, closing, has_fault):
    bench = start("reference-psu", links={"psu": "vxi11://127.0.0.1:0"})
    supply = closing(open_visa(bench["psu"].endpoint))
    if has_fault:
        bench["psu"].inject("delay", ms=5000, times=1)
    supply.write("VOLT?")
    assert supply.query("SYST:ERR:COUN?") == "1"
    if has_fault:
        bench.check(finished=True)
    else:
        assert "-410" in verdict(bench)


def test_a_command_that_our_model_lacks_is_not_hidden_from_a_real_driver(start):
    bench = start("smu")
    smu = Keithley2400(bench["smu"].endpoint.visa, visa_library="@py", read_termination="\n")
    smu.source_voltage = 1
    bench.check(finished=True)
    smu.write(":SYST:KEY 23")
    assert ":SYST:KEY 23  ->  -113" in verdict(bench)
    smu.adapter.close()


class Lamp(LineDevice):
    @command("ON")
    def switch_on(self):
        return None


class PoliteLamp(Lamp):
    def unknown(self, line):
        return "ERR"


def test_a_line_device_that_ignores_a_command_fails_and_one_that_answers_passes(start, closing):
    bench = start(Lamp, PoliteLamp)
    lamp, polite = (closing(Socket(bench[name].endpoint)) for name in bench)
    lamp.write(b"\nON\n")
    polite.write(b"OM\n")
    bench.check(finished=True)
    lamp.write(b"OM\n")
    assert "OM  ->  no such command" in verdict(bench)


def test_on_a_shared_line_a_command_may_be_for_another_device(start, closing):
    class Fan(LineDevice):
        @command("SPIN")
        def spin(self):
            return "ok"

    bench = start(devices={"lamp": {"model": Lamp, "bus": "line"}, "fan": {"model": Fan, "bus": "line"}})
    assert ask(closing(Socket(bench["fan"].endpoint)), "SPIN") == "ok"
    bench.check(finished=True)


def test_a_modbus_exception_tells_the_client_but_a_refused_broadcast_does_not(start):
    meter = {"model": "modbus", "link": "pty:", "options": {"registers": LIMIT}}
    bench = start(devices={"meter": meter}, clock="auto")
    with open_port(bench["meter"].endpoint) as port:
        with pytest.raises(minimalmodbus.IllegalRequestError):
            minimalmodbus.Instrument(port, 1).write_register(7, 1)
        minimalmodbus.Instrument(port, 0).write_register(0, 1)
        bench.check(finished=True)
        minimalmodbus.Instrument(port, 0).write_register(7, 1)
        assert "refused a broadcast with exception 2" in verdict(bench)


@pytest.mark.parametrize(
    ("error", "query"),
    [
        ('{error_queue: [{q: "ERR?", default: "none", command_error: "bad"}]}', "ERR?"),
        ('{status_register: [{q: "*ESR?", command_error: 32}]}', "*ESR?"),
    ],
)
def test_a_pyvisa_sim_files_errors_must_be_read_too(start, closing, tmp_path, error, query):
    (file := tmp_path / "box.yaml").write_text(
        'spec: "1.1"\nresources: {"TCPIP::box::5025::SOCKET": {device: box}}\n'
        f'devices: {{box: {{eom: {{TCPIP SOCKET: {{q: "\\n", r: "\\n"}}}}, error: {error}}}}}\n'
    )
    bench = start(file)
    client = closing(Socket(bench["box"].endpoint))
    assert ask(client, f"WRONG\n{query}") in ("bad", "32")
    bench.check(finished=True)
    client.write(b"WRONG\n")
    assert "WRONG  ->  no entry takes" in verdict(bench)


@pytest.mark.parametrize("clock", ["stepped", "virtual"])
@pytest.mark.parametrize("closes", [True, False])
def test_an_error_reply_that_stays_in_a_gpib_device_fails(start, closing, tmp_path, clock, closes):
    (file := tmp_path / "box.yaml").write_text(
        'spec: "1.1"\nresources: {"GPIB0::3::INSTR": {device: box}}\n'
        'devices: {box: {eom: {GPIB INSTR: {q: "\\n", r: "\\n"}}, error: ERROR, dialogues: [{q: GO, r: OK}]}}'
    )
    bench = start(file, clock=clock)
    manager = pyvisa.ResourceManager("@otdp")
    with manager.open_resource("GPIB::3", write_termination="\n") as careful:
        assert careful.query("WRONG") == "ERROR\n"
        careful.write("GO")
    bench.check(finished=True)
    careless = closing(manager.open_resource("GPIB::3", write_termination="\n"))
    careless.write("OUTPP OFF")
    if closes:
        careless.close()
    assert "OUTPP OFF  ->  ERROR" in verdict(bench)


def test_a_frame_that_a_dbc_cannot_decode_fails(start, closing):
    bench = start(ROOT / "examples/vehicle.dbc", options={"vehicle": {"without": ["Dash"]}})
    bus = closing(open_bus(bench["vehicle"].endpoint))
    bus.send(can.Message(arbitration_id=0x400, is_extended_id=False, data=[125]))
    assert "400#7D  ->  ignored" in verdict(bench)


def test_a_request_that_is_no_envelope_fails(bench, closing):
    closing(open_port(bench["controller"].endpoint)).write(b"{not json\n")
    assert "{not json  ->  no reply to a malformed request" in verdict(bench)


def test_a_fault_that_never_fired_fails_and_the_nearest_request_is_shown(psu):
    bench, device, client = psu
    device.inject("drop", on="meas:volt?")
    for query in ("*IDN?", "MEAS:VOLT?", "VOLT?"):
        ask(client, query)
    assert verdict(bench).splitlines() == [
        'psu: fault 1: drop on="meas:volt?" (0 hits) never fired; the nearest request was "MEAS:VOLT?"',
        'If that is intended, give allow=["unused-faults"] or --allow unused-faults.',
    ]


def test_a_fault_aimed_at_the_reply_to_a_write_is_told_of_the_other_direction(psu):
    bench, device, client = psu
    device.inject("drop", on="VOLT 5")
    client.write(b"VOLT 5\n")
    assert 'direction="request"' in verdict(bench)


@pytest.mark.parametrize("end", ["clear_faults", "reset"])
def test_clearing_a_fault_does_not_hide_that_it_never_fired(psu, end):
    bench, device, _ = psu
    device.inject("drop")
    getattr(device, end)()
    assert "never fired; there was no request" in verdict(bench)


def test_a_fault_from_a_bench_file_or_left_to_chance_only_gets_a_line(start, caplog):
    bench = start("reference-psu", faults={"psu": [{"kind": "drop"}]})
    bench["psu"].inject("duplicate", probability=0.5)
    bench.check(finished=True)
    assert ["never fired" in record.message for record in caplog.records] == [True, True]


def test_a_fault_that_can_do_nothing_on_its_link_is_refused(start):
    meter = start(devices={"meter": {"model": "modbus", "options": {"registers": LIMIT}}})["meter"]
    with pytest.raises(BenchError, match="Modbus TCP has no checksum"):
        meter.inject("bad_crc")
    assert "bad_crc" not in meter.fault_kinds


def test_each_allowance_lets_only_its_own_finding_pass(start, closing, tmp_path):
    (file := tmp_path / "bench.toml").write_text(
        'allow = ["unread-errors"]\n[devices.psu]\nmodel = "reference-psu"'
    )
    benches = start(file), start(file, allow=["unused-faults"])
    for bench in benches:
        bench["psu"].inject("drop")
        closing(Socket(bench["psu"].endpoint)).write(b"VOLTT 5\n")
    assert "VOLTT 5  ->" not in verdict(benches[0])
    benches[1].check(finished=True)
    with pytest.raises(BenchError, match=r'unknown name "unread_errors" \(did you mean "unread-errors"'):
        Bench(allow=["unread_errors"])


DRIVER = f"""
import os, signal, socket, sys
with socket.create_connection(("127.0.0.1", int(os.environ["OTDP_SIM_PSU_PORT"])), {PATIENCE}) as link:
    link.sendall(b"VOLTT 5\\x1b\\n*IDN?\\n")
    link.recv(99)
if sys.argv[1].startswith("SIG"):
    number = getattr(signal, sys.argv[1])
    signal.pthread_sigmask(signal.SIG_BLOCK, [number])
    os.kill(os.getppid(), number)
    signal.sigwait([number])
else:
    sys.exit(int(sys.argv[1]))
"""


@pytest.mark.parametrize(
    ("options", "end", "status"),
    [([], 0, 1), ([], 3, 3), ([], "SIGUSR1", 1), ([], "SIGTERM", 1), (["--allow", "unread-errors"], 0, 0)],
)
def test_run_fails_unless_its_command_has_and_no_signal_switches_that_off(options, end, status):
    result = otdp_sim("run", "reference-psu", *options, "--", sys.executable, "-c", DRIVER, end)
    assert result.returncode == status
    assert (r"VOLTT 5\x1b  ->" in result.stderr) == bool(status)


def test_a_queue_that_is_full_of_known_errors_does_not_hide_a_new_one(psu):
    bench, _, client = psu
    for _ in range(40):  # This driver reads the event register, which leaves the errors in the queue.
        client.write(b"VOLTT 5\n")
        ask(client, "*ESR?")
    bench.check(finished=True)
    client.write(b"VOLT 500\n")
    assert "VOLT 500" in verdict(bench)
    ask(client, "*ESR?")
    bench.check(finished=True)
