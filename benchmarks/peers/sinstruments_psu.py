"""The simplest power supply that the benchmark needs, for sinstruments."""

from sinstruments.simulator import BaseDevice


class Psu(BaseDevice):
    # With its default terminator, LF, sinstruments reads a byte at a time. Any other is faster.
    newline = b"\r\n"
    volts = 0.0

    def handle_message(self, message: bytes) -> bytes | None:
        if message == b"VOLT?":
            return b"%r\n" % self.volts
        self.volts = float(message.removeprefix(b"VOLT "))
        return None


class DefaultPsu(Psu):
    newline = b"\n"

    def handle_message(self, message: bytes) -> bytes | None:
        return super().handle_message(message.rstrip())
