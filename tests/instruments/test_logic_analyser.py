"""The logic analyser. Each line's levels are written out here, a character for each 100 µs."""

import pytest

from tests.instruments.remote import Remote

# A start bit, the data with the least significant bit first, and a stop bit.
H, I = "0" + "00010010" + "1", "0" + "10010110" + "1"  # noqa: E741


@pytest.fixture
def logic(start, closing):
    return Remote(start("logic-analyser"), "logic", closing)


def capture(logic, *lines, rate=100_000):
    for channel, line in enumerate(lines, 1):
        levels = [3.3 * int(level) for level in line]
        logic.device.set(f"ch{channel}", {"signal": "table", "samples": levels, "interval_s": 1e-4})
    count = len(lines[0]) * rate // 10_000
    logic.tell(f"ROUT:SCAN (@1:{len(lines)});:SAMP:RATE {rate};COUN {count};:INIT", after_s=1)


def frames(logic, query):
    count, *fields = logic.ask(query).replace('"', "").split(",")
    assert len(fields) == 6 * int(count)
    return [tuple(fields[at + 2 : at + 6]) for at in range(0, len(fields), 6)]


def levels(logic, channel):
    return logic.visa.query_binary_values(f"FETC? {channel}", "s", container=bytes).decode()


def test_each_line_is_compared_with_its_own_threshold(logic):
    logic.tell("INP:THR 4,(@2)")
    capture(logic, "0110", "0110", rate=20_000)
    assert (levels(logic, 1), levels(logic, 2)) == ("00111100", "00000000")


def test_a_capture_starts_on_an_edge(logic):
    logic.tell("TRIG:SOUR EDGE;SLOP NEG;:SAMP:COUN:PRET 2")
    capture(logic, "1111101001", rate=10_000)
    assert levels(logic, 1) == "1101001111"


def test_uart_frames_have_their_times(logic):
    capture(logic, f"11{H}{I}11")
    expected = '2,0.0002,0.0012,"48",ok,-1,none,0.0012,0.0022,"69",ok,-1,none'
    assert logic.ask("DEC:UART? 1,10000") == expected


@pytest.mark.parametrize(
    ("line", "settings", "expected"),
    [
        ("1" + "0" + "1000001" + "0" + "11", "7,EVEN", [("41", "ok")]),
        ("1" + "0" + "1000001" + "0" + "11", "7,ODD", [("41", "parity")]),
        ("1" + "0" + "100000001" + "11", "9,NONE,1.5", [("0101", "ok")]),
        ("1" + "0" + "10000" + "10" + "1", "5,NONE,2", [("01", "framing")]),
        (f"1{H}{I[:6]}", "8", [("48", "ok"), ("", "truncated")]),
        (f"0011{H}1", "8", [("", "truncated"), ("48", "ok")]),
        ("1111", "8", []),
    ],
)
def test_uart(logic, line, settings, expected):
    capture(logic, line)
    assert [frame[:2] for frame in frames(logic, f"DEC:UART? 1,10000,{settings}")] == expected


def i2c(symbols):
    """SCL and SDA, for S (START), P (STOP) and bits, as in figure 9 of NXP's UM10204."""
    shapes = {"S": ("0110", "1100"), "P": ("0111", "0011"), "0": ("0110", "0000"), "1": ("0110", "1111")}
    scl, sda = ("".join(shapes[each][line] for each in symbols.replace(" ", "")) for line in (0, 1))
    return "1" + scl[1:], sda


@pytest.mark.parametrize(
    ("symbols", "expected"),
    [
        (
            "S 1001000 0 0 00000101 0 S 1001000 1 0 00011001 0 10000000 1 P",
            [("05", "ok", "72", "write"), ("1980", "ok", "72", "read")],
        ),
        ("S 1010000 1 1 P", [("", "nack", "80", "read")]),
        ("S 1010000 0 0 11111111 1 P", [("ff", "nack", "80", "write")]),
        ("S 1010000 0 0 00000001 0 101", [("01", "truncated", "80", "write")]),
        ("0110 P S 1010000 0 0 P", [("", "truncated", "-1", "none"), ("", "ok", "80", "write")]),
    ],
)
def test_i2c(logic, symbols, expected):
    capture(logic, *i2c(symbols))
    assert frames(logic, "DEC:I2C? 1,2") == expected


def spi(mosi, miso, cpol=0, cpha=0):
    """A bit is right only around the edge that samples it: the first with CPHA 0, and else the second."""
    idle, active = str(cpol), str(1 - cpol)
    clock = idle + (idle + active * 2 + idle) * len(mosi) + idle

    def data(bits):
        cells = ((bit * 2, str(1 - int(bit)) * 2) for bit in bits)
        return "0" + "".join(wrong + right if cpha else right + wrong for right, wrong in cells) + "0"

    return clock, "1" + "0000" * len(mosi) + "1", data(mosi), data(miso)


@pytest.mark.parametrize("cpha", [0, 1])
@pytest.mark.parametrize("cpol", [0, 1])
def test_spi(logic, cpol, cpha):
    capture(logic, *spi(f"{0x9F01:016b}", f"{0x00C2:016b}", cpol, cpha))
    for words, mosi, miso in (
        ("MSB,8", "9f01", "00c2"),
        ("LSB,8", "f980", "0043"),
        ("LSB,16", "80f9", "4300"),
    ):
        expected = [(mosi, "ok", "-1", "mosi"), (miso, "ok", "-1", "miso")]
        assert frames(logic, f"DEC:SPI? 1,2,3,4,{cpol},{cpha},{words}") == expected


@pytest.mark.parametrize(("part", "payload"), [(slice(-9), "a5"), (slice(9, None), "")])
def test_spi_that_the_capture_cuts_is_truncated(logic, part, payload):
    capture(logic, *(line[part] for line in spi(f"{0xA5FF:016b}", "0" * 16)))
    assert frames(logic, "DEC:SPI? 1,2,3,4")[0][:2] == (payload, "truncated")


def test_what_cannot_be_decoded_is_refused(logic):
    logic.tell("DEC:UART? 1,9600", -230)
    capture(logic, "1111", "1111")
    logic.tell("DEC:I2C? 1,1;I2C? 1,3;UART? 1,25001", -224, -224, -221)


@pytest.mark.parametrize(
    ("fault", "state", "expected"),
    [
        ("unknown_level", "COMPLETE;10000", "01XX01"),
        ("slow_clock", "COMPLETE;1000", "011111"),
        ("clock_drift", "COMPLETE;9900", "010101"),
        ("interrupted", "ABORTED;10000", "010"),
        ("truncated_transfer", "COMPLETE;10000", "010"),
        ("no_trigger", "ARMED;10000", None),
    ],
)
def test_faults(logic, fault, state, expected):
    logic.device.inject(fault)
    capture(logic, "010101", rate=10_000)
    assert logic.ask("ACQ:STAT?;SRAT?") == state
    if expected:
        assert levels(logic, 1) == expected


def test_faults_reach_the_decoders(logic):
    logic.device.inject("unknown_level")
    capture(logic, f"1{H}111{I}111{H}1")
    assert [each[:2] for each in frames(logic, "DEC:UART? 1,10000")] == [
        ("48", "ok"),
        ("", "unknown"),
        ("48", "ok"),
    ]
    logic.device.inject("decoder_error")
    logic.tell("DEC:UART? 1,10000", -300)
