"""The cases of caps.py that are files. large_inputs.py says what a case is."""

import zipfile
from itertools import count
from pathlib import Path

from sims import Bench
from sims.sources import file_loader

MIB = 1 << 20


def _fill(name, size, piece, head="", tail=""):
    """Write a file of just under `size` bytes, with as many numbered pieces as fit."""
    with Path(name).open("w") as file:
        left = size - file.write(head) - len(tail)
        for text in map(piece, count()):
            if (left := left - len(text)) < 0:
                break
            file.write(text)
        file.write(tail)
    return name


def _start(source, **settings):
    yield
    with Bench(devices={"a": {"model": source, **settings}}, clock="virtual") as bench:
        bench.advance(0.01)


_VARIABLE = "DataType=0x0007\nAccessType=rw\nDefaultValue=0\n"


def eds_bytes(size):
    def section(number):
        return f"[{0x2000 + number % 0xE000:04X}]\nParameterName={number:090}\n{_VARIABLE}"

    yield from _start(_fill("a.eds", size, section))


def _array(number):
    return f"[{0x2000 + number:04X}]\nObjectType=8\nCompactSubObj=254\n"


def dcf_entries(entries):
    arrays = "".join(_array(number) + _VARIABLE for number in range(entries // 255))
    Path("a.dcf").write_text(f"[DeviceComissioning]\nNodeID=5\n{arrays}")
    yield from _start("a.dcf")


def eds_keys(size):
    """All members of a compact array share the keys of its section."""
    yield from _start(_fill("a.eds", size, lambda number: f"k{number}=\n", _array(0) + _VARIABLE))


def eds_bad_entries(entries):
    arrays = "".join(_array(number) for number in range(entries // 255))
    Path("a.eds").write_text(f"[1000]\n{_VARIABLE}{arrays}")
    yield from _start("a.eds")


def eds_long_name(size):
    """All members of a compact array begin with its name."""
    Path("a.eds").write_text(f"{_array(0)}{_VARIABLE}ParameterName={'x' * size}\n")
    yield from _start("a.eds")


def kcd_bytes(size):
    signals = "".join(f'<Signal name="S{n}" offset="{8 * n}" length="8"><Value/></Signal>' for n in range(8))

    def message(number):
        return (
            f'<Message id="{number:#x}" format="extended" name="M{number}" length="8">{signals}</Message>\n'
        )

    head = '<NetworkDefinition xmlns="http://kayak.2codeornot2code.org/1.0"><Document/><Bus name="a">'
    yield from _start(_fill("a.kcd", size, message, head, "</Bus></NetworkDefinition>"))


def sym_bytes(size):
    signals = "".join(f"Var=Signal{n} unsigned {8 * n},8 /u:V /f:0.5\n" for n in range(8))

    def message(number):
        return f"[M{number}]\nID={number:08X}h\nType=Extended\nLen=8\n{signals}\n"

    yield from _start(_fill("a.sym", size, message, 'FormatVersion=6.0 // x\nTitle="a"\n\n{SEND}\n\n'))


def _arxml(size, frames, length=8):
    """A cluster with `frames` frames of one signal each, in a file that unused signals fill to `size`."""
    triggerings = "".join(
        f"<CAN-FRAME-TRIGGERING><SHORT-NAME>T{n}</SHORT-NAME><FRAME-REF DEST='CAN-FRAME'>/P/F{n}</FRAME-REF>"
        f"<CAN-ADDRESSING-MODE>EXTENDED</CAN-ADDRESSING-MODE><IDENTIFIER>{n}</IDENTIFIER></CAN-FRAME-TRIGGERING>"
        for n in range(frames)
    )
    contents = "".join(
        f"<CAN-FRAME><SHORT-NAME>F{n}</SHORT-NAME><FRAME-LENGTH>8</FRAME-LENGTH><PDU-TO-FRAME-MAPPINGS>"
        f"<PDU-TO-FRAME-MAPPING><PDU-REF DEST='I-SIGNAL-I-PDU'>/P/U{n}</PDU-REF></PDU-TO-FRAME-MAPPING>"
        f"</PDU-TO-FRAME-MAPPINGS></CAN-FRAME><I-SIGNAL-I-PDU><SHORT-NAME>U{n}</SHORT-NAME><LENGTH>8</LENGTH>"
        "<I-SIGNAL-TO-PDU-MAPPINGS><I-SIGNAL-TO-I-PDU-MAPPING><SHORT-NAME>M</SHORT-NAME>"
        f"<I-SIGNAL-REF DEST='I-SIGNAL'>/P/S{n}</I-SIGNAL-REF><START-POSITION>0</START-POSITION>"
        "</I-SIGNAL-TO-I-PDU-MAPPING></I-SIGNAL-TO-PDU-MAPPINGS></I-SIGNAL-I-PDU>"
        for n in range(frames)
    )
    head = (
        '<AUTOSAR xmlns="http://autosar.org/schema/r4.0"><AR-PACKAGES><AR-PACKAGE><SHORT-NAME>P</SHORT-NAME>'
        "<ELEMENTS><CAN-CLUSTER><SHORT-NAME>a</SHORT-NAME><CAN-CLUSTER-VARIANTS><CAN-CLUSTER-CONDITIONAL>"
        f"<PHYSICAL-CHANNELS><CAN-PHYSICAL-CHANNEL><SHORT-NAME>C</SHORT-NAME><FRAME-TRIGGERINGS>{triggerings}"
        "</FRAME-TRIGGERINGS></CAN-PHYSICAL-CHANNEL></PHYSICAL-CHANNELS></CAN-CLUSTER-CONDITIONAL>"
        f"</CAN-CLUSTER-VARIANTS></CAN-CLUSTER>{contents}"
    )

    def signal(number):
        return f"\n<I-SIGNAL>\n  <SHORT-NAME>S{number}</SHORT-NAME>\n  <LENGTH>{length}</LENGTH>\n</I-SIGNAL>"

    return _fill("a.arxml", size, signal, head, "</ELEMENTS></AR-PACKAGE></AR-PACKAGES></AUTOSAR>")


def arxml_bytes(size):
    yield from _start(_arxml(size, size // 10_000))


def arxml_signal_bits(bits):
    yield from _start(_arxml(5000, 1, bits))


def touchstone_bytes(size):
    row = " 0.123456 -12.3456" * 4
    _fill("a.s2p", size, lambda number: f"{number + 1}{row}\n", "# kHz S MA R 75\n")
    yield from _start("vna", options={"dut": "a.s2p"})


def touchstone_ports(ports):
    """Past the limit, the file only claims its ports."""
    name = f"a.s{ports}p"
    Path(name).write_text("# MHz S RI R 75\n1" + " 0.001 0\n" * (ports**2 if ports < 2000 else 1))
    yield from _start("vna", options={"dut": name, "dut_ports": [1, 2]})


def _check_fmu(variables="", resources=(), filler=""):
    """Read an FMU as `otdp-sim check` does, which does not load its binary."""
    import fmpy

    description = (
        '<fmiModelDescription fmiVersion="3.0" modelName="a" instantiationToken="a">'
        f'<CoSimulation modelIdentifier="a"/><ModelVariables>{variables}</ModelVariables>{filler}'
        "<ModelStructure/></fmiModelDescription>"
    )
    with zipfile.ZipFile("a.fmu", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("modelDescription.xml", description)
        archive.writestr(f"binaries/{fmpy.platform_tuple}/a{fmpy.sharedLibraryExtension}", "")
        for number, content in enumerate(resources):
            archive.writestr(f"resources/{number}", content)
    del description
    yield
    file_loader(Path("a.fmu")).specs()


def fmu_variables(number):
    variables = (f'<Float64 name="v{n}" valueReference="{n}"/>' for n in range(number))
    yield from _check_fmu("".join(variables))


def fmu_array(length):
    """The array has no elements, since its second dimension is 0."""
    dimensions = f'<Dimension start="{length}"/><Dimension start="0"/>'
    yield from _check_fmu(f'<Float64 name="v" valueReference="0">{dimensions}</Float64>')


def fmu_elements(number):
    yield from _check_fmu(filler="<a/>" * number)


def fmu_files(number):
    yield from _check_fmu(resources=[b""] * (number - 2))


def fmu_bytes(size):
    yield from _check_fmu(resources=[bytes(MIB)] * (size // MIB - 1))


def modbus_rows(rows):
    tables = "coil", "discrete", "input", "holding"
    lines = (f"r{row},{tables[row % 4]},{row // 4}\n" for row in range(rows - 1))
    Path("a.csv").write_text("name,table,address\n" + "".join(lines))
    yield from _start("modbus", options={"registers": "a.csv", "numbering": "zero"})


def modbus_ranges(registers):
    """Each row stands for 100 registers."""
    lines = (f"r{row},holding,{row * 100}~{row * 100 + 99}\n" for row in range(registers // 100))
    Path("a.csv").write_text("name,table,address\n" + "".join(lines))
    yield from _start("modbus", options={"registers": "a.csv", "numbering": "zero"})


def can_log_seconds(seconds):
    """A log of up to 100,000 frames, which is replayed for 100 s."""
    frames = min(seconds // 100, 100_000)
    lines = (f"({number * seconds / frames:.6f}) can0 123#{number:016X}\n" for number in range(frames))
    Path("a.log").write_text("".join(lines))
    yield
    with Bench("a.log", clock="virtual") as bench:
        bench[next(iter(bench))].connect()
        bench.advance(100)


def can_log_channels(channels):
    Path("a.log").write_text("".join(f"(1.0) can{number} 123#00\n" for number in range(channels)))
    yield
    with Bench("a.log", clock="virtual"):
        pass


def can_log_line(length):
    Path("a.log").write_text(f"(1.0) can0 123#00\n(2.0) can0{' ' * (length - 20)}123#00\n")
    yield
    with Bench("a.log", clock="virtual"):
        pass


SIZES = {
    eds_bytes: (8 * MIB, 80 * MIB),
    dcf_entries: (65_536, 14_000_000),
    eds_keys: (100_000, 8 * MIB),
    eds_bad_entries: (65_000, 14_000_000),
    eds_long_name: (100_000, 8_000_000),
    kcd_bytes: (8 * MIB, 80 * MIB),
    sym_bytes: (8 * MIB, 80 * MIB),
    arxml_bytes: (64 * MIB, 200 * MIB),
    arxml_signal_bits: (8 * MIB, 10**11),
    touchstone_bytes: (32 * MIB, 100 * MIB),
    touchstone_ports: (256, 100_000_000),
    fmu_variables: (100_000, 1_000_000),
    fmu_array: (100_000, 10**10),
    fmu_elements: (1_999_000, 16_000_000),
    fmu_files: (100_000, 300_000),
    fmu_bytes: (2048 * MIB, 2500 * MIB),
    modbus_rows: (250_000, 1_500_000),
    modbus_ranges: (65_500, 20_000_000),
    can_log_seconds: (10_000_000, 10**12),
    can_log_channels: (256, 1_000_000),
    can_log_line: (1 << 16, 200 * MIB),
}
"""For each case, the largest size that is allowed, and one far past it."""
