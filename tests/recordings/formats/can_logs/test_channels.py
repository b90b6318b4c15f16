"""A log's channels are separate buses. One can be chosen wherever a log is read."""

import sys

import can
import pytest

from sims import Bench, BenchError
from tests.clients import cli, otdp_sim
from tests.recordings.formats.can_logs.logs import convert, convert_text
from tests.recordings.recordings import recording

MERGED = "are separate buses, and are merged into one; choose one with --channel"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "two.asc").write_text("1.0 1 101 Rx d 1 01\n1.5 2 202 Rx d 1 02\n1.75 2 203 Rx d 1 03\n")
    return tmp_path / "two.asc"


@pytest.mark.parametrize(("suffix", "second"), [("log", "can1"), ("asc", "2"), ("blf", "2"), ("trc", "2")])
def test_convert_takes_one_channel_and_never_merges_them_unasked(tmp_path, suffix, second):
    with can.Logger(path := tmp_path / f"a.{suffix}") as writer:
        for n in range(4):
            writer(can.Message(1.7e9 + n, n, is_extended_id=False, channel=f"can{n % 2}"))
    assert convert(path, tmp_path, "--channel", second) == (0, "", ["001#", "003#"], [0, 2])
    for target in (tmp_path / "merged.jsonl", tmp_path / "merged.log"):
        result = cli("convert", path, target)
        assert (result.exit_code, target.exists()) == (2, False)
        assert "choose one with --channel, or merge them with --channel all" in result.stderr


def test_channels_that_follow_each_other_in_the_file_keep_their_own_times(tmp_path):
    text = "(1.0) can0 001#\n(9.0) can0 002#\n(1.0) can1 003#\n(3.0) can1 004#\n"
    assert convert_text(tmp_path, "a.log", text, "--channel", "can1") == (0, "", ["003#", "004#"], [0, 2])


@pytest.mark.parametrize(
    ("option", "played"),
    [("2", ["202#02", "203#03"]), ('"1"', ["101#01"]), ('""', ["101#01", "202#02", "203#03"])],
)
def test_a_bench_file_chooses_with_an_option(log, caplog, option, played):
    file = log.with_name("bench.toml")
    file.write_text(f'format = 1\n[devices.ecu]\nmodel = "two.asc"\noptions = {{ channel = {option} }}\n')
    with Bench(file, clock="virtual") as bench:
        bench["ecu"].connect()
        bench.advance(1)
        assert [str(entry.data) for entry in bench["ecu"].traffic] == played
        bench.reset()
    assert caplog.text.count(MERGED) == (len(played) == 3)


def test_replay_serves_the_chosen_channel(log):
    driver = (
        "import can, os\n"
        "url = os.environ['OTDP_SIM_CAN_URL'].replace('slcan:', 'socket:')\n"
        "with can.Bus(url, 'slcan', sleep_after_open=0) as bus: print(hex(bus.recv(10).arbitration_id))"
    )
    link = "slcan://127.0.0.1:0"
    result = otdp_sim("replay", log, "--channel", 2, "--link", link, "--", sys.executable, "-c", driver)
    assert (result.returncode, result.stdout) == (0, "0x202\n")
    assert MERGED not in result.stderr


def test_verify_and_check_take_the_chosen_channel(log):
    model = log.with_name("model.log")
    model.write_text("(0.0) can0 202#02\n(0.25) can0 203#03\n")
    assert "2 messages matched" in cli("verify", log, "--model", model, "--channel", 2).stdout
    assert cli("verify", log, "--model", model, "--channel", 1).exit_code == 1
    assert cli("check", log, "--channel", 2).stdout.endswith(": ok\n")
    assert MERGED in cli("check", log).stderr


def test_a_channel_that_is_not_there_is_refused(log, tmp_path):
    assert 'there is no channel "3"; the log has 1, 2' in convert(log, tmp_path, "--channel", 3).said
    with pytest.raises(BenchError, match='channel: there is no channel "3"'):
        Bench(log, options={"can": {"channel": 3}})
    other = recording(tmp_path / "r.jsonl", {"in": "x"})
    assert "has no channel to choose" in convert(other, tmp_path, "--channel", 1).said
    assert "has no channel to choose" in otdp_sim("replay", other, "--channel", 1, "--", "true").stderr


def test_replay_and_verify_merge_channels_only_if_asked(log):
    for result in cli("replay", log, "--", "true"), cli("verify", log, "--model", log):
        assert result.exit_code == 2
        assert "choose one with --channel, or merge them with --channel all" in result.stderr
    assert "3 messages matched" in cli("verify", log, "--model", log, "--channel", "all").stdout
    assert convert(log, log.parent, "--channel", "all")[:3] == (0, "", ["101#01", "202#02", "203#03"])


def test_the_replay_fixture_merges_channels_only_if_asked(log, pytester):
    pytester.makepyfile(f"""
        import can, pytest

        def marked(**options):
            return pytest.param(None, marks=pytest.mark.sim_replay({str(log)!r}, **options))

        @pytest.mark.parametrize("case", [marked(), marked(channel="all"), marked(channel=1)])
        def test_listen(sim_replay, case):
            with can.Bus(**sim_replay.endpoint.python_can) as bus:
                assert bus.recv(30).arbitration_id == 0x101
    """)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=2, errors=1)
    result.stdout.fnmatch_lines(["*are separate buses; choose one with channel= in the marker*"])
