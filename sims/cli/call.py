"""`otdp-sim call`: one operation through a real driver, on a simulated device or a real one."""

import asyncio
import json
import secrets
import signal
from contextlib import ExitStack
from pathlib import Path
from typing import Any, get_args

import click

from otdp_host import AdmissionError, Descriptor, Driver, Event, OpenError, Operation, Result, admit, plugins
from otdp_host.artifacts import MAX_ARTIFACT_BYTES
from otdp_host.operation import Failure
from otdp_host.profiles.invocation import Invocation
from otdp_host.requests import checked_arguments
from otdp_host.shapes import Verb
from sims.cli.terminal import Refusal, refusing, say
from sims.control.typed import parse_value
from sims.devices import DESCRIBED
from sims.files.outputs import Output
from sims.otdp.descriptors import descriptor_path

_TEXT_ARGUMENTS = ("parameter", "format", "capture_id", "subscription_id", "action_id")
_KINDS = {"enum": "string", "string": "string", "bool": "boolean"}
"""How `parse_value` reads a value for each type of parameter. Any other type is read as a number."""


@click.command()
@click.argument("source", metavar="DESCRIPTOR")
@click.argument("verb", metavar="VERB", type=click.Choice(get_args(Verb)))
@click.argument("pairs", metavar="[KEY=VALUE]...", nargs=-1)
@click.option(
    "--at",
    metavar="URL",
    required=True,
    help="tcp://HOST:PORT, serial:PATH, visa:RESOURCE, slcan://HOST:PORT or socketcan:NAME.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save a capture's bytes here, or the last action's dataset as numpy's .npz.",
)
@click.option("--count", type=click.IntRange(1), help="Stop a stream after this many events.")
@click.option("--timeout", type=click.FloatRange(0), metavar="SECONDS", help="Shorten the verb's deadline.")
@click.option("--serial", help="The serial number that the device must have.")
@click.option("--firmware", help="The firmware version that the device must have.")
def call(
    source: str,
    verb: str,
    pairs: tuple[str, ...],
    at: str,
    output: Path | None,
    count: int | None,
    timeout: float | None,
    serial: str | None,
    firmware: str | None,
) -> None:
    """Check a device's identity, run one OTDP operation on it, and print the result envelope.

    DESCRIPTOR is a path or a built-in model's name. A stream prints its events until interrupted.
    With invoke, each action_id begins another action, and they run in turn on one connection.

    \b
      otdp-sim call reference-psu --at tcp://127.0.0.1:5555 write parameter=voltage_setpoint value=5
      otdp-sim call reference-capture --at serial:/dev/ttyUSB0 capture sample_count=4 -o wave.f64
      otdp-sim call psu.json --at tcp://127.0.0.1:5025 invoke action_id=measure input='{"channels":["ch1"]}'
    """
    with refusing(AdmissionError, OSError):
        descriptor = admit(path := descriptor_path(source))
    if (output and verb not in ("capture", "invoke")) or (count and verb != "stream_subscribe"):
        raise click.UsageError("--output goes with capture or invoke, and --count with stream_subscribe")
    # The descriptor and the files that it names, which --output must not overwrite.
    package = [path, *(path.parent / vectors.path for vectors in descriptor.provenance.test_vectors)]
    package += [path.parent / contract.path for contract in descriptor.contracts or ()]
    with refusing():
        file = Output(output, package) if output else None
    groups = _by_action(pairs) if verb == "invoke" else [list(pairs)]
    requests = [_defaults(descriptor, verb) | _arguments(descriptor, group) for group in groups]
    operations = [
        Operation(verb, each, id=f"op-{secrets.token_hex(4)}", timeout=timeout) for each in requests
    ]
    factory = None
    if adapter := descriptor.integration.adapter:
        with refusing(ValueError):
            factory, adapter_file = plugins.load(adapter, descriptor.folder)
        # The adapter's file is shown unless the source is the name of one of our own models.
        if source.lower() not in DESCRIBED:
            say(f"adapter: {adapter_file}")
    driver = Driver(descriptor, at, serial=serial, firmware=firmware, factory=factory)
    with refusing(OpenError), ExitStack() as handlers:
        succeeded = asyncio.run(_run(driver, operations, file, count, handlers))
    raise click.exceptions.Exit(0 if succeeded else 1)


def _by_action(pairs: tuple[str, ...]) -> list[list[str]]:
    """Split the KEY=VALUE pairs into one group for each action_id."""
    groups: list[list[str]] = [[]]
    for pair in pairs:
        if pair.startswith("action_id=") and any(each.startswith("action_id=") for each in groups[-1]):
            groups.append([])
        groups[-1].append(pair)
    return groups


def _arguments(descriptor: Descriptor, pairs: list[str]) -> dict[str, Any]:
    """Parse KEY=VALUE pairs. The descriptor says which values stay text, since a shell has no types."""
    texts: dict[str, str] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals or key in texts:
            raise Refusal(f'"{pair}": give each argument once, as KEY=VALUE')
        texts[key] = text
    parameter = descriptor.by_name.get(texts.get("parameter", ""))
    kinds = dict.fromkeys(_TEXT_ARGUMENTS, "string")
    if parameter:
        kinds["value"] = _KINDS.get(parameter.type, "number")
    arguments = {key: parse_value(text, kinds.get(key)) for key, text in texts.items()}
    if isinstance(names := arguments.get("parameters"), str):
        arguments["parameters"] = names.replace(",", " ").split()
    if not isinstance(arguments.get("input", {}), dict):
        raise Refusal("""input must be a JSON object, in quotes for the shell: input='{"channel": "ch1"}'""")
    return arguments


def _defaults(descriptor: Descriptor, verb: str) -> dict[str, Any]:
    if verb == "capture" and descriptor.capture_formats and descriptor.capture_limits:
        return {
            "capture_id": f"capture-{secrets.token_hex(4)}",
            "format": descriptor.capture_formats[0],
            "max_bytes": min(descriptor.capture_limits.max_bytes, MAX_ARTIFACT_BYTES),
        }
    if verb == "stream_subscribe" and descriptor.stream_limits:
        return {
            "subscription_id": f"subscription-{secrets.token_hex(4)}",
            "parameters": [parameter.name for parameter in descriptor.parameters if parameter.read_policy],
            "min_interval_ms": descriptor.stream_limits.min_interval_ms,
        }
    return {"input": {}} if verb == "invoke" else {}


async def _run(
    driver: Driver, operations: list[Operation], output: Output | None, count: int | None, handlers: ExitStack
) -> bool:
    for operation in operations:
        try:
            checked = checked_arguments(driver.descriptor, operation.verb, _spelt_out(driver, operation))
        except Failure as failure:  # Not even the identity check is sent for a request that can't be right.
            _print(operation.failed(failure))
            return False
    # Only the last action's dataset is saved, and `checked` now holds that action's arguments.
    if output and isinstance(checked, Invocation) and not checked.makes_dataset:
        raise Refusal(f"--output saves a dataset, and {checked.action_id} gives none")
    # A signal must not skip the unsubscribe, or a UART device would go on streaming to nobody.
    interrupted = asyncio.Event()
    loop = asyncio.get_running_loop()
    for number in (each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")):
        # Under nohup, SIGHUP is ignored, and it must stay ignored.
        if number.name != "SIGHUP" or signal.getsignal(number) is not signal.SIG_IGN:
            usual = signal.signal(
                number, lambda *_: loop.call_soon_threadsafe(_interrupt, operations, interrupted)
            )
            handlers.callback(signal.signal, number, usual)
    await driver.open(identify=False)
    try:
        result = await _identify_and_run(driver, operations)
        if not result.ok:
            for evidence in driver.evidence:
                say(f"device error read before the failure: {evidence.code} {evidence.message}")
        elif output:
            with refusing():
                output.write(_content(driver, result))
        elif result.verb == "stream_subscribe":
            return await _follow(driver, result.data.subscription_id, count, interrupted)
        return result.ok
    finally:
        await driver.close()


def _spelt_out(driver: Driver, operation: Operation) -> dict[str, Any]:
    """Complete the arguments. A user may shorten an action's name, and omit IDs set by earlier actions."""
    given = operation.arguments
    if operation.verb != "invoke" or not isinstance(given.get("action_id"), str):
        return given
    return given | driver.invoke_arguments(given["action_id"], given["input"])


def _interrupt(operations: list[Operation], interrupted: asyncio.Event) -> None:
    for operation in operations:
        operation.cancel()
    interrupted.set()


async def _identify_and_run(driver: Driver, operations: list[Operation]) -> Result:
    """Check the identity, then run the operations until one fails. Print each result, and return the last."""
    first = operations[0]
    if first.verb != "identify" and (error := (await driver.call("identify")).error):
        result = first.failed(Failure(error.code, f"the identity check failed: {error.message}"))
        _print(result)
        return result
    for operation in operations:
        operation.arguments = _spelt_out(driver, operation)
        result = await driver.run(operation)
        _print(result)
        if not result.ok:
            break
    return result


def _content(driver: Driver, result: Result) -> bytes:
    if result.verb == "capture":
        return driver.artifacts[result.data.artifact_id]
    from otdp_host.datasets.arrays import as_npz

    with refusing(ValueError):
        return as_npz(driver.dataset(result), driver.artifacts)


async def _follow(
    driver: Driver, subscription_id: str, count: int | None, interrupted: asyncio.Event
) -> bool:
    """Print events until `count` is reached or the user interrupts. Return False if the stream ends first."""
    printed = 0
    while printed != count and not interrupted.is_set():
        # The timeout is short so that an interrupt is noticed soon, even if no event comes.
        if event := await driver.next_event(subscription_id, timeout=0.2):
            _print(event)
            printed += 1
            if event.kind == "ended":
                return False
    return True


def _print(envelope: Result | Event) -> None:
    click.echo(json.dumps(envelope.to_dict()))
