"""The frames are worked out from CiA 301 §7.2.4.3. 0x31C3 is the CRC that it gives for "123456789"."""

import pytest

from sims import BenchError


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        ("40 18 10 02 00000000", "43 18 10 02 78 56 34 12"),
        ("40 17 10 00 00000000", "4B 17 10 00 E8 03 00 00"),
        ("40 18 10 00 00000000", "4F 18 10 00 02 00 00 00"),
        ("40 14 10 00 00000000", "43 14 10 00 85 00 00 00"),
        ("40 03 20 01 00000000", "43 03 20 01 00 00 80 3F"),
        ("23 03 20 01 CDCCCC3D", "60 03 20 01 00 00 00 00"),  # 0.1 is the lower limit itself.
        ("22 01 20 00 0100FFFF", "60 01 20 00 00 00 00 00"),  # With no size, the entry's own counts.
        ("40 00 30 00 00000000", "80 00 30 00 00 00 02 06"),
        ("40 18 10 07 00000000", "80 18 10 07 11 00 09 06"),
        ("40 00 20 01 00000000", "80 00 20 01 11 00 09 06"),
        ("40 06 20 00 00000000", "80 06 20 00 01 00 01 06"),
        ("2B 00 20 00 01000000", "80 00 20 00 02 00 01 06"),
        ("21 08 10 00 05000000", "80 08 10 00 02 00 01 06"),
        ("23 01 20 00 01000000", "80 01 20 00 12 00 07 06"),
        ("2F 01 20 00 01000000", "80 01 20 00 13 00 07 06"),
        ("2B 01 20 00 E9030000", "80 01 20 00 31 00 09 06"),
        ("23 03 20 01 00000000", "80 03 20 01 32 00 09 06"),
        ("2F 02 20 00 02000000", "80 02 20 00 30 00 09 06"),
        ("21 05 20 00 01001000", "80 05 20 00 05 00 04 05"),
        ("E0 00 10 00 00000000", "80 00 10 00 01 00 04 05"),
        ("60 00 00 00 00000000", "80 00 00 00 01 00 04 05"),
        ("A4 08 10 00 00000000", "80 08 10 00 02 00 04 05"),
        ("40 03 10 01 00000000", "80 03 10 01 24 00 00 08"),
        ("23 10 10 01 01000000", "80 10 10 01 20 00 00 08"),
    ],
)
def test_a_request_gets_the_reply_that_the_standard_gives(master, asked, answered):
    assert master.sdo(asked) == answered


def test_entries_are_values_in_both_directions(master):
    master.node.set("Temperature", -2)
    assert master.sdo("40 00 20 00 00000000") == "4B 00 20 00 FE FF 00 00"
    master.sdo("23 03 20 02 9CFFFFFF")
    assert master.node.get("Calibration.Offset") == -100
    with pytest.raises(BenchError, match="outside 0 to 1000"):
        master.node.set("Power", 1001)
    with pytest.raises(BenchError, match="hexadecimal"):
        master.node.set("Firmware", "xyz")


def test_a_segmented_upload(master):
    assert master.sdo("40 08 10 00 00000000") == "41 08 10 00 0E 00 00 00"
    assert master.sdo("60 00000000000000") == "00 45 78 61 6D 70 6C 65"
    assert master.sdo("70 00000000000000") == "11 20 68 65 61 74 65 72"


def test_an_empty_string_is_uploaded_as_an_empty_segment(master):
    assert master.sdo("40 04 20 00 00000000") == "41 04 20 00 00 00 00 00"
    assert master.sdo("60 00000000000000") == "0F 00 00 00 00 00 00 00"


def test_a_segmented_download(master):
    assert master.sdo("21 04 20 00 09000000") == "60 04 20 00 00 00 00 00"
    assert master.sdo("00 31323334353637") == "20 00 00 00 00 00 00 00"
    assert master.sdo("1B 38390000000000") == "30 00 00 00 00 00 00 00"
    assert master.node.get("Label") == "123456789"


@pytest.mark.parametrize(
    ("second", "code"),
    [
        ("10 31323334353637", "00 00 03 05"),
        ("01 31323334353637", "13 00 07 06"),
        ("40 00 10 00 00000000", "01 00 04 05"),
    ],
)
def test_a_broken_download_is_aborted_and_changes_nothing(master, second, code):
    master.sdo("21 04 20 00 09000000")
    assert master.sdo(second) == f"80 04 20 00 {code}"
    assert master.node.get("Label") == ""


def test_an_abandoned_transfer_times_out_unless_the_client_aborts_it(master):
    master.configure((0x1017, 0, 0, 2))
    master.sdo("40 08 10 00 00000000")
    assert master.wait(2) == ["585#8008100000000405"]
    master.sdo("40 08 10 00 00000000")
    assert master.send("605#80 08 10 00 00000008") == []
    assert master.wait(5) == []


@pytest.mark.parametrize(
    ("crc", "reply", "label"),
    [("C331", "A1 00 00 00 00 00 00 00", "123456789"), ("C431", "80 04 20 00 04 00 04 05", "")],
)
def test_a_block_download_repeats_what_was_lost_and_checks_the_crc(master, crc, reply, label):
    assert master.sdo("C6 04 20 00 09000000") == "A4 04 20 00 7F 00 00 00"
    assert master.sdo("82 38390000000000") == "A2 00 7F 00 00 00 00 00"
    assert master.send("605#01 31323334353637") == []
    assert master.sdo("82 38390000000000") == "A2 02 7F 00 00 00 00 00"
    assert master.sdo(f"D5 {crc} 0000000000") == reply
    assert master.node.get("Label") == label


def test_a_block_upload_repeats_what_was_lost(master):
    master.node.set("Label", "123456789")
    assert master.sdo("A4 04 20 00 7F000000") == "C6 04 20 00 09 00 00 00"
    assert master.send("605#A3 00000000000000") == ["585#0131323334353637", "585#8238390000000000"]
    assert master.sdo("A2 01 7F 0000000000") == "81 38 39 00 00 00 00 00"
    assert master.sdo("A2 01 7F 0000000000") == "D5 C3 31 00 00 00 00 00"
    assert master.send("605#A1 00000000000000") == []
    assert [line for line in master.meanings() if "segment" in line] == [
        "SDO block segment 1",
        "SDO block segment 2",
        "SDO block segment 1",
    ]


def test_a_short_request_is_ignored_and_fails_the_run(master):
    assert master.send("605#40001000") == []
    with pytest.raises(Exception, match="length is 4 and not 8"):
        master.bench.check(finished=True)


def test_the_abort_fault_is_aimed_at_an_entry(master):
    master.node.inject("sdo_abort", index=0x2001, code=0x06060000, times=1)
    assert master.write(0x2002, 0, 1, 1) is None
    assert master.write(0x2001, 0, 7, 2) == 0x06060000
    assert master.node.get("Power") == 0
    assert master.write(0x2001, 0, 7, 2) is None


def test_the_log_describes_each_frame(master):
    master.send("605#4000200000000000", "605#2B012000E9030000", "000#0105", "205#0A0001", "080#", "123#00")
    assert master.meanings() == [
        "boot-up: node 5",
        "SDO read 0x2000:00 Temperature",
        "SDO 0x2000:00 Temperature = 200",
        "SDO write 0x2001:00 Power = 1001",
        "SDO abort 0x2001:00 Power: 0x06090031 (value too high)",
        "NMT start: node 5",
        "TPDO1: Temperature = 200, Error register = 0",
        "RPDO1: Power = 10, Enabled = true",
        "SYNC",
        "TPDO2: Power = 10",
        None,
    ]
