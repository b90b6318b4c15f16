"""The commands that reach into a running bench, through its control API."""

import functools
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import click

from sims.cli.terminal import refusing, say
from sims.client import benches
from sims.control.client import Client
from virtual_bus.errors import BenchError, quote
from virtual_bus.formatting import fault_line, log_line, printable
from virtual_bus.model.spec import NO_LINK

_POLL_S = 0.1


def controlling(action: Callable[..., None]) -> click.Command:
    """Make a command of a function whose first argument is a `Client` of the bench's control API.

    The command has the function's name, less any `_value`, so `set_value` becomes `set`.
    """

    # Unknown options are passed on as arguments, so that click does not refuse a number such as -2.5.
    @click.command(action.__name__.removesuffix("_value"), context_settings={"ignore_unknown_options": True})
    @click.option(
        "--control",
        metavar="URL",
        envvar="OTDP_SIM_CONTROL",
        help="Which bench.  [default: $OTDP_SIM_CONTROL, or your only running one]",
    )
    @functools.wraps(action)
    def command(control: str | None, **arguments: Any) -> None:
        with refusing():
            if not control and benches.VARIABLE in os.environ:
                raise BenchError(
                    "a test has started this command, and a test's bench has no control address;"
                    " use the fixture, or name another bench with --control"
                )
            action(Client(control), **arguments)

    return command


def _show(line: str) -> None:
    click.echo(printable(line.replace("\n", "\\n")))


def _value_route(name: str) -> tuple[str, ...]:
    device, _, value = name.partition(".")
    if not device or not value:
        raise BenchError(f"expected DEVICE.VALUE, found {quote(name)}; otdp-sim status lists them")
    return "devices", device, "values", value


@controlling
@click.option("--json", "as_json", is_flag=True, help="Print it all as JSON.")
def status(bench: Client, as_json: bool) -> None:
    """Show the clock, and each device's address, values and faults."""
    state = bench.call("GET", "status")
    for line in [json.dumps(state)] if as_json else _status_lines(bench, state):
        _show(line)


def _status_lines(bench: Client, state: Mapping[str, Any]) -> Iterator[str]:
    speed = f" at speed {state['speed']:g}" if state["clock"] == "real" and state["speed"] != 1 else ""
    behind = " (cannot keep up)" if state["overloaded"] else ""
    yield f"{bench.url}: {state['now']:.3f} s, {state['clock']} clock{speed}{behind}, seed {state['seed']}"
    for name, device in state["devices"].items():
        yield ""
        where = "with no link" if device["url"] == NO_LINK else f"at {device['url']}"
        yield f"{name}: {device['model']} {where}"
        if device.get("failure"):
            yield f"  FAILED: {device['failure']}"
        for key, value in device["values"].items():
            if "failure" in value:
                yield f"  {key} FAILED: {value['failure']}"
                continue
            signal = f"  ({value['signal'].get('signal', 'noise')})" if "signal" in value else ""
            mark = "  (overridden)" if value.get("overridden") else signal
            yield f"  {key} = {quote(value['value'])} {value.get('unit', '')}".rstrip() + mark
        yield from (f"  {fault_line(fault)}" for fault in device["faults"])


@controlling
@click.argument("device", required=False)
@click.option("-n", "--last", type=click.IntRange(1), help="Only this many of the newest entries.")
@click.option("-f", "--follow", is_flag=True, help="Go on until interrupted.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("--whole", is_flag=True, help="Do not cut long messages short.")
def log(
    bench: Client, device: str | None, last: int | None, follow: bool, as_json: bool, whole: bool
) -> None:
    """Show the traffic of all devices, or of one."""
    # A `last` of 0 asks for every entry.
    query: dict[str, Any] = {"last": last or 0, "whole": int(whole)} | ({"device": device} if device else {})
    with suppress(KeyboardInterrupt):
        while True:
            for entry in bench.call("GET", "log", **query):
                keys = "time", "device", "connection", "kind", "text", "meaning"
                _show(json.dumps(entry) if as_json else log_line(*map(entry.get, keys)))
                query |= {"after": entry["serial"], "last": 0}
            if not follow:
                return
            time.sleep(_POLL_S)


@controlling
@click.argument("name", metavar="DEVICE.VALUE")
def get(bench: Client, name: str) -> None:
    """Print a value, as JSON."""
    facts = bench.call("GET", *_value_route(name))
    if "failure" in facts:
        say(f"Error: {facts['failure']}")
        raise SystemExit(1)
    _show(json.dumps(facts["value"]))


@controlling
@click.argument("name", metavar="DEVICE.VALUE")
@click.argument("value")
def set_value(bench: Client, name: str, value: str) -> None:
    """Set a value to a constant or a signal. Set it to null to let the model control it again.

    \b
    otdp-sim set can_sensor.current -2.5
    otdp-sim set capture_device.voltage '{signal = "sine", amplitude = 1, period_s = 2}'
    """
    # `typed` is the text as the user typed it, which the bench parses.
    bench.call("PUT", *_value_route(name), body={"typed": value})


@controlling
@click.argument("device")
@click.argument("kind", required=False)
@click.argument("settings", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--clear", is_flag=True, help="Clear all faults, or those with this KIND or number.")
def fault(bench: Client, device: str, kind: str | None, settings: tuple[str, ...], clear: bool) -> None:
    r"""Arm a fault. With no KIND, list the armed ones and the kinds.

    For example: otdp-sim fault psu replace data='9.9E37\n' on='MEAS:VOLT?' times=1
    """
    route = "devices", device, "faults"
    if clear:
        _clear(bench, route, kind)
        return
    if kind is None:
        for armed in bench.call("GET", *route):
            _show(fault_line(armed))
        for name, facts in bench.call("GET", "devices", device, "fault-kinds").items():
            _show(f"{name:16}{facts['summary']}")
        return
    typed = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise BenchError(f"expected KEY=VALUE, found {quote(setting)}")
        typed[key] = text
    _show(fault_line(bench.call("POST", *route, body={"kind": kind, "typed": typed})))


def _clear(bench: Client, route: tuple[str, ...], which: str | None) -> None:
    armed = bench.call("GET", *route)
    chosen = [fault for fault in armed if which in (None, fault["kind"], str(fault["id"]))]
    if which and not chosen:
        raise BenchError(f"{route[1]} has no fault {quote(which)}; otdp-sim status lists them")
    for fault in chosen:
        bench.call("DELETE", *route, fault["id"])


@controlling
@click.argument("seconds", type=float)
def advance(bench: Client, seconds: float) -> None:
    """Move the stepped clock, and print the new time."""
    _show(json.dumps(bench.call("POST", "advance", body={"seconds": seconds})["now"]))


@controlling
@click.argument("device", required=False)
def reset(bench: Client, device: str | None) -> None:
    """Return all devices, or one, to their starting values and faults."""
    if device:
        bench.call("POST", "devices", device, "reset")
    else:
        bench.call("POST", "reset")


@controlling
def down(bench: Client) -> None:
    """Stop a bench, and return once its ports are free. Exit with 1 if a model has failed."""
    if failure := bench.call("POST", "stop")["failure"]:
        say(f"Error: {failure}")
        raise SystemExit(1)
