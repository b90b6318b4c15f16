"""`otdp-sim record`, `replay` and `convert`: the commands that make, play and convert recordings."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sims.cli.channel import channel_option, host_ids_option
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

if TYPE_CHECKING:
    from sims import Bench

known_as_option = click.option(
    "--known-as",
    multiple=True,
    metavar="[DEVICE=]RESOURCE",
    help="A VISA name, serial port, socket address or CAN channel that the driver has hard-coded.",
)


@click.command(cls=CommandLast)
@click.option("--to", "url", required=True, metavar="URL", help="The real device.")
@click.option("-o", "--output", required=True, metavar="FILE", help="The recording to write.")
@overwrite_option
@click.option("--link", metavar="LINK", help="Where the driver connects.  [default: a free one of that kind]")
@click.option("--name", default="device", show_default=True, help="The device's name in the recording.")
@known_as_option
@allow_option
@json_option
@verbose_option
def record(
    url: str,
    output: str,
    overwrite: bool,
    link: str | None,
    name: str,
    known_as: tuple[str, ...],
    allow: tuple[str, ...],
    command: list[str],
    as_json: bool,
    verbose: bool,
) -> None:
    """Stand between a driver and a real device, and write down what passes.

    URL is tcp://HOST:PORT, serial:PATH?baud=9600, visa:RESOURCE, socketcan:NAME or slcan://HOST:PORT.
    It records until interrupted, or while COMMAND runs.
    """

    def start() -> "Bench":
        from sims import Bench
        from sims.cli.typed import lists_by_device
        from virtual_bus.proxy import proxy_for

        proxy, further = proxy_for(url), lists_by_device(known_as, [name], "--known-as").get(name, [])
        devices = {name: {"model": proxy, "link": link, "known_as": [*proxy.known_as, *further]}}
        return Bench(devices=devices, allow=allow, record=output, overwrite=overwrite, _command=command)

    serve(start, command, as_json=as_json, verbose=verbose)


@click.command(cls=CommandLast)
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--link", "links", multiple=True, metavar="[DEVICE=]LINK", help="Where the driver connects.")
@known_as_option
@click.option(
    "--order",
    type=click.Choice(["strict", "any"], case_sensitive=False),
    default="strict",
    show_default=True,
    help="With any, each request is looked up, and may come any number of times.",
)
@click.option("--delays", is_flag=True, help="Keep the recorded delays of replies.")
@click.option(
    "--start-after", "start_s", default=0.0, metavar="SECONDS", help="Hold back CAN frames this long."
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="REGEX",
    help="Requests that match, such as a keep-alive, may come at any time or not at all.",
)
@host_ids_option
@channel_option
@allow_option
@clock_option
@speed_option
@isolate_option
@json_option
@verbose_option
def replay(
    file: Path,
    links: tuple[str, ...],
    known_as: tuple[str, ...],
    allow: tuple[str, ...],
    clock: str | None,
    speed: float | None,
    isolate: bool,
    command: list[str],
    as_json: bool,
    verbose: bool,
    **options: Any,
) -> None:
    """Play the device's side of a recording, a capture, a CAN log or a file of OTDP vectors.

    It serves until interrupted, or while COMMAND runs. A request that was not recorded gives exit
    status 1, and so does one that COMMAND has left out.
    """

    def start() -> "Bench":
        from sims import Bench
        from sims.bench.config import DeviceConfig
        from sims.cli.typed import by_device, lists_by_device
        from sims.recordings.formats.marks import read_by
        from sims.recordings.hosts import HostIds
        from sims.recordings.replay.device import spec_of_log, specs_of
        from sims.sources import file_loader
        from sims.sources.recording import Log, conversation

        loader, devices = file_loader(file), {}
        with read_by("replay"):
            if isinstance(loader, Log):  # The device that replays a CAN log takes --channel as an option.
                log = loader.open()
                if not options["channel"]:
                    log.refuse_to_merge()
                specs = [spec_of_log(log)]
            else:
                host = HostIds.parse(options["host_ids"])
                specs = specs_of(conversation(loader, options["channel"], host))
        for spec in specs:
            own = {key: given for key, given in options.items() if key in spec.options and given is not None}
            devices[spec.name] = DeviceConfig(spec, str(file), str(file), options=own, bus=spec.bus)
        moved = by_device(links, list(devices), "--link")
        names = lists_by_device(known_as, list(devices), "--known-as")
        return Bench(
            devices=devices,
            links=moved,
            known_as=names,
            allow=allow,
            clock=clock,
            speed=speed,
            private=bool(command),
            _command=command,
        )

    serve(start, command, as_json=as_json, verbose=verbose, isolate=isolate)


@click.command()
@click.argument("source", type=click.Path(path_type=Path))
@click.argument("target", type=click.Path(path_type=Path))
@channel_option
@host_ids_option
@overwrite_option
def convert(source: Path, target: Path, channel: str | None, host_ids: str | None, overwrite: bool) -> None:
    """Copy a recording, a capture, a CAN log or a file of OTDP vectors into another format.

    TARGET is a CAN log if it ends in .log (candump), .asc, .blf, .trc or .csv, and else a recording.
    """
    from sims.files.outputs import Output
    from sims.recordings.formats.marks import CAN_LOGS, read_by
    from sims.recordings.formats.writing import create_recording
    from sims.recordings.hosts import HostIds
    from sims.sources import file_loader
    from sims.sources.recording import Log, conversation
    from virtual_bus.errors import BenchError

    with refusing():
        output = Output(target, [source], overwrite)
        to_log = target.suffix.lower() in CAN_LOGS
        with read_by("convert"):
            loader = file_loader(source)
            if isinstance(loader, Log) and to_log and not host_ids:
                recording = loader.open().with_directions(channel)
            else:
                recording = conversation(loader, channel, HostIds.parse(host_ids))
        if to_log and not recording.header.has_can:
            raise BenchError(f"{source} has no CAN device, so it cannot become a CAN log")
        header = recording.header.moved(source.parent, target.parent)
        with output.writing() as draft, closing(create_recording(target, draft, header)) as sink:
            for event in recording.events():
                sink.write(event)
