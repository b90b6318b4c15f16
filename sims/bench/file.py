"""The bench file: TOML, in which an unknown key is an error."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from sims.bench.config import BenchConfig, DeviceConfig, label_of
from sims.bench.models import choose, find_models
from virtual_bus.errors import BenchError, place, quote
from virtual_bus.schema import Table

FORMAT = 1
LARGEST_FILE = 16 << 20


class _Bench(Table):
    format: int = FORMAT
    seed: Any = None
    clock: Any = None
    speed: Any = None
    epoch: Any = None
    devices: dict[str, Any] = Field(default_factory=dict)


class _Device(Table):
    model: Any
    link: str | None = None
    bus: str | None = Field(None, min_length=1)
    values: dict[str, Any] = Field(default_factory=dict)
    options: dict[str, Any] = Field(default_factory=dict)
    faults: list[dict[str, Any]] = Field(default_factory=list)


def read_bench_file(path: Path, config: BenchConfig) -> None:
    with place(path):
        document = _read(path)
        if document.get("format", FORMAT) != FORMAT:
            raise BenchError(f"format {quote(document['format'])} is unknown: this otdp-sim reads {FORMAT}")
        bench = _Bench.parse(document)
        if not bench.devices:
            raise BenchError(
                'there are no devices; add one, such as [devices.psu] with model = "reference-psu"'
            )
        config.set_time(clock=bench.clock, speed=bench.speed, seed=bench.seed, epoch=bench.epoch)
        add_devices(bench.devices, config, path)


def add_devices(tables: Mapping[str, Any], config: BenchConfig, file: Path | None = None) -> None:
    folder = file.parent if file else Path()
    for name, table in tables.items():
        with place(f"devices.{name}"):
            if isinstance(table, DeviceConfig):
                config.add(name, table)
                continue
            device = _Device.parse(table)
            if not isinstance(device.model, str | type):
                raise BenchError(
                    f"model: expected a name, module:Class or a path, found {quote(device.model)}"
                )
            model = choose(find_models(device.model, folder), name)
            where = f"{file}: devices.{name}" if file else name
            settings = device.link, device.values, device.options, device.faults, device.bus
            config.add(name, DeviceConfig(model, label_of(device.model), where, folder, *settings))


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise BenchError(f"a bench file may take at most {LARGEST_FILE >> 20} MiB")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BenchError(f"cannot read it: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BenchError("it is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise (
            error if isinstance(error, BenchError) else BenchError(f"it is not valid TOML: {error}")
        ) from None
