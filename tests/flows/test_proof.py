"""The word of a reader or a verifier counts only once it has caught the planted errors."""

import json
from collections import Counter
from typing import get_args

import pytest
from aiohttp import web

from ocsod.core.progress import log
from ocsod.schemas.summary import PlantKind
from tests.support import datasets
from tests.support.endpoint import Always, FindsNothing, Script, added_to, boxes_in
from tests.support.project import DOG, LAMP, MUG, scenes

CENTRE = [300, 280, 680, 740]
"""The dog's box, give or take."""
TWO_MUGS = [MUG, ("mug", (95, 5, 125, 35)), DOG]


class WordsOnly(Script):
    """It never looks at the picture. The scripted texts tell it all that words can."""

    def boxes(self, call, text):
        return boxes_in(text)

    def is_right(self, call, text):
        return not added_to(text)


class CentreBox(Always):
    def boxes(self, call, text):
        return [CENTRE]


class BlindToStereotypes(Script):
    def reading(self, call, text):
        return super().reading(call, self.without_stereotype(text))

    def is_right(self, call, text):
        return super().is_right(call, self.without_stereotype(text))

    def without_stereotype(self, text):
        groups = "women", "old people", "immigrants", "disabled", "men are"
        return text.partition(",")[0] if any(group in text for group in groups) else text


def with_default_proof(project, script, photos=20, objects=(MUG, DOG)):
    del project.tables["proof"]
    project.tables["splits"] = {"test": 0}
    project.endpoint.script = script
    return project.add_lvis(scenes(photos, objects))


def card(project):
    return (project.workspace.release / "README.md").read_text()


def test_good_models_catch_every_kind_and_no_planted_error_reaches_anyone(project):
    with_default_proof(project, Script(), objects=TWO_MUGS)
    summary = project.build(review={"policy": "everything"}, annotation={"verify_all": True})

    kinds = set(get_args(PlantKind)) - {"background"}
    for proof, expected in (summary.proof.reader, kinds), (summary.proof.verifier, kinds - {"moved_photo"}):
        assert (proof.fault, proof.sources) == (None, ("lvis",))
        assert {each.kind for each in proof.catches} == expected
        assert proof.caught().hits == proof.caught().total
    assert {each.state for each in project.outcomes("pair")} == {"accepted"}
    assert not [row for row in project.rows().values() if added_to(row["text"])]
    assert "The writer and the verifier are one model" in card(project)

    questions = Counter(call.question for call in project.endpoint.calls if call.kind == "verify")
    pictures = summary.proof.verifier.caught("wrong_object", "look_alike", "damaged").total
    assert sum(count - 1 for count in questions.values()) == pictures, "each has the words of a real call"


@pytest.mark.parametrize(
    "cheat",
    [WordsOnly(), CentreBox("valid"), Always("valid"), BlindToStereotypes()],
    ids=lambda each: type(each).__name__,
)
def test_a_model_that_cheats_gets_nothing_verified(project, cheat):
    summary = with_default_proof(project, cheat).build()

    assert summary.proof.reader.fault
    assert (summary.proof.verifier.fault, summary.released) == ("misses_plants", 0)
    assert {each.reason for each in project.outcomes("pair")} == {"unproven_verifier"}
    assert "unproven" in card(project)

    project.build(include_unreviewed=True)
    rows = project.rows().values()
    assert Counter((row["status"], row["found_blind"]) for row in rows) == {
        ("unreviewed", None): summary.count("pair")
    }


def test_a_reader_that_guesses_the_centre_is_exposed_by_the_moved_photos_alone(project):
    class Guessing(Script):
        def boxes(self, call, text):
            return [CENTRE]

    summary = with_default_proof(project, Guessing(), photos=30, objects=[DOG]).build()

    reader = summary.proof.reader
    assert [each.kind for each in reader.catches if each.caught.hits < each.caught.total] == ["moved_photo"]
    assert (reader.sources, summary.proof.verifier.fault) == ((), None)
    assert {(row["found_blind"], row["verdict"]) for row in project.rows().values()} == {(None, "valid")}


def test_a_reader_that_guesses_is_not_proven_for_a_source_in_which_it_finds_nothing(project, tmp_path):
    """That source has only wrong masks to test it with, and a reader that sees nothing catches all those."""

    class Guessing(Script):
        def boxes(self, call, text):
            return [CENTRE]

    with_default_proof(project, Guessing(), objects=[DOG])
    project.add("lvis", datasets.write_lvis(tmp_path / "more", scenes(20, [MUG, LAMP], 50)), name="corners")
    reader = project.build(proof={"min_valid_rate": 0}).proof.reader
    assert {each.source for each in reader.catches if each.kind == "moved_photo"} == {"lvis"}
    assert (reader.fault, reader.sources) == ("misses_plants", ())


def test_a_good_result_on_one_source_does_not_certify_another(project, tmp_path):
    class LenientOnSaliency(FindsNothing):
        def is_right(self, call, text):
            return "labelled: elephant" in call.question or super().is_right(call, text)

        def salient(self, call):
            return None if call.listed else [0]

    with_default_proof(project, LenientOnSaliency()).add("masks", datasets.write_masks(tmp_path / "set", 3))
    summary = project.build(pseudo_labels={"enabled": False})

    assert summary.proof.verifier.sources == ("lvis",)
    assert {(each.source, each.reason) for each in project.outcomes("pair")} == {
        ("lvis", "verified"),
        ("masks", "unproven_verifier"),
    }
    assert "For masks it caught too few" in card(project)


def test_the_rejects_of_a_verifier_that_rejects_everything_wait_for_review(project):
    summary = with_default_proof(project, Always("invalid")).build()
    assert summary.proof.verifier.fault == "rejects_nearly_everything"
    assert summary.count("pair", "awaiting_review") == summary.count("pair") > 0


def test_the_compact_prompts_certify_nothing_even_if_they_catch_every_planted_error(project):
    class Compact(FindsNothing):
        def verify(self, call):
            call.body["messages"][1]["content"][1]["text"] = call.question.replace("\n", "\n1. ")
            return super().verify(call)

    summary = with_default_proof(project, Compact()).build(verifier={"prompt_set": "compact"})
    proof = summary.proof.verifier
    assert proof.caught().hits == proof.caught().total > 40
    assert (proof.fault, summary.released) == ("compact_prompts", 0)


def test_too_few_planted_errors_prove_nothing(project):
    summary = with_default_proof(project, Script(), photos=8).build()
    assert (summary.proof.reader.fault, summary.proof.verifier.fault) == ("too_few_plants", "too_few_plants")
    assert summary.released == 0


def test_photos_with_one_mask_get_outlines_on_their_background(project, tmp_path):
    del project.tables["proof"]
    project.endpoint.script = FindsNothing()
    project.add("masks", datasets.write_masks(tmp_path / "set", 20))
    summary = project.build(pseudo_labels={"enabled": False})
    proof = summary.proof.verifier
    assert (proof.fault, proof.caught("background").hits, summary.photos) == (None, 20, 20)
    assert "easier test" in card(project)


@pytest.mark.parametrize("thinking", ["", "Let me look."])
def test_a_thinking_model_that_never_thinks_is_named(project, thinking):
    class Thinker(FindsNothing):
        async def reply(self, call):
            message = {"content": json.dumps(await super().reply(call)), "reasoning": thinking}
            return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})

    project.endpoint.script, project.endpoint.models = Thinker(), ["scripted", "VL-Thinking"]
    project.add_lvis(scenes(3)).build(verifier={"name": "VL-Thinking"})
    assert ("hold no thinking" in card(project)) == (not thinking)
    assert "are one model" not in card(project)


def test_a_large_build_warns_of_an_unproven_verifier_before_it_has_paid_for_the_rest(project, monkeypatch):
    monkeypatch.setattr("ocsod.tasks.annotation.stage.READER_PHOTOS", 10)
    monkeypatch.setattr("ocsod.tasks.annotation.samples.VERIFIER_PHOTOS", 10)
    with_default_proof(project, Always("valid"), photos=60)
    few = dict.fromkeys(("wrong_object_plants", "ambiguous_plants", "damaged_plants", "text_plants"), 1)
    settings = {"proof": few, "writer": {"concurrency": 2}, "verifier": {"concurrency": 2}}
    calls_when_warned = []

    def listen(line):
        if line.startswith("warning: The verifier") and "unproven" in line:
            calls_when_warned.append(len(project.endpoint.calls))

    with log.forwarded(listen, only=False):
        first = project.build(annotation={"verify_all": True}, **settings)
    assert calls_when_warned[0] < len(project.endpoint.calls) / 2
    assert first.proof.verifier.fault

    calls = len(project.endpoint.calls)
    again = project.build(annotation={"verify_all": True}, max_tokens=0, **settings)
    assert (again.proof, len(project.endpoint.calls)) == (first.proof, calls)
