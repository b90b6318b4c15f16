"""`-p sims.pytest_plugin` loads the plugin, which is the package `pytest_otdp_sim`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def pytest_addoption(pluginmanager: "pytest.PytestPluginManager") -> None:
    """By its entry point if it can be, because pytest refuses one plugin under two names."""
    pluginmanager.load_setuptools_entrypoints("pytest11", "otdp_sim")
    if not pluginmanager.has_plugin("otdp_sim"):
        pluginmanager.import_plugin("pytest_otdp_sim")
