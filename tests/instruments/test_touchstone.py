"""The network analyser on a Touchstone file: a series RLC, followed by a resistor across the line."""

import pickle

import numpy as np
import pytest

from sims import Bench
from tests.instruments.remote import Remote
from virtual_bus.errors import BenchError, ModelError

pytest.importorskip("skrf")

HERTZ = np.linspace(1e6, 9e6, 401)
SHUNT = 120
UNITS = {"Hz": 1, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9}
FORMATS = {
    "RI": lambda x: (x.real, x.imag),
    "MA": lambda x: (abs(x), np.angle(x, deg=True)),
    "DB": lambda x: (20 * np.log10(abs(x)), np.angle(x, deg=True)),
}


def series(hertz):
    return 5 + 2j * np.pi * hertz * 10e-6 + 1 / (2j * np.pi * hertz * 100e-12)


def s_of(hertz, ohms=50):
    """S11, S21, S12 and S22, from the chain matrix."""
    a, b, c = 1 + series(hertz) / SHUNT, series(hertz) / ohms, ohms / SHUNT
    return np.array([a + b - c - 1, 2 + 0 * a, 2 + 0 * a, -a + b - c + 1]) / (a + b + c + 1)


def y_of(hertz):
    y = 1 / series(hertz)
    return np.array([y, -y, -y, y + 1 / SHUNT])


def rows(columns, unit="MHz", form="RI"):
    parts = [part for column in columns for part in FORMATS[form](column)]
    return "".join(" ".join(map(str, row)) + "\n" for row in np.transpose([HERTZ / UNITS[unit], *parts]))


def version_2(options, keywords, columns):
    head = f"[Version] 2.0\n# {options}\n[Number of Ports] 2\n[Number of Frequencies] 401\n{keywords}\n"
    return f"{head}[Network Data]\n{rows(columns)}[End]\n"


PLAIN = "# MHz S RI R 50\n" + rows(s_of(HERTZ))
ORDER = "[Two-Port Data Order] 21_12\n"
FILES = {
    "plain": PLAIN,
    "defaults": "#\n" + rows(s_of(HERTZ), "GHz", "MA"),
    "75 ohms, in any order": "# R 75 DB kHz\n" + rows(s_of(HERTZ, 75), "kHz", "DB"),
    "admittances": "# Hz Y RI R 75\n" + rows(y_of(HERTZ) * 75, "Hz"),
    "noise data": PLAIN + "2 1.5 0.3 40 0.2\n",
    "from Windows": "\ufeff! 10 µH\r\n" + PLAIN.replace("\n", "\r\n"),
    "version 2": version_2("MHz S RI R 50", ORDER + "[Reference] 25 25", s_of(HERTZ, 25)),
    "version 2 admittances": version_2("MHz Y RI R 50", ORDER, y_of(HERTZ)),
    "a triangle": version_2("MHz S RI R 50", ORDER + "[Matrix Format] Upper", s_of(HERTZ)[[0, 1, 3]]),
}


@pytest.fixture
def bench_file(tmp_path):
    def write(text, name="dut.s2p", options=""):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        path = tmp_path / "bench.toml"
        path.write_text(f'[devices.vna]\nmodel = "vna"\noptions.dut = "{name}"\n{options}')
        return path

    return write


def measure(vna, name, points=5):
    vna.tell(f"SENS:FREQ:STAR 1 MHZ;STOP 9 MHZ;:SENS:SWE:POIN {points};:CALC:PAR1:DEF {name}")
    return np.array(vna.numbers("CALC:DATA:SDAT?", after_s=1)).view(complex)


@pytest.mark.parametrize("form", FILES)
def test_each_form_of_file_gives_the_filters_response(start, closing, bench_file, form):
    vna = Remote(start(bench_file(FILES[form])), "vna", closing)
    for name, expected in zip(("S11", "S21", "S12", "S22"), s_of(np.linspace(1e6, 9e6, 5)), strict=True):
        assert measure(vna, name) == pytest.approx(expected, abs=1e-6)


def test_points_between_the_rows_are_interpolated(start, closing, bench_file):
    vna = Remote(start(bench_file(PLAIN)), "vna", closing)
    assert measure(vna, "S21", 98) == pytest.approx(s_of(np.linspace(1e6, 9e6, 98))[1], abs=1e-3)


def test_a_cable_keeps_its_magnitude_and_an_isolator_its_direction(start, closing, bench_file):
    cable = "# MHz S MA R 50\n1 0 0 1 0 0 0 0 0\n9 0 0 1 -80 0 0 0 0\n"
    vna = Remote(start(bench_file(cable)), "vna", closing)
    assert measure(vna, "S21") == pytest.approx(np.exp(-1j * np.radians([0, 20, 40, 60, 80])), abs=1e-6)
    assert not measure(vna, "S12").any()


THREE_PORTS = "# MHz S RI R 50\n" + "".join(
    f"{mhz} .11 0 .12 0 .13 0\n.21 0 .22 0 .23 0\n.31 0 .32 0 .33 0\n" for mhz in (1, 9)
)


def test_an_option_chooses_among_more_ports(start, closing, bench_file):
    vna = Remote(start(bench_file(THREE_PORTS, "dut.s3p", "options.dut_ports = [3, 1]")), "vna", closing)
    assert measure(vna, "S21") == pytest.approx([0.13] * 5)


@pytest.mark.parametrize(
    ("line", "message"),
    [("STOP 9.1 MHZ", "leaves the band of dut.s1p"), ("STOP 9 MHZ;:CALC:PAR1:DEF S21", "S21 needs port 2")],
)
def test_what_the_file_lacks_fails_by_name(bench_file, line, message):
    bench = Bench(bench_file("# MHz S RI R 50\n" + rows(s_of(HERTZ)[:1]), "dut.s1p"), clock="virtual")
    bench["vna"].connect().write(f"SENS:FREQ:STAR 1 MHZ;{line};:CALC:DATA:SDAT?\n".encode())
    with pytest.raises(ModelError, match=message), bench:
        bench.advance(1)


BAD_FILES = {
    "choose two": (THREE_PORTS, "dut.s3p"),
    "every row is whole": (PLAIN + "10 0.5 0.5\n", "dut.s2p"),
    "must rise": (PLAIN + rows(s_of(HERTZ)), "dut.s2p"),
    "too short": ("# MHz S RI R 50\n1 0.5 0\n", "dut.s2p"),
    "not finite": ("# MHz S RI R 50\n1 nan 0\n", "dut.s1p"),
    "no data": ("# MHz S RI R 50\n", "dut.s1p"),
    '"thz"': ("# THz S RI R 50\n1 0 0\n", "dut.s1p"),
    "declares 402": (FILES["version 2"].replace("] 401", "] 402"), "dut.ts"),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_stops_the_start(bench_file, message):
    with pytest.raises(BenchError, match=f"dut: dut.*{message}"):
        Bench(bench_file(*BAD_FILES[message]), clock="virtual")


def test_a_pickle_is_not_run(bench_file, tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    with pytest.raises(BenchError, match="Touchstone"):
        Bench(bench_file(pickle.dumps(Touch()) + b"\n# MHz S RI R 50\n"), clock="virtual")
    assert not (tmp_path / "ran").exists()
