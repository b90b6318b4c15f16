"""The PyVISA backend `@otdp`. PyVISA finds it by this package's name."""

from virtual_bus.extras import needs_extra

with needs_extra("visa", "PyVISA and PyVISA-py"):
    from pyvisa_otdp.library import OtdpLibrary

WRAPPER_CLASS = OtdpLibrary
