"""Devices from pyvisa-sim's YAML files, and such files from recordings.

Where the format's manual is silent, a device does what pyvisa-sim 0.7.1 does.
"""
