"""The live page's drawing of the bench, its verdict, its search and its saving, in a real browser."""

import pkgutil
import tomllib

import pytest
from selenium.webdriver import Keys

from sims.devices import CLASSES
from tests.clients import ROOT, Socket, ask


def wires(page):
    return sorted(
        page.run("return [...document.querySelectorAll('#wiring title')].map((t) => t.textContent)")
    )


def focused(page):
    return page.run("const at = document.activeElement; return [at.closest('.device')?.ariaLabel, at.name]")


@pytest.mark.parametrize("model", CLASSES)
def test_an_instruments_main_values_exist(model):
    spec = pkgutil.resolve_name(CLASSES[model]).device_spec()
    assert set(spec.main_values) <= set(spec.values)
    assert spec.main_values or len(spec.values) < 16


def test_the_drawing_follows_the_wiring_and_leads_to_the_values(start, visit):
    others = {
        "cell": {"model": "plant", "values": {"ohms": 50}},
        "smu": {"model": "smu", "options": {"load_amps": "v / cell.ohms"}},
    }
    bench = start(ROOT / "examples/bode.toml", devices=others)
    page = visit(bench)
    from_the_file = ["generator.output feeds scope.ch1", "generator.output feeds scope.ch2"]
    assert wires(page) == ["cell.ohms feeds smu.load_amps", *from_the_file]
    assert page.texts(".box.plant b") == ["cell"]
    assert "frequency" in page.texts("[data-device=generator] .name")
    page.find("#wiring [title^='scope.ch2, fed by generator.output']").click()
    assert focused(page) == ["scope", "ch2"]
    page.find("#wiring [title='cell.ohms']").send_keys(Keys.ENTER)
    assert focused(page) == ["cell", "ohms"]
    bench["scope"].set("ch1", None)
    bench["cell"].set("ohms", {"signal": "follow", "source": "smu.source_voltage", "offset": 50})
    loop = ["cell.ohms feeds smu.load_amps", from_the_file[1], "smu.source_voltage feeds cell.ohms"]
    page.becomes(lambda: wires(page), loop)


def test_the_search_goes_to_a_value_which_can_then_be_typed(start, visit):
    bench = start(devices={"my_psu": {"model": "dc-psu"}, "psu": {"model": "dc-psu"}})
    page = visit(bench)
    assert {"output3", "ovp_tripped1", "ocp_tripped3"} <= set(page.texts("[data-device=psu] .name"))
    page.press("/", "psu.voltage1", Keys.ENTER, "4.5", Keys.ENTER)
    page.becomes(lambda: bench["psu"].get("voltage1"), 4.5)
    assert bench["my_psu"].get("voltage1") == 0
    page.type("#search", "my_psu ocp_delay2", Keys.ENTER)
    assert focused(page) == ["my_psu", "ocp_delay2"]


def test_the_verdict_so_far_is_the_one_that_the_end_would_give(start, visit, closing):
    bench = start("dc-psu", faults={"psu": [{"kind": "drop", "on": "never"}]})
    page, client = visit(bench), closing(Socket(bench["psu"].endpoint))
    page.shows("#verdict", "nothing against the run · 1 remark")
    ask(client, "VOLT 999;*OPC?")
    bench["psu"].inject("delay", ms=0, on="SYST:ERR?")
    page.shows("#verdict", "would fail, on 2 findings")
    unread, unfired = page.texts("#verdict .fails")
    assert "VOLT 999" in unread
    assert "-222" in unread
    assert "delay" in unfired
    ask(client, "SYST:ERR?")
    page.shows("#verdict", "nothing against the run")
    bench.check(finished=True)


def test_saving_gives_a_bench_file_and_says_what_a_recording_lacks(bench, page, tmp_path):
    downloads = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    bench.reset()
    bench["psu"].set("voltage_setpoint", 3.3)
    page.find("#save").send_keys(Keys.ENTER)
    text = page.until(lambda: (file := tmp_path / "bench.toml").exists() and file.read_text())
    assert tomllib.loads(text)["devices"]["psu"]["values"] == {"voltage_setpoint": 3.3}
    assert page.texts("#saved") == []
    page.find("#traffic [name=save]").click()
    page.shows("#saved", "Saved bench.jsonl. The recording names no models, because there has been a reset.")


def test_twelve_instruments_and_200_moving_signals_can_be_worked(start, visit, tmp_path):
    lines = ['VERSION ""', "BU_: A"]
    for message in range(25):
        lines.append(f"BO_ {256 + message} M{message}: 8 A")
        lines += [f' SG_ S{message}_{byte} : {8 * byte}|8@1+ (1,0) [0|255] "" A' for byte in range(8)]
    (tmp_path / "car.dbc").write_text("\n".join(lines))
    bench = start(tmp_path / "car.dbc", devices={model: {"model": model} for model in CLASSES})
    names = list(bench.status()["devices"]["car"]["values"])
    for name in names:
        bench["car"].set(name, {"signal": "ramp", "start": 0, "stop": 200, "duration_s": 2})
    page = visit(bench)
    assert (len(names), len(page.texts(".device")), len(page.texts("[data-device=car] .name"))) == (
        200,
        13,
        8,
    )
    bench.advance(1)
    page.press("/", f"car.{names[-1]}", Keys.ENTER)
    assert focused(page) == ["car", names[-1]]
    page.holds(f"[name='{names[-1]}']", "100")
