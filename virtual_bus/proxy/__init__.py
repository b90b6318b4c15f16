"""Devices that pass everything on to real ones, so that the log and the faults work on those too.

These are the only devices that do I/O, and they need the real clock.
"""

import pkgutil

from virtual_bus.errors import unknown
from virtual_bus.model.device import Device

_PROXIES = {
    "tcp": "streams:TcpProxy",
    "serial": "streams:SerialProxy",
    "rfc2217": "streams:SerialProxy",
    "visa": "visa:VisaProxy",
    "vxi11": "visa:VisaProxy",
    "hislip": "visa:VisaProxy",
    "socketcan": "can:CanProxy",
    "slcan": "can:CanProxy",
}


def proxy_for(url: str) -> type[Device]:
    """Make a model that forwards to the real device at this address."""
    scheme, _, rest = url.strip().partition(":")
    if scheme.lower() not in _PROXIES:
        raise unknown("kind of address", f"{scheme}:", (f"{known}:" for known in _PROXIES))
    kind = pkgutil.resolve_name(f"{__name__}.{_PROXIES[scheme.lower()]}")
    model: type[Device] = kind.model_for(f"{scheme.lower()}:{rest}")
    return model
