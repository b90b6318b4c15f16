"""The python-can interface `otdp`: `can.Bus(interface="otdp", channel="slcan://HOST:PORT")`."""

from can_otdp.bus import OtdpBus

__all__ = ["OtdpBus"]
