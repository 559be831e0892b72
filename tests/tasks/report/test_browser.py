"""`ocsod browse`, on one build with pairs of every outcome."""

import re
import signal
import subprocess

import httpx
import pytest

from ocsod.tasks.ledger import open_ledger
from ocsod.tasks.report.explanation import explanation
from ocsod.tasks.report.search import SearchIndex
from tests.support.command import OCSOD, ocsod
from tests.support.datasets import HEIGHT, WIDTH, write_masks
from tests.support.endpoint import Endpoint, Script
from tests.support.labelstudio import chromium
from tests.support.project import MUG, Project, scenes

MARKUP = "<img src=x onerror=\"document.title='hit'\">"


class Doubting(Script):
    """The reader sees a rival for each first text, and the verifier rejects those."""

    def texts(self, call, count):
        first, *rest = super().texts(call, count)
        return [f"{first.rstrip('.')} Straße 喝咖啡 doubtful", *rest]

    def reading(self, call, text):
        return super().reading(call, text) | {"rival": MARKUP if "doubtful" in text else ""}

    def verdict(self, call, text):
        return "invalid" if "doubtful" in text else super().verdict(call, text)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with Endpoint(Doubting()) as endpoint:
        project = Project(tmp_path_factory.mktemp("browse"), endpoint)
        project.tables["proof"]["min_valid_rate"] = 0
        objects = MUG, ("train", (45, 30, 85, 70)), ("pin", (0, 90, 2, 92))
        project.add_lvis(scenes(12, objects), quota=8).add("masks", write_masks(project.folder / "masks", 2))
        project.build()
        yield project


@pytest.fixture(scope="module")
def site(built):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": built.folder}
    with subprocess.Popen([OCSOD, "browse", "--port", "0"], **options) as server:
        try:
            yield re.search(r"http\S+/", server.stdout.readline())[0]
        finally:
            server.send_signal(signal.SIGINT)
        assert (set(server.stderr), server.wait()) == ({"Indexing the last build.\n"}, 0)


def test_each_field_finds_exactly_its_items(built):
    with open_ledger(built.workspace) as ledger:
        index, pairs = SearchIndex(ledger, {}), list(ledger.pairs())

        def found(kind="", **query):
            rows = index.search(query, kind, 0, 1000).outcomes
            return {next(ledger.outcomes("rowid = ?", row)).id for row in rows}

        one = next(pair for pair, _ in pairs if pair.target.name == "mug")
        name = f"{int(one.target.origin.image_id):012}.jpg"
        for query, matches in [
            ({"object": "TRAIN"}, lambda pair, _: pair.target.name == "train"),
            ({"text": "strasse 咖啡"}, lambda pair, _: "doubtful" in pair.text),
            ({"photo": name}, lambda pair, _: pair.photo == one.photo),
            ({"photo": one.id}, lambda pair, _: pair == one),
            ({"mode": "intent", "object": "mu"}, lambda p, _: (p.mode, p.target.name) == ("intent", "mug")),
            ({"source": "masks"}, lambda pair, _: pair.target.origin.source == "masks"),
            ({"split": one.split}, lambda pair, _: pair.split == one.split),
            ({"status": "verified"}, lambda _, status: status == "verified"),
            ({"reason": "invalid"}, lambda pair, _: pair.verdict == "invalid"),
        ]:
            assert found(**query) == {pair.id for pair, status in pairs if matches(pair, status)} != set()
        for query in {"text": "train"}, {"object": "rain"}, {"text": "%"}, {"reason": "' OR 1 --"}:
            assert found(**query) == set()
        assert found(reason="too_small") == {each.id for each in built.outcomes(reason="too_small")} != set()
        assert (len(found("photo")), len(found("not_taken"))) == (10, 4)


def test_a_user_finds_a_pair_reads_its_history_and_enlarges_it(built, site):
    wanted = next(each for each in built.outcomes("pair", reason="invalid") if each.label.startswith("train"))
    told = [line.strip() for line in explanation(built.workspace, wanted.id)]
    history = told[next(at for at, line in enumerate(told) if line.startswith(">")) + 1 :][:5]
    assert re.match(r"Blind reader: did not find the target. It marked the block at \[.*<img", history[3])

    with chromium() as browser:
        page = browser.new_page()
        page.goto(site)
        first = page.locator(".thumbnail").evaluate_all("links => links.map((link) => link.href)")
        page.click("[rel=next]")
        assert re.fullmatch(rf"25 to \d+ of {len(built.outcomes('pair'))}", page.inner_text("#pages span"))
        assert page.locator(".thumbnail").first.evaluate("link => link.href") not in first

        page.fill("[name=object]", "train")
        page.fill("[name=photo]", wanted.photo)
        with page.expect_navigation():
            page.select_option("[name=reason]", "invalid")
        assert page.inner_text("#counts [aria-current]") == "1 pair"
        with page.expect_response(f"{site}image?id={wanted.photo}") as photo:
            page.click(".thumbnail")
        assert photo.value.ok
        assert page.locator("#tiles figure").count() == len(built.outcomes("pair", photo=wanted.photo))
        assert f"full size of {WIDTH} \N{MULTIPLICATION SIGN} {HEIGHT}" in page.inner_text("body")
        assert "rejected at filter: too_small" in page.inner_text("body")
        card = page.locator(":target")
        assert [line for line in history if line not in card.inner_text()] == []
        assert page.title() != "hit"

        small = card.locator(".mask").bounding_box()
        card.locator(".zoom").click()
        assert page.locator("dialog .mask").bounding_box()["width"] > 1.5 * small["width"]
        page.uncheck("[name=marks]")
        assert page.locator("dialog .mask").is_hidden()


def test_bad_requests_are_refused_in_words(built, site):
    def status(path, **options):
        return httpx.get(site + path, trust_env=False, **options).status_code

    assert status("", headers={"Host": "example.invalid"}) == 403
    assert status("?text=" + "a+" * 400) == 400
    assert status("photo?id=nothing") == status("image?id=../ocsod.toml") == 404
    assert status("?start=99999999999999999999&kind=x") == status("?start=-1&text=%00%ff") == 200
    unused = built.outcomes(reason="over_quota")[0]
    assert status(f"photo?id={unused.photo}") == status("?kind=pseudo_label") == 200
    assert "Choose another --port" in ocsod("browse", "--port", httpx.URL(site).port, check=False).stderr


def test_a_new_build_shows_without_a_restart(built, site):
    built.build(limit=1)
    page = httpx.get(site, trust_env=False).text
    assert "The release was left as it was" in page
    assert ">2 photos</a>" in page
