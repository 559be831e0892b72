"""The whole way: build, review in Chromium, build again, and load the release."""

import json
import shlex
import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from tests.support import datasets
from tests.support.command import ocsod
from tests.support.endpoint import FindsNothing
from tests.support.labelstudio import Browsing, chromium, eventually, made_pair, own_review, result, texts

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs `chromium` on PATH")

SIZE, BOX = (1601, 1201), (401, 301, 1003, 803)
"""The photo is larger than the screen's picture, and at no round scale to it."""
MARKUP = "<b>bold</b> <img src=x onerror=alert(1)> $photo"
COVERED = """toast => {
    const own = toast.getBoundingClientRect();
    const under = box =>
        box.left < own.right && own.left < box.right && box.top < own.bottom && own.top < box.bottom;
    return [...document.querySelectorAll("a, button, input, textarea, svg, canvas")]
        .filter(each => !toast.contains(each) && each.checkVisibility())
        .filter(each => under(each.getBoundingClientRect()))
        .map(each => each.outerHTML);
}"""


class Marked(FindsNothing):
    def salient(self, call):
        return None

    def texts(self, call, count):
        return [text.replace(".", f" {MARKUP}.") for text in super().texts(call, count)]


def test_two_people_who_enter_by_the_printed_links_do_twice_the_work(project, tmp_path):
    for seed in range(3):
        on_its_side = datasets.photo(seed, [BOX], SIZE).transpose(Image.Transpose.ROTATE_90)
        datasets.save(on_its_side, tmp_path / "photos" / "images" / f"{seed}.jpg", orientation=6)
        datasets.save(datasets.bitmap(BOX, size=SIZE), tmp_path / "photos" / "masks" / f"{seed}.png")
    project.endpoint.script = Marked()
    project.tables |= {"pseudo_labels": {"enabled": False}, "review": {"second_opinion": 0}}
    project.tables["proof"] = {"min_plants": 50}
    assert project.add("masks", tmp_path / "photos").build().released == 0
    project.endpoint.take()

    def due_screens():
        return json.loads(ocsod("status", "--json", "--workspace", project.workspace.root).stdout)[
            "due_screens"
        ]

    assert due_screens() == 3
    with own_review(project.workspace) as run, chromium() as browser:
        owner = Browsing(browser, run.printed["Review"], run.printed["Login"], run.printed["Password"])
        owner.wait_for()
        guest = Browsing(browser, run.printed["Invite"], "guest@example.org")
        guest.wait_for()
        first, second = owner.texts, guest.texts
        assert not set(first) & set(second)
        assert MARKUP in first[0]
        assert owner.page.locator(".side b, .side img").count() == 0
        photo, frame = (
            owner.page.locator(part).bounding_box() for part in (".photo img", ".konvajs-content")
        )
        assert photo == pytest.approx(frame, abs=2), "the photo is cropped"

        # A reload keeps the rewrite and the strokes, together with the verdict.
        guest.paint((0.1, 0.85), (0.4, 0.85))
        guest.press("u")
        guest.paint((0.35, 0.45), (0.5, 0.45))
        with guest.page.expect_request(
            lambda sent: "drafts" in sent.url and '"good"' in (sent.post_data or "")
        ) as draft:
            guest.rewrite(0, "I want 1 quiet moment.")
            guest.press("y")
        assert draft.value.response().ok
        guest.page.reload()
        guest.wait_for("I want 1 quiet moment.")

        # Go back to a rejected text, rewrite it, and take the rejection back.
        owner.submit("2", "7", "y")
        owner.page.get_by_text("Screens left: about 1.").wait_for()
        third = owner.texts
        owner.page.get_by_label("Previous task").click()
        owner.wait_for(first[0])
        owner.rewrite(0, "Where can I sit down?")
        owner.submit("2")
        guest.submit()
        eventually(lambda: due_screens() == 1)
        assert owner.dialogs == guest.dialogs == []
        assert all("/heidi-tips" in address for address in owner.refused + guest.refused)

    (tmp_path / "elsewhere").mkdir()
    ocsod(*shlex.split(run.last_words.removeprefix("Build:"))[1:], cwd=tmp_path / "elsewhere")
    assert project.endpoint.take() == []
    rows = {row["text"]: row for row in project.dataset()}
    assert rows.keys() == {"Where can I sit down?", *first[2:], "I want 1 quiet moment", *second[1:]}
    assert not rows.keys() & third
    assert {row["status"] for row in rows.values()} == {"curated"}

    original = datasets.bitmap(BOX, size=SIZE)
    assert np.array_equal(np.asarray(rows["Where can I sit down?"]["mask"]) > 0, original)
    mask = np.asarray(rows[second[1]]["mask"]) > 0
    assert mask[1020, 170:630].all()
    assert not mask[540, 570:790].any()
    strokes = datasets.bitmap((120, 980, 680, 1060), (520, 500, 840, 580), size=SIZE)
    assert np.array_equal(mask[~strokes], original[~strokes])


def test_a_full_screen_fits_the_window_and_a_mask_dispute_is_settled(desk, tmp_path, team):
    words = (
        "I have just come in from the rain with my two children, and we want something warm before we go on"
    )
    small = (60, 40, 68, 48)
    pairs = [
        replace(made_pair(tmp_path, 0, f"{words} to stop {n}", box=small), verdict="valid") for n in range(4)
    ]
    desk.ask_twice()
    desk.send([*pairs, other := made_pair(tmp_path, 1)])
    team[1].answer(team[1].tasks(desk.project)[0], add=(68, 40, 76, 48))
    desk.send()

    with chromium() as browser:
        person = Browsing(browser, f"{desk.config.url}/projects/{desk.project}/data", team[0].email)
        page = person.page
        page.get_by_text("Label All Tasks").click()
        person.wait_for(pairs[0].text)
        assert person.texts == texts(pairs)
        assert page.locator(".close-up img").evaluate("image => image.decode().then(() => image.width)") > 150
        bar = page.locator(".lsf-bottombar").bounding_box()
        review, photo = page.locator(".review").bounding_box(), page.locator(".photo img").bounding_box()
        assert review["y"] + review["height"] <= bar["y"]
        assert photo["width"] > 700

        person.paint((0.4, 0.46), (0.48, 0.46))
        person.submit("y")
        person.wait_for("I want drink 1")
        assert page.locator("[class*=toast-viewport] li").first.evaluate(COVERED) == []
        desk.send()
        assert desk.mask(pairs[0])[1] == "disputed"

        # A rewrite also counts if the mouse goes straight from its box to the button.
        person.press("y")
        page.locator(".side textarea:visible").fill("I want tea")
        page.get_by_text("Submit", exact=True).click()
        page.get_by_text("Take the green repair").wait_for()
        person.wait_for()
        assert page.get_by_text("Take the orange repair").is_visible()
        person.submit("y")
    desk.pull()
    mask, state = desk.mask(pairs[0])
    assert (state, mask.box) == ("accepted", (60, 40, 76, 48))
    assert desk.text(other).rewrites == ("I want tea",)


def test_a_colleagues_answer_that_is_changed_from_the_table_stays_the_colleagues(desk, pairs, team):
    desk.send(pairs[:1])
    task = team[1].next_task(desk.project)
    given = task["predictions"][0]["result"] + result(None)
    team[1].call("POST", f"/api/tasks/{task['id']}/annotations/", {"result": given})
    desk.pull()
    with chromium() as browser:
        person = Browsing(browser, f"{desk.config.url}/projects/{desk.project}/data", team[0].email)
        page = person.page
        page.locator(".lsf-table-row img[src*=upload]").first.click()
        person.wait_for(pairs[0].text)
        person.rewrite(0, "I want tea")
        person.submit()
    desk.pull()
    decision = desk.text(pairs[0])
    assert (decision.reviewers, decision.rewrites) == ((team[1].email, team[0].email), ("I want tea",))
