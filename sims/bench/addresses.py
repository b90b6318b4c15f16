"""Turns a device's link, or its model's default, into an address that is whole."""

import os
import re
from itertools import count

from sims.bench.config import DeviceConfig
from virtual_bus.errors import BenchError, quote
from virtual_bus.links import check_link
from virtual_bus.links.base import runtime_directory

_private_paths = count(1)
_BEFORE_A_RELATIVE_SOCAT_PATH = re.compile(r"(?:^socat:UNIX-L(?:ISTEN)?:|,link=)(?=[^/,])", re.IGNORECASE)


class Addresses:
    """If `private`, no default address can collide with another bench's."""

    def __init__(self, *, private: bool, vcan: bool) -> None:
        self._vcan = vcan
        self._private = private
        self._taken: set[str] = set()

    def of(self, name: str, device: DeviceConfig, medium: str) -> str:
        url = check_link(device.model.default_link if device.link is None else device.link, medium)
        if "\0" in url:
            raise BenchError(f"the link {quote(url)} holds a NUL character; remove it")
        scheme, _, rest = url.partition(":")
        if scheme == "socat" and device.folder.parts:
            return _BEFORE_A_RELATIVE_SOCAT_PATH.sub(lambda before: f"{before[0]}{device.folder}/", url)
        if scheme in ("pty", "serial"):
            path, mark, query = rest.partition("?")
            if path or scheme == "serial":
                path = os.path.abspath(device.folder / os.path.expanduser(path))
            else:
                unique = f"-{os.getpid()}-{next(_private_paths)}" if self._private else ""
                path = str(runtime_directory() / f"{name}{unique}")
            return f"{scheme}:{path}{mark}{query}"
        if url == "can:" and self._vcan:
            return "socketcan:vcan0"
        if device.link is None and (self._private or url in self._taken):
            url = {"tcp": "tcp://127.0.0.1:0", "can": "slcan://127.0.0.1:0"}.get(scheme, url)
        elif url == "can:" and self._private:
            url = "slcan://127.0.0.1:0"
        self._taken.add(url)
        return url
