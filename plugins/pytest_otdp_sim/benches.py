"""Starts and closes a test's benches, and provides the `sim_bench` fixture.

The benches start before the test's fixtures, of whatever scope, and close after the fixtures have ended. So
no fixture can reach hardware by a name that a bench has, and a driver can still send commands as it closes.
"""

import os
from collections.abc import Generator
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from pytest_otdp_sim.needs import obstacle, require_simulator

if TYPE_CHECKING:
    from sims import Bench
    from sims.client.benches import Notice
    from sims.sweep.trial import Trial

BENCHES = pytest.StashKey[list["Bench"]]()
PASSED = pytest.StashKey[bool]()
"""Whether the test has passed. Only then does the verdict look for what the test left undone."""
SWEPT = pytest.StashKey[bool]()
TRIAL: "pytest.StashKey[Trial]" = pytest.StashKey()
"""The current run of a sweep. The key is set only while the test runs as a part of its sweep."""
_MARKED_BENCH = pytest.StashKey["Bench"]()
_NOTICE = pytest.StashKey["Notice"]()
_HELD = pytest.StashKey[ExitStack]()
"""The running test's resources. The pytest session owns the stack, so that it is closed after Ctrl-C too."""


def pytest_configure(config: pytest.Config) -> None:
    held = config.stash[_HELD] = ExitStack()
    config.add_cleanup(held.close)


def pytest_collection_finish(session: pytest.Session) -> None:
    """Open the file that lists a test's benches for its child processes, if any test will need it.

    The file stays open for the whole session. If a test opened it, that test would seem to leak a file
    descriptor.
    """
    fixtures = {"sim_bench", "sim_driver", "sim_replay"}
    is_needed = any(
        fixtures.intersection(getattr(item, "fixturenames", ())) or item.get_closest_marker("sim_bench")
        for item in session.items
    )
    if is_needed and not obstacle():
        from sims import BenchError

        with suppress(BenchError):  # The first test that needs the file tries again, and reports the error.
            _notice(session.config)


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Start a marked test's bench.

    Pytest calls this after it has decided whether to skip the test, and before it sets up any fixture.
    """
    fixtures = getattr(item, "fixturenames", ())
    # If a test uses `sim_driver` or `sim_replay` without the `sim_bench` fixture, no bench is started here.
    # The marker then holds the settings of the bench that the other fixture starts.
    is_for_another = "sim_bench" not in fixtures and ("sim_driver" in fixtures or "sim_replay" in fixtures)
    if item.get_closest_marker("sim_bench") and not is_for_another:
        _marked_bench(item)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    with until_the_end(item):
        yield


@pytest.fixture
def sim_bench(request: pytest.FixtureRequest) -> "Bench":
    """A fresh, private bench: the four reference devices, or what @pytest.mark.sim_bench says."""
    return _marked_bench(request.node)


def _marked_bench(item: pytest.Item) -> "Bench":
    require_simulator()
    if _MARKED_BENCH not in item.stash:
        if "sim_driver" in getattr(item, "fixturenames", ()):  # It shares this bench, and needs virtual time.
            item.stash[_MARKED_BENCH] = start_bench(item, clock="virtual")
        else:
            item.stash[_MARKED_BENCH] = start_bench(item)
        until_the_end(item).callback(item.stash.__delitem__, _MARKED_BENCH)
    return item.stash[_MARKED_BENCH]


def until_the_end(item: pytest.Item) -> ExitStack:
    """Return the stack for resources that must last until all of the test's fixtures have ended."""
    return item.config.stash[_HELD]


def marked_settings(item: pytest.Item) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The sources and settings of a test's bench. Of two markers with one key, the closer one wins."""
    options = item.config.option
    settings: dict[str, Any] = {"seed": options.sim_seed, "vcan": options.sim_vcan}
    sources: tuple[Any, ...] = ()
    for marker in reversed(list(item.iter_markers("sim_bench"))):
        sources = marker.args or sources
        settings |= marker.kwargs
    return sources, settings


def start_bench(item: pytest.Item, *sources: Any, **overrides: Any) -> "Bench":
    __tracebackhide__ = True
    from sims import Bench, BenchError

    marked, settings = marked_settings(item)
    if SWEPT in item.stash:
        settings["clock"] = "auto"
    if settings.get("clock") == "auto" and overrides.get("clock") == "virtual":
        pytest.fail('sim_driver runs in virtual time; take clock="auto" out of the marker', pytrace=False)
    settings |= overrides
    held = until_the_end(item)
    turn = held.enter_context(ExitStack())
    benches = item.stash.setdefault(BENCHES, [])
    # Tests take turns on vcan0, under a lock that `turn` holds. If an earlier bench of this test is on vcan0,
    # the test has the lock already, and would wait for itself.
    if settings["vcan"] and not any(map(_is_on_vcan, benches)):
        _await_vcan(turn)
    try:
        chosen = sources or [beside_test(item, source) for source in marked]
        bench = held.enter_context(Bench(*chosen, _redirects=False, **settings))
        _redirect(item, bench)
        if trial := item.stash.get(TRIAL, None):
            trial.begin(bench)
    except BenchError as error:
        # An error with a cause keeps its traceback. Any other is shown as just its message.
        if error.__cause__:
            raise
        raise pytest.fail.Exception(f"the bench cannot start: {error}", pytrace=False) from None
    held.callback(partial(trial.end, bench) if trial else partial(_give_verdict, item, bench))
    if not _is_on_vcan(bench):
        turn.close()
    benches.append(bench)
    return bench


def _redirect(item: pytest.Item, bench: "Bench") -> None:
    """Redirect the bench's names until the test's end, even if the test closes the bench before that."""
    from sims.bench.directory import directory_of
    from sims.client.patching import set_variables
    from sims.client.redirection import redirect

    held, directory = until_the_end(item), directory_of(bench.engine)
    redirect(held, directory)
    if directory.visa_names:
        set_variables(held, {"PYVISA_LIBRARY": "@otdp"})
    held.enter_context(_notice(item.config).showing(directory.devices))


def _notice(config: pytest.Config) -> "Notice":
    if _NOTICE not in config.stash:
        from sims.client.benches import Notice
        from sims.files import registry

        path, file = registry.create(registry.ADDRESSES)
        config.stash[_NOTICE] = Notice(path, file)

        def remove() -> None:
            # After Ctrl-C, a test's benches are still open, and closing them writes to the file.
            config.stash[_HELD].close()
            file.close()
            # On Windows, this fails if a reader has the file open. A later bench then removes it.
            with suppress(OSError):
                path.unlink()

        config.add_cleanup(remove)
    return config.stash[_NOTICE]


def _give_verdict(item: pytest.Item, bench: "Bench") -> None:
    __tracebackhide__ = True
    from sims.bench.verdict import FalsePass

    try:
        bench.check(finished=item.stash.get(PASSED, False))
    except FalsePass as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def beside_test(item: pytest.Item, source: Any) -> Any:
    """Resolve a relative path from the test's folder if the file is there, or else leave it unchanged."""
    if isinstance(source, str | os.PathLike) and os.path.isfile(item.path.parent / source):
        return item.path.parent / source
    return source


def _is_on_vcan(bench: "Bench") -> bool:
    return any(bench[name].endpoint.url == "socketcan:vcan0" for name in bench)


def _await_vcan(turn: ExitStack) -> None:
    from virtual_bus.system import files, require_linux

    require_linux("vcan0", "leave out --sim-vcan")
    turn.enter_context(files.turn())
