import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from ocsod.core.tables import escaped
from tests.support.command import ocsod
from tests.support.endpoint import Script
from tests.support.project import MUG, scenes

MARKUP = "</script><img src=x onerror=\"document.title='hit'\"> [a](http://x.invalid) {{ 7*7 }} **b**"


class Hostile(Script):
    def texts(self, call, count):
        return [f"{text} {MARKUP[:50]} {n}" for n, text in enumerate(super().texts(call, count))]

    def verify(self, call):
        verdicts = ["invalid" if text.endswith("1") else self.verdict(call, text) for text in call.listed]
        return {"judgements": [{"reasoning": MARKUP, "verdict": verdict} for verdict in verdicts]}


@pytest.fixture
def hostile(project):
    project.endpoint.script, project.endpoint.models = Hostile(), [MARKUP]
    project.tables["writer"]["name"] = project.tables["verifier"]["name"] = MARKUP
    project.add_lvis(scenes(5, [MUG, ("<b>dog</b>", (45, 30, 85, 70))]), license=f"CC | {MARKUP}")
    return project, project.build()


def test_the_report_shows_markup_as_text_loads_nothing_and_filters(hostile):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    project, summary = hostile
    project.workspace.report.unlink()
    assert ocsod("report", cwd=project.folder).stdout.strip() == str(project.workspace.report)
    private = Path(ocsod("report", "--private", cwd=project.folder).stdout.strip())

    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(project.workspace.report.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert page.title() == "Release report"
        assert MARKUP in page.text_content("#gallery")
        assert page.locator("figure").count() == summary.released
        page.goto(private.as_uri())
        assert page.locator("img").count() == page.locator("figure").count() == summary.count("pair")
        assert (
            page.locator("img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
        )

        page.select_option("[name=outcome]", "rejected")
        assert page.locator("figure:visible").count() == summary.count("pair", "rejected") == 10
        page.fill("[name=text]", "MUG")
        assert page.locator("figure:visible").count() == 5
        assert "Objects per photo (mean 2.00)" in page.text_content("#contents")
    assert str(project.folder) not in project.workspace.report.read_text()


def test_the_card_shows_markup_as_text(hostile):
    project, summary = hostile
    card = (project.workspace.release / "README.md").read_text().split("---\n", 2)[2]
    page = MarkdownIt("commonmark").enable("table").render(card)
    assert not [tag for tag in ("<img", "</script", "<strong", 'href="http://x') if tag in page]
    assert "<td>CC | &lt;/script&gt;" in page
    assert f"{summary.released} pairs on 5 photos" in page


@given(st.text("ab1_*`[]()<>&|\\~!#:/.\n -", min_size=1))
def test_escaped_text_renders_as_itself(text):
    (inline,) = MarkdownIt("commonmark").enable("strikethrough").parseInline(f"x {escaped(text)} x")
    assert {token.type for token in inline.children} == {"text"}
    assert "".join(token.content for token in inline.children) == f"x {' '.join(text.split())} x"
