"""How a data sheet is read. Its forms are those of CiA 306."""

import pytest

from sims import BenchError
from tests.sources.eds.master import HEATER


def variable(section, name="X", data_type=5, **keys):
    keys = {"ParameterName": name, "DataType": data_type, "AccessType": "rw"} | keys
    return f"[{section}]\n" + "".join(f"{key}={text}\n" for key, text in keys.items())


@pytest.fixture
def load(switch_on, tmp_path):
    def load(text, name="node.eds", **options):
        (path := tmp_path / name).write_bytes(text.encode())
        return switch_on(path, **options)

    return load


@pytest.mark.parametrize(
    ("data_type", "text", "level"),
    [
        (5, "010", 8),
        (3, "0xFF9C", -100),
        (0x10, "-5", -5),
        (7, "0x200 + $NodeID", 0x205),
        (0x1B, "0xFFFFFFFFFFFFFFFF", 2**64 - 1),
        (8, "0x3FC00000", 1.5),
        (9, "a=b ; a comment", "a=b"),
        (0x0A, "01 ab", "01AB"),
        (6, "", 0),
    ],
)
def test_a_default_is_read_in_each_of_its_forms(load, data_type, text, level):
    assert load(variable("2000", "X", data_type, DefaultValue=text), node_id=5).node.get("X") == level


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_names_and_text_are_the_same_in_each_encoding(switch_on, tmp_path, encoding):
    (path := tmp_path / "node.eds").write_text(variable("2000", "Öl", 9, DefaultValue="20°C"), encoding)
    master = switch_on(path, node_id=5)
    assert master.node.get("Öl") == "20°C"
    assert master.sdo("40 00 20 00 00000000") == "43 00 20 00 32 30 B0 43"


def test_a_byte_of_windows_1252_costs_no_more_than_its_own_character_or_text(switch_on, tmp_path, caplog):
    text = "[FileInfo]\nCreatedBy=Müller\n" + variable("2000", "Heat in °C", DefaultValue="20 ; in °C")
    (path := tmp_path / "node.eds").write_text(text + variable("2001", "Y", 9, DefaultValue="Öl"), "cp1252")
    master = switch_on(path, node_id=5)
    assert master.node.get("Heat in ?C") == 20
    assert master.sdo("40 00 20 00 00000000") == "4F 00 20 00 14 00 00 00"
    assert master.sdo("40 01 20 00 00000000") == "80 01 20 00 00 00 02 06"
    assert [message.partition(": ")[2] for message in caplog.messages] == [
        'line 3: a name is not UTF-8, so it is "Heat in ?C"; save the file as UTF-8',
        "line 8: left out [2001]: its value is not UTF-8; save the file as UTF-8",
    ]


def test_utf_16_is_refused(switch_on, tmp_path):
    (path := tmp_path / "node.eds").write_text(variable("2000"), "utf-16")
    with pytest.raises(BenchError, match="UTF-16; save it as UTF-8"):
        switch_on(path)


def test_a_dcf_gives_the_node_id_and_the_values(load):
    text = "[DeviceComissioning]\nNodeID=0x05\n" + variable("2000", DefaultValue=1, ParameterValue=2)
    assert load(text, "node.DCF").sdo("40 00 20 00 00000000") == "4F 00 20 00 02 00 00 00"


def test_a_compact_array_is_written_out(load):
    text = variable("2000", "A", ObjectType=8, CompactSubObj=3, DefaultValue=1)
    master = load(text + "[2000Name]\nNrOfEntries=1\n1=First\n[2000Value]\nNrOfEntries=1\n3=9\n")
    assert [master.node.get(f"A.{name}") for name in ("NrOfObjects", "First", "2", "3")] == [3, 1, 1, 9]


def test_entries_of_one_name_get_their_addresses(load):
    node = load(variable("2000", DefaultValue=1) + variable("2001", DefaultValue=2)).node
    assert (node.get("X 0x2000:00"), node.get("X 0x2001:00")) == (1, 2)


@pytest.mark.parametrize(
    "flawed",
    [
        variable("2000", data_type=0x99),
        variable("2000", DefaultValue=256),
        variable("2000", DefaultValue="many"),
        variable("2000", AccessType="maybe"),
        variable("2000", ObjectType=9),
        variable("2000sub1"),
        variable("2000").replace("]", ""),
    ],
)
def test_a_flaw_costs_only_its_own_object(load, caplog, flawed):
    master = load("\n" + flawed + variable("2001", "Good", DefaultValue=7), node_id=5)
    [warning] = caplog.messages
    assert "node.eds: line 2: left out" in warning
    assert master.sdo("40 00 20 00 00000000") == "80 00 20 00 00 00 02 06"
    assert master.node.get("Good") == 7


def test_a_broken_mapping_costs_only_its_own_pdo(load, caplog):
    master = load(HEATER.read_text().replace("0x20000010", "0x30000010"), node_id=5)
    assert "TPDO1 is off, because of its mapping: there is no 0x3000:00" in caplog.text
    assert master.send("000#0105", "080#") == ["285#0000"]


def test_a_file_from_windows_gives_the_same_node(load, caplog):
    text = "\ufeff" + HEATER.read_text().replace("DefaultValue=", "defaultvalue = ").replace("\n", "\r\n")
    assert load(text, node_id=5).send("000#0105") == ["185#C80000"]
    assert not caplog.messages


def test_a_file_with_no_object_and_a_wrong_node_id_are_refused(load):
    with pytest.raises(BenchError, match="it has no object"):
        load("[FileInfo]\n")
    with pytest.raises(BenchError, match="node_id: 128 is outside 1 to 127"):
        load(variable("2000"), node_id=128)
