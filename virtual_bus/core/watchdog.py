"""Notices a call into a user's model that does not return, and says where it is.

It looks at the threads' stacks a few times a second, so it adds no cost to a message. Built-in models are
not watched: their work is bounded by the limits on their input, and can take long without being stuck.
"""

import inspect
import os
import threading
from collections.abc import Callable, Iterable
from types import FrameType

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.errors import BenchError, ModelError, quote
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.system.stacks import current_stacks
from virtual_bus.time.timeline import Timeline

_PATIENCE_VARIABLE = "OTDP_SIM_PATIENCE"
_USUAL_PATIENCE_S = 10
_TICK_S = 0.1
_OUR_PACKAGES = {"builtins", "sims", "virtual_bus"}
_DEBUGGERS = {"bdb", "pydevd", "_pydevd_bundle"}


def packages_to_watch(specs: Iterable[DeviceSpec]) -> set[str]:
    """The top-level packages that hold the user's code for these devices."""
    modules = {module for spec in specs for module in spec.modules}
    return set(map(_top_level, modules)) - _OUR_PACKAGES


class Watchdog:
    def __init__(
        self, timeline: Timeline, packages: set[str], stuck: Callable[[ModelError, int], None]
    ) -> None:
        """`stuck` is called on the watchdog's thread, with the failure and the ID of the model's thread."""
        self.patience_s = _patience_s()
        self._timeline = timeline
        self._packages = packages
        self._stuck = stuck
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="otdp-sim watchdog", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _watch(self) -> None:
        # Ticks are counted, not seconds, so that a process which was suspended is not blamed for the pause.
        ticks_of_call: dict[FrameType, int] = {}
        while not self._stopped.wait(_TICK_S):
            earlier = ticks_of_call
            ticks_of_call = {}
            for thread_id, stack in current_stacks().items():
                if not (call := self._model_call(stack)):
                    continue
                ticks_of_call[call] = earlier.get(call, 0) + 1
                if ticks_of_call[call] * _TICK_S > self.patience_s and (error := self._blame(stack)):
                    self._stuck(error, thread_id)

    def _model_call(self, stack: list[FrameType]) -> FrameType | None:
        """If the core is calling a model, return a frame that lasts for just as long as that one call.

        A generator's frame will not do, because it is the same each time that its process is resumed.
        """
        # A model that is paused in a debugger is not stuck.
        if any(_package(frame) in _DEBUGGERS for frame in stack):
            return None
        call = None
        is_inside_core = False
        for frame in reversed(stack):
            if not frame.f_code.co_flags & inspect.CO_GENERATOR:
                call = frame
            if is_inside_core and _package(frame) in self._packages:
                return call
            is_inside_core = is_inside_core or _package(frame) == "virtual_bus"
        return None

    def _blame(self, stack: list[FrameType]) -> ModelError | None:
        """Return the error that names the stuck line, or None if the model is on another bench."""
        runner = next(filter(None, map(_runner_of, stack)), None)
        if runner and runner.timeline is not self._timeline:
            return None
        frame = next(frame for frame in stack if _package(frame) in self._packages)
        line = f"{frame.f_code.co_filename}:{frame.f_lineno}, in {frame.f_code.co_name}"
        model = f"the model of {runner.name}" if runner else "a model"
        return ModelError(
            f"{model} is stuck at {line}, so the bench has stopped."
            " To wait, a model must yield self.sleep(seconds). If it does need more than"
            f" {self.patience_s:g} s for one call, set {_PATIENCE_VARIABLE} to a number of seconds."
        )


def _package(frame: FrameType) -> str:
    return _top_level(str(frame.f_globals.get("__name__")))


def _top_level(module: str) -> str:
    """Return a module's top-level package. A copy with an alias such as `acme@1` counts as `acme`."""
    return module.partition(".")[0].partition("@")[0]


def _runner_of(frame: FrameType) -> DeviceRunner | None:
    """The runner that this frame's method belongs to, directly or through a device or a session."""
    owner = frame.f_locals.get("self")
    candidates = [
        owner,
        *(inspect.getattr_static(owner, name, None) for name in ("device_runner", "_runner")),
    ]
    return next((each for each in candidates if isinstance(each, DeviceRunner)), None)


def _patience_s() -> float:
    text = os.environ.get(_PATIENCE_VARIABLE) or _USUAL_PATIENCE_S
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise BenchError(f"{_PATIENCE_VARIABLE}: expected a number of seconds above 0, found {quote(text)}")
