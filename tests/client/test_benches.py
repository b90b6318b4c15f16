"""A test's child processes see that test's benches, and never those of a later test."""

import os

import pytest

from sims.client.benches import VARIABLE, Notice, inherited_devices
from virtual_bus.errors import BenchError


def test_a_child_that_outlives_its_test_does_not_get_the_next_tests_bench(tmp_path, monkeypatch):
    with (tmp_path / "notice").open("ab") as file:
        notice = Notice(tmp_path / "notice", file)
        with notice.showing({"a": {}}):
            inherited = os.environ[VARIABLE]
            with notice.showing({"b": {}}):
                assert inherited_devices() == [("a", {}), ("b", {})]
            assert inherited_devices() == [("a", {})]
        assert inherited_devices() is None
        with notice.showing({"c": {}}), monkeypatch.context() as child:
            assert inherited_devices() == [("c", {})]
            child.setenv(VARIABLE, inherited)
            with pytest.raises(BenchError, match="has ended"):
                inherited_devices()
