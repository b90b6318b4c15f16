"""ISO-TP (ISO 15765-2) with normal addressing, which carries long messages in CAN frames.

`frames` turns bytes into frames and back. `Receiver` and `Sender` are the two directions of a connection.
They do no I/O and read no clock: their device gives them frames and timers.
"""
