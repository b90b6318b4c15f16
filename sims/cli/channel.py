"""The options that pick one conversation from a CAN log or a packet capture, and say who the host is."""

import click

channel_option = click.option(
    "--channel",
    "--port",
    metavar="NAME",
    help="One bus of a CAN log, as in can0 or 1, or all; or the device's [HOST:]PORT in a packet capture.",
)


def _host_ids(ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> str | None:
    """Check `--host-ids`, and join its repeats into one list."""
    from sims.recordings.hosts import HostIds
    from virtual_bus.errors import BenchError

    try:
        HostIds.parse(joined := ",".join(given))
    except BenchError as error:
        raise click.BadParameter(str(error)) from None
    return joined or None


host_ids_option = click.option(
    "--host-ids",
    multiple=True,
    metavar="ID,...|tx",
    callback=_host_ids,
    help="The CAN IDs that the driver sends, as in 7E0,7DF; or tx for the frames logged as transmitted.",
)
