"""Recording, replaying and verifying through `visa:`. A simulated instrument stands in for the real one."""

import json
import subprocess
import sys
from typing import ClassVar

import pytest
import pyvisa

from sims import Bench, BenchError, ModelError, ScpiDevice
from tests.clients import PATIENCE, PSU_IDENTITY, ask, cli, connect
from virtual_bus import Value, command
from virtual_bus.proxy import proxy_for

BUSES = ["vxi11://127.0.0.1:0", "hislip://127.0.0.1:0"]


class Meter(ScpiDevice):
    identity = "Acme,Meter,1,1"
    triggers = Value(0)
    clears = Value(0)
    commands: ClassVar = {"TRIGgers?": triggers}

    def trigger(self):
        self.triggers += 1

    def clear(self):
        self.clears += 1

    @command("SLOW?")
    def slow(self):
        yield self.sleep(60)
        return 42

    @command("DATA")
    def load(self, data: bytes):
        self.data = data

    @command("DATA?")
    def read_back(self) -> bytes:
        return b"#7%07d%b" % (len(self.data), self.data)


@pytest.fixture(autouse=True)
def users_library(monkeypatch):
    monkeypatch.setenv("PYVISA_LIBRARY", "@py")


@pytest.fixture
def real(start):
    return start(Meter, links={"meter": BUSES[0]})


def proxying(endpoint, link=None, **settings):
    return Bench(devices={"device": {"model": proxy_for(f"visa:{endpoint.visa}"), "link": link}}, **settings)


def opened(name):
    return pyvisa.ResourceManager("@otdp").open_resource(name, read_termination="\n", timeout=PATIENCE * 1000)


def session(name):
    """Each thing that an instrument bus can do, and what came of it."""
    with opened(name) as meter:
        meter.clear()
        seen = [meter.query("*IDN?")]
        meter.assert_trigger()
        meter.write_raw(b"TRIG?")  # Only END ends this message.
        seen += [meter.read_stb(), meter.read(), meter.read_stb()]
        meter.timeout = 200
        with pytest.raises(pyvisa.VisaIOError, match="VI_ERROR_TMO"):
            meter.read()
        meter.timeout = PATIENCE * 1000
        meter.write("*IDN?")  # Its reply is never read.
        return seen + [meter.query("SYST:ERR?").partition(",")[0] for _ in range(3)]


def test_an_instrument_is_recorded_replayed_and_verified_under_its_own_name(real, tmp_path):
    path, meter = tmp_path / "r.jsonl", real["meter"]
    name, expected = meter.endpoint.visa, [Meter.identity, 16, "1", 0, "-420", "-410", "0"]
    with proxying(meter.endpoint, record=path):
        assert session(name) == expected
    assert (meter.get("clears"), meter.get("triggers")) == (1, 1)
    header, *events = map(json.loads, path.read_text().splitlines())
    assert (header["otdp_sim_recording"], header["devices"]["device"]["known_as"]) == (2, [name])
    assert [event["in_event"] for event in events if "in_event" in event] == [
        *("device clear", "trigger", "end of message", "status poll", "status poll", "query unterminated")
    ]

    meter.reset()
    with Bench(path) as replay:
        assert session(name) == expected
        replay.check(finished=True)
    assert not meter.traffic.requests

    assert cli("verify", path, "--at", f"visa:{name}").exit_code == 0
    again = cli("verify", path, "--at", meter.endpoint.url)
    assert again.exit_code == 1
    assert "expected  1\\n\n        actual  2\\n" in again.output  # It has been triggered once more.


@pytest.mark.parametrize("far", [*BUSES, "tcp://127.0.0.1:0", "pty:"])
@pytest.mark.parametrize("near", [None, "tcp://127.0.0.1:0", BUSES[1]])
def test_any_kind_of_resource_is_reached_from_any_link(start, far, near):
    psu = start("reference-psu", links={"psu": far})["psu"]
    with proxying(psu.endpoint, near), opened(psu.endpoint.visa) as supply:
        supply.write("VOLT 2.5")
        assert [supply.query(text) for text in ("*IDN?", "VOLT?")] == [PSU_IDENTITY, "2.5"]
        assert supply.query("SYST:ERR?").startswith("0,")


@pytest.mark.parametrize("link", [*BUSES, "tcp://127.0.0.1:0"])
def test_a_recording_from_another_link_is_verified_on_an_instrument(start, tmp_path, link):
    with (
        Bench("reference-psu", record=tmp_path / "r.jsonl") as bench,
        connect(bench["psu"].endpoint) as client,
    ):
        client.write(b"VOLT 2.5\n")
        assert [ask(client, "VOLT?"), ask(client, "SYST:ERR?")[0]] == ["2.5", "0"]
    psu = start("reference-psu", links={"psu": link})["psu"]
    assert (
        "2 messages matched"
        in cli("verify", tmp_path / "r.jsonl", "--at", f"visa:{psu.endpoint.visa}").output
    )


def test_a_block_of_line_feeds_in_several_pieces_stays_one_message(real):
    data = b"\n" * 2_500_000
    with proxying(real["meter"].endpoint), opened(real["meter"].endpoint.visa) as meter:
        meter.write_binary_values("DATA ", data, "s")
        meter.read_termination = None
        assert meter.query_binary_values("DATA?", "s", container=bytes) == data


def test_a_query_that_follows_a_block_is_answered_on_a_link_that_shows_no_reads(real):
    with (
        proxying(real["meter"].endpoint, "tcp://127.0.0.1:0") as bench,
        connect(bench["device"].endpoint) as client,
    ):
        assert ask(client, "DATA #15hello;DATA?") == "#70000005hello"


def test_two_queries_in_one_write_are_both_answered_on_a_link_that_shows_no_reads(real):
    with (
        proxying(real["meter"].endpoint, "tcp://127.0.0.1:0") as bench,
        connect(bench["device"].endpoint) as client,
    ):
        assert ask(client, "*OPC?\nSYST:ERR?") == "1"
        assert client.readline() == b'0,"No error"\n'


def test_a_line_feed_in_a_second_block_does_not_end_the_message(real):
    with proxying(real["meter"].endpoint, "memory:") as bench:
        client = bench["device"].connect()
        client.write(b"DATA #11a;DATA #13b\n")
        client.write(b"c\n")
    with opened(real["meter"].endpoint.visa) as meter:
        assert meter.query("SYST:ERR?") == '0,"No error"'
        assert meter.query_binary_values("DATA?", "s", container=bytes) == b"b\nc"


def test_a_line_feed_in_a_block_that_follows_long_text_does_not_end_the_message(start):
    class Roomy(Meter):
        line_limit = 8192

    real = start(devices={"meter": {"model": Roomy, "link": BUSES[0]}})
    with proxying(real["meter"].endpoint, "memory:") as bench:
        bench["device"].connect().write(b"*CLS;" * 1000 + b"DATA #13b\nc\n")
    with opened(real["meter"].endpoint.visa) as meter:
        assert meter.query("SYST:ERR?") == '0,"No error"'
        assert meter.query_binary_values("DATA?", "s", container=bytes) == b"b\nc"


def test_the_bench_answers_while_the_instrument_is_being_read(real):
    with (
        proxying(real["meter"].endpoint, "tcp://127.0.0.1:0") as bench,
        connect(bench["device"].endpoint) as client,
    ):
        client.write(b"SLOW?\n")
        while "SLOW?" not in real["meter"].traffic:
            assert "SLOW?" in bench["device"].traffic
        assert not bench["device"].traffic.output
        real.advance(60)
        assert client.readline() == b"42\n"


def test_the_last_writes_reach_the_instrument_before_the_proxy_closes(real):
    with proxying(real["meter"].endpoint, "memory:") as bench:
        client = bench["device"].connect()
        for _ in range(50):
            client.write(b"*TRG\n")
    assert real["meter"].get("triggers") == 50


def test_through_otdp_the_proxy_reaches_the_instrument_and_never_itself(start, monkeypatch):
    monkeypatch.setenv("PYVISA_LIBRARY", "@otdp")
    with pytest.raises(BenchError, match=r"visa:GPIB::8: cannot open it: .*no bench is running"):
        Bench(proxy_for("visa:GPIB::8"))
    start("reference-psu", known_as={"psu": "GPIB::8"})
    with Bench(proxy_for("visa:GPIB::8"), links={"proxy": "tcp://127.0.0.1:0"}) as bench:
        bench.reset()
        with connect(bench["proxy"].endpoint) as client:
            assert ask(client, "*IDN?") == PSU_IDENTITY


def test_the_loss_of_the_instrument_is_reported_and_drops_the_client(start, caplog):
    real = start(Meter, links={"meter": BUSES[1]})
    with (
        proxying(real["meter"].endpoint, "tcp://127.0.0.1:0") as bench,
        connect(bench["device"].endpoint) as client,
    ):
        real["meter"].inject("disconnect", on="*IDN?")
        client.write(b"*IDN?\n")
        assert client.readline() == b""
    assert ": cannot " in caplog.text


def test_a_last_write_that_never_reaches_the_instrument_fails_the_run(real, closing):
    bench = proxying(real["meter"].endpoint, "tcp://127.0.0.1:0")
    client = closing(connect(bench["device"].endpoint))
    real.close()
    with pytest.raises(ModelError, match=r"cannot write|may lack the last requests"), bench:
        client.write(b"OUTP OFF\n")


def test_the_replay_fixture_records_and_replays_a_hard_coded_name(real, pytester):
    pytester.makepyfile(f"""
        import pyvisa

        def test_identity(sim_replay):
            with pyvisa.ResourceManager().open_resource("{real["meter"].endpoint.visa}") as meter:
                assert meter.query("*IDN?") == "{Meter.identity}\\n"
    """)
    pytester.runpytest_subprocess(f"--sim-record=visa:{real['meter'].endpoint.visa}").assert_outcomes(
        passed=1
    )
    real.close()
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


@pytest.mark.parametrize("url", ["vxi11://[::1]:1234/inst0", "hislip://[::1]"])
def test_an_ipv6_address_is_refused_by_name(url):
    with pytest.raises(BenchError, match="PyVISA cannot open an IPv6 address"):
        proxy_for(url)


def test_a_bad_name_and_a_missing_extra_are_refused(tmp_path):
    with pytest.raises(BenchError, match="is not the VISA name"):
        proxy_for("visa:GPIB")
    script = "import sys; sys.modules['pyvisa'] = None; from sims.cli import main; main()"
    arguments = ["record", "--to", "visa:GPIB::8", "-o", tmp_path / "r.jsonl"]
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert result.returncode == 2
    assert "pip install 'otdp-sim[visa]'" in result.stderr
