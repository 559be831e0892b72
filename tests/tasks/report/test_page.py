import html
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy.ndimage import binary_erosion
from typer.testing import CliRunner

import ocsod
from ocsod.cli.main import app
from ocsod.core.tables import escaped
from ocsod.schemas.geometry import Mask
from ocsod.tasks.report import gallery
from ocsod.tasks.report.pictures import overlay
from tests.support.datasets import write_masks
from tests.support.endpoint import FindsNothing
from tests.support.labelstudio import chromium
from tests.support.project import MUG, scenes

PHONE, LAPTOP = {"width": 390, "height": 800}, {"width": 1366, "height": 800}
MARKUP = "</script><img src=x onerror=\"document.title='hit'\"> [a](http://x.invalid) {{ 7*7 }} **b**"


def at(project):
    return "--workspace", str(project.workspace.root)


class Hostile(FindsNothing):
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


def test_the_report_shows_markup_as_text_loads_nothing_filters_and_enlarges(hostile):
    project, summary = hostile
    private = Path(CliRunner().invoke(app, ["report", "--private", *at(project)]).output.strip())

    with chromium() as browser:
        page, requests = browser.new_page(viewport=PHONE), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(project.workspace.report.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert page.title() == "Release report"
        assert f"with ocsod {ocsod.__version__}. Writer: {MARKUP}." in page.text_content("#about")
        assert MARKUP in page.text_content("#gallery")
        assert page.locator("#tiles figure").count() == summary.released
        assert sorted(page.locator("#opening b").all_inner_texts()[:2]) == ["<b>dog</b>", "mug"]
        assert "Targets per photo (mean 2.00)" in page.text_content("#contents")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

        page.goto(private.as_uri())
        shown = page.locator("#tiles figure:visible")
        assert shown.count() == summary.count("pair")
        page.select_option("[name=status]", "rejected")
        assert shown.count() == summary.count("pair", "rejected") == 10
        for words, count in ("MUG", 5), ("train", 0):
            page.fill("[name=words]", words)
            assert shown.count() == count
        page.fill("[name=words]", "mug 000000000003.jpg")
        assert "lvis 3 " in "".join(shown.all_inner_texts())

        page.set_viewport_size(LAPTOP)
        small = shown.first.locator(".mask").bounding_box()
        shown.first.locator(".zoom").click()
        assert page.locator("dialog .mask").bounding_box()["width"] > 2 * small["width"]
        page.keyboard.press("Escape")
        assert page.locator("dialog").is_hidden()
    assert str(project.folder) not in project.workspace.report.read_text()


def words_of(report):
    page = re.sub(r"(?s)<(script|style)>.*?</\1>|<[^>]*>", " ", report.read_text())
    return " ".join(html.unescape(page).split())


def test_the_numbers_say_what_they_count_and_the_photos_outlive_their_sources(project, monkeypatch):
    monkeypatch.setattr(gallery, "MAX_PAIRS", 12)
    project.add_lvis(scenes(30)).add("masks", write_masks(project.folder / "masks", 6))
    summary = project.build(limit=5)
    report = project.workspace.report
    words, before = words_of(report), report.read_text()
    assert "Funnel 10 photos " in words
    assert "The sources list 26 more photos beyond their quota or limit" in words
    assert f"It offers {summary.queued} pairs: {summary.queued} that a model has already decided" in words
    assert f"has 12 of the {summary.released} released pairs and 5 of the 5 pseudo-labels" in words
    assert "The rest are left out" in words

    for source in "lvis", "masks":
        shutil.rmtree(project.folder / source)
    report.unlink()
    assert CliRunner().invoke(app, ["report", *at(project)]).output.strip() == str(report)
    assert report.read_text() == before
    assert before.count("<use ") == before.count("<figure class")


def test_a_report_of_pseudo_labels_alone_has_pictures_and_no_empty_section(project):
    project.add("masks", write_masks(project.folder / "masks", 4)).build(pseudo_labels_only=True)
    page = project.workspace.report.read_text()
    assert re.findall(r'<section id="(\w+)"', page) == ["funnel", "gallery"]
    assert page.count("data:image/jpeg") == 4
    assert not re.search("No pair|Writer|true masks", page)


@given(st.lists(st.tuples(*[st.integers(0, 30)] * 4), max_size=5))
def test_an_outline_is_the_edge_of_its_mask(boxes):
    mask = Mask.from_boxes(boxes, 24, 20)
    edge = np.zeros((20, 24), np.uint8)
    for loop in overlay(mask, 100).outline.split("z")[:-1]:
        moves = re.findall(r"([Mlhv])(-?\d+)(?:\.5)? ?(-?\d+)?", loop)
        steps = [(0, int(x)) if kind == "v" else (int(x), int(y or 0)) for kind, x, y in moves]
        cv2.polylines(edge, [np.cumsum(steps, axis=0)], isClosed=True, color=1)
    assert (edge == (mask.bitmap() > binary_erosion(mask.bitmap()))).all()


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
