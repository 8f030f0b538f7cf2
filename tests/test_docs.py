"""Runs the manual's `sh` and `python` blocks. A `console` block needs a server or data that tests lack."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from replay.cli.main import parse
from replay.logs.generator import generate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.fixture(scope="module")
def small_log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    generate(folder, days=3, rows_per_day=4000, seed=2, ctr=0.03)
    return folder


@pytest.fixture
def as_a_reader(small_log, tmp_path):
    shutil.copytree(small_log, tmp_path / "logs")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=280
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr

    return run


@pytest.mark.parametrize("page", pages_with("sh|python"))
def test_examples_work_as_shown(page, as_a_reader, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")))
    as_a_reader("bash", "-exc", "".join(blocks(page, "sh")) + "python example.py")


@pytest.mark.parametrize("page", pages_with("console"))
def test_commands_that_cannot_run_here_have_real_flags(page):
    for line in "".join(blocks(page, "console")).replace("\\\n", " ").splitlines():
        if command := re.match(r"\$ (?:\w+=\S+ )*bidlab ([^#|>&]*)", line):
            parse(shlex.split(command[1]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
