import re
import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import ocsod
from ocsod.cli.main import app


def commands(command, *words):
    yield words
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, *words, name)


@pytest.mark.parametrize("words", list(commands(get_command(app))), ids=" ".join)
def test_help_shows_no_python_type_and_no_doubled_bracket(words):
    result = CliRunner().invoke(app, [*words, "-h"])
    assert (result.exit_code, result.output[:6]) == (0, "Usage:")
    assert not re.search(r"\[\[|[{}]|<(list|path|str|int|float)", result.output)
    assert not re.search(r"[a-z,]\.\.\.$", result.output, re.MULTILINE), "A command's summary is cut off."


def test_the_usage_line_marks_optional_and_repeated_arguments():
    assert " build [OPTIONS] [CONFIG]\n" in CliRunner().invoke(app, "build -h").output
    assert " masks [OPTIONS] PREDICTIONS... TRUTH\n" in CliRunner().invoke(app, "evaluate masks -h").output


def test_version():
    assert CliRunner().invoke(app, "--version").output == f"ocsod {ocsod.__version__}\n"


def test_help_imports_none_of_the_heavy_libraries():
    code = "import sys, ocsod.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "typer" in loaded.split()
    assert not {"numpy", "pydantic", "prefect", "datasets", "torch", "aiohttp"} & set(loaded.split())
