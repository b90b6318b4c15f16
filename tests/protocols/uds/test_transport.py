"""The ECU's frames, worked out from ISO 15765-2, and what a client's mistakes mean for the verdict."""

import pytest

from sims import ModelError
from sims.protocols.uds.descriptions import describe_frame
from tests.protocols.uds.conftest import Wire

READ_VIN = "7E0#0322F190"
VIN_FRAMES = ["7E8#101462F190314847", "7E8#21434D3832363333", "7E8#2241303034333532"]
WRITE_VIN = ["7E0#10142EF190414141", "7E0#2141414141414141", "7E0#2241414141414141"]


def test_a_long_response_keeps_to_the_clients_block_size_and_waits(wire):
    assert wire.frames(READ_VIN, wait=0.9) == VIN_FRAMES[:1]
    assert wire.frames("7E0#310000", wait=0.9) == []
    assert wire.frames("7E0#300100", wait=0.9) == VIN_FRAMES[1:2]
    assert wire.frames("7E0#300100") == VIN_FRAMES[2:]
    wire.bench.check(finished=True)


@pytest.mark.parametrize(("st_min", "seconds"), [("14", 0.02), ("F3", 0.0003), ("80", 0.127)])
def test_a_long_response_keeps_to_the_clients_st_min(wire, st_min, seconds):
    assert wire.frames(READ_VIN, f"7E0#3000{st_min}", wait=seconds - 1e-6) == VIN_FRAMES[:2]
    assert wire.frames(wait=1e-6) == VIN_FRAMES[2:]


def test_a_long_request_is_paced(wire_to):
    wire = wire_to(block_size=1, st_min_ms=0.5, pad_frames=False)
    assert wire.frames(*WRITE_VIN) == ["7E8#3001F5", "7E8#3001F5", "7E8#036EF190"]
    assert wire.ecu.get("vin") == "A" * 17


def test_a_request_that_is_too_long_overflows(wire):
    assert wire.frames("7E0#1000000010002E02") == ["7E8#320000CCCCCCCCCC"]


def test_an_fd_request_gets_an_fd_response(wire):
    assert wire.frames("7E0##10322F190") == ["7E8##1001462F190" + b"1HGCM82633A004352".hex().upper() + "CCCC"]


def test_ids_of_29_bits_follow_from_the_request_id(wire_to):
    wire = wire_to(request_id=0x18DA10F1)
    for to in ("18DA10F1", "18DB33F1"):
        assert wire.frames(f"{to}#023E00") == ["18DAF110#027E00CCCCCCCCCC"]
    assert wire.frames("7DF#023E00", "18DA11F1#023E00") == []


def test_every_ecu_on_a_bus_answers_a_functional_request(start):
    ecu = {"model": "uds", "bus": "car"}
    devices = {"engine": ecu, "gearbox": ecu | {"options": {"request_id": 0x7E1}}}
    wire = Wire(start(devices=devices, clock="virtual"))
    assert wire.frames("7DF#023E00") == ["7E8#027E00CCCCCCCCCC", "7E9#027E00CCCCCCCCCC"]
    assert wire.frames("7E1#023E00") == ["7E9#027E00CCCCCCCCCC"]
    wire.frames("7DF#028582", "7DF#0322F190", "7E0#300000", wait=2)  # The client hears only one of them out.
    wire.bench.check(finished=True)


def test_an_ecu_hears_only_its_own_frames(wire):
    assert wire.frames("000007E0#023E00", "7E1#023E00", "7E0#R3", "123#FF") == []
    wire.bench.check(finished=True)


def test_a_functional_request_gets_no_word_of_what_the_ecu_lacks(wire):
    assert [wire.ask(request, to="7DF") for request in ("BA", "10 05", "22 12 34", "27 01")] == [""] * 4
    assert wire.ask("10", to="7DF") == "7F 10 13"
    wire.bench.check(finished=True)


@pytest.mark.parametrize(
    ("options", "sent", "complaint"),
    [
        ({}, ["7E0#22F190"], "no message is waiting"),
        ({}, ["7E0#0522F190"], "cannot hold a message of 5"),
        ({}, ["7E0#100322F190000000"], "belongs in a single frame"),
        ({}, [READ_VIN], r"no flow control came within 1000 ms \(N_Bs\)"),
        ({}, [READ_VIN, "7E0#023E00"], "the last response is still on its way"),
        ({}, [READ_VIN, "7E0#350000"], "flow status 5"),
        ({}, WRITE_VIN[:2], r"after 13 of its 20 bytes: .* \(N_Cr\)"),
        ({}, WRITE_VIN[::2], "frame 2 came in place of 1"),
        ({}, [WRITE_VIN[0], "7E0#2141"], "a frame of 2 bytes"),
        ({}, ["7DF#10142EF190414141"], "only single frames"),
        ({}, ["7DF#028582"], "not supported in active session"),
        ({"st_min_ms": 5}, WRITE_VIN, "quicker than the STmin of 5 ms"),
        ({"require_padding": True}, [READ_VIN], "not padded"),
        ({"frame_format": "classic"}, ["7E0##0023E00"], "only classic"),
    ],
)
def test_what_the_ecu_drops_without_a_word_fails_the_run(wire_to, options, sent, complaint):
    wire = wire_to(**options)
    wire.frames(*sent, wait=1)
    with pytest.raises(ModelError, match=complaint):
        wire.bench.check(finished=True)
    assert wire.ecu.get("vin").startswith("1HG")


@pytest.mark.parametrize(
    ("fault", "service", "sent", "heard"),
    [
        ("lost_consecutive_frame", 0x22, [READ_VIN, "7E0#300000"], VIN_FRAMES[::2]),
        ("wrong_sequence_number", 0x22, [READ_VIN, "7E0#300100"], [VIN_FRAMES[0], "7E8#22434D3832363333"]),
        ("no_flow_control", 0x2E, WRITE_VIN[:1], []),
        ("buffer_overflow", 0x2E, WRITE_VIN[:1], ["7E8#320000CCCCCCCCCC"]),
    ],
)
def test_a_fault_of_the_transport_is_not_held_against_the_client(wire, fault, service, sent, heard):
    elsewhere = wire.ecu.inject(fault, service=0x19)
    wire.ecu.inject(fault, service=service)
    assert wire.frames(*sent, wait=2) == heard
    assert elsewhere.hits == 0
    assert wire.ask("3E 00") == "7E 00"
    with pytest.raises(ModelError, match="never fired") as failure:
        wire.bench.check(finished=True)
    assert "refused" not in str(failure.value)


def test_describing_a_frame_of_a_long_message_looks_back_only_so_far():
    earlier = (bytes([0x20 | number % 16, *b"1234567"]) for number in range(499, 0, -1))
    assert describe_frame(b"\x241234567", earlier, {}) == "consecutive frame 4"
    assert len(list(earlier)) > 400


def test_the_log_says_what_each_frame_means(wire):
    wire.frames(READ_VIN, "7E0#300000", "7E0#0322F40C", "7E0#022701", "7DF#023E80", "123#00")
    runner = wire.ecu._runner
    assert [runner.meaning_of(entry) for entry in wire.ecu.traffic] == [
        "ReadDataByIdentifier F190 vin",
        "first frame of 20 bytes: ReadDataByIdentifier response",
        "flow control: continue, block size 0, STmin 0 ms",
        "consecutive frame 1",
        'consecutive frame 2, the last: ReadDataByIdentifier response F190 vin = "1HGCM82633A004352"',
        "ReadDataByIdentifier F40C rpm",
        "ReadDataByIdentifier response F40C rpm = 800.0",
        "SecurityAccess 01",
        "SecurityAccess: service not supported in active session (7F)",
        "TesterPresent 00, no response wanted",
        None,
    ]
