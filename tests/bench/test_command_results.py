"""A Python generator from a command or a computed value is run or refused, and never sent as text."""

import pytest

from sims import Bench, ModelError
from virtual_bus import LineDevice, Value, command


async def readings():
    yield 1


class Balance(LineDevice):
    @command("TARE")
    def tare(self):
        yield self.sleep(1)
        return self.weigh()

    @command("WEIGH")
    def weigh(self):
        yield self.sleep(1)
        return "0 g"

    @command("STREAM")
    def stream(self):
        return readings()


def test_a_command_that_takes_time_may_hand_over_to_another():
    with Bench(Balance, clock="virtual") as bench:
        bench["balance"].connect().write(b"TARE\n")
        bench.advance(2)
        assert [entry.data for entry in bench["balance"].traffic] == [b"TARE\n", b"0 g\n"]


def test_an_async_generator_fails_the_model():
    with pytest.raises(ModelError, match="readings is async"), Bench(Balance, clock="virtual") as bench:
        bench["balance"].connect().write(b"STREAM\n")


def test_a_computed_value_that_yields_is_refused():
    with pytest.raises(TypeError, match="weigh yields, but a computed value cannot take time"):
        Value.computed(float)(Balance.weigh)
