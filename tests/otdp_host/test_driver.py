"""The lifecycle of §9, deadlines and cancellation."""

import asyncio
from importlib import metadata

import pytest

from otdp_host import BlockingDriver, Driver, OpenError, Operation
from tests.otdp_host.rig import (
    NEEDS_REOPENING,
    Adapter,
    Bus,
    Wire,
    descriptor,
    now,
    opened,
    outcome,
    virtual,
)

PSU_IDENTITY = b"OTDP Reference,reference-psu,SIM001,1.0\n"


@virtual
async def test_opening_checks_the_identity_and_closing_is_final():
    wire = Wire(PSU_IDENTITY)
    async with Driver(descriptor("psu"), wire, serial="SIM001") as psu:
        assert psu.identity.firmware == "1.0"
    await psu.close()
    assert outcome(await psu.call("self_test")) == NEEDS_REOPENING
    assert (wire.sent, wire.closes) == ([b"*IDN?\n"], 1)
    with pytest.raises(OpenError, match="only once"):
        await psu.open()


@pytest.mark.parametrize("wrong", [b"OTDP", b"psu", b"SIM001", b"1.0"])
@virtual
async def test_the_wrong_device_breaks_s13_and_is_let_go(wrong):
    wire = Wire(PSU_IDENTITY.replace(wrong, b"x"))
    with pytest.raises(OpenError, match="IDENTITY_MISMATCH: S13") as raised:
        await Driver(descriptor("psu"), wire, serial="SIM001").open()
    assert (outcome(raised.value.result), wire.closes) == (("error", "IDENTITY_MISMATCH", "dispatched"), 1)


@virtual
async def test_after_a_mismatch_only_identify_runs():
    wire = Wire(b"Other,thing,1,1\n", PSU_IDENTITY, b"0\n")
    psu = await opened("psu", wire)
    await psu.call("identify")
    assert outcome(await psu.call("self_test")) == ("error", "IDENTITY_MISMATCH", "not_dispatched")
    assert [(await psu.call(verb)).status for verb in ("identify", "self_test")] == ["ok", "ok"]


@pytest.mark.parametrize(("firmware", "status"), [(None, "error"), ("1.0", "ok")])
@virtual
async def test_commissioned_firmware_needs_a_record_before_control(firmware, status):
    psu = await opened(
        "psu", Wire(None, b"1\n"), {"identity.firmware_policy": "commissioned"}, firmware=firmware
    )
    assert (await psu.call("write", parameter="output_enabled", value=True)).status == status


USB = {
    "vid": 1,
    "pid": 2,
    "write_termination": "lf",
    "read_termination": "transport_eom",
    "max_response_bytes": 99,
}
PYTEST = {"distribution": "pytest", "version": "0.0.1"}


@pytest.mark.parametrize(
    ("model", "edits", "at", "message"),
    [
        ("psu", {"transport.type": "usbtmc", "transport.settings": USB}, Wire, "S12: transport_eom needs"),
        (
            "capture",
            {"transport.type": "custom", "transport.settings": {"protocol_reference": "x"}},
            Wire,
            "custom",
        ),
        ("psu", {}, Bus, "S12: psu is a lan_scpi connection"),
        ("can", {}, "serial:absent", "S12: can_sensor is a can connection"),
        ("controller", {}, "serial:absent?baud=9600", "S12: the address says baud=9600"),
        ("controller", {}, "serial:absent?speed=9600", 'unknown serial setting "speed"'),
        ("controller", {}, "serial:absent", "can't connect to serial:absent"),
        ("psu", {}, "tcp://127.0.0.1", "needs a host and a port"),
        ("psu", {}, "vxi11:127.0.0.1", "needs a host, as in vxi11://"),
        ("psu", {}, "127.0.0.1", "is not an address"),
        ("psu", {}, "SERIAL:absent", "can't connect to SERIAL:absent"),
        ("capture", {"integration.adapter.entry_point": "absent:create_plugin"}, Wire, "can't load absent"),
        (
            "capture",
            {"integration.adapter.dependencies": [PYTEST]},
            Wire,
            f"S14.*{metadata.version('pytest')}",
        ),
    ],
)
@virtual
async def test_what_cannot_be_opened_is_refused_by_name(model, edits, at, message):
    with pytest.raises(OpenError, match=message):
        await Driver(descriptor(model, edits), at if isinstance(at, str) else at()).open()


@virtual
async def test_an_adapter_without_the_methods_breaks_s15():
    with pytest.raises(OpenError, match="S15: the adapter has no open"):
        await opened("capture", Wire(), factory=object)


@virtual
async def test_a_failed_open_is_cleaned_up():
    class Broken(Adapter):
        async def open(self, descriptor, services, context):
            raise RuntimeError

    adapter, wire = Broken(), Wire()
    with pytest.raises(OpenError, match="open raised RuntimeError"):
        await opened("capture", wire, factory=lambda: adapter)
    assert (adapter.closes, wire.closes) == (1, 1)


@virtual
async def test_a_close_that_hangs_still_lets_go_of_the_wire():
    class Stuck(Adapter):
        async def close(self, context):
            await asyncio.sleep(3600)

    wire = Wire()
    await (await opened("capture", wire, factory=Stuck)).close()
    assert (wire.closes, round(now())) == (1, 5)


@virtual
async def test_a_timeout_or_a_cancellation_before_dispatch_sends_nothing():
    wire, cancelled = Wire(), Operation("self_test")
    psu = await opened("psu", wire)
    cancelled.cancel()
    assert outcome(await psu.run(cancelled)) == ("cancelled", "CANCELLED", "not_dispatched")
    assert outcome(await psu.run(Operation("self_test", timeout=0))) == ("error", "TIMEOUT", "not_dispatched")
    assert wire.sent == []


@virtual
async def test_operations_take_turns_and_the_wait_counts_against_the_deadline():
    wire = Wire(None, b"0\n")
    wire.feed_after(1, b"0\n")
    psu = await opened("psu", wire)
    results = await asyncio.gather(*(psu.run(Operation("self_test", timeout=t)) for t in (None, 0.5, None)))
    assert [outcome(each) for each in results] == ["ok", ("error", "TIMEOUT", "not_dispatched"), "ok"]
    assert len(wire.sent) == 2


@pytest.mark.parametrize(("timeout", "ends_at"), [(0.5, 0.5), (60, 2)])
@virtual
async def test_a_caller_can_shorten_the_deadline_but_not_extend_it(timeout, ends_at):
    result = await (await opened("psu", Wire())).run(Operation("identify", timeout=timeout))
    assert (outcome(result), now()) == (("error", "TIMEOUT", "dispatched"), ends_at)


@virtual
async def test_an_abandoned_call_leaves_no_task_and_no_reply_for_the_next():
    psu = await opened("psu", Wire())
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(psu.call("self_test"), 0.1)
    assert outcome(await psu.call("self_test")) == NEEDS_REOPENING
    assert len(asyncio.all_tasks()) == 1


@virtual
async def test_an_observer_sees_every_call_with_its_dispatch_and_transfers():
    seen = []
    async with Driver(descriptor("psu"), Wire(PSU_IDENTITY), observe=seen.append):
        pass
    assert [(each.verb, each.dispatched_at) for each in seen] == [
        ("open", None),
        ("identify", 0),
        ("close", None),
    ]
    assert [(each.sent, each.response) for each in seen[1].transfers] == [
        (True, {}),
        (False, {"data": PSU_IDENTITY}),
    ]


def test_a_blocking_driver_leaves_the_threads_own_event_loop_alone():
    with asyncio.Runner() as runner:
        own = runner.get_loop()
        with BlockingDriver(descriptor("psu"), Wire(PSU_IDENTITY)):
            pass
        assert asyncio.get_event_loop() is own


async def test_a_missing_can_interface_is_named_with_a_remedy():
    with pytest.raises(OpenError, match="ip link show absent0"):
        await Driver(descriptor("can"), "socketcan:absent0").open()
