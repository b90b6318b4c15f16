"""A CRC's expected value is its published check value, which is the CRC of the text "123456789".

Those of the E2E profiles come from the package autosar-e2e 1.0.0. Sums are worked out by hand.
"""

import pytest

from sims import Bench, BenchError
from sims.sources import file_loader
from tests.clients import cli
from virtual_bus import CanFrame
from virtual_bus.errors import ModelError
from virtual_bus.model.device import Logged

SAFE = {"counters": ["M.Count"], "checksums": {"M.Check": "sum8"}}
MAKER = """from pathlib import Path
Path(__file__).with_suffix(".ran").touch()
def checksum(frame):
    return (frame.id + sum(frame.data)) & 0xFF
def too_large(frame):
    return 256
"""


def database(size=3, **signals):
    signals = signals or {"Data": "0|8@1", "Count": "8|4@1", "Check": "16|8@1"}
    lines = [f' SG_ {name} : {bits}+ (1,0) [0|0] "" Dash' for name, bits in signals.items()]
    return "\n".join(["BU_: Ecu Dash", f"BO_ 291 M: {size} Ecu", *lines, "BO_ 292 Plain: 1 Ecu"])


@pytest.fixture
def play(start, tmp_path):
    def play(text=None, **options):
        (path := tmp_path / "bus.dbc").write_text(text or database())
        bench = start(path, clock="virtual", options={"bus": {"cycle_ms": {"M": 10}, **options}})
        return bench, bench["bus"]

    return play


def payloads(device):
    return [frame.data.hex().upper() for frame in device.traffic.output]


@pytest.mark.parametrize(
    ("name", "bits", "expected"),
    [
        ("crc8-sae-j1850", "72|8@1", "4B"),
        ("crc8-sae-j1850-zero", "72|8@1", "37"),  # The catalogues call it CRC-8/GSM-A.
        ("crc8-autosar", "79|8@0", "DF"),
        ("sum8", "72|8@1", "DD"),  # 9 * 0x30 + 45 is 0x1DD.
        ("sum16", "79|16@0", "01DD"),
        ("xor8", "72|8@1", "31"),
        ("sum4", "76|4@1", "80"),  # 9 * 3 + 45 is 0x48.
        ("xor4", "72|4@1", "02"),
    ],
)
def test_check_values(play, name, bits, expected):
    text = database(9 + len(expected) // 2, Head="7|64@0", Tail="64|8@1", Check=bits)
    bench, bus = play(text, checksums={"M.Check": name})
    bus.set("M.Head", int.from_bytes(b"12345678"))
    bus.set("M.Tail", ord("9"))
    bench.advance(0.01)
    assert payloads(bus) == [f"313233343536373839{expected}".ljust(24, "0")]


def test_e2e_profile_2_counts_and_takes_the_data_id_of_each_count(play):
    setting = {"name": "e2e-profile2", "data_id": list(range(1, 17))}
    text = database(8, Check="0|8@1", Count="8|4@1", Data="23|48@0")
    bench, bus = play(text, checksums={"M.Check": setting})
    bus.set("M.Data", 0x112233445566)
    bench.advance(0.17)
    assert [payloads(bus)[index][:4] for index in (0, 1, 15, 16)] == ["3100", "2401", "F20F", "3100"]


@pytest.mark.parametrize("bits", ["0|16@1", "7|16@0"])
def test_e2e_profile_5(play, bits):
    setting = {"name": "e2e-profile5", "data_id": 0x1234}
    bench, bus = play(database(8, Check=bits, Count="16|8@1"), checksums={"M.Check": setting})
    bench.advance(0.02)
    assert payloads(bus) == ["1CCA000000000000", "CF8D010000000000"]


def test_e2e_profile_5_at_an_offset(play):
    text = database(8, Data="7|16@0", Check="16|16@1", Count="32|8@1")
    bench, bus = play(text, checksums={"M.Check": {"name": "e2e-profile5", "data_id": 0x1234}})
    bus.set("M.Data", 0x1122)
    bench.advance(0.01)
    assert payloads(bus) == ["11226EBE00000000"]


def element(path, *content):
    """XML for nested elements, whose tags `path` gives from the outside in."""
    text = "".join(map(str, content))
    for tag in reversed(path.split("/")):
        text = f"<{tag}>{text}</{tag}>"
    return text


def named(path, name, *content):
    return element(path, element("SHORT-NAME", name), *content)


def reference(tag, kind, name):
    return f'<{tag} DEST="{kind}">/P/{name}</{tag}>'


def protected_arxml():
    signals = {"Check": (0, 16), "Count": (16, 8), "Data": (24, 8)}
    mappings = [
        named(
            "I-SIGNAL-TO-I-PDU-MAPPING",
            name,
            reference("I-SIGNAL-REF", "I-SIGNAL", name),
            element("START-POSITION", start),
        )
        for name, (start, _) in signals.items()
    ]
    pdu = reference("I-SIGNAL-I-PDU-REF", "I-SIGNAL-I-PDU", "Pdu")
    triggering = named(
        "FRAME-TRIGGERINGS/CAN-FRAME-TRIGGERING",
        "T",
        reference("FRAME-REF", "CAN-FRAME", "M"),
        element("IDENTIFIER", 291),
    )
    channels = "CAN-CLUSTER-VARIANTS/CAN-CLUSTER-CONDITIONAL/PHYSICAL-CHANNELS/CAN-PHYSICAL-CHANNEL"
    protection = named(
        "END-TO-END-PROTECTIONS/END-TO-END-PROTECTION",
        "E",
        element("END-TO-END-PROFILE", element("CATEGORY", "PROFILE_05"), element("DATA-IDS/DATA-ID", 0x1234)),
        element("END-TO-END-PROTECTION-I-SIGNAL-I-PDUS/END-TO-END-PROTECTION-I-SIGNAL-I-PDU", pdu),
    )
    carried = element(
        "PDU-TO-FRAME-MAPPINGS/PDU-TO-FRAME-MAPPING", reference("PDU-REF", "I-SIGNAL-I-PDU", "Pdu")
    )
    elements = [
        named("CAN-CLUSTER", "Bus", named(channels, "Channel", triggering)),
        named("CAN-FRAME", "M", element("FRAME-LENGTH", 4), carried),
        named("I-SIGNAL-I-PDU", "Pdu", element("LENGTH", 4), element("I-SIGNAL-TO-PDU-MAPPINGS", *mappings)),
        named("END-TO-END-PROTECTION-SET", "Set", protection),
        *(named("I-SIGNAL", name, element("LENGTH", length)) for name, (_, length) in signals.items()),
    ]
    package = named("AR-PACKAGES/AR-PACKAGE", "P", element("ELEMENTS", *elements))
    return f'<AUTOSAR xmlns="http://autosar.org/schema/r4.0">{package}</AUTOSAR>'


def test_an_arxml_file_brings_its_own_protection(start, tmp_path):
    (path := tmp_path / "bus.arxml").write_text(protected_arxml())
    bench = start(path, clock="virtual")
    bench["bus"].set("M.Data", 0x2A)
    bench.advance(0.01)
    assert payloads(bench["bus"]) == ["E53E002A"]


def hear_profile_4(start, folder, **options):
    """A client sends a frame of a message that has E2E profile 4. Return the bench."""
    group = named(
        "I-SIGNAL-I-PDU-GROUP",
        "Sent",
        element("COMMUNICATION-DIRECTION", "OUT"),
        element(
            "I-SIGNAL-I-PDUS/I-SIGNAL-I-PDU-REF-CONDITIONAL",
            reference("I-SIGNAL-I-PDU-REF", "I-SIGNAL-I-PDU", "Pdu"),
        ),
    )
    groups = reference("ASSOCIATED-COM-I-PDU-GROUP-REF", "I-SIGNAL-I-PDU-GROUP", "Sent")
    ecu = named("ECU-INSTANCE", "Ecu", element("ASSOCIATED-COM-I-PDU-GROUP-REFS", groups))
    text = (
        protected_arxml().replace("PROFILE_05", "PROFILE_04").replace("<ELEMENTS>", f"<ELEMENTS>{ecu}{group}")
    )
    (path := folder / "bus.arxml").write_text(text)
    bench = start(path, clock="virtual", options={"bus": {"without": ["Ecu"], **options}})
    bench["bus"].connect().write(CanFrame.parse("123#2A00002A"))
    assert bench["bus"].get("M.Data") == 0x2A
    return bench


def test_a_clients_frame_whose_protection_nothing_checks_fails_the_run(start, tmp_path):
    bench = hear_profile_4(start, tmp_path)
    with pytest.raises(ModelError, match="the client sent M, whose E2E protection is not simulated"):
        bench.close()


@pytest.mark.parametrize("options", [{"unchecked": ["M"]}, {"checksums": {"M.Check": "sum16"}}])
def test_an_option_settles_a_protection_that_is_not_built_in(start, tmp_path, options):
    hear_profile_4(start, tmp_path, **options).close()


def test_faults_spoil_the_checksum_or_hold_the_counter_of_the_message_aimed_at(play):
    bench, bus = play(**SAFE)
    bus.inject("bad_checksum", on="123#", after=1, times=1)
    bus.inject("stuck_counter", on="123#", after=3, times=2)
    bench.advance(0.06)
    assert payloads(bus) == ["000000", "0001FE", "000202", "000202", "000202", "000303"]


@pytest.mark.parametrize(("fault", "option"), [("bad_checksum", "checksums"), ("stuck_counter", "counters")])
def test_a_fault_with_nothing_to_spoil_names_the_option(play, fault, option):
    with pytest.raises(BenchError, match=f"give the option {option}"):
        play()[1].inject(fault)


def test_a_checksum_stays_while_it_is_set(play):
    bench, bus = play(**SAFE)
    for level in 0x55, None:
        bus.set("M.Check", level)
        bench.advance(0.01)
    assert payloads(bus) == ["000055", "000101"]


@pytest.mark.parametrize(
    ("frame", "reason"),
    [("123#090200", "M.Check is 0x00, and should be 0x0B"), ("123#09010A", "M.Count is still 1")],
)
def test_a_clients_frame_with_a_wrong_checksum_or_a_stale_counter_is_dropped(play, frame, reason):
    _, bus = play(without="Ecu", **SAFE)
    node = bus.connect()
    node.write(CanFrame.parse("123#050106"))
    node.write(CanFrame.parse(frame))
    assert bus.get("M.Data") == 5
    (note,) = [entry.text for entry in bus.traffic.log if entry.kind == "note"]
    assert reason in note


@pytest.mark.parametrize(
    ("checksums", "message"),
    [
        ("sum8", "expected a table"),
        ({"M": {"Check": "sum8"}}, 'write "M.Signal", with the quotes'),
        ({"M.Chek": "sum8"}, 'did you mean "M.Check"'),
        ({"M.Check": "crc8-j1850"}, 'did you mean "crc8-sae-j1850"'),
        ({"M.Count": "sum8"}, "M.Count: sum8 has 8 bits, but this signal has 4"),
        ({"M.Check": "e2e-profile5"}, "data_id = N"),
        ({"M.Check": {"name": "e2e-profile2", "data_id": 1}}, "needs its CRC in byte 0"),
        ({"M.Check": {"name": "sum8", "data_id": 1}}, 'unknown key "data_id"'),
        ({"M.Check": "absent_module:f"}, "cannot load absent_module:f"),
    ],
)
def test_a_wrong_checksum_option_is_refused(play, checksums, message):
    with pytest.raises(BenchError, match=message):
        play(checksums=checksums)


@pytest.fixture
def bench_file(tmp_path):
    (tmp_path / "bus.dbc").write_text(database())
    (tmp_path / "maker.py").write_text(MAKER)
    (file := tmp_path / "bench.toml").write_text(
        '[devices.bus]\nmodel = "bus.dbc"\nlink = "memory:"\n'
        'options = { cycle_ms = { M = 10 }, checksums = { "M.Check" = "maker:checksum" } }\n'
    )
    return file


def test_check_does_not_import_a_checksum_function(bench_file):
    result = cli("check", bench_file)
    assert result.exit_code == 0
    assert "no code is imported" in result.output
    assert not bench_file.with_name("maker.ran").exists()


def test_a_function_runs_from_a_bench_file_but_not_from_a_recording(bench_file):
    recording = bench_file.with_name("run.jsonl")
    with Bench(bench_file, clock="stepped", record=recording) as bench:
        bench["bus"].set("M.Data", 1)
        bench.advance(0.01)
        assert payloads(bench["bus"]) == ["010024"]
    for model in [], ["--model", bench_file.with_name("bus.dbc")]:
        result = cli("verify", recording, *model)
        assert result.exit_code != 0
        assert "not trusted to name code" in result.output
    assert cli("verify", recording, "--model", bench_file).exit_code == 0


def test_a_function_whose_result_does_not_fit_fails_the_run(bench_file):
    bench_file.write_text(bench_file.read_text().replace(":checksum", ":too_large"))
    expected = pytest.raises(ModelError, match=r"returned 256, but M\.Check takes 0 to 255")
    with expected, Bench(bench_file, clock="virtual") as bench:
        bench.advance(0.01)


@pytest.mark.parametrize(
    ("frame", "meaning"),
    [
        ("123#050106", "M: Data=5, Count=1, Check=6"),
        ("123#05", "M, but its length is 1, and not 3"),
        ("124#00", "Plain"),
        ("125#00", None),
        ("123#R", None),
    ],
)
def test_a_frame_is_described_by_its_message_and_signals(tmp_path, frame, meaning):
    (path := tmp_path / "bus.dbc").write_text(database())
    (spec,) = file_loader(path).specs()
    assert spec.factory().describe_message(Logged(True, CanFrame.parse(frame)), iter(())) == meaning


PROTECTED = {"Data": "0|8@1", "Counter": "8|8@1", "M_CRC": "16|8@1"}
NEVER_COMPUTED = [[3 * n, n % 4, 0] for n in range(20)]


def send_and_judge(play, frames, signals=PROTECTED, **options):
    bench, bus = play(database(**signals), without="Ecu", **options)
    node = bus.connect()
    for data in frames:
        node.write(CanFrame(0x123, bytes(data)))
    bench.check(finished=True)


@pytest.mark.parametrize("frames", [NEVER_COMPUTED, [[n, 0, 0xFF] for n in range(20)]])
def test_a_checksum_that_ignores_the_data_fails_with_no_option(play, frames):
    with pytest.raises(ModelError, match="M_CRC stays the same while the data changes"):
        send_and_judge(play, frames)


@pytest.mark.parametrize(
    "frames",
    [
        pytest.param([[n, n, n ^ n] for n in range(256)], id="an XOR of a signal that follows the counter"),
        pytest.param([[255 - n, n, 255] for n in range(256)], id="a sum of a signal that counts down"),
        pytest.param([[1, 5, 0x5A]] * 100, id="a burst of equal frames"),
        pytest.param([[1, n, 0x5A] for n in range(100)], id="a checksum that leaves the counter out"),
        pytest.param([[0, 0, 1], *NEVER_COMPUTED], id="a checksum that has changed"),
    ],
)
def test_a_checksum_that_may_be_right_passes(play, frames):
    send_and_judge(play, frames)


def test_a_constant_passes_if_it_need_not_be_the_frames_checksum(play):
    send_and_judge(play, NEVER_COMPUTED, unchecked="M")
    send_and_judge(play, NEVER_COMPUTED, {"Data": "0|8@1", "Counter": "8|8@1", "Calibration_CRC": "16|8@1"})
    send_and_judge(play, NEVER_COMPUTED, {"Data": "0|8@1", "Address": "8|8@1", "CRC": "16|8@1"})


def test_the_program_is_not_blamed_for_another_devices_checksum(start, tmp_path):
    (path := tmp_path / "bus.dbc").write_text(database(**PROTECTED))
    ramp = {"M.Data": {"signal": "ramp", "start": 0, "stop": 100, "duration_s": 1}}
    devices = {
        "ecu": {"model": str(path), "bus": "car", "options": {"cycle_ms": {"M": 10}}, "values": ramp},
        "dash": {"model": str(path), "bus": "car", "options": {"without": "Ecu"}},
    }
    bench = start(devices=devices, clock="virtual")
    bench.advance(1)
    assert bench["dash"].get("M.Data") == 100
    bench.check(finished=True)
