"""VISA's locks (VPP-4.3 §3.6). They are enforced among this process's sessions, whatever the link.

The link is asked for the same lock, so that it also keeps out other processes where it can.
"""

import threading
from typing import ClassVar

from pyvisa.constants import AccessModes, StatusCode

from pyvisa_otdp.wires import Attempt, Wire, keep_trying


class Locks:
    """The locks of one session. A session may take each kind several times, and must then unlock as often."""

    holders: ClassVar[list["Locks"]] = []
    """The sessions that hold a lock, on whichever device."""
    _changing: ClassVar = threading.RLock()

    def __init__(self, address: str, wire: Wire) -> None:
        self.address = address
        self._wire = wire
        self.exclusive_count = 0
        """How many times the session has taken the exclusive lock."""
        self.shared_count = 0
        """How many times the session has taken the shared lock."""
        self.key: str | None = None
        """The key of the session's shared lock, while it has one."""
        self.thread: int | None = None
        """The thread that last changed the session's locks."""

    @property
    def state(self) -> AccessModes:
        """How the device is locked, by this session or by another."""
        holders = [self, *self._rivals()]
        if any(holder.exclusive_count for holder in holders):
            return AccessModes.exclusive_lock
        return (
            AccessModes.shared_lock if any(holder.shared_count for holder in holders) else AccessModes.no_lock
        )

    def has_access(self, key: str | None = None) -> bool:
        """Whether other sessions' locks let this one use the device, or would with this key."""
        key = key or self.key
        return bool(self.exclusive_count) or all(
            not rival.exclusive_count and rival.key == key for rival in self._rivals()
        )

    def wait(self, attempt: Attempt, timeout_ms: float | None) -> StatusCode | None:
        """Keep trying to take a lock, until the time-out.

        If another thread holds a lock on the device, the wait is in real time even on a bench in virtual
        time, because that thread needs real time to unlock.
        """
        if any(rival.thread != threading.get_ident() for rival in self._rivals()):
            return keep_trying(attempt, timeout_ms)
        return self._wire.keep_trying(attempt, timeout_ms)

    def try_exclusive(self) -> StatusCode | None:
        """Take the exclusive lock. Returns None if another session is in the way."""
        with self._changing:
            if self.exclusive_count:
                self.exclusive_count += 1
                return StatusCode.success_nested_exclusive
            # To the link, a key of None means the exclusive lock.
            if not (self.has_access() and self._wire.try_lock(None)):
                return None
            self.exclusive_count = 1
            self._register()
            return StatusCode.success

    def try_shared(self, key: str) -> StatusCode | None:
        """Take the shared lock with this key. Returns None if another session is in the way."""
        with self._changing:
            if self.exclusive_count:
                return StatusCode.error_resource_locked
            if self.shared_count:
                if key != self.key:
                    return StatusCode.error_invalid_access_key
                self.shared_count += 1
                return StatusCode.success_nested_shared
            if not (self.has_access(key) and self._wire.try_lock(key)):
                return None
            self.shared_count = 1
            self.key = key
            self._register()
            return StatusCode.success

    def unlock(self) -> StatusCode:
        """Release one lock. Exclusive locks are released before shared ones."""
        with self._changing:
            if self.exclusive_count:
                self.exclusive_count -= 1
                if not self.exclusive_count:
                    self._wire.unlock(None)
            elif self.shared_count:
                self.shared_count -= 1
                if not self.shared_count:
                    self._wire.unlock(self.key)
                    self.key = None
            else:
                return StatusCode.error_session_not_locked
            self._register()
        if self.exclusive_count:
            return StatusCode.success_nested_exclusive
        return StatusCode.success_nested_shared if self.shared_count else StatusCode.success

    def close(self) -> None:
        """Release all the session's locks. The link's own lock ends with the connection."""
        with self._changing:
            self.exclusive_count = self.shared_count = 0
            self._register()

    def _rivals(self) -> list["Locks"]:
        return [each for each in self.holders if each is not self and each.address == self.address]

    def _register(self) -> None:
        """Bring `holders` up to date. The list is replaced, since other threads read it without the lock."""
        self.thread = threading.get_ident()
        holders = [each for each in self.holders if each is not self]
        if self.exclusive_count or self.shared_count:
            holders.append(self)
        Locks.holders = holders
