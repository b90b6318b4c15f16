"""The twelve classes of instrument of OTDP §14, and the kinds of `Value` that their subclasses can use."""

from typing import TYPE_CHECKING

from otdp_host.lazy import lazy_names

if TYPE_CHECKING:
    from sims.instruments.daq import Daq
    from sims.instruments.dc_psu import DcPsu
    from sims.instruments.dmm import Dmm
    from sims.instruments.electronic_load import ElectronicLoad
    from sims.instruments.embedded_controller import EmbeddedController
    from sims.instruments.function_generator import FunctionGenerator
    from sims.instruments.logic_analyser import LogicAnalyser
    from sims.instruments.oscilloscope import Oscilloscope
    from sims.instruments.settings import Auto, OutputSwitch, Range
    from sims.instruments.smu import Smu
    from sims.instruments.spectrum_analyser import SpectrumAnalyser
    from sims.instruments.switch_matrix import SwitchMatrix
    from sims.instruments.vna import Vna

__all__ = [
    "Auto",
    "Daq",
    "DcPsu",
    "Dmm",
    "ElectronicLoad",
    "EmbeddedController",
    "FunctionGenerator",
    "LogicAnalyser",
    "Oscilloscope",
    "OutputSwitch",
    "Range",
    "Smu",
    "SpectrumAnalyser",
    "SwitchMatrix",
    "Vna",
]

# Loaded on first use, so that a bench imports only the instruments that it has.
_HOMES = {
    "Auto": "sims.instruments.settings",
    "Daq": "sims.instruments.daq",
    "DcPsu": "sims.instruments.dc_psu",
    "Dmm": "sims.instruments.dmm",
    "ElectronicLoad": "sims.instruments.electronic_load",
    "EmbeddedController": "sims.instruments.embedded_controller",
    "FunctionGenerator": "sims.instruments.function_generator",
    "LogicAnalyser": "sims.instruments.logic_analyser",
    "Oscilloscope": "sims.instruments.oscilloscope",
    "OutputSwitch": "sims.instruments.settings",
    "Range": "sims.instruments.settings",
    "Smu": "sims.instruments.smu",
    "SpectrumAnalyser": "sims.instruments.spectrum_analyser",
    "SwitchMatrix": "sims.instruments.switch_matrix",
    "Vna": "sims.instruments.vna",
}
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
