"""The `sim_replay` fixture: a test is recorded once against a real device, and from then on replayed."""

import re
import zlib
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_otdp_sim.benches import start_bench, until_the_end
from pytest_otdp_sim.needs import obstacle, require_simulator

if TYPE_CHECKING:
    from sims.bench import DeviceHandle
    from sims.files.outputs import Output
    from virtual_bus.model.spec import DeviceSpec


@dataclass
class _Replacement:
    """A new recording waits beside the old one until the test's set-up, call and teardown have passed."""

    old: "Output"
    successor: Path
    called: bool = False
    """Whether the test's body has run and passed. This stays false under --setup-only, or after Ctrl-C."""
    spoilt: bool = False
    """Whether any phase, or any subtest, has failed or been skipped."""


_REPLACEMENTS = pytest.StashKey[dict[str, _Replacement]]()
"""Pending replacements, by the test's node ID. A test that does not pass leaves its entry here."""
_DEVICE = pytest.StashKey["DeviceHandle"]()
_PROXY: "pytest.StashKey[DeviceSpec]" = pytest.StashKey()
_LONGEST_NAME = 200
"""The most bytes of a test's name that go into a file name. File systems commonly allow 255 in all."""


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


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Start the test's replay before any fixture is set up.

    With no marker, no recording and no --sim-record, nothing is started here, because `sim_replay` may be a
    fixture of the user's project.
    """
    is_asked_for = "sim_replay" in getattr(item, "fixturenames", ())
    if item.get_closest_marker("sim_replay") or (
        is_asked_for and (_PROXY in item.config.stash or (item.path.parent / _usual_path(item)).is_file())
    ):
        _replay(item)


@pytest.fixture
def sim_replay(request: pytest.FixtureRequest) -> "DeviceHandle":
    """A device that replays this test's recording or, with --sim-record URL, makes it."""
    return _replay(request.node)


def _replay(item: pytest.Item) -> "DeviceHandle":
    require_simulator()
    if _DEVICE not in item.stash:
        item.stash[_DEVICE] = _start_replay(item)
        until_the_end(item).callback(item.stash.__delitem__, _DEVICE)
    return item.stash[_DEVICE]


def _start_replay(item: pytest.Item) -> "DeviceHandle":
    # A test that has only the fixture is treated as if it had a marker with no arguments.
    marker = item.get_closest_marker("sim_replay") or pytest.mark.sim_replay.mark
    options = dict(marker.kwargs)
    given = marker.args[0] if marker.args else options.pop("path", None)
    path = item.path.parent / (given or _usual_path(item))
    wiring = {key: options.pop(key, None) for key in ("link", "known_as")}
    settings: dict[str, Any] = {key: options.pop(key) for key in ("allow", "clock") if key in options}
    if proxy := item.config.stash.get(_PROXY, None):
        path.parent.mkdir(parents=True, exist_ok=True)
        devices = {"device": {"model": proxy, **wiring}}
        settings |= {"clock": "real", "record": _path_to_record(item, path), "overwrite": True}
        return start_bench(item, devices=devices, **settings)["device"]
    if not path.is_file():
        pytest.fail(f"there is no recording {path}; make it with --sim-record URL", pytrace=False)
    if "channel" not in options:
        _refuse_to_merge_buses(path)
    devices = {"device": {"model": str(path), **wiring, "options": options}}
    return start_bench(item, devices=devices, **settings)["device"]


def _refuse_to_merge_buses(path: Path) -> None:
    from sims import BenchError
    from sims.sources import file_loader
    from sims.sources.recording import Log

    try:
        if isinstance(loader := file_loader(path), Log):
            loader.open().refuse_to_merge('choose one with channel= in the marker, or give channel="all"')
    except BenchError as error:
        raise pytest.fail.Exception(f"the bench cannot start: {error}", pytrace=False) from None


def _path_to_record(item: pytest.Item, path: Path) -> Path:
    """Return the file to record to: `path`, or a new file beside it if a recording is there already."""
    from sims import BenchError
    from sims.files.outputs import Output

    try:
        old = Output(path)
    except BenchError as error:
        raise pytest.fail.Exception(f"the bench cannot start: {error}", pytrace=False) from None
    # An old recording is not written over, so that a failing test cannot destroy it.
    if not old.is_taken:
        return path
    replacement = _Replacement(old, old.successor())
    item.config.stash.setdefault(_REPLACEMENTS, {})[item.nodeid] = replacement
    return replacement.successor


@pytest.hookimpl(wrapper=True, tryfirst=True)  # Outermost, so it sees other plugins' changes to reports.
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    replacements = item.config.stash.get(_REPLACEMENTS, {})
    if not (replacement := replacements.get(item.nodeid)):
        return report
    if not report.passed:
        replacement.spoilt = True
    elif report.when == "call":
        replacement.called = True
    elif report.when == "teardown" and replacement.called and not replacement.spoilt:
        from sims import BenchError

        try:
            replacement.old.replace_with(replacement.successor)
        except BenchError as error:
            report.outcome, report.longrepr = "failed", str(error)
        else:
            del replacements[item.nodeid]
    return report


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter", config: pytest.Config) -> None:
    for test, replacement in config.stash.get(_REPLACEMENTS, {}).items():
        if replacement.successor.exists():
            from sims.bench.recorder import kept_beside

            terminalreporter.write_line(kept_beside(replacement.old.path, replacement.successor, test))


def _usual_path(item: pytest.Item) -> Path:
    """The default path of a test's recording, relative to the test's folder.

    Characters that are unsafe in a file name are written in hexadecimal, so that no two tests share a file.
    For the same reason, a name that is cut short ends in a checksum of the whole name.
    """
    test = item.nodeid.partition("::")[2].replace("::", ".")
    name = re.sub(r"[^\w.\[\]-]", lambda odd: f"%{ord(odd[0]):02X}", test)
    if len(whole := name.encode()) > _LONGEST_NAME:
        name = f"{whole[:_LONGEST_NAME].decode(errors='ignore')}~{zlib.crc32(whole):08x}"
    return Path("recordings", item.path.stem, f"{name}.jsonl")
