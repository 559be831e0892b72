import math
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from ocsod.schemas.agent import GRID, Found, Prediction, as_written
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.replies import Reply
from ocsod.training.agent.loss import IGNORED, AnswerLoss

sides = st.lists(st.integers(0, GRID), min_size=2, max_size=2, unique=True)
boxes = st.builds(lambda xs, ys: (xs[0], ys[0], xs[1], ys[1]), sides, sides)


@pytest.fixture(scope="module")
def tokenizer(tiny):
    return AutoTokenizer.from_pretrained(tiny)


def answer(*corners, label="bus"):
    return Prediction(reasoning="Plain.", objects=[Found(label=label, bbox_2d=box) for box in corners])


def targets(tokenizer, text, blur):
    """The answer's tokens, and at each the chances that the loss pulls towards, read from its gradient."""
    tokens = tokenizer.encode(text)
    logits = torch.zeros(1, len(tokens) + 2, len(tokenizer), requires_grad=True)
    labels = torch.tensor([[IGNORED, IGNORED, *tokens, IGNORED]])
    AnswerLoss(tokenizer, blur)(SimpleNamespace(logits=logits), labels, 1).backward()
    assert not logits.grad[0, [0, -1]].any()
    return torch.tensor(tokens), 1 / len(tokenizer) - logits.grad[0, 1:-1]


def test_a_blurred_coordinate_shares_its_target_with_its_neighbours(tokenizer):
    text = as_written(answer((399, 10, 700, 1000)))
    _, chances = targets(tokenizer, text, blur=1)
    first = len(tokenizer.encode(text[: text.index("399")]))
    three, four, eight, nine, comma = tokenizer.convert_tokens_to_ids(list("3489,"))
    # The bell's weights are 1, .607, .135 and .011 at distances of 0 to 3.
    assert chances[first, [three, four]].tolist() == pytest.approx([1.753 / 2.507, 0.753 / 2.507], abs=1e-3)
    assert chances[first + 2, [eight, nine]].tolist() == pytest.approx([0.607 / 1.753, 1 / 1.753], abs=1e-3)
    assert chances[first + 3, comma] == pytest.approx(1)


@given(st.lists(boxes, min_size=1, max_size=2), st.sampled_from([as_written, Reply.model_dump_json]))
def test_targets_are_chances_and_a_slight_blur_is_none(tokenizer, corners, written):
    text = written(answer(*corners))
    tokens, blurred = targets(tokenizer, text, blur=100)
    assert blurred.min() > -1e-6
    assert torch.allclose(blurred.sum(dim=1), torch.ones(len(tokens)), atol=1e-4)
    assert torch.allclose(targets(tokenizer, text, blur=0.1)[1], targets(tokenizer, text, 0)[1], atol=1e-6)


def test_numbers_outside_the_boxes_are_not_blurred(tokenizer):
    text = as_written(answer((123, 234, 567, 678), label='bus 42, "bbox_2d": [11, 22]'))
    tokens, chances = targets(tokenizer, text, blur=100)
    blurred = chances.max(dim=1).values < 1 - 1e-4
    assert tokenizer.decode(tokens[blurred]) == "123234567678"


@pytest.mark.parametrize("blur", [0, 100])
def test_the_text_can_weigh_less_than_the_coordinates_and_their_ends(tokenizer, blur):
    tokens = tokenizer.encode(as_written(answer((1, 20, 300, 1000), label="bus 42")))
    outputs = SimpleNamespace(logits=torch.zeros(1, len(tokens), len(tokenizer)))
    loss = AnswerLoss(tokenizer, blur, text_weight=0.25)(outputs, torch.tensor([[IGNORED, *tokens]]), 1)
    assert loss == pytest.approx((14 + 0.25 * (len(tokens) - 14)) * math.log(len(tokenizer)))


def test_a_model_that_joins_digits_cannot_be_blurred(tiny):
    joining = AutoTokenizer.from_pretrained(tiny)
    joining.add_tokens(["12"])
    with pytest.raises(OcsodError, match="digit by digit"):
        AnswerLoss(joining, blur=10)
