"""The ECU's services, in bytes that are worked out from ISO 14229-1."""

import pytest

from sims import BenchError, NegativeResponse, UdsDevice, service
from virtual_bus import Value


@pytest.mark.parametrize(
    ("asked", "answer"),
    [
        ("10 03", "50 03 00 32 01 F4"),
        ("10 83", ""),
        ("3E 00", "7E 00"),
        ("3E 80", ""),
        ("22 F4 0C", "62 F4 0C 0C 80"),
        ("22 F4 05 12 34 F1 86", "62 F4 05 82 F1 86 01"),
        ("19 01 FF", "59 01 FF 00 00 00"),
        ("BA", "7F BA 11"),
        ("10", "7F 10 13"),
        ("10 05 00", "7F 10 12"),  # The sub-function is checked before the length.
        ("10 01 00", "7F 10 13"),
        ("10 85", "7F 10 12"),  # The suppress bit does not hold back a negative response.
        ("27", "7F 27 7F"),  # The session is checked before the length.
        ("11 04", "7F 11 12"),
        ("22 F4", "7F 22 13"),
        ("22 12 34", "7F 22 31"),
        ("2E F4 0C", "7F 2E 13"),
        ("2E F4 0C 00", "7F 2E 31"),  # The identifier is checked before its length.
        ("2E 01 01 00", "7F 2E 13"),
        ("2E 01 01 7F C0 00 00", "7F 2E 31"),  # This is not a number.
        ("2E 01 02 00 01", "7F 2E 31"),
        ("31 09 02", "7F 31 13"),
        ("31 09 12 34", "7F 31 31"),  # The routine is checked before the sub-function.
        ("31 09 02 03", "7F 31 12"),
        ("31 02 02 03", "7F 31 24"),
        ("31 03 02 03", "7F 31 24"),
        ("14 FF FF", "7F 14 13"),
        ("14 12 34 56", "7F 14 31"),
        ("19 55", "7F 19 12"),
        ("19 02", "7F 19 13"),
    ],
)
def test_a_new_ecu_answers(wire, asked, answer):
    assert wire.ask(asked) == answer
    wire.bench.check(finished=True)


def test_a_session_lasts_five_seconds_after_the_last_request(wire):
    wire.ask("10 03", wait=4.9)
    wire.unlock()
    assert wire.ask("3E 80", to="7DF", wait=4.999) == ""
    assert wire.ecu.get("active_session") == 3
    wire.wait(0.002)
    assert (wire.ecu.get("active_session"), wire.ecu.get("security_level")) == (1, 0)


def test_a_guarded_identifier_needs_its_session_and_its_key_and_outlasts_a_reset(wire):
    wire.ask("10 03")
    assert wire.ask("2E 01 02 FF") == "7F 2E 13"
    assert wire.ask("2E 01 02 FF FE") == "7F 2E 33"
    wire.unlock()
    assert wire.ask("27 01") == "67 01 00 00 00 00"
    assert wire.ask("2E 01 02 FF FE") == "6E 01 02"
    wire.ask("10 03")
    assert wire.ask("2E 01 02 00 00") == "7F 2E 33"
    assert wire.ask("11 01") == "51 01"
    assert wire.ask("22 F1 86") == "62 F1 86 01"
    assert wire.ecu.get("trim") == -2


def test_a_late_response_to_a_reset_still_comes_and_the_ecu_then_boots(wire_to):
    wire = wire_to(boot_ms=500)
    wire.wait(0.5)
    wire.ecu.inject("delay", ms=20, on="1101")
    assert wire.ask("11 01", wait=0.02) == "51 01"
    assert wire.ask("3E 00", wait=0.5) == ""
    assert wire.ask("3E 00") == "7E 00"


def test_three_wrong_keys_bar_the_client_for_ten_seconds_even_across_a_reset(wire):
    wire.ask("10 03")
    for code in ("35", "35", "36"):
        key = wire.key_for(wire.ask("27 01"))
        assert wire.ask("27 02 00") == "7F 27 13"
        assert wire.ask(f"27 02 {int(key, 16) ^ 1:08X}") == f"7F 27 {code}"
        assert wire.ask(f"27 02 {key}") == "7F 27 24"
    wire.ask("11 01", wait=9.9)
    wire.ask("10 03")
    assert wire.ask("27 01", wait=0.1) == "7F 27 37"
    wire.unlock()


def test_a_signal_drives_an_identifier(wire):
    wire.ecu.set("coolant", {"signal": "ramp", "start": 20, "stop": 120, "duration_s": 100})
    wire.wait(30)
    assert wire.ask("22 F4 05") == "62 F4 05 5A"


def test_trouble_codes_are_filtered_by_status_and_cleared(wire):
    wire.ecu.set("dtcs", "P0301 U0100-87:08 B1234:40")
    assert wire.ask("19 01 08") == "59 01 FF 00 00 02"
    assert wire.ask("19 02 01") == "59 02 FF 03 01 00 2F"
    assert wire.ask("19 02 40") == "59 02 FF 92 34 00 40"
    assert wire.ask("19 06 C1 00 87 FF") == "59 06 C1 00 87 08"
    assert wire.ask("14 03 01 00") == "54"
    assert wire.ecu.get("dtcs") == "U0100-87:08 B1234:40"
    assert wire.ask("14 FF FF FF") == "54"
    assert wire.ecu.get("dtcs") == ""
    with pytest.raises(BenchError, match='"P4301" is no trouble code'):
        wire.ecu.set("dtcs", "P4301")


def test_settings_that_a_session_made_end_with_it(wire):
    wire.ask("10 03")
    assert wire.ask("85 02") == "C5 02"
    assert wire.ask("28 01 01") == "68 01"
    wire.ecu.set("dtcs", "C0035")
    assert wire.ask("19 02 FF") == "59 02 FF"
    assert (wire.ecu.get("normal_rx"), wire.ecu.get("normal_tx")) == (True, False)
    wire.wait(5)
    assert wire.ask("19 02 FF") == "59 02 FF 40 35 00 2F"
    assert wire.ecu.get("normal_tx")


def test_a_routine_runs_for_its_duration(wire):
    assert wire.ask("31 01 02 03", wait=1.9) == "71 01 02 03"
    assert wire.ecu.get("self_test")
    assert wire.ask("31 03 02 03", wait=0.1) == "7F 31 21"
    assert not wire.ecu.get("self_test")
    assert wire.ask("31 03 02 03") == "71 03 02 03 00 7B"


def test_a_slow_service_says_that_it_is_pending_and_then_answers_despite_the_suppress_bit(wire):
    wire.ask("10 02")
    assert wire.ask("31 01 FF 00") == "7F 31 33"
    wire.unlock()
    assert wire.ask("31 81 FF 00", wait=0.049) == "7F 31 78"
    assert wire.ask("22 F1 86") == "7F 22 21"
    assert wire.ask("3E 80", to="7DF") == ""
    assert wire.wait(7) == "7F 31 78, 7F 31 78, 71 01 FF 00"
    assert wire.ask("22 F1 86") == "62 F1 86 02"


def test_faults_strike_only_their_service(wire):
    wire.ecu.inject("negative_response", service=0x2E, code=0x72, times=1)
    wire.ecu.inject("response_pending", service="ReadDataByIdentifier", on="F405", ms=3000)
    wire.ecu.inject("no_response", service="0x10")
    assert wire.ask("22 F4 0C") == "62 F4 0C 0C 80"
    assert wire.ask("2E 01 01 3D CC CC CD") == "7F 2E 72"
    assert wire.ecu.get("gain") == 0
    assert wire.ask("2E 01 01 3D CC CC CD") == "6E 01 01"
    assert wire.ecu.get("gain") == 0.1
    assert wire.ask("22 F4 05", wait=2.999) == "7F 22 78, 7F 22 78"
    assert wire.wait(0.001) == "62 F4 05 82"
    assert wire.ask("10 03") == ""
    assert wire.ecu.get("active_session") == 3
    with pytest.raises(BenchError, match='did you mean "ECUReset"'):
        wire.ecu.inject("no_response", service="EcuRest")


class Pump(UdsDevice):
    identifiers = ({"name": "speed", "id": 0x0300, "type": "uint8", "writable": True},)
    speed = Value(10, maximum=100)
    clear_dtcs = None

    @service(0xBA, subfunctions=[1], sessions=[3])
    def prime(self, data):
        yield self.sleep(0.01)
        if self.speed < 20:
            raise NegativeResponse(0x22)
        return data + bytes([self.speed])


def test_a_subclass_adds_and_removes_services(wire_to):
    wire = wire_to(Pump)
    assert wire.ask("14 FF FF FF") == "7F 14 11"
    assert wire.ask("BA 01") == "7F BA 7F"
    wire.ask("10 03")
    assert wire.ask("BA 02") == "7F BA 12"
    assert wire.ask("BA 01", wait=1) == "7F BA 22"
    assert wire.ask("2E 03 00 65") == "7F 2E 31"
    assert wire.ask("2E 03 00 64") == "6E 03 00"
    assert wire.ask("BA 01", wait=1) == "FA 01 64"
    assert wire.ask("BA 81", wait=1) == ""


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"identifiers": [{"name": "a", "id": 1}, {"name": "b", "id": 1}]}, r'\[1\]: "a" already has the id'),
        ({"identifiers": [{"name": "a", "id": 1, "type": "text"}]}, 'needs a "length"'),
        ({"identifiers": [{"name": "a", "id": 1, "value": 65536}]}, "65536 is outside 0 to 65535"),
        ({"identifiers": [{"name": "a", "id": 1, "writeable": True}]}, 'did you mean "writable"'),
        ({"identifiers": [{"name": "dtcs", "id": 1}]}, "does not fit the type uint16"),
        ({"routines": [{"name": "a", "id": 1, "sessions": [4]}]}, "has no session 4"),
        ({"security_levels": [2]}, "odd numbers"),
        ({"identifers": []}, 'did you mean "identifiers"'),
        ({"response_id": 0x7E0}, "both requests and responses"),
    ],
)
def test_a_mistake_in_the_options_is_named(wire_to, options, complaint):
    with pytest.raises(BenchError, match=complaint):
        wire_to(**options)
