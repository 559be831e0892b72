"""The public names, and the examples of docs/api.md.

The examples of one section run in order, in an empty folder. A section that needs files or variables has a
fixture here that is named after it: `for_score_masks` for "Score masks". The fixture writes into `tmp_path`,
and may return a dict of variables.
"""

import re
from pathlib import Path

import pytest

import ocsod
from tests.support.agent import Oracle, segmenter  # noqa: F401
from tests.support.datasets import photo, save
from tests.support.project import scenes
from tests.support.still_lifes import write_still_lifes

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text()
EXAMPLES = {
    section.partition("\n")[0]: blocks
    for section in re.split(r"^## ", PAGE, flags=re.MULTILINE)
    if (blocks := re.findall(r"^```python\n(.*?)^```", section, re.MULTILINE | re.DOTALL))
}


@pytest.fixture
def for_build(project):
    project.add_lvis(scenes(8))


@pytest.fixture
def for_read_a_release(tmp_path):
    write_still_lifes(tmp_path / "workspace")


@pytest.fixture
def for_predict_saliency(tmp_path):
    from tests.support.saliency import write_untrained_run

    write_untrained_run(tmp_path / "runs/first")
    save(photo(1), tmp_path / "photo.jpg")


@pytest.fixture
def for_ask_the_agent(tmp_path, endpoint, segmenter):  # noqa: F811
    endpoint.script, endpoint.models = Oracle({"": [[100, 100, 500, 500]]}), ["Qwen/Qwen3-VL-8B-Instruct"]
    save(photo(1), tmp_path / "photo.jpg")
    return {"URL": endpoint.url}


@pytest.mark.parametrize("section", EXAMPLES)
def test_the_examples_run(section, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fixture = f"for_{section.lower().replace(' ', '_')}"
    given = request.getfixturevalue(fixture) if fixture in globals() else None
    variables = {"__name__": "__main__", "ocsod": ocsod, **(given or {})}
    for block in EXAMPLES[section]:
        exec(compile(block, f"docs/api.md, {section}", "exec"), variables)


@pytest.mark.parametrize("name", ocsod.__all__)
def test_every_public_name_imports_and_is_documented(name):
    assert getattr(ocsod, name).__doc__
    assert re.search(rf"\b{name}\b", PAGE)
