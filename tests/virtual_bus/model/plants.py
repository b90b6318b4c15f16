"""Short ways to write a plant's signals."""

import math

from sims import Bench


def formula(expression):
    return {"signal": "formula", "expression": expression}


def integrate(rate, start=0):
    return {"signal": "integrate", "rate": rate, "start": start}


def lowpass(source, lag_s):
    return {"signal": "lowpass", "source": source, "cutoff_hz": 1 / (math.tau * lag_s)}


def delay(source, delay_s):
    return {"signal": "delay", "source": source, "delay_s": delay_s}


def follow(source, gain=1, offset=0):
    return {"signal": "follow", "source": source, "gain": gain, "offset": offset}


def plant(others=None, **values):
    """A bench in virtual time with a plant named `p`, and any other devices."""
    return Bench(devices={"p": {"model": "plant", "values": values}, **(others or {})}, clock="virtual")
