"""States, error control and emergencies. The frames are worked out from CiA 301 §7.2.7 and §7.2.8."""

import pytest

from sims import BenchError

NO_HEARTBEAT = 0x1017, 0, 0, 2
NO_TPDO1 = 0x1800, 1, 0x80000185, 4
ERROR_RESET = "085#0000000000000000"
LOST_CONTACT = "085#3081110000000000"


def test_the_heartbeat_gives_the_state(master):
    master.configure(NO_TPDO1)
    assert master.wait(1) == ["705#7F"]
    for command, beat in ("0105", "05"), ("0206", "05"), ("0200", "04"), ("8005", "7F"):
        master.send(f"000#{command}")
        assert master.wait(1) == [f"705#{beat}"]
    assert master.node.get("nmt_state") == "pre-operational"
    with pytest.raises(BenchError, match="NMT"):
        master.node.set("nmt_state", "operational")


def test_a_stopped_node_answers_no_sdo(master):
    assert master.send("000#0205", "605#4000100000000000") == []


@pytest.mark.parametrize(("command", "power"), [("81", 3), ("82", 7)])
def test_a_reset_takes_time_and_restores_its_own_area(switch_on, command, power):
    master = switch_on(node_id=5, values={"Power": 3})
    master.node.set("Temperature", 555)
    master.configure((0x2001, 0, 7, 2), NO_HEARTBEAT)
    assert master.send(f"000#{command}05", "605#4000100000000000") == []
    assert master.wait(0.02) == ["705#00"]
    assert master.wait(1) == ["705#7F"]
    assert (master.node.get("Power"), master.node.get("Temperature")) == (power, 555)


def test_saved_parameters_outlast_a_power_cycle_until_the_defaults_are_restored(master):
    master.configure((0x2001, 0, 7, 2), (0x1010, 1, 0x65766173, 4), (0x2001, 0, 8, 2))
    master.node.inject("power_cycle")
    assert master.wait(0.1) == ["705#00"]
    master.configure((0x1011, 1, 0x64616F6C, 4))
    assert master.node.get("Power") == 7
    master.send("000#8105")
    assert master.node.get("Power") == 0


def test_node_guarding_toggles_and_life_guarding_notices_its_end(master):
    assert master.send("705#R1") == []
    master.configure(NO_HEARTBEAT, NO_TPDO1, (0x100C, 0, 100, 2), (0x100D, 0, 3, 1))
    assert master.wait(1) == []
    assert master.send("705#R1", "705#R1", "000#0105", "705#R1") == ["705#7F", "705#FF", "705#05"]
    assert master.wait(0.299) == []
    assert master.wait(0.001) == [LOST_CONTACT]
    assert master.send("705#R1") == ["705#FF", ERROR_RESET]


def test_the_masters_heartbeat_is_watched_from_its_first_beat(master):
    master.configure(NO_HEARTBEAT, NO_TPDO1, (0x1016, 1, 0x007F00C8, 4))
    assert master.write(0x1016, 2, 0x007F0064, 4) == 0x06040043
    master.send("000#0105")
    assert master.wait(1) == []
    master.send("77F#05")
    assert master.wait(0.2) == [LOST_CONTACT]
    assert master.node.get("nmt_state") == "pre-operational"
    assert master.send("77F#05") == [ERROR_RESET]


def test_the_lost_heartbeat_fault_leaves_beats_out(master):
    master.node.inject("lost_heartbeat", times=2)
    assert master.wait(2) == []
    assert master.wait(1) == ["705#7F"]


def test_an_emergency_fills_the_register_and_the_history(master):
    master.node.inject("emergency", code=0x4210, hex="0102")
    assert master.wait(0.001) == ["085#1042090102000000"]
    master.node.set("emergency", 0x2310)
    assert master.wait(0.001) == ["085#1023030000000000"]
    assert master.sdo("40 01 10 00 00000000") == "4F 01 10 00 03 00 00 00"
    assert master.sdo("40 03 10 02 00000000") == "43 03 10 02 10 42 00 00"
    master.node.set("emergency", 0)
    assert master.wait(0.001) == [ERROR_RESET]
    assert master.write(0x1003, 0, 1, 1) == 0x06090030
    assert master.write(0x1003, 0, 0, 1) is None


def test_emergencies_keep_their_inhibit_time(master):
    master.configure((0x1015, 0, 1000, 2))
    for code in 0x1000, 0:
        master.node.set("emergency", code)
        heard = master.wait(0.01)
        assert heard == (["085#0010010000000000"] if code else [])
    assert master.wait(0.08) == [ERROR_RESET]


def test_a_formula_raises_an_emergency(switch_on):
    overheated = {"signal": "formula", "expression": "0x4210 if node.Temperature > 900 else 0"}
    master = switch_on(node_id=5, values={"emergency": overheated})
    assert master.wait(0.1) == []
    master.node.set("Temperature", 901)
    assert master.wait(0.1) == ["085#1042090000000000"]


def test_the_emergency_fault_can_wait_for_a_request(master):
    master.node.inject("emergency", on="605#40")
    assert master.wait(0.1) == []
    heard = master.send("605#4001100000000000") + master.wait(0.1)
    assert heard == ["585#4F01100000000000", "085#0010010000000000"]
