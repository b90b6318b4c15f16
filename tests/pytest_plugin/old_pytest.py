"""Run by `scripts/test -e old-pytest`, under versions of pytest and pluggy that the fixtures cannot use."""

import pytest


@pytest.mark.parametrize("name", ["sim_bench", "sim_case", "sim_driver", "sim_replay"])
def test_the_run_goes_on_and_a_fixture_says_why_it_fails(request, name):
    with pytest.raises(pytest.fail.Exception, match=r"need pytest 7 and pluggy 1\.2"):
        request.getfixturevalue(name)
