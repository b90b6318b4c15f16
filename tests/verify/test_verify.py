"""A recording as the host."""

import json
from xml.etree import ElementTree

import pytest

from sims import Bench
from tests.clients import ROOT, Socket, ask, cli, open_port, otdp_sim, request
from tests.recordings.recordings import events_of, exchanges, recording

PSU = {"psu": {"model": "reference-psu"}}


@pytest.fixture
def eventful(tmp_path):
    """Recorded under the real clock, with noise, random faults, and every kind of control call."""
    path = tmp_path / "r.jsonl"
    noisy = {"signal": "follow", "source": "psu.voltage_measured", "noise": 0.1}
    faults = {"psu": [{"kind": "corrupt", "probability": 0.5}]}
    with Bench(
        seed=5, speed=20, values={"capture_device": {"voltage": noisy}}, faults=faults, record=path
    ) as bench:
        psu, digitiser = Socket(bench["psu"].endpoint), open_port(bench["capture_device"].endpoint)
        with psu, digitiser, open_port(bench["controller"].endpoint) as controller:
            ask(
                controller,
                request(
                    "stream_subscribe", subscription_id="s", parameters=["led_state"], min_interval_ms=100
                ),
            )
            for volts in range(8):
                ask(psu, f"VOLT {volts};OUTP 1;*IDN?")
                ask(digitiser, "CAP? 3")
                bench["capture_device"].get("voltage")
                bench["can_sensor"].set("voltage", volts)
                controller.readline()
                if volts == 3:
                    bench["psu"].clear_faults()
                    bench["psu"].inject("delay", ms=30, jitter_ms=30)
                if volts == 5:
                    bench["psu"].reset()
            bench["controller"].inject("disconnect", ms=1000)
    return path


def test_seed_epoch_configuration_and_controls_are_applied_again(eventful):
    assert cli("verify", eventful).exit_code == 0
    eventful.write_text(eventful.read_text().replace('"seed": 5', '"seed": 6'))
    assert cli("verify", eventful).exit_code == 1


@pytest.mark.parametrize(
    ("reply", "options", "status"),
    [
        ("5\n", [], 0),
        ("5.0\n", [], 1),
        ("+5.00E+00\n", ["--tolerance", "0"], 0),
        ("5.01\n", ["--tolerance", "0.01"], 0),
        ("5.011\n", ["--tolerance", "0.01"], 1),
        ("4.95\n", ["--tolerance", "2%"], 0),
        ("4.85\n", ["--tolerance", "2%"], 1),
        ("5 V\n", ["--tolerance", "2%"], 1),
        ("77\n", ["--mask", r"^\d+$"], 0),
    ],
)
def test_tolerances_and_masks(tmp_path, reply, options, status):
    path = recording(tmp_path / "r.jsonl", *exchanges(("VOLT 5;VOLT?\n", reply)), devices=PSU)
    assert cli("verify", path, *options).exit_code == status


def test_a_mask_that_runs_out_of_time_is_named(tmp_path):
    path = recording(tmp_path / "r.jsonl", *exchanges(("VOLT?\n", "a" * 90 + "!\n")), devices=PSU)
    result = otdp_sim("verify", path, "--mask", "^(a|aa)+$")
    assert result.returncode == 2
    assert 'r.jsonl:3: the pattern "^(a|aa)+$" took more than 0.25 s' in result.stderr


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (exchanges(("VOLT 1\n", "ok\n")), "r.jsonl:3: psu did not send this in time"),
        ([{"in": "VOLT?\n"}, {"close": "host"}], "r.jsonl:3: psu sent more, where the recording is used up"),
        ([{"in": "VOLT?\n"}, {"end": True}], "r.jsonl:3: psu sent more"),
        ([{"in": "VOLT 1\n"}, {"close": "device"}], "r.jsonl:3: psu did not hang up"),
        ([{"open": True}, {"inject": {"kind": "disconnect"}}, {"in": "VOLT 1\n"}], "r.jsonl:4: psu hung up"),
    ],
)
def test_too_little_and_too_much_both_fail(tmp_path, events, message):
    result = cli("verify", recording(tmp_path / "r.jsonl", *events, devices=PSU))
    assert result.exit_code == 1
    assert message in result.stdout


@pytest.mark.parametrize(("period_ms", "status"), [(20, 0), (19, 1), (21, 1)])
def test_a_benchs_recording_holds_the_model_to_its_timing(tmp_path, period_ms, status):
    with Bench("reference-can", clock="stepped", record=tmp_path / "r.jsonl") as bench:
        bench.advance(1)
    (tmp_path / "b.toml").write_text(
        f'[devices.any]\nmodel = "reference-can"\noptions.period_ms = {period_ms}'
    )
    assert cli("verify", tmp_path / "r.jsonl", "--model", tmp_path / "b.toml").exit_code == status


def test_a_model_may_be_slower_than_the_real_device_was(tmp_path):
    path = recording(tmp_path / "r.jsonl", *exchanges(("VOLT?\n", "3\n")) * 3)
    slow = 'values.voltage_setpoint = 3\nfaults = [{kind = "delay", ms = 900}]'
    (tmp_path / "b.toml").write_text(f'[devices.psu]\nmodel = "reference-psu"\n{slow}')
    assert cli("verify", path, "--model", tmp_path / "b.toml").exit_code == 0
    assert cli("verify", path, "--model", tmp_path / "b.toml", "--timeout", 0.5).exit_code == 1
    assert "name a model with --model" in cli("verify", path).stderr


def test_code_that_a_recording_names_is_never_imported(tmp_path):
    (tmp_path / "named.py").write_text(
        f"open({str(tmp_path / 'imported')!r}, 'w').close()\nfrom sims.devices.psu import Psu"
    )
    for model in ("named:Psu", "named.py:Psu", "named.py", f"{tmp_path}/named.py:Psu"):
        path = recording(
            tmp_path / "r.jsonl", *exchanges(("VOLT?\n", "0\n")), devices={"psu": {"model": model}}
        )
        assert cli("verify", path).exit_code == 2
    assert not (tmp_path / "imported").exists()
    assert cli("verify", path, "--model", model).exit_code == 0
    assert (tmp_path / "imported").exists()


@pytest.mark.parametrize("link", ["tcp://127.0.0.1:0", "pty:"])
def test_a_live_device_is_verified(start, tmp_path, link):
    psu = start("reference-psu", links={"psu": link})["psu"]
    path = recording(
        tmp_path / "r.jsonl", *exchanges(("OUTP?\n", "0\n"), ("VOLT 4\n", None), ("VOLT?\n", "4\n"))
    )
    assert cli("verify", path, "--at", psu.endpoint.url, "--timeout", 30).exit_code == 0
    psu.set("output_enabled", True)
    psu.set("voltage_setpoint", 0)
    assert cli("verify", path, "--at", psu.endpoint.url, "--timeout", 30).exit_code == 1
    assert psu.get("voltage_setpoint") == 0  # Nothing was sent after the first difference.


def test_a_folder_gives_junit_and_the_worst_status(tmp_path):
    (tmp_path / "deep").mkdir()
    recording(tmp_path / "deep/good.jsonl", *exchanges(("VOLT?\n", "0\n")), devices=PSU)
    recording(tmp_path / "bad.jsonl", *exchanges(("VOLT?\n", "\x1b<1>\n")), devices=PSU)
    result = cli("verify", tmp_path, "--junit", tmp_path / "junit.xml")
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (result.exit_code, suite.get("tests"), suite.get("failures")) == (1, "2", "1")
    assert "expected  1b 3c 31 3e 0a" in suite.find("testcase/failure").text
    assert "\x1b" not in result.stdout
    (tmp_path / "torn.jsonl").write_text("{\n{")
    assert cli("verify", tmp_path).exit_code == 2
    (tmp_path / "empty").mkdir()
    assert "there is no recording" in cli("verify", tmp_path / "empty").stderr


def test_an_update_changes_only_what_differed(eventful):
    lines = eventful.read_text().splitlines()
    lines.insert(1, '{"time": 0.0, "note": "kept"}')
    changed = next(n for n, line in enumerate(lines) if '"capture_device"' in line and '"out"' in line)
    stale = json.dumps(json.loads(lines[changed]) | {"out": "1,2,3\n"})
    eventful.write_text("\n".join([*lines[:changed], stale, *lines[changed + 1 :]]))
    assert cli("verify", eventful).exit_code == 1
    assert cli("verify", eventful, "--update").exit_code == 0
    assert eventful.read_text().splitlines() == lines
    assert [path.name for path in eventful.parent.iterdir()] == ["r.jsonl"]


def test_an_update_that_fails_leaves_the_file_as_it_was(tmp_path):
    path = recording(
        tmp_path / "r.jsonl", *exchanges(("VOLT?\n", "9\n")), {"set": "nothing", "to": 1}, devices=PSU
    )
    assert cli("verify", path, "--update").exit_code == 2
    assert events_of(path)[1] == {"out": "9\n"}
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "link", "events"),
    [("psu", "tcp", [*exchanges(("VOLT?\n", "0\n"))]), ("can_sensor", "can", [{"out": "1A2#04D2"}])],
)
def test_an_update_from_a_silent_device_is_refused(start, tmp_path, name, link, events):
    device = start()[name]
    device.inject("drop")
    path = recording(tmp_path / "r.jsonl", *events, devices={name: {"link": link}})
    result = cli("verify", path, "--update", "--timeout", 0.1, "--at", device.endpoint.url)
    assert (result.exit_code, "the device said nothing" in result.stderr) == (2, True)
    assert events_of(path) == events


def test_a_recording_of_a_bare_connection_expects_silence(tmp_path):
    (tmp_path / "greeter.py").write_text(
        "from virtual_bus import LineDevice\n"
        "class Greeter(LineDevice):\n"
        "    def connected(self): self.client.send(b'hello')\n"
    )
    path = recording(tmp_path / "r.jsonl", {"open": True}, {"time": 1, "close": "host"}, devices=PSU)
    assert cli("verify", path).exit_code == 0
    result = cli("verify", path, "--model", f"{tmp_path}/greeter.py:Greeter")
    assert (result.exit_code, "hello" in result.stdout) == (1, True)


def test_a_reply_to_the_wrong_request_is_a_difference_though_the_bytes_are_the_same(tmp_path):
    events = exchanges(("VOLT?\n", None), ("VOLT 0\n", "0\n"))
    result = cli("verify", recording(tmp_path / "r.jsonl", *events, devices=PSU, seed=0))
    assert result.exit_code == 1
    assert "r.jsonl:3: psu sent this before the request on this line" in result.stdout


def test_an_update_keeps_a_reply_that_has_become_slower(tmp_path):
    slow = {"psu": PSU["psu"] | {"faults": [{"kind": "delay", "ms": 300}]}}
    events = *exchanges(("VOLT?\n", "0\n")), {"close": "host"}
    path = recording(tmp_path / "r.jsonl", *events, devices=slow, seed=0)
    assert cli("verify", path, "--update").exit_code == 0
    assert [(event["time"], event["out"]) for event in events_of(path) if "out" in event] == [(0.3, "0\n")]
    assert cli("verify", path).exit_code == 0


def test_devices_on_one_can_bus_verify_against_their_own_bench_file(tmp_path):
    node = 'model = "reference-can"\nlink = "socketcan:vcan0"\n'
    (tmp_path / "b.toml").write_text(f"[devices.a]\n{node}[devices.b]\n{node}")
    with Bench(tmp_path / "b.toml", clock="virtual", record=tmp_path / "r.jsonl") as bench:
        bench.advance(0.1)
    assert cli("verify", tmp_path / "r.jsonl", "--model", tmp_path / "b.toml").stdout.endswith(
        ": 10 messages matched\n"
    )


def test_devices_that_have_no_address_are_named_as_not_checked(start, tmp_path):
    events = ({"device": "psu"} | event for event in exchanges(("VOLT?\n", "0\n")))
    path = recording(tmp_path / "r.jsonl", *events, devices={"psu": {}, "meter": {}})
    result = cli("verify", path, "--at", start("reference-psu")["psu"].endpoint.url, "--timeout", 30)
    assert result.stdout == f"ok {path}: 1 message matched (not checked, for want of --at: meter)\n"


def test_hidden_folders_are_left_out(tmp_path):
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/other.jsonl").write_text("[]")
    path = recording(tmp_path / "r.jsonl", *exchanges(("VOLT?\n", "0\n")), devices=PSU)
    assert cli("verify", tmp_path).output == f"ok {path}: 1 message matched\n"


def test_a_model_that_refuses_a_write_fails_unless_that_is_allowed(tmp_path):
    events = exchanges(("VOLTT 5\n", None), ("VOLT 500\n", None))
    path = recording(tmp_path / "r.jsonl", *events, devices=PSU)
    result = cli("verify", path)
    assert result.exit_code == 1
    for said in ("VOLTT 5", "-113", "VOLT 500", "-222", "--allow unread-errors"):
        assert said in result.stdout
    assert cli("verify", path, "--allow", "unread-errors").exit_code == 0
    (tmp_path / "b.toml").write_text('allow = ["unread-errors"]\n[devices.psu]\nmodel = "reference-psu"')
    assert cli("verify", path, "--model", tmp_path / "b.toml").exit_code == 0


def test_a_refusal_counts_though_a_slow_model_gets_to_it_after_the_recording_ends(tmp_path):
    slow = {"psu": PSU["psu"] | {"faults": [{"kind": "delay", "ms": 300, "direction": "request"}]}}
    path = recording(tmp_path / "r.jsonl", {"in": "VOLTT 5\n"}, {"close": "host"}, devices=slow)
    assert cli("verify", path).exit_code == 1


def test_an_error_that_the_recording_reads_is_compared_as_a_reply(tmp_path):
    events = exchanges(("VOLTT 5\n", None), ("SYST:ERR?\n", '-113,"Undefined header"\n'))
    assert cli("verify", recording(tmp_path / "r.jsonl", *events, devices=PSU)).exit_code == 0


def test_an_update_does_not_accept_a_refusal(tmp_path):
    events = exchanges(("VOLTT 5\n", None), ("VOLT?\n", "5\n"))
    path = recording(tmp_path / "r.jsonl", *events, devices=PSU)
    assert (cli("verify", path, "--update").exit_code, events_of(path)) == (1, events)


def test_a_recorded_fault_that_never_fired_is_not_held_against_the_model(tmp_path):
    events = {"inject": {"kind": "drop", "on": "CURR?"}}, *exchanges(("VOLT?\n", "0\n"))
    assert cli("verify", recording(tmp_path / "r.jsonl", *events, devices=PSU)).exit_code == 0


def test_a_recording_that_is_converted_into_another_folder_still_finds_its_model(tmp_path):
    (model := tmp_path / "vehicle.dbc").write_bytes((ROOT / "examples/vehicle.dbc").read_bytes())
    with Bench(model, clock="virtual", record=tmp_path / "run.jsonl") as bench:
        bench.advance(0.1)
    (tmp_path / "kept").mkdir()
    assert otdp_sim("convert", tmp_path / "run.jsonl", tmp_path / "kept/run.jsonl").returncode == 0
    assert otdp_sim("verify", tmp_path / "kept/run.jsonl").returncode == 0
