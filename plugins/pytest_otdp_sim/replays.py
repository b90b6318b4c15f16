"""The `sim_replay` fixture: a test is recorded once against a real device, and from then on replayed."""

import re
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_otdp_sim.benches import start_bench
from pytest_otdp_sim.needs import obstacle, require_simulator

if TYPE_CHECKING:
    from sims.bench import DeviceHandle

_PROXY = pytest.StashKey[type]()
_LONGEST_NAME = 200


def pytest_configure(config: pytest.Config) -> None:
    if not config.option.sim_record or obstacle():
        return
    if getattr(config.option, "numprocesses", None):
        raise pytest.UsageError("with --sim-record, tests share one real device: leave out -n")
    from virtual_bus.errors import BenchError
    from virtual_bus.proxy import proxy_for

    try:
        config.stash[_PROXY] = proxy_for(config.option.sim_record)
    except BenchError as error:
        raise pytest.UsageError(f"--sim-record: {error}") from None


@pytest.fixture
def sim_replay(request: pytest.FixtureRequest) -> "DeviceHandle":
    """A device that replays this test's recording or, with --sim-record URL, makes it."""
    require_simulator()
    marker = request.node.get_closest_marker("sim_replay") or pytest.mark.sim_replay.mark
    options = dict(marker.kwargs)
    given = marker.args[0] if marker.args else options.pop("path", None)
    path = request.path.parent / (given or _usual_path(request))
    wiring = {key: options.pop(key, None) for key in ("link", "known_as")}
    if proxy := request.config.stash.get(_PROXY, None):
        path.parent.mkdir(parents=True, exist_ok=True)
        devices = {"device": {"model": proxy, **wiring}}
        return start_bench(request, devices=devices, clock="real", record=path, overwrite=True)["device"]
    if not path.is_file():
        pytest.fail(f"there is no recording {path}; make it with --sim-record URL", pytrace=False)
    return start_bench(request, devices={"device": {"model": str(path), **wiring, "options": options}})[
        "device"
    ]


def _usual_path(request: pytest.FixtureRequest) -> Path:
    """Whatever a file name should not hold is spelt in hexadecimal, so that no two tests share a file."""
    test = request.node.nodeid.partition("::")[2].replace("::", ".")
    name = re.sub(r"[^\w.\[\]-]", lambda odd: f"%{ord(odd[0]):02X}", test)
    if len(whole := name.encode()) > _LONGEST_NAME:
        name = f"{whole[:_LONGEST_NAME].decode(errors='ignore')}~{zlib.crc32(whole):08x}"
    return Path("recordings", request.path.stem, f"{name}.jsonl")
