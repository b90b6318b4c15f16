"""`pytest --sim-sweep`, on drivers that meet a late reply in each of the usual ways."""

import pytest

from sims.client.clock.hangs import Hung
from sims.sweep.limit import RealTimeLimit

DRIVER = """
import socket, time, pytest

class Supply:
    def __init__(self, endpoint):
        self.link = socket.create_connection((endpoint.host, endpoint.port), timeout=2)

    def ask(self, query):
        for _ in range(2):
            self.link.sendall(query.encode() + b"\\n")
            try:
                reply = b""
                while not reply.endswith(b"\\n"):
                    reply += self.link.recv(1) or 1 / 0
                return float(reply)
            except TimeoutError:
                self.recover()

    def empty(self, timeout):
        self.link.settimeout(timeout)
        try:
            while self.link.recv(99):
                pass
        except (TimeoutError, BlockingIOError):
            self.link.settimeout(2)

    def recover(self):
        %s

@pytest.fixture
def supply(sim_bench, tmp_path):
    supply = Supply(sim_bench["psu"].endpoint)
    yield supply
    supply.link.close()

pytestmark = pytest.mark.sim_bench("reference-psu")
"""
TEST = """
def test_steps(supply):
    for volts in (1, 2, 3):
        assert supply.ask(f"VOLT {volts};VOLT?") == volts
"""


def sweep(pytester, recovery, test=TEST, *options):
    pytester.makepyfile(test_supply=DRIVER % recovery + test)
    return pytester.runpytest_inprocess("--sim-sweep", "-p", "no:asyncio", *options)


@pytest.mark.parametrize("recovery", ["pass", "self.empty(0)"])
def test_a_retry_at_once_shifts_the_answers(pytester, recovery):
    result = sweep(pytester, recovery)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        [
            "wrong: psu: the reply to VOLT 1;VOLT? comes after 2001 ms, just too late",
            "*assert 1.0 == 2*",
            "  Likewise at 1 more: VOLT 2;VOLT?",
            "  To repeat it: pytest test_supply.py::test_steps --sim-sweep-only=psu:late:1",
            "12 scenarios: 7 recovered, 3 noticed, 2 wrong",
        ]
    )


@pytest.mark.parametrize(
    "recovery",
    ["self.empty(0.05)", "time.sleep(0.5); self.empty(0)", "time.sleep(0.1); self.empty(0); time.sleep(9)"],
)
def test_a_driver_that_waits_for_the_late_reply_raises_no_alarm(pytester, recovery):
    result = sweep(pytester, recovery)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["12 scenarios: 9 recovered, 3 noticed"])


def test_requirements_hangs_and_tests_in_classes_under_xdist(pytester):
    test = """
class TestSupply:
    @pytest.mark.sim_sweep(faults=["disconnect"], require="not psu.output_enabled")
    def test_output(self, supply):
        assert not hasattr(self, "has_run")
        self.has_run = True
        supply.ask("OUTP ON;OUTP?")
        supply.ask("OUTP OFF;OUTP?")

@pytest.mark.sim_sweep(faults="drop")
def test_patience(supply):
    supply.link.settimeout(None)
    supply.ask("OUTP?")

@pytest.mark.sim_bench(clock="stepped")
def test_left_alone(sim_bench):
    assert sim_bench.clock == "stepped"
"""
    pytester.makepyfile(test_supply=DRIVER % "pass" + test)
    result = pytester.runpytest_subprocess("--sim-sweep", "-n", "1")
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["*psu.output_enabled is True", "hung: psu: *", "2 of 3 tests were swept*"])
    result.stdout.fnmatch_lines(["3 scenarios: 1 noticed, 1 hung, 1 unsafe"])


def test_a_long_polling_loop_is_sampled_and_the_report_says_so(pytester):
    test = """
@pytest.mark.sim_sweep(faults="drop")
def test_polling(supply):
    supply.ask("OUTP?")
    for step in range(300):
        supply.ask(f"VOLT {step / 100};VOLT?")
"""
    result = sweep(pytester, "pass", test)
    result.stdout.fnmatch_lines(
        ["*Of psu's 300 messages like VOLT 0.0;VOLT?, 12 were chosen*", "13 scenarios*"]
    )


def test_a_test_that_fails_only_in_its_sweep_does_not_pass(pytester):
    result = sweep(
        pytester, "pass", "runs = []\ndef test_once(supply):\n    runs.append(1)\n    assert len(runs) > 1"
    )
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*cannot be swept, because it has failed without a fault*"])


def test_unittest_cases_and_their_subtests_are_judged_in_silence(pytester):
    test = """
import unittest

class TestSupply(unittest.TestCase):
    @pytest.fixture(autouse=True)
    def connect(self, supply):
        self.supply = supply

    @pytest.mark.sim_sweep(faults="late")
    def test_steps(self):
        for volts in (1, 2):
            with self.subTest(volts):
                self.assertEqual(self.supply.ask(f"VOLT {volts};VOLT?"), volts)
"""
    result = sweep(pytester, "pass", test)
    result.stdout.fnmatch_lines(
        ["*1.0 != 2*", "1 of 1 tests were swept*", "2 scenarios: 1 recovered, 1 wrong"]
    )
    assert result.parseoutcomes()["failed"] == 1


@pytest.mark.parametrize(
    "test",
    ["def test_silent(supply): ...", "@pytest.mark.xfail\ndef test_unswept(supply): supply.ask('OUTP?')"],
)
def test_a_sweep_that_tries_nothing_does_not_pass(pytester, test):
    result = sweep(pytester, "pass", test)
    result.stdout.fnmatch_lines(["No scenario was tried*"])
    assert result.ret == pytest.ExitCode.NO_TESTS_COLLECTED
    assert sweep(pytester, "pass", test, "--collect-only").ret == pytest.ExitCode.OK


def test_a_fault_without_its_key_is_refused(pytester):
    result = sweep(pytester, "pass", '@pytest.mark.sim_sweep("corrupt")' + TEST)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*sim_sweep takes only keys*"])


def test_a_connection_that_outlives_its_bench_is_explained(pytester):
    test = """
kept = []
def test_kept(supply):
    kept.append(supply)
    kept[0].ask("OUTP?")
"""
    result = sweep(pytester, "pass", test)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*two runs without faults disagree*", "*a fixture of wider scope*"])


def test_a_program_that_spins_is_ended_even_if_it_catches_the_first_interruption():
    def spin():
        while True:
            pass

    def spin_twice():
        try:
            spin()
        except Hung:
            spin()

    with RealTimeLimit() as limit, pytest.raises(Hung):
        limit.call(spin_twice, 0)


def test_a_periodic_frame_can_be_lost_but_is_not_a_late_reply(pytester):
    test = """
import can

@pytest.mark.sim_bench("reference-can", known_as={"can_sensor": ["can:can0"]})
def test_period():
    with can.Bus(interface="virtual", channel="can0") as bus:
        assert bus.recv(0.03)
"""
    pytester.makepyfile("import pytest" + test)
    result = pytester.runpytest_subprocess("--sim-sweep")
    result.stdout.fnmatch_lines(["wrong: can_sensor: drop strikes 1A2#*", "1 scenario: 1 wrong"])
