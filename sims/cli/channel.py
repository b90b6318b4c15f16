"""The flag of every command that reads a CAN log."""

import click

channel_option = click.option(
    "--channel", metavar="NAME", help="One bus of a CAN log, named as in the log: can0, or 1."
)
