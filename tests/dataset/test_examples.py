import asyncio
import json
from collections import Counter
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocsod.agent.masking import AgentPhoto
from ocsod.agent.method import find
from ocsod.core.images.files import PackedFile, read_photo
from ocsod.core.images.masks import read_mask
from ocsod.dataset import answers, examples, perturb_boxes
from ocsod.dataset.reading import Release, samples
from ocsod.schemas.agent import MAX_OBJECTS, Found, Prediction, Reflection, as_written, in_pixels
from ocsod.schemas.geometry import Box, Mask
from ocsod.schemas.modes import instruction_for
from ocsod.segment.boxes import filled
from tests.support.still_lifes import SIZE, builder_with, still_life, write_still_lifes

ROW = {
    "referring": "the mug",
    "object_name": "mug",
    "reasoning": "It holds tea.",
    "text_origin": "writer",
    "mask_origin": "source",
    "source_annotation_ids": [],
}
HALVES, FAR = [Box(10, 10, 30, 50), Box(34, 12, 50, 48)], Box(80, 60, 95, 90)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, pairs = write_still_lifes(tmp_path_factory.mktemp("still-lifes"))
    return list(samples(list(Release(folder).rows(split="train")))), {pair.id: pair for pair in pairs}


@pytest.fixture
def drawn(monkeypatch):
    """The boxes and the mask of each reflection's picture."""
    rounds, draw = [], examples.reflection_picture
    monkeypatch.setattr(
        examples, "reflection_picture", lambda *shown: rounds.append(shown[1:]) or draw(*shown)
    )
    return rounds


@pytest.mark.parametrize(
    ("row", "boxes"),
    [
        ({}, [*HALVES, FAR]),
        ({"source_annotation_ids": ["1", "2"]}, [Box(10, 10, 50, 50), FAR]),
        ({"source_annotation_ids": ["1"]}, [Box(10, 10, 95, 90)]),
        ({"source_annotation_ids": ["1"], "mask_origin": "reviewer"}, [*HALVES, FAR]),
        ({"boxes": [[10, 10, 95, 90]]}, [*HALVES, FAR]),
        ({"boxes": [[30, 10, 95, 90], [10, 10, 40, 50]]}, [Box(10, 10, 40, 50), Box(30, 10, 95, 90)]),
    ],
)
def test_each_instance_gets_one_box(row, boxes):
    answer = answers.prediction(ROW | row, filled([FAR, *HALVES], (100, 100)))
    assert [in_pixels(found.box, 100, 100) for found in answer.objects] == boxes


@given(st.integers(0, 2**32), st.floats(0.01, 0.3))
def test_any_mask_lies_within_as_many_boxes_as_a_reply_holds(seed, density):
    bitmap = np.random.default_rng(seed).random((20, 30)) < density
    bitmap[0, 0] = True
    boxes = [in_pixels(found.box, 30, 20) for found in answers.prediction(ROW, bitmap).objects]
    assert len(boxes) <= MAX_OBJECTS
    assert filled(boxes, bitmap.shape)[bitmap].all()


@given(st.text(min_size=1), st.integers(1, 300))
def test_any_text_makes_a_reply_that_the_agent_takes(text, times):
    answer = answers.prediction(
        ROW | {"referring": text * times, "reasoning": text * times}, np.ones((4, 4), bool)
    )
    assert Prediction.model_validate_json(as_written(answer)) == answer


def test_reasoning_ends_on_a_whole_sentence_and_never_explains_another_text():
    assert answers.reasoning_of(ROW | {"reasoning": "It holds tea. " + "And so on " * 50}) == "It holds tea."
    assert answers.reasoning_of(ROW | {"text_origin": "reviewer"}) == "The observer looks at the mug."


@given(
    st.integers(0, 2**32),
    st.lists(st.integers(0, 999), min_size=1, max_size=MAX_OBJECTS),
    st.integers(1, 1000),
)
def test_perturbed_boxes_are_ones_that_a_model_could_have_given(seed, starts, size):
    right = [Found(label="a", bbox_2d=(x, 999 - x, x + size, 999 - x + size)) for x in starts]
    shown = perturb_boxes.perturbed(right, [], Random(seed))
    assert 1 <= len(shown) <= MAX_OBJECTS
    assert all(found.box.width > 0 and found.box.height > 0 for found in shown)


def test_a_reflection_finishes_on_right_contours_and_else_gives_the_true_boxes(made, drawn):
    builder, reasons = builder_with(reflections=8), Counter()
    for sample in made[0]:
        truth = Mask.from_bitmap(read_mask(sample.row["mask"]))
        right = Prediction.model_validate_json(builder.example(sample, 0).answer).objects
        for turn in range(1, builder.turns):
            reply = Reflection.model_validate_json(builder.example(sample, turn).answer)
            iou = drawn[-1][1].iou(truth)
            assert (reply.answer, iou >= answers.GOOD_IOU) in (("finish", True), (right, False))
            reasons[reply.reasoning.split()[2]] += 1
    assert reasons.keys() == {"follow", "miss", "take", "are"}
    assert 0.35 < reasons["follow"] / reasons.total() < 0.65


def test_a_box_on_something_else_gets_that_things_contour():
    pixels, ring, _ = still_life(0)
    mask = perturb_boxes.simulated_mask(pixels, Box(92, 52, 148, 98), [ring])
    assert Mask.from_bitmap(mask).iou(Mask.from_bitmap(filled([Box(100, 60, 140, 90)], ring.shape))) > 0.9


def test_an_example_depends_on_its_seed_and_epoch_alone(made):
    sample = made[0][0]
    first = builder_with().example(sample, 1)
    assert builder_with().example(sample, 1) == first
    assert first not in (builder_with(seed=1).example(sample, 1), builder_with().example(sample, 1, epoch=1))


def test_an_example_does_not_depend_on_the_examples_before_it(made):
    builder, some = builder_with(), made[0][:8]
    assert 1 < len({each.row["image_id"] for each in some}) < len({each.row["mask"].content for each in some})
    turns = [(sample, turn) for sample in some for turn in (1, 0)]
    assert [builder.example(*each) for each in turns] == [builder_with().example(*each) for each in turns]


def test_an_answer_is_taught_in_both_spacings_that_a_grammar_may_force(made):
    texts = {builder_with().example(made[0][0], 0, epoch).answer for epoch in range(12)}
    answer = json.loads(min(texts))
    assert texts == {json.dumps(answer, ensure_ascii=False, separators=s) for s in [(", ", ": "), (",", ":")]}


@pytest.mark.parametrize("model", [{}, {"prompt_set": "compact", "image_side": 64}])
def test_examples_hold_the_very_words_and_bytes_that_the_agent_sends(made, drawn, model):
    builder = builder_with(model, finish_share=0)
    for sample in made[0][::5]:
        taught, sent = [builder.example(sample, turn) for turn in (0, 1)], []
        objects, mask = drawn[-1]
        replies = [Prediction(reasoning="", objects=objects), Reflection(reasoning="", answer="finish")]

        class Segmented(AgentPhoto):
            async def segment(self, objects, mask=mask):
                return mask

        async def ask(prompt, picture, *_, sent=sent, replies=replies):
            sent.append((prompt, await picture.jpeg(builder.agent.model.image_side)))
            return replies.pop(0)

        pair = made[1][sample.row["id"]]
        subject, asked = (
            Segmented(pair.photo, pair.photo.path, None),
            SimpleNamespace(prompts=builder.prompts, ask=ask),
        )
        asyncio.run(find(subject, pair.mode, instruction_for(pair.mode, pair.text), asked, builder.agent))
        assert sent == [(example.prompt, example.image) for example in taught]
        assert read_photo(PackedFile("", taught[1].image)).shape[1] == model.get("image_side", SIZE[0])


@pytest.mark.slow
def test_the_real_segmenter_can_draw_the_contours(made, drawn):
    builder = builder_with(contours="segmenter", finish_share=1)
    builder.agent = builder.agent.model_copy(update={"segmenter": "facebook/sam2.1-hiera-tiny"})
    sample = next(sample for sample in made[0] if sample.row["object_name"] == "tile")
    assert json.loads(builder.example(sample, 1).answer)["answer"] == "finish"
    assert 0.8 < drawn[-1][1].iou(Mask.from_bitmap(read_mask(sample.row["mask"]))) < 1
