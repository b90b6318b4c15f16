"""Options that name a device, as in DEVICE=ADDRESS."""

import re
from collections.abc import Sequence

from virtual_bus.errors import BenchError, unknown


def lists_by_device(given: Sequence[str], devices: Sequence[str], option: str) -> dict[str, list[str]]:
    """As `by_device`, where a device may be named more than once."""
    found: dict[str, list[str]] = {}
    for text in given:
        for device, item in by_device([text], devices, option).items():
            found.setdefault(device, []).append(item)
    return found


def by_device(given: Sequence[str], devices: Sequence[str], option: str) -> dict[str, str]:
    """From DEVICE=ADDRESS. Where there is only one device, it need not be named."""
    addresses = {}
    for text in given:
        if named := re.fullmatch(r"([\w-]+)=(.*)", text):
            if named[1] not in devices:
                raise unknown("device", named[1], devices)
            addresses[named[1]] = named[2]
        elif len(devices) == 1:
            addresses[devices[0]] = text
        else:
            raise BenchError(
                f"say which device, as in {option} {devices[0]}={text} (of: {', '.join(devices)})"
            )
    return addresses
