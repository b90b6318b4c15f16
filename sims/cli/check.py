"""`otdp-sim check`: is this file valid, and if not, where and why?"""

import logging
from dataclasses import replace

import click

from otdp_host.admission.findings import AdmissionError
from sims.bench import Bench
from sims.bench.config import BenchConfig, DeviceConfig
from sims.cli.channel import channel_option
from sims.cli.terminal import Refusal, say
from sims.cli.wording import counted
from sims.otdp.descriptors import descriptor_path
from sims.recordings.formats.marks import read_by
from sims.sources import file_loader, find_loader
from sims.sources.base import Findings, Remark, Unreadable
from sims.sources.bench_file import BenchFile
from virtual_bus.errors import BenchError, place
from virtual_bus.formatting import printable
from virtual_bus.model.formulas import Formula


class _WarningCount(logging.Handler):
    """Counts the warnings about skipped parts of a file, so that the file is not reported as simply "ok"."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@channel_option
def check(files: tuple[str, ...], channel: str | None) -> None:
    """Check bench files, recordings, and the files that devices come from. No code is imported.

    A bench file is started in memory, with no link opened, and without the devices that are code.
    A descriptor is held to OTDP's schema and rules S01-S19. A liquid handler's manifest is held to its schema
    and rules, and its labware must fit on the deck.
    A recording, a capture, a CAN log or a file of OTDP vectors is read through, up to the first damage.
    A FILE can also be a built-in model's name. Errors fail the check; warnings and notes don't.
    """
    status = 0
    for name in files:
        logging.getLogger("otdp_sim").addHandler(warnings := _WarningCount(logging.WARNING))
        try:
            findings = _findings(name, channel)
        except (OSError, Unreadable) as error:
            say(f"Error: {error}")
            status = Refusal.exit_code
            continue
        finally:
            logging.getLogger("otdp_sim").removeHandler(warnings)
        errors = sum(finding.severity == "error" for finding in findings)
        passed = f"usable, with {counted(warnings.count, 'warning')}" if warnings.count else "ok"
        for line in (*findings, counted(errors, "error") if errors else passed):
            # A finding can quote the file. Line feeds are escaped, so that each finding stays on one line.
            click.echo(printable(f"{name}: {line}".replace("\n", "\\n")))
        if errors:
            status = max(status, 1)
    raise click.exceptions.Exit(status)


def _findings(name: str, channel: str | None) -> Findings:
    try:
        loader = find_loader(name) if name.startswith("lewis:") else file_loader(descriptor_path(name))
        if loader.runs_code:
            return [Remark(f"this is {loader.kind}, which is not imported")]
        if isinstance(loader, BenchFile):
            return _bench_findings(name)
        with read_by("check"):
            return loader.check(channel)
    except Unreadable:
        raise
    except AdmissionError as error:
        return error.findings
    except BenchError as error:
        return [Remark(str(error))]


def _bench_findings(file: str) -> Findings:
    """Start a bench file in memory, which raises if it is wrong. Return a note if any of it was left out."""
    config = BenchConfig([file], run_code=False)
    devices, left_out = config.devices, ", ".join(config.left_out)
    if left_out:
        devices = {name: _standing_alone(device) for name, device in devices.items()}
    if devices:
        Bench(devices=devices, clock="virtual", _redirects=False).close()
    note = f"no code is imported, so {left_out} and all starting values are not checked"
    return [Remark(f"{note}; try: otdp-sim run FILE -- true", "note")] if left_out else []


def _standing_alone(device: DeviceConfig) -> DeviceConfig:
    """Drop the starting values and each fault's `when`, since any could name a device that was left out."""
    faults = [dict(fault) for fault in device.faults]
    for index, fault in enumerate(faults):
        if isinstance(fault.get("when"), str):
            with place(f"{device.where}: faults[{index}]: when"):
                Formula(fault.pop("when"))
    # A plant keeps the names of its values, which another device's options may use.
    values = dict.fromkeys(device.values, 0.0) if device.spec.takes_any_value else {}
    return replace(device, values=values, faults=faults)
