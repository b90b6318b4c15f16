"""The commands that serve a bench: `otdp-sim up` and `otdp-sim run`."""

import re
from collections.abc import Callable
from typing import Any

import click

from sims.cli.serving import (
    CommandLast,
    allow_option,
    clock_option,
    isolate_option,
    json_option,
    overwrite_option,
    serve,
    speed_option,
    verbose_option,
)
from sims.cli.terminal import refusing

Function = Callable[..., None]


def _all_by_device(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for pair in given:
        if not (named := re.match(r"([\w-]+)=", pair)):
            raise click.BadParameter(f"expected {option.metavar}, found {pair!r}")
        found.setdefault(named[1], []).append(pair[named.end() :])
    return found


def _last_by_device(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    return {device: items[-1] for device, items in _all_by_device(ctx, option, given).items()}


link_option = click.option(
    "--link",
    "links",
    multiple=True,
    metavar="DEVICE=LINK",
    callback=_last_by_device,
    help="Move a device.",
)
known_as_option = click.option(
    "--known-as",
    multiple=True,
    metavar="DEVICE=NAME",
    callback=_all_by_device,
    help="A VISA name, serial port, socket address or CAN channel that a driver has hard-coded.",
)
seed_option = click.option("--seed", type=int, help="The seed of noise and faults.  [default: 0]")


def bench_options(command: Function) -> Function:
    options = [
        click.argument("sources", nargs=-1, metavar="[SOURCE]..."),
        json_option,
        click.option("--free-ports", is_flag=True, help="Take addresses that no other bench has."),
        link_option,
        known_as_option,
        click.option(
            "--bind",
            metavar="HOST",
            default="127.0.0.1",
            show_default=True,
            help="The devices' default host.",
        ),
        click.option(
            "--listen", metavar="HOST:PORT", help="The control address. Beyond loopback, set OTDP_SIM_TOKEN."
        ),
        click.option("--record", metavar="FILE", help="Write the traffic to a recording."),
        overwrite_option,
        allow_option,
        clock_option,
        speed_option,
        seed_option,
        click.option("--epoch", metavar="TIME", help="The date and time at the start, in RFC 3339."),
        verbose_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _serve(
    sources: tuple[str, ...],
    as_json: bool,
    verbose: bool,
    free_ports: bool,
    listen: str | None,
    command: list[str],
    detached: bool = False,
    isolate: bool = False,
    **settings: Any,
) -> None:
    from sims import Bench, BenchError

    def start() -> Bench:
        bench = Bench(*sources, private=free_ports or bool(command), _command=command, **settings)
        if bench.clock == "virtual":
            bench.close()
            raise BenchError('the clock "virtual" has no links for another process; add --clock stepped')
        return bench

    serve(start, command, as_json=as_json, verbose=verbose, listen=listen, detached=detached, isolate=isolate)


class _Repeatable(click.Command):
    """A command that gets its raw command line as the parameter `arguments`, so that it can rerun itself."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = list(args)
        rest = super().parse_args(ctx, args)
        ctx.params["arguments"] = given
        return rest


@click.command(cls=_Repeatable)
@bench_options
@click.option(
    "-d", "--detach", is_flag=True, help="Return once the devices are ready, and leave them running."
)
@click.option("--detached", is_flag=True, hidden=True)
def up(arguments: list[str], detach: bool, **settings: Any) -> None:
    """Serve devices until interrupted, or until otdp-sim down.

    A SOURCE is a bench file or a model. With none, the four reference devices are served.
    """
    # --detach runs the same command line again in the background. The hidden --detached marks that second
    # process, so that it serves and does not start a third.
    if detach and not settings["detached"]:
        from sims.cli.detach import detach as run_detached

        with refusing():
            run_detached(["up", "--detached", *arguments])
    _serve(command=[], **settings)


@click.command(cls=CommandLast)
@bench_options
@isolate_option
def run(**settings: Any) -> None:
    """Serve devices while a command runs, and exit with its status.

    The command finds their addresses in OTDP_SIM_JSON, in the file that OTDP_SIM_JSON_FILE names, and in
    variables such as OTDP_SIM_PSU_PORT.
    """
    if not settings["command"]:
        raise click.UsageError("put the command after --, as in: otdp-sim run -- pytest")
    _serve(**settings)
