"""The clients that were run against `files/bench.toml` to make the recordings beside it."""

import can

from tests.clients import connect, request


def drive(bench):
    psu, controller, digitiser = (
        connect(bench[name].endpoint) for name in ("psu", "controller", "digitiser")
    )
    with psu, controller, digitiser, can.Bus(**bench["can_sensor"].endpoint.python_can) as bus:

        def send(client, line):
            client.write(line.encode() + b"\n")
            bench.advance(0.06)

        subscription = {"subscription_id": "s", "parameters": ["battery_voltage"], "min_interval_ms": 100}
        send(controller, request("stream_subscribe", **subscription))
        for line in ["*IDN?"] * 4 + ["MEAS:VOLT?"] * 3 + ["OUTP?", "*TST?", "BOGUS"] + ["SYST:ERR?"] * 2:
            send(psu, line)
        bench["psu"].set("voltage_setpoint", 2)
        fault = bench["digitiser"].inject("replace", hex="ff000a", on="V?")
        send(digitiser, "V?")
        fault.clear()
        for line in ("ID?", "V?", "CAP? 3"):
            send(digitiser, line)
        bus.send(can.Message(arbitration_id=0x123, data=b"hi", is_extended_id=False))
        bench["psu"].reset()
        send(psu, "VOLT?")
