"""The instruments' classes as users import and extend them."""

import subprocess
import sys
from typing import ClassVar

import pytest

import sims.instruments
from sims import Channels
from sims.devices import CLASSES
from sims.instruments import Auto, DcPsu, Dmm, ElectronicLoad, FunctionGenerator, OutputSwitch, Range, Smu
from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.cases import CASES
from sims.otdp.conformance.runner import run_case
from sims.otdp.conformance.subject import Subject
from tests.instruments.remote import Remote
from virtual_bus import Value, command

CLASS_NAMES = [path.partition(":")[2] for path in CLASSES.values()]
SIGNED_INTEGERS = ("dmm", "function-generator", "oscilloscope", "spectrum-analyser", "vna")
"""The models whose products put a sign before a positive whole number."""

EXTENSION = """
from sims.instruments import {base}
from virtual_bus import Value, command

class Mine({base}):
    identity = "Acme,X1,7,2.0"
    brightness = Value(5, minimum=0, maximum=9)
    commands = {{"ACME:BRIGhtness": brightness}}

    @command("ACME:DOUBle?")
    def double(self):
        return 2 * self.brightness
"""


def test_all_lists_the_twelve_classes_and_an_unknown_name_is_an_import_error():
    assert sorted(sims.instruments.__all__) == sorted([*CLASS_NAMES, "Auto", "OutputSwitch", "Range"])
    with pytest.raises(ImportError):
        from sims.instruments import Toaster  # noqa: F401


def test_importing_one_class_loads_neither_the_others_nor_numpy():
    program = "import sys; from sims.instruments import DcPsu; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "sims.instruments.dc_psu" in loaded
    assert not {"numpy", "sims.instruments.smu"}.intersection(loaded)


@pytest.mark.parametrize("name", CLASS_NAMES)
def test_the_first_line_of_a_docstring_says_which_product_the_class_follows(name):
    assert " follows " in getattr(sims.instruments, name).__doc__.splitlines()[0]


@pytest.mark.parametrize(("model", "base"), list(zip(CLASSES, CLASS_NAMES, strict=True)))
def test_a_subclass_in_a_file_adds_to_its_base_and_leaves_it_unchanged(start, closing, tmp_path, model, base):
    (tmp_path / "mine.py").write_text(EXTENSION.format(base=base))
    bench = start(devices={"mine": {"model": f"{tmp_path}/mine.py:Mine"}, "plain": {"model": model}})
    mine, plain = Remote(bench, "mine", closing), Remote(bench, "plain", closing)
    sign = "+" if model in SIGNED_INTEGERS else ""
    assert mine.ask("*IDN?;:ACME:BRIG 4;DOUB?") == f"Acme,X1,7,2.0;{sign}8"
    assert bench["mine"].get("brightness") == 4
    assert mine.ask("*RST;:ACME:BRIG?") == f"{sign}5"
    plain.tell("ACME:BRIG 4", -113)
    assert plain.ask("*IDN?").startswith(f"otdp-sim,{model},")


def test_a_subclass_given_as_a_class_measures_as_its_base_does(start, closing):
    class Meter(Dmm):
        identity = "Acme,X1,7,2.0"

        @command("MEASure:MILLivolts?")
        def millivolts(self):
            return 1000 * self.input

    meter = Remote(start(Meter, values={"meter": {"input": 1.5}}), "meter", closing)
    assert meter.ask("*IDN?") == "Acme,X1,7,2.0"
    assert meter.numbers("MEAS:MILL?;VOLT:DC? 5;:VOLT:RANG?;RANG:AUTO?", after_s=1) == [1500, 1.5, 10, 0]


def test_a_switch_is_known_by_its_kind_and_not_by_its_name(start, closing):
    class Load(ElectronicLoad):
        auxiliary = OutputSwitch()
        enabled_beeper = Value(False)
        commands: ClassVar = {"AUXiliary": auxiliary, "BEEPer": enabled_beeper}

    load = Remote(start(Load), "load", closing)
    load.device.inject("output_refused")
    load.tell("BEEP ON")
    load.tell("AUX ON", -221)
    assert load.ask("BEEP?;AUX?") == "1;0"


def test_an_auto_is_known_by_its_kind_and_not_by_its_name(start, closing):
    class Meter(Dmm):
        chooses_delay = Auto(Dmm.trigger_delay)
        nplc_auto = Value(True)
        commands: ClassVar = {"TRIGger:DELay:AUTO": chooses_delay}

    meter = Remote(start(Meter), "meter", closing)
    assert meter.ask("TRIG:DEL:AUTO?;:TRIG:DEL 1;DEL:AUTO?;:VOLT:NPLC 10") == "1;0"
    assert meter.device.get("nplc_auto") is True


def test_a_value_that_is_declared_again_keeps_its_auto_and_its_views(start, closing):
    class Source(Smu):
        source_delay = Value(0.0, unit="s", minimum=0, maximum=5)

    class Generator(FunctionGenerator):
        frequency = Value(1000.0, unit="Hz", minimum=1, maximum=1e6)

    bench = start(Source, Generator)
    assert Remote(bench, "source", closing).ask("SOUR:DEL 1;DEL:AUTO?") == "0"
    generator = Remote(bench, "generator", closing)
    generator.tell("PULS:PER 1e-7", -222)
    assert generator.numbers("PULS:PER 1e-5;:FREQ?") == [1e5]


def test_a_meter_with_other_ranges_rounds_up_to_them_and_autoranges_among_them(start, closing):
    class Meter(Dmm):
        voltage_range = Range((0.2, 2, 20), unit="V")

    meter = Remote(start(Meter, values={"meter": {"input": 1.5}}), "meter", closing)
    assert meter.numbers("READ?;:VOLT:RANG?", after_s=1) == [1.5, 2]
    assert meter.numbers("VOLT:RANG 5;RANG?;RANG:AUTO?") == [20, 0]


def test_a_supply_with_fewer_channels_still_protects_each(start, closing):
    class Dual(DcPsu):
        channel = Channels(1, 2, selected=DcPsu.selected)

    psu = Remote(start(Dual), "dual", closing)
    psu.tell("VOLT 5,(@3)", -222)
    psu.tell("VOLT:PROT 4,(@2);:VOLT 5,(@1,2);:OUTP ON,(@1,2)")
    psu.tell("OUTP ON,(@2)", 729)
    assert psu.ask("OUTP? (@1,2)") == "1,0"


@pytest.mark.parametrize("model", ["dc-psu", "electronic-load", "function-generator", "smu"])
def test_conform_finds_the_switch_of_each_source_that_has_an_output_action(model):
    result = run_case("live configuration", CASES["class: live configuration"], Baseline(Subject.load(model)))
    assert result.status == "passed", result.reason
