"""An SMU's ranges, limits and other settings, with the commands that read and write them."""

from typing import ClassVar

from sims.instruments.base import Commands, terminal
from sims.instruments.loads import LoadedSource
from sims.instruments.sensing import Sensing
from sims.instruments.settings import Auto, OutputSwitch
from sims.instruments.source import OPEN_OHMS
from sims.instruments.sweep import MOST_AMPS, MOST_VOLTS, Sweeper
from virtual_bus import Option, Value


def _volts() -> Value[float]:
    """A range or a limit of voltage. It starts at 21 V, as on the Keithley 2400 that the SMU follows."""
    return Value(21.0, unit="V", minimum=-MOST_VOLTS, maximum=MOST_VOLTS)


def _amps() -> Value[float]:
    """A range or a limit of current. It starts at 105 uA, as on the Keithley 2400."""
    return Value(105e-6, unit="A", minimum=-MOST_AMPS, maximum=MOST_AMPS)


class SmuSettings(LoadedSource, Sweeper, Sensing):
    load_ohms = Value(1000.0, unit="Ohm", minimum=1e-6, maximum=OPEN_OHMS, measured=True)
    load_volts = terminal()
    load_amps = Option("")
    """The current that the load draws, as a formula of its voltage `v`."""
    enabled = OutputSwitch()
    auto_off = Value(False)
    """Whether the output is on only while an acquisition takes its readings."""
    remote_sense = Value(False)
    nplc = Value(1.0, minimum=0.01, maximum=10)
    """How long a reading integrates, as a number of power-line cycles."""
    line_frequency = Value(50, minimum=50, maximum=60, resolution=10)
    averaging = Value(False)
    average_count = Value(10, minimum=1, maximum=100)
    average_kind = Value("REPeat", choices=("REPeat", "MOVing"))

    source_voltage_range = _volts()
    source_voltage_range_auto = Auto(source_voltage_range)
    source_current_range = _amps()
    source_current_range_auto = Auto(source_current_range)
    voltage_range = _volts()
    voltage_range_auto = Auto(voltage_range)
    voltage_protection = _volts()
    current_range = _amps()
    current_range_auto = Auto(current_range)
    current_protection = _amps()
    resistance_range = Value(210e3, unit="Ohm", minimum=0, maximum=210e6)
    resistance_range_auto = Auto(resistance_range)

    source_delay_auto = Auto(Sweeper.source_delay)
    source_sweep_ranging = Value("BEST", choices=("BEST", "AUTO", "FIXed"))
    output_smode = Value("NORMal", choices=("HIMPedance", "NORMal", "ZERO", "GUARd"))
    route_terminals = Value("FRONt", choices=("FRONt", "REAR"))
    """Which pair of terminals is in use. The load is across both, so either gives the same levels."""
    offset_compensated = Value(False)

    # These settings are stored and read back, but have no effect.
    beeper = Value(True)
    display_digits = Value(6, minimum=4, maximum=7)
    auto_zero = Value(True)
    system_lfrequency_auto = Value(True)
    display_enable = Value(True)
    trigger_output = Value("NONE", choices=("SOURce", "DELay", "SENSe", "NONE"))
    arm_output = Value("NONE", choices=("TENTer", "TEXit", "NONE"))
    arm_iline = Value(1, minimum=1, maximum=4)
    trigger_iline = Value(1, minimum=1, maximum=4)
    arm_oline = Value(2, minimum=1, maximum=4)
    trigger_oline = Value(2, minimum=1, maximum=4)

    commands: ClassVar[Commands] = {
        "OUTPut[1][:STATe]": enabled,
        "SOURce[1]:CLEar:AUTO": auto_off,
        "SOURce[1]:VOLTage:RANGe": source_voltage_range,
        "SOURce[1]:VOLTage:RANGe:AUTO": source_voltage_range_auto,
        "[SENSe[1]]:VOLTage[:DC]:RANGe[:UPPer]": voltage_range,
        "[SENSe[1]]:VOLTage[:DC]:RANGe:AUTO": voltage_range_auto,
        "[SENSe[1]]:VOLTage[:DC]:PROTection[:LEVel]": voltage_protection,
        "[SENSe[1]]:VOLTage[:DC]:NPLCycles": nplc,
        "SOURce[1]:CURRent:RANGe": source_current_range,
        "SOURce[1]:CURRent:RANGe:AUTO": source_current_range_auto,
        "[SENSe[1]]:CURRent[:DC]:RANGe[:UPPer]": current_range,
        "[SENSe[1]]:CURRent[:DC]:RANGe:AUTO": current_range_auto,
        "[SENSe[1]]:CURRent[:DC]:PROTection[:LEVel]": current_protection,
        "[SENSe[1]]:CURRent[:DC]:NPLCycles": nplc,
        "[SENSe[1]]:RESistance:RANGe[:UPPer]": resistance_range,
        "[SENSe[1]]:RESistance:RANGe:AUTO": resistance_range_auto,
        "[SENSe[1]]:RESistance:NPLCycles": nplc,
        "[SENSe[1]]:AVERage[:STATe]": averaging,
        "[SENSe[1]]:AVERage:COUNt": average_count,
        "[SENSe[1]]:AVERage:TCONtrol": average_kind,
        "[SENSe[1]]:RESistance:OCOMpensated": offset_compensated,
        "SYSTem:BEEPer:STATe": beeper,
        "DISPlay:DIGits": display_digits,
        "SYSTem:RSENse": remote_sense,
        "SYSTem:LFRequency": line_frequency,
        "SYSTem:AZERo[:STATe]": auto_zero,
        "SYSTem:LFRequency:AUTO": system_lfrequency_auto,
        "SOURce[1]:DELay:AUTO": source_delay_auto,
        "SOURce[1]:SWEep:RANGing": source_sweep_ranging,
        "OUTPut[1]:SMODe": output_smode,
        "ROUTe:TERMinals": route_terminals,
        "DISPlay:ENABle": display_enable,
        "TRIGger:OUTPut": trigger_output,
        "ARM:OUTPut": arm_output,
        "ARM:ILINe": arm_iline,
        "TRIGger:ILINe": trigger_iline,
        "ARM:OLINe": arm_oline,
        "TRIGger:OLINe": trigger_oline,
    }
