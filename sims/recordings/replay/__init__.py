"""Devices that replay a recording.

`device.py` and `can.py` have the models, and `player.py` does their work.
"""
