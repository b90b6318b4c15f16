"""Fuzz targets for the readers of other tools' files. A file is refused with a message, or it works."""

import io
import struct
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import can
import xlsxwriter

from sims import Bench, BenchError, ModelError
from sims.files.sheet import SheetError
from sims.pipetting.dry_run import DryRun
from sims.pipetting.review import review
from sims.pipetting.worklist import read_worklist
from sims.recordings.formats.can_logs import CanLog
from sims.sources import file_loader
from tests.clients import ROOT, cli
from tests.recordings.formats.captures import test_vxi11 as rpc
from tests.recordings.formats.captures.packets import DEVICE, HOST, Tcp, pcap, pcapng, udp
from tests.sources.pyvisa_sim.test_format import RACK


@contextmanager
def saved(data, suffix):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"a{suffix}")).write_bytes(data)
        yield path


def _converted(source, suffix, *options):
    """What was read must pass `check` in the format that it is written in."""
    target = source.with_name(f"converted{suffix}")
    for command in ("convert", source, target, *options), ("check", target):
        result = cli(*command)
        assert result.exit_code == 0, result.output
    return list(file_loader(target).recording().events())


def can_logs(data):
    """Times start at zero and never go back, and no frame changes on its way through a recording."""
    with saved(data, ".log") as path:
        try:
            events = list(CanLog(path).recording().events())
        except BenchError:
            return
        times = [event.time for event in events]
        assert [0, *times[1:]] == sorted(times)
        converted = _converted(path, ".jsonl", "--channel", "all")
        assert [event.data for event in converted] == [event.data for event in events]


def captures(data):
    """Times never go back, and the recording of a capture has the same traffic."""
    with saved(data, ".pcap") as path:
        try:
            events = list(file_loader(path).recording().events())
        except BenchError:
            return
        assert (times := [event.time for event in events]) == sorted(times)
        traffic = [
            [(event.kind, event.data) for event in each if event.kind in ("in", "out")]
            for each in (events, _converted(path, ".jsonl"))
        ]
        assert traffic[0] == traffic[1]


def pyvisa_files(data):
    """What passes `check` starts. Where pyvisa-sim would raise, the device fails with the file's line."""
    document, _, queries = data.partition(b"\0")
    with saved(document, ".yaml") as path:
        try:
            file_loader(path).check(None)
        except BenchError:
            return
        with Bench(path, clock="virtual") as bench:
            for name in bench:
                bench[name].connect().write(queries)
            bench.status()
            while bench.engine.failures:
                failure = bench.engine.failures.pop()
                assert isinstance(failure, ModelError)
                assert f"{path.name}:" in str(failure), failure


def databases(data):
    """What loads plays, and takes its own frames back."""
    with saved(data, ".dbc") as path:
        try:
            (model,) = file_loader(path).specs()
        except BenchError:
            return
    with Bench(devices={"bus": {"model": model}}, clock="virtual") as bench:
        node = bench["bus"].connect()
        bench.advance(0.11)
        for frame in node.read()[:50]:
            assert frame.checked() == frame
            node.write(frame)
        bench.status()


def register_maps(data):
    """Every register of a map that loads can be read."""
    with saved(data, ".csv") as path:
        try:
            bench = Bench(
                devices={"a": {"model": "modbus", "options": {"registers": str(path)}}}, clock="virtual"
            )
        except BenchError:
            return
    with bench:
        client = bench["a"].connect()
        for register in bench.engine.runners["a"].device.register_map.registers:
            function = ["coil", "discrete", "holding", "input"].index(register.table) + 1
            client.write(struct.pack(">4xHBBHH", 6, 1, function, register.address, 1))
            assert client.read()[7] == function


@cache
def _deck():
    return review(ROOT / "examples/pipetting/manifest.json")[0]


def _dry_run(data, suffix):
    """A worklist is refused, or gives a run in which no transfer is done twice and time goes on."""
    with saved(data, suffix) as path, suppress(SheetError):
        run = DryRun(_deck(), read_worklist(path))
        assert len({id(step.transfer) for step in run.steps}) == len(run.steps) <= len(run.transfers)
        assert (times := [0, *(step.start_s for step in run.steps), run.duration_s]) == sorted(times)
        assert len(run.steps) == len(run.transfers) or run.findings


def worklists(data):
    _dry_run(data, ".csv")


def tecan_worklists(data):
    _dry_run(data, ".gwl")


@cache
def _workbook():
    with xlsxwriter.Workbook(file := io.BytesIO(), {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Source", "Destination", "Volume"])
        sheet.write_row(1, 0, ["buffer:A1", "plate:B2", 12.5])
        sheet.write_row(2, 0, ["buffer:A1", "plate:B3"])
        sheet.write_formula(2, 2, "=C2*2", None, 25)
    with ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


_SHEET = "xl/worksheets/sheet1.xml"


def workbooks(data):
    """The data is a sheet's XML, since hardly any change to an archive gets past its checksums."""
    with ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in (_workbook() | {_SHEET: data}).items():
            archive.writestr(name, content)
    _dry_run(file.getvalue(), ".xlsx")


def _plain_blf():
    """Without compression, so that a change reaches the objects."""
    with saved(b"", ".blf") as path:
        with can.BLFWriter(path, compression_level=0) as writer:
            for kind in {}, {"is_fd": True}, {"is_error_frame": True}:
                writer(can.Message(timestamp=1.7e9, arbitration_id=0x123, data=b"ab", **kind))
        return path.read_bytes()


_CALLS = *rpc.create(5), *rpc.write(5, b"*IDN?"), *rpc.read(5, b"a,b\n")

SEEDS = {
    can_logs: [
        *(
            path.read_bytes()
            for path in sorted((ROOT / "tests/recordings/formats/can_logs/cases").glob("[a-z]*"))
        ),
        *(
            (ROOT / f"tests/release/files/can.{suffix}").read_bytes()
            for suffix in ("asc", "csv", "log", "trc")
        ),
        _plain_blf(),
    ],
    captures: [
        pcap(Tcp().session(b"VOLT?\n", b"5\n")),
        pcapng(Tcp(device=rpc.DEVICE).session(*_CALLS)),
        pcapng(Tcp(("2001:db8::1", 50000), ("2001:db8::2", 5025)).session(b"a", b"b"), order=">"),
        pcap([bytes(12) + b"\x08\0" + udp(*ends, b"hello") for ends in ((HOST, DEVICE), (DEVICE, HOST))], 1),
    ],
    pyvisa_files: [
        RACK.partition("  TCPIP")[0].encode()
        + b"\0F 5.00\r\nF?\r\nS b\r\nM 3\r\nM?\r\nL1 2\r\nL1?\r\nP a,1 b\r\nx;ERR?;*ESR?\r\n",
        b'spec: "1.1"\ndevices:\n  a: &a\n    dialogues: [{q: "R?", r: "{RANDOM(0, 4.5, 2):.2f}"}]\n  b: *a\n'
        b"resources:\n  ASRL1::INSTR: {device: b}\n\0R?\n",
    ],
    databases: [(ROOT / "examples/vehicle.dbc").read_bytes()],
    register_maps: [
        b"name,table,address,type,scale,value,length,word_order\nv,input,0x10,float32,0.1,230.1,,little\n"
        b"r,coil,0,,,on,,\nt,holding,3,text,,abc,2,\n",
        b"Title\n\nName;Address;Type;Scale;Value\nreserved;40001;int16;0,5;-2\nb;30002;uint64;;7\n",
    ],
    worklists: [
        (ROOT / "examples/pipetting/worklist.csv").read_bytes(),
        "Title\n\nVolume (µL);Source;Destination;Channel\n12,5 µL;plate:a01;plate:B2;0\n".encode(),
    ],
    tecan_worklists: [
        b"C;note\r\nA;buffer;;;1;;50;;;1;\r\nD;plate;;;9;;30;;;1;\r\nD;plate;;;10;;20;;;1;\r\nW;\r\nB;\r\n",
        b"R;buffer;;;1;1;plate;;;17;20;25;;1;2;0;18\r\nF;\r\nS;1\r\n",
    ],
    workbooks: [_workbook()[_SHEET]],
}
