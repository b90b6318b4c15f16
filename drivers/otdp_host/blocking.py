"""A driver with blocking calls, for code that has no event loop."""

import asyncio
import os
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, Self

from otdp_host.descriptor import Descriptor
from otdp_host.driver import Driver
from otdp_host.envelopes import Event, Identity, Result
from otdp_host.operation import Operation
from otdp_host.plugins import Plugin
from otdp_host.transports import Transport


def private_runner(loop: asyncio.AbstractEventLoop | None = None) -> asyncio.Runner:
    """Make an `asyncio.Runner` that does not change the thread's current event loop.

    A Runner makes its loop the current one unless it is given a loop factory, so it is always given one.
    """
    return asyncio.Runner(loop_factory=lambda: loop or asyncio.new_event_loop())


class BlockingDriver:
    """A Driver on an event loop of its own, which runs during each call. Use it with `with`."""

    def __init__(
        self,
        descriptor: Descriptor | str | os.PathLike[str],
        at: str | Transport,
        *,
        serial: str | None = None,
        firmware: str | None = None,
        factory: Callable[[], Plugin] | None = None,
        utc: Callable[[], datetime] = lambda: datetime.now(UTC),
        observe: Callable[[Operation], object] = lambda operation: None,
    ) -> None:
        self._driver = Driver(
            descriptor, at, serial=serial, firmware=firmware, factory=factory, utc=utc, observe=observe
        )
        self._runner = private_runner()
        self.descriptor = self._driver.descriptor
        self.artifacts = self._driver.artifacts
        self.evidence = self._driver.evidence
        self.invoke_arguments = self._driver.invoke_arguments
        self.dataset = self._driver.dataset
        self.arrays = self._driver.arrays
        self.add_dataset = self._driver.add_dataset
        self.add_waveform = self._driver.add_waveform

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @property
    def identity(self) -> Identity | None:
        return self._driver.identity

    def open(self, *, identify: bool = True) -> None:
        try:
            self._runner.run(self._driver.open(identify=identify))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        # A closed driver still answers calls, with TRANSPORT_ERROR. A closed runner can't run those calls, so
        # the runner is replaced with a new one.
        with self._runner as runner:
            self._runner = private_runner()
            runner.run(self._driver.close())

    def call(self, verb: str, /, **arguments: Any) -> Result:
        return self.run(Operation(verb, arguments))

    def invoke(self, action: str, /, **given: Any) -> Result:
        return self._runner.run(self._driver.invoke(action, **given))

    def run(self, operation: Operation) -> Result:
        return self._runner.run(self._driver.run(operation))

    def next_event(self, subscription_id: str, timeout: float | None = None) -> Event | None:
        return self._runner.run(self._driver.next_event(subscription_id, timeout))

    def events(self, subscription_id: str) -> Iterator[Event]:
        while event := self.next_event(subscription_id):
            yield event
