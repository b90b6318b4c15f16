"""Runs the examples in the README and docs/, each page from top to bottom in a folder of its own.

A block whose first line is `# NAME.EXT` is saved as that file. A stepped reference bench runs beside them.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sims import Bench
from sims.control.server import ControlServer
from tests.clients import PATIENCE, need

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"^```(python|toml|yaml|sh|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=5 * PATIENCE)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def run_block(language, block):
    if named := re.match(r"# ([\w-]+\.\w+)\n", block):
        Path(named[1]).write_text(block)
    elif language == "python":
        Path("test_example.py").write_text(block)
        run(sys.executable, *(["-m", "pytest"] if "def test_" in block else []), "test_example.py")
    elif language == "sh":
        run("bash", "-ec", block)
    elif language == "console":
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
            pattern = ".*".join(map(re.escape, re.split("\N{HORIZONTAL ELLIPSIS}|\\.{3}", shown.rstrip())))
            printed = run("bash", "-ec", command)
            assert re.fullmatch(pattern, printed.rstrip(), re.DOTALL), printed
    if language == "toml" and "[devices." in block:
        Path("example.toml").write_text(block)
        Bench("example.toml", clock="virtual").close()


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if BLOCK.search(page.read_text())])
def test_the_examples_run_as_written(name, bench, closing, tmp_path, monkeypatch):
    text = PAGES[name].read_text()
    for program in ("curl", "socat"):
        if f"{program} -" in text:
            need(program)
    for folder in ("examples", "vectors"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("OTDP_SIM_CONTROL", closing(ControlServer(bench)).url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for language, block in BLOCK.findall(text):
        run_block(language, block)


@pytest.mark.parametrize("name", PAGES)
def test_every_link_leads_somewhere(name):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[name].read_text()):
        path = PAGES[name].parent / (target or name)
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
