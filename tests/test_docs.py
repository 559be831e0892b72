import re
import shlex
from pathlib import Path
from textwrap import dedent

import pytest
from typer.main import get_command

from ocsod.cli.main import app
from ocsod.core.configuration import load_config
from tests.support.reference import PAGE, reference

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def blocks(page, language):
    return map(
        dedent, re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)
    )


def test_the_config_reference_is_current():
    assert PAGE.read_text() == reference(), "run: python -m tests.support.reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_example_of_a_config_is_valid(tmp_path):
    examples = [block for page in PAGES for block in blocks(page, "toml")]
    assert examples
    for example in examples:
        (tmp_path / "ocsod.toml").write_text(example)
        load_config(tmp_path / "ocsod.toml", {})


def test_every_example_of_a_command_has_its_flags():
    script = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    lines = re.findall(r"(?:^|&& )ocsod ([^&|\n]*)", script, re.MULTILINE)
    assert lines
    root = get_command(app)
    for line in lines:
        command, words = root, shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {
            flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)
        }
        assert {word for word in words if word.startswith("--")} <= known, line
