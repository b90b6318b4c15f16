"""A device under test that a Touchstone file describes, as a 50-ohm network analyser sees it."""

import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sims.files.reading import read_limited
from sims.instruments.network_formats import REFERENCE_OHMS, Complex
from virtual_bus.errors import BenchError, quote
from virtual_bus.extras import needs_extra
from virtual_bus.model.waveforms import Array

_LARGEST_FILE = 32 << 20
_MOST_PORTS = 256
_PORT_COUNT = re.compile(r"(?:\.[ghsyz](?=\d+p)|\[number of ports\]\s*)(\d+)", re.IGNORECASE)
"""The number of ports, in the ending of a file's name or in a keyword of version 2."""
_BAND_TOLERANCE = 1e-12
"""The share by which a sweep may exceed the file's band, to allow for rounding in a change of unit."""
_OPTION_LINE = re.compile(r"^[ \t]*#([^!\n]*)", re.MULTILINE)
_OPTION_WORDS = (("ghz", "mhz", "khz", "hz"), ("s", "y", "z", "g", "h"), ("ma", "db", "ri"))
"""The units, the kinds of parameter and the formats. The first of each is the default."""
_TRIANGLE = re.compile(r"^[ \t]*\[matrix format\]\s+(upper|lower)", re.MULTILINE | re.IGNORECASE)


class Network(NamedTuple):
    name: str
    hertz: Array
    s: Complex
    """The S-parameters in 50 ohms, by frequency, receiving port and driven port."""

    def check_band(self, hertz: Array) -> None:
        low, high = self.hertz[[0, -1]]
        if hertz.min() < low * (1 - _BAND_TOLERANCE) or hertz.max() > high * (1 + _BAND_TOLERANCE):
            raise BenchError(
                f"dut: the sweep from {hertz.min():.12g} to {hertz.max():.12g} Hz leaves the band of"
                f" {self.name}, which is {low:.12g} to {high:.12g} Hz; narrow the sweep, or use a wider file"
            )

    def parameter(self, name: str, hertz: Array) -> Complex:
        """An S-parameter, such as "S21", at frequencies within the band."""
        receiving, driven = int(name[1]) - 1, int(name[2]) - 1
        if max(receiving, driven) >= self.s.shape[1]:
            raise BenchError(f"dut: {name} needs port 2, but {self.name} gives only one port; measure S11")
        known = self.s[:, receiving, driven]
        # Magnitude and phase are interpolated separately. A straight line in the complex plane would cut
        # inside the circle that a cable's response follows, and so show a loss that the cable lacks.
        magnitude = np.interp(hertz, self.hertz, abs(known))
        phase = np.interp(hertz, self.hertz, np.unwrap(np.angle(known)))
        # If the phase turns by 90 degrees or more between two points, the response is taken to pass through a
        # null. There the straight line is used, because interpolating the magnitude would hide the null.
        is_null = np.append((known[1:] * known[:-1].conj()).real <= 0, False)
        before = np.maximum(np.searchsorted(self.hertz, hertz, "right") - 1, 0)
        return np.where(is_null[before], np.interp(hertz, self.hertz, known), magnitude * np.exp(1j * phase))


def read_network(path: Path, ports: object = None) -> Network:
    """Read a Touchstone file.

    `ports` lists the file's ports, counted from 1, to which the analyser's ports 1 and 2 are joined.
    """
    data = read_limited(path, _LARGEST_FILE, "a Touchstone file")
    # Only comments may hold anything but ASCII, so a byte that is replaced changes no number.
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace").read()
    try:
        with np.errstate(all="ignore"):
            hertz, s = _parse(text, path.name)
    except BenchError:
        raise
    except (ValueError, LookupError, TypeError, ArithmeticError, AttributeError) as error:
        raise BenchError(
            f"cannot read it as Touchstone ({quote(str(error).strip())}); check that every row is whole,"
            " and that the name's ending, such as .s2p, gives the number of ports"
        ) from None
    chosen = _chosen(ports, s.shape[1])
    return Network(path.name, hertz, s[:, chosen][:, :, chosen])


def _parse(text: str, name: str) -> tuple[Array, Complex]:
    with needs_extra("rf", "scikit-rf"):
        from skrf import network
        from skrf.io.touchstone import Touchstone

    if not (option_line := _OPTION_LINE.search(text)):
        raise BenchError('it has no option line, such as "# MHz S RI R 50", so it is not a Touchstone file')
    keywords = re.findall(r"^[ \t]*\[.*", text, re.MULTILINE)
    for declaration in Path(name).suffix, *keywords:
        if (ports := _PORT_COUNT.search(declaration)) and float(ports[1]) > _MOST_PORTS:
            raise BenchError(f"it may have at most {_MOST_PORTS} ports; export only those that you measure")
    unit, kind, number_format, ohms = _options(option_line[1])
    # The option line is rewritten in the order that scikit-rf needs. The new line always declares
    # S-parameters, so that scikit-rf leaves the numbers alone. Otherwise it would scale the Y, G and H
    # parameters of a version 1 file as if they were all impedances.
    text = f"{text[: option_line.start()]}# {unit} s {number_format} r {ohms}{text[option_line.end() :]}"
    if _TRIANGLE.search(
        text
    ):  # The order means nothing in a triangular matrix, yet scikit-rf loses half of one that says 21_12.
        text = text.replace("21_12", "12_21")
    stream = io.StringIO(text)
    stream.name = name
    # `skrf.Network(path)` must not be used: it first tries to unpickle the file, which can run code.
    file: Any = Touchstone(stream)
    _check(file)
    s = file.s
    if kind != "s":
        # Y, Z, G and H parameters are normalised to the reference in a version 1 file, but not in version 2.
        s = getattr(network, f"{kind}2s")(s, 1 if file.version == "1.0" else file.z0)
    if np.any(file.z0 != REFERENCE_OHMS):
        s = network.renormalize_s(s, file.z0, REFERENCE_OHMS, s_def_old=file.s_def or "power")
    return file.f, s


def _options(line: str) -> tuple[str, str, str, str]:
    """The unit, parameter, format and reference of an option line, which may give them in any order."""
    words = line.lower()
    ohms = "50"
    if reference := re.search(r"\br((?:\s+[-+.\d]\S*)+)", words):
        ohms, words = reference[1], words.replace(reference[0], " ")
    given = words.split()
    unit, kind, number_format = (next((w for w in given if w in known), known[0]) for known in _OPTION_WORDS)
    if others := [word for word in given if word not in (unit, kind, number_format)]:
        raise BenchError(f'the option line has {quote(others[0])}; write one such as "# MHz S RI R 50"')
    return unit, kind, number_format, ohms


def _check(file: Any) -> None:
    """Refuse the files that scikit-rf reads with no complaint, but that would give wrong readings."""
    if not len(file.f):
        raise BenchError("it has no data")
    if file.frequency_nb not in (None, len(file.f)):
        raise BenchError(f"it declares {file.frequency_nb} frequencies, but has {len(file.f)}")
    if file.s_flat.shape[1] not in (file.rank**2, file.rank * (file.rank + 1) // 2):
        raise BenchError(f"its rows are too short for {file.rank} ports")
    # In version 1, a frequency that falls starts the noise data, whose rows have five numbers.
    if np.any(np.diff(file.f) <= 0) or (file.noise is not None and file.noise.shape[1] != 5):
        raise BenchError("its frequencies must rise from each row to the next")
    if not (np.isfinite(file.f).all() and np.isfinite(file.s).all()):
        raise BenchError("it has a number that is not finite")
    if not np.all(file.z0.real > 0):
        raise BenchError("its reference impedance must be positive")
    if np.any(file.port_modes != "S"):
        raise BenchError("it has mixed-mode parameters; export single-ended ones")


def _chosen(ports: object, count: int) -> list[int]:
    """The indices of the ports that are measured."""
    if ports is None:
        if count > 2:
            raise BenchError(f"it has {count} ports; choose two with an option such as dut_ports = [1, 2]")
        return list(range(count))
    if (
        isinstance(ports, list | tuple)
        and all(type(port) is int and 1 <= port <= count for port in ports)
        and 1 <= len(ports) == len(set(ports)) <= 2
    ):
        return [port - 1 for port in ports]
    raise BenchError(f"dut_ports must list one or two of its ports 1 to {count}, but is {quote(ports)}")
