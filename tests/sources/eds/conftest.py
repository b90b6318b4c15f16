import pytest

from tests.sources.eds.master import HEATER, Master


@pytest.fixture
def switch_on(start):
    def switch_on(model=HEATER, values=(), others=(), **options):
        table = {"model": str(model), "link": "memory:", "options": options, "values": dict(values)}
        return Master(start(devices={"node": table, **dict(others)}, clock="virtual"))

    return switch_on


@pytest.fixture
def master(switch_on):
    """The master of the example heater, as node 5."""
    return switch_on(node_id=5)
