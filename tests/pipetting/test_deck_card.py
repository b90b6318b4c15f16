"""The robot's card on the live page."""

from contextlib import closing as closed

from selenium.webdriver.support.ui import WebDriverWait

from sims.control.server import ControlServer
from tests.clients import PATIENCE
from tests.control.browser import chromium
from tests.pipetting.decks import MANIFEST
from tests.pipetting.test_robot_http import LEFT, Client


def test_the_card_draws_the_deck_and_follows_the_robot(start, closing):
    bench = start(MANIFEST)
    client, browser = closing(closed(Client(bench))), closing(chromium(closing(ControlServer(bench)).url))

    def texts(selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return browser.execute_script(script, f"[data-device=robot] {selector}")

    def until(condition):
        WebDriverWait(browser, PATIENCE, 0.02).until(lambda _: condition())

    until(lambda: len(texts(".tip")) == 24)
    assert texts(".deck text") == ["1 · plate", "2 · buffer", "4 · tips"]
    client.load_tips()
    client.command("pickUpTip", **LEFT, labwareId="r", wellName="0.0")
    client.command("moveToCoordinates", **LEFT, coordinates={"x": 14.38, "y": 74.24, "z": 4})
    client.command("aspirateInPlace", **LEFT, volume=50, flowRate=10)
    client.command("dropTipInPlace", pipetteId="<img src=x>")
    until(lambda: any("<img src=x>" in line for line in texts(".deck li")))
    assert texts(".deck li")[0] == "left p300_single_gen2: 50 µL in the tip from tips:A1"
    assert (len(texts(".tip")), texts(".liquid")[0]) == (23, "plate:A1: 250 µL\n250 µL of plate:A1")
    assert texts(".verdict") == ["Failed: 1 error"]
    assert texts(".wells td")[:3] == ["plate:A1", "250 µL", "250 µL of plate:A1"]
    bench["robot"].inject("clog")
    client.command("aspirateInPlace", **LEFT, volume=20, flowRate=10)
    until(lambda: texts(".verdict") == ["Failed: 2 errors"])
    assert texts("li.error")[-1] == "error clog: overpressure: the tip from tips:A1 is clogged"
    assert texts(".failing") == ["plate:A1: 250 µL\n250 µL of plate:A1"]
    assert (texts(".value .name"), texts("img"), browser.get_log("browser")) == (["duration_s"], [], [])
