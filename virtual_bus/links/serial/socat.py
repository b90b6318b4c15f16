"""`socat:ADDRESS`: any address that socat knows, relayed to a private TCP link."""

import logging
import os
import re
import signal
import socket
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from virtual_bus.errors import BenchError
from virtual_bus.links.base import LOOPBACK, Endpoint, Site
from virtual_bus.links.net.gate import RULE
from virtual_bus.links.net.tcp import Listener, TcpLink
from virtual_bus.links.serial.symlink import Symlink
from virtual_bus.system.linux import claim_path, die_with_parent

_READY = ("starting data transfer loop", "listening on")
"""What socat logs once its address is usable."""
_START_S = 10
_ERROR_MARK = " E "
"""What stands before an error in socat's log."""
_BEFORE_A_RELATIVE_PATH = re.compile(r"(?:^socat:UNIX-L(?:ISTEN)?:|,link=)(?=[^/,])", re.IGNORECASE)
_FILE = re.compile(r"(OPEN|GOPEN|FILE):|[^:,]*/", re.IGNORECASE)
"""An address that opens a file, such as a serial port. socat takes a bare path for GOPEN."""
_NAMED_PEER = re.compile(r"(EXEC|SYSTEM|SHELL|TCP[46]?(-CONNECT)?|UNIX-CONNECT):", re.IGNORECASE)
"""An address at which socat accepts no connections, because the user has named its one peer."""
_PERMISSIONS = re.compile(r",(mode|perm|umask|user|uid|owner|group|gid)\b", re.IGNORECASE)

logger = logging.getLogger("otdp_sim")


def _completed(address: str) -> tuple[str, str | None]:
    """The address with the options that any bench needs, and the path by which clients reach it."""
    head, *given = address.split(",")
    kind, _, argument = head.partition(":")
    kind = kind.upper()
    options = {key.lower(): value for key, _, value in (option.partition("=") for option in given)}
    path = options.get("link")
    # socat's IPv6 address types have a 6 in their names, as TCP6-LISTEN does.
    bind_to_loopback = "bind=[::1]" if "6" in kind else "bind=127.0.0.1"
    if kind.endswith(("-LISTEN", "-L")):
        if "fork" not in options:
            given.append("fork")
        if kind.startswith("UNIX"):
            path = argument
        elif kind.startswith(("TCP", "UDP", "SCTP", "OPENSSL", "SSL")):
            if "reuseaddr" not in options:
                given.append("reuseaddr")
            if "bind" not in options:
                given.append(bind_to_loopback)
    elif "-RECV" in kind and not kind.startswith(("UNIX", "ABSTRACT")) and "bind" not in options:
        given.append(bind_to_loopback)
    elif kind == "PTY":
        # We make the symlink ourselves, since socat may leave behind a symlink that we cannot recognise.
        given = [option for option in given if not option.lower().startswith("link=")]
        if options.keys().isdisjoint({"raw", "rawer", "cfmakeraw", "echo"}):
            given.append("rawer")
    return ",".join([head, *given]), path


def _for_owner_only(address: str) -> str:
    """The address, restricted to our own user. It is an error if that cannot be done.

    socat runs as our user, so our listener admits every connection that socat relays. The address itself
    must therefore keep other users out.
    """
    kind = re.split("[:,]", address)[0].upper()
    if "!!" not in address:  # "!!" joins two addresses, one to read and one to write.
        if _FILE.match(address) or _NAMED_PEER.match(address):
            return address
        if kind in ("PTY", "UNIX-LISTEN", "UNIX-L") and not _PERMISSIONS.search(address):
            return f"{address},mode=600" if kind == "PTY" else f"{address},umask=077"
    raise BenchError(
        f"{RULE}, and socat could let others in at this address; "
        "use tcp://, pty:, or socat:UNIX-LISTEN:PATH with no permissions of its own"
    )


class SocatLink(TcpLink):
    @classmethod
    def is_hardware(cls, url: str) -> bool:
        return any(_FILE.match(address) for address in url.removeprefix("socat:").split("!!"))

    @classmethod
    def complete(cls, url: str, site: Site) -> str:
        if not site.folder.parts:
            return url
        return _BEFORE_A_RELATIVE_PATH.sub(lambda before: f"{before[0]}{site.folder}/", url)

    @classmethod
    def needs_real_time(cls, url: str) -> bool:
        return True

    def open(self) -> None:
        import sh

        address, path = _completed(self.url.removeprefix("socat:"))
        self._forks = "fork" in address.lower().split(",")
        try:
            socat = sh.Command("socat")
        except sh.CommandNotFound:
            raise BenchError(
                "socat is not installed; install it (apt install socat), or use tcp:// or pty:"
            ) from None
        if not address or address.startswith("-"):
            raise BenchError("expected socat:ADDRESS, such as socat:UNIX-LISTEN:/tmp/psu.sock")
        if self.owner_only:
            address = _for_owner_only(address)
        symlink = None
        if path:
            path = str(Path(path).absolute())
            if address.upper().startswith("PTY"):
                symlink = Symlink(Path(path), self.resources)
            else:
                self._claim(Path(path))
        self.listener = Listener(self, (LOOPBACK, 0), self.connect)
        log = self._launch(socat, address)
        said = _await_start(log)
        if symlink:
            terminal = said.partition("PTY is ")[2].partition("\n")[0]
            symlink.point_at(terminal)
        self.watch(log.fileno(), lambda: self._read_log(log, symlink))
        self.endpoint = Endpoint(self.url, path=path)

    def _claim(self, path: Path) -> None:
        if not claim_path(path, self.resources):
            raise BenchError(f"{path} belongs to a running bench; stop it, or name another path")
        if os.path.lexists(path):  # socat would silently replace the existing file.
            raise BenchError(f"{path} exists; remove it or name another path")

    def _launch(self, socat: Callable[..., Any], address: str) -> socket.socket:
        """Start socat between the address and our listener. Returns the socket on which it logs."""
        ends = [address, f"TCP:{LOOPBACK}:{self.listener.port},nodelay"]
        if address.upper().startswith(("EXEC:", "SYSTEM:", "SHELL:")):
            # Put the TCP address first. socat opens its addresses in order, and gives up if the program's
            # exit interrupts its connect().
            ends.reverse()
        # We read socat's log ourselves: sh's threads can report socat's exit before its last log lines.
        log, socats_end = socket.socketpair()
        self.resources.enter_context(log)
        # Python warns of a fork in a process with threads. That is safe here, since sh execs at once.
        forking = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
        with socats_end, open(os.devnull, "r+b") as nothing, forking:
            self._process = socat(
                # `-d` twice makes socat log its notices, which include the lines in `_READY`.
                *("-d", "-d", *ends),
                _bg=True,
                _bg_exc=False,
                _in=nothing,
                _out=nothing,
                _err=socats_end.fileno(),
                _new_session=True,
                _preexec_fn=die_with_parent,
            )
        self.resources.callback(self._stop)
        return log

    def _read_log(self, log: socket.socket, symlink: Symlink | None) -> None:
        """Discard what socat logs. The end of the log means that socat has ended."""
        if log.recv(65536):
            return
        self.loop.events.remove_reader(log.fileno())
        if symlink:
            symlink.remove()  # The terminal's number may go to another program.
        logger.warning("%s has gone, because socat has ended; restart the bench", self.url)

    def cannot(self, fault: str) -> str | None:
        if fault in ("disconnect", "refuse") and not self._forks:
            return "socat ends with its only connection; use pty:, or an address that listens"
        return None

    def _stop(self) -> None:
        import sh

        if self._process.process.exit_code is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGTERM)
        with suppress(sh.ErrorReturnCode):
            self._process.wait()


def _await_start(log: socket.socket) -> str:
    """Wait until socat is ready, and return what it has logged so far."""
    said = ""
    log.settimeout(_START_S)
    with suppress(TimeoutError), log.makefile(errors="replace") as lines:
        for line in lines:
            if _ERROR_MARK in line:
                raise BenchError(f"socat did not start: {line.partition(_ERROR_MARK)[2].strip()}")
            said += line
            if any(sign in line for sign in _READY):
                return said
    raise BenchError("socat did not start, and gave no reason")
