"""Tracks the overlapped commands that are running, and whatever waits for them to end (IEEE 488.2, 12)."""

from collections.abc import Callable
from typing import Any

import simpy

from sims.protocols.scpi.status import ScpiError
from virtual_bus.model.device import Device
from virtual_bus.model.surroundings import Process

_MOST_OPERATIONS = 1024


class Operations:
    def __init__(
        self, device: Device, report: Callable[[ScpiError], None], completed: Callable[[], None]
    ) -> None:
        """`report` queues an error that an operation raises, and `completed` sets the bit for *OPC."""
        self._device = device
        self._report = report
        self._completed = completed
        self._idle: simpy.Event | None = None
        self.running: dict[Process[Any], Process[None]] = {}
        """Each command's generator, with the wrapper that runs it on the timeline."""
        self.announce = False
        """Whether *OPC has asked for `completed` to be called once no operation is running."""

    def start(self, process: Process[Any]) -> None:
        """Run a command at once as far as its first wait, so that the next command sees what it has begun."""
        if len(self.running) >= _MOST_OPERATIONS:
            raise ScpiError(-225)
        try:
            event = next(process)
        except StopIteration:
            return
        self.running[process] = self._carry_on(process, event)
        self._device.process(self.running[process])

    def abort(self) -> None:
        stopped, self.running = self.running, {}
        for process, carrier in stopped.items():
            self._device.device_runner.cancel(carrier)
            self._device.device_runner.cancel(process)
        self.settle()

    def complete(self) -> simpy.Event:
        """Return an event that fires once no operation is running."""
        if not self.running:
            return self._device.sleep(0)
        self._idle = self._idle or self._device.env.event()
        return self._idle

    def settle(self) -> None:
        """If no operation is running, fire the event from `complete`, and report a pending *OPC."""
        if self.running:
            return
        if self._idle:
            self._idle.succeed()
            self._idle = None
        if self.announce:
            self.announce = False
            self._completed()

    def _carry_on(self, process: Process[Any], event: simpy.Event) -> Process[None]:
        """Do what `yield from` would, for a generator that is already waiting for `event`."""
        try:
            while True:
                try:
                    outcome = yield event
                except Exception as error:
                    event = process.throw(error)
                else:
                    event = process.send(outcome)
        except StopIteration:
            pass
        except ScpiError as error:
            self._report(error)
        except GeneratorExit:  # The operation was aborted, or the power has gone.
            self.running.pop(process, None)
            process.close()
        finally:
            if self.running.pop(process, None):
                self.settle()
