"""The frames are worked out from CiA 301 §7.2.2, and the steps of remapping from §7.5.2.38."""

import pytest

START = "000#0105"
SYNC = "080#"
NO_TPDO1 = 0x1800, 1, 0x80000185, 4
NO_TPDO2 = 0x1801, 1, 0x80000285, 4
TPDO2 = 0x1801, 1, 0x285, 4
NO_RPDO1 = 0x1400, 1, 0x80000205, 4
UNMAP_TPDO1 = 0x1A00, 0, 0, 1


@pytest.fixture
def master(master):
    master.configure((0x1017, 0, 0, 2))
    return master


def test_pdos_work_only_while_the_node_is_operational(master):
    assert master.send("205#E80301", SYNC) + master.wait(1) == []
    assert master.node.get("Power") == 0
    assert master.send(START, "205#E80301") == ["185#C80000"]
    assert (master.node.get("Power"), master.node.get("Enabled")) == (1000, True)
    assert master.send("000#8005") + master.wait(1) == []


def test_a_change_waits_for_the_inhibit_time_and_restarts_the_event_timer(master):
    master.send(START)
    master.node.set("Temperature", 1)
    master.wait(0.05)
    master.node.set("Temperature", -1)
    assert master.wait(0.049) == []
    assert master.wait(0.001) == ["185#FFFF00"]
    assert master.wait(0.499) == []
    assert master.wait(0.001) == ["185#FFFF00"]


def test_a_signal_causes_frames_as_it_changes(master):
    master.node.set("Temperature", {"signal": "ramp", "start": 0, "stop": 30, "duration_s": 0.3})
    assert master.send(START) + master.wait(0.7) == ["185#000000", "185#0A0000", "185#140000", "185#1E0000"]


def test_a_synchronous_pdo_is_sent_at_every_nth_sync(master):
    master.configure(NO_TPDO1, (0x1801, 2, 3, 1))
    master.send(START)
    assert [len(master.send(SYNC)) for _ in range(6)] == [0, 0, 1, 0, 0, 1]


def test_an_acyclic_pdo_needs_a_change_and_a_sync(master):
    master.configure(NO_TPDO1, (0x1801, 2, 0, 1))
    master.send(START, SYNC)
    assert master.send(SYNC, "205#070000") == []
    assert master.send(SYNC) == ["285#0700"]


def test_the_sync_counter_chooses_the_first_sync(master):
    master.configure(NO_TPDO1, NO_TPDO2, (0x1019, 0, 8, 1), (0x1801, 2, 2, 1), (0x1801, 6, 3, 1), TPDO2)
    master.send(START)
    assert [len(master.send(f"080#0{counter}")) for counter in range(1, 6)] == [0, 0, 1, 0, 1]
    assert master.send(SYNC) == ["085#4082110000000000"]


def test_a_node_can_produce_sync(master):
    master.configure(NO_TPDO1, (0x1006, 0, 10_000, 4), (0x1005, 0, 0x40000080, 4))
    master.send(START)
    assert master.wait(0.02) == [SYNC, "285#0000"] * 2


def test_a_synchronous_rpdo_takes_effect_at_the_next_sync(master):
    master.configure((0x1400, 2, 1, 1))
    master.send(START, "205#070000")
    assert master.node.get("Power") == 0
    master.send(SYNC)
    assert master.node.get("Power") == 7


def test_a_remote_frame_is_answered_unless_bit_30_forbids_it(master):
    master.configure(NO_TPDO1, (0x1801, 2, 253, 1))
    assert master.send(START, SYNC, "285#R2") == ["285#0000"]
    master.configure((0x1801, 1, 0x40000285, 4))
    assert master.send("285#R2") == []


def test_a_short_or_late_rpdo_causes_an_emergency(master):
    master.configure(NO_TPDO1, (0x1400, 5, 100, 2))
    assert master.send(START, "205#0700") == ["085#1082110000000000"]
    assert master.node.get("Power") == 0
    assert master.send("205#070000") == ["085#0000000000000000"]
    assert master.wait(0.1) == ["085#5082110000000000"]


def test_an_rpdo_out_of_range_fails_the_run(master):
    master.send(START, "205#E90300")
    with pytest.raises(Exception, match="Power takes 0 to 1000, not 1001"):
        master.bench.check(finished=True)


def test_a_tpdo_is_remapped_in_five_steps(master):
    mapping = (0x1A00, 1, 0x20030120, 4), (0x1A00, 2, 0x20000010, 4), (0x1A00, 0, 2, 1)
    master.configure(NO_TPDO1, UNMAP_TPDO1, *mapping, (0x1800, 1, 0x190, 4))
    assert master.send(START) == ["190#0000803FC800"]


def test_an_rpdo_skips_a_dummy(master):
    mapping = (0x1600, 0, 0, 1), (0x1600, 1, 0x00050008, 4), (0x1600, 2, 0x20030220, 4), (0x1600, 0, 2, 1)
    master.configure(NO_RPDO1, *mapping, (0x1400, 1, 0x205, 4))
    master.send(START, "205#AAFEFFFFFF")
    assert master.node.get("Calibration.Offset") == -2


GAINS = [(0x1A00, subindex, 0x20030120, 4) for subindex in (1, 2, 3)]


@pytest.mark.parametrize(
    ("before", "write", "code"),
    [
        ([], UNMAP_TPDO1, 0x06010000),
        ([NO_TPDO1], (0x1A00, 1, 0x20010010, 4), 0x06010000),
        ([NO_TPDO1, UNMAP_TPDO1], (0x1A00, 1, 0x30000010, 4), 0x06020000),
        ([NO_TPDO1, UNMAP_TPDO1], (0x1A00, 1, 0x10170010, 4), 0x06040041),
        ([NO_TPDO1, UNMAP_TPDO1], (0x1A00, 1, 0x20000020, 4), 0x06040041),
        ([NO_RPDO1, (0x1600, 0, 0, 1)], (0x1600, 1, 0x20000010, 4), 0x06040041),
        ([NO_TPDO1, UNMAP_TPDO1, *GAINS], (0x1A00, 0, 3, 1), 0x06040042),
        ([], (0x1800, 1, 0x190, 4), 0x06090030),
        ([NO_TPDO1], (0x1800, 1, 0x605, 4), 0x06090030),
        ([], (0x1800, 2, 241, 1), 0x06090030),
        ([], (0x1400, 2, 253, 1), 0x06090030),
        ([], (0x1800, 3, 5, 2), 0x06090030),
    ],
)
def test_a_wrong_step_in_configuring_a_pdo_is_aborted(master, before, write, code):
    master.configure(*before)
    assert master.write(*write) == code
