"""What a pty or a socket does not do for a pyserial port: carry its frame, and take time to empty."""

import time
from collections.abc import Mapping
from typing import Any


def _is_on_auto() -> bool:
    from sims.client.clock.scheduler import current_turn  # A program with no paced line is spared this.

    return current_turn() is not None


class BenchPort:
    """Follows one open port that leads to a bench."""

    def __init__(self, endpoint: Mapping[str, Any], *, by_name: bool) -> None:
        """`by_name` is false if the program has opened the pty's own path, on which it may stay at 8N1."""
        self._declares_frame = by_name and "path" in endpoint
        self._is_paced = "baud" in endpoint and endpoint.get("paced", True)
        self._is_in_use = False
        self._empty_at = 0.0
        """When the last byte that has been written will have left, on the clock `auto`."""

    def before_transfer(self, port: Any) -> None:
        """Note a read or a write. The frame counts only from the first, since it may be set after `open`."""
        self._is_in_use = True
        self.declare_frame(port)

    def declare_frame(self, port: Any) -> None:
        if self._declares_frame and self._is_in_use:
            from virtual_bus.system.pty_frame import declare_frame  # Windows lacks what this imports.

            declare_frame(port.fd, port.bytesize, port.parity)

    def wrote(self, port: Any, count: int) -> None:
        if self._is_paced and _is_on_auto():
            bits = 1 + port.bytesize + (port.parity != "N") + port.stopbits
            self._empty_at = max(self._empty_at, time.monotonic()) + count * bits / port.baudrate

    def wait_until_empty(self) -> None:
        """Wait as `tcdrain` does on a real port. Only on `auto` does the program have the line's time."""
        if self._empty_at and _is_on_auto() and (left := self._empty_at - time.monotonic()) > 0:
            time.sleep(left)
