"""The `sim_replay` fixture: a test is recorded once against a real device, and from then on replayed."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from sims.pytest_plugin.benches import start_bench

if TYPE_CHECKING:
    from sims.bench import DeviceHandle


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("otdp-sim").addoption(
        "--sim-record", metavar="URL", help="record the tests that use sim_replay against the device at URL"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "sim_replay(path=None, link=None, **options): the recording, and how to replay it"
    )
    if config.option.sim_record and getattr(config.option, "numprocesses", None):
        raise pytest.UsageError("with --sim-record, tests share one real device: leave out -n")


@pytest.fixture
def sim_replay(request: pytest.FixtureRequest) -> "DeviceHandle":
    """A device that replays this test's recording or, with --sim-record URL, makes it."""
    from virtual_bus.proxy import proxy_for

    marker = request.node.get_closest_marker("sim_replay") or pytest.mark.sim_replay.mark
    options = dict(marker.kwargs)
    path = request.path.parent / (
        marker.args[0] if marker.args else options.pop("path", _usual_path(request))
    )
    link = options.pop("link", None)
    if url := request.config.option.sim_record:
        path.parent.mkdir(parents=True, exist_ok=True)
        devices = {"device": {"model": proxy_for(url), "link": link}}
        return start_bench(request, devices=devices, clock="real", record=path, overwrite=True)["device"]
    if not path.is_file():
        pytest.fail(f"there is no recording {path}; make it with --sim-record URL", pytrace=False)
    return start_bench(request, devices={"device": {"model": str(path), "link": link, "options": options}})[
        "device"
    ]


def _usual_path(request: pytest.FixtureRequest) -> Path:
    """Whatever a file name should not hold is spelt in hexadecimal, so that no two tests share a file."""
    test = request.node.nodeid.partition("::")[2].replace("::", ".")
    name = re.sub(r"[^\w.\[\]-]", lambda odd: f"%{ord(odd[0]):02X}", test)
    return Path("recordings", request.path.stem, f"{name}.jsonl")
