"""The simplest power supply that the benchmark needs, for lewis."""

from lewis.adapters.stream import StreamInterface, Var
from lewis.devices import Device


class Psu(Device):
    volts = 0.0


class Scpi(StreamInterface):
    commands = (
        Var("volts", read_pattern=r"^VOLT\?$", write_pattern="^VOLT (.+)$", argument_mappings=(float,)),
    )
    in_terminator = "\r\n"
    out_terminator = "\n"
