"""The report's table of transfers names the wells of every row, and leaves out no failure."""

import re
from contextlib import closing as closed

from tests.clients import cli
from tests.pipetting.decks import MANIFEST
from tests.pipetting.test_robot_http import LEFT, Client


def transfers(report):
    """Each row's number, source, destination and result."""
    table = report.read_text(encoding="utf-8").partition('<table class="steps">')[2]
    rows = [re.findall(r"<td>(.*?)</td>", line) for line in table.splitlines()]
    return [(cells[0], cells[2], cells[3], cells[-1]) for cells in rows if cells]


def dry_run(tmp_path, rows, *options):
    (worklist := tmp_path / "w.csv").write_text("\n".join(["source,destination,volume_uL", *rows]))
    cli("pipette", MANIFEST, worklist, "--report", tmp_path / "r.html", *options)
    return transfers(tmp_path / "r.html")


def test_rows_that_were_not_done_name_the_wells_of_the_deck(tmp_path):
    rows = dry_run(
        tmp_path, ["A1,b01,9000", "A1,B2,20", "A1,Z99,20"], "--source=buffer", "--destination=plate"
    )
    assert rows == [
        ("2", "buffer:A1", "plate:B1", "failed"),
        ("3", "buffer:A1", "plate:B2", "not done"),
        ("4", "buffer:A1", "Z99", "not done"),
    ]


def test_a_failing_row_past_the_limit_is_listed(tmp_path):
    rows = dry_run(tmp_path, ["buffer:A1,plate:B1,0"] * 2005 + ["buffer:A1,plate:B2,9000"])
    assert (len(rows), rows[-1]) == (2001, ("2007", "buffer:A1", "plate:B2", "failed"))


def test_a_clogged_stroke_is_a_failed_transfer(start, tmp_path):
    bench = start(MANIFEST, options={"robot": {"report": str(tmp_path / "r.html")}})
    with closed(Client(bench)) as client:
        client.load_tips()
        client.command("pickUpTip", **LEFT, labwareId="r", wellName="0.0")
        client.command("moveToCoordinates", **LEFT, coordinates={"x": 14.38, "y": 74.24, "z": 4})
        client.command("aspirateInPlace", **LEFT, volume=50, flowRate=10)
        client.command("moveToCoordinates", **LEFT, coordinates={"x": 14.38, "y": 65.24, "z": 4})
        client.command("dispenseInPlace", **LEFT, volume=25, flowRate=10)
        bench["robot"].inject("clog")
        client.command("dispenseInPlace", **LEFT, volume=25, flowRate=10)
        client.ask("POST", f"{client.run}/cancel")
    assert transfers(tmp_path / "r.html") == [
        ("1", "plate:A1", "plate:B1", "done"),
        ("2", "plate:A1", "plate:B1", "failed"),
    ]
