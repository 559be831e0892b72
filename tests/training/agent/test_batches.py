from threading import Event

import pytest
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText

from ocsod.dataset.reading import Release, RowGroup
from ocsod.schemas.agent import Prediction, Reflection
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.replies import json_schema
from ocsod.training.agent import batches
from ocsod.training.agent.batches import ExampleDataset, ExampleStream
from ocsod.training.agent.loss import IGNORED, AnswerLoss
from ocsod.vlm.backend import Request
from ocsod.vlm.chat import Chat
from ocsod.vlm.decoder import Decoder, Sampler
from tests.support.datasets import bitmap, save
from tests.support.releases import pair_of, write_release
from tests.support.still_lifes import builder_with, write_still_lifes

SMOL = "HuggingFaceTB/SmolVLM-256M-Instruct"


def encoded(name, release):
    builder = builder_with({"name": name, "prompt_set": "compact"})
    stream = ExampleStream(Release(release), "train", builder.turns, 0)
    return ExampleDataset(stream, builder, Chat(builder.agent.model), stream.epoch_length)


@pytest.mark.parametrize(("name", "count"), [(None, 4), pytest.param(SMOL, 4, marks=pytest.mark.slow)])
def test_a_padded_batch_gives_the_logits_that_the_embedded_back_end_chooses_from(
    tiny, release, monkeypatch, name, count
):
    """Led along the answer, the back end must accept each token and have seen what training saw."""
    name = name or tiny
    examples = encoded(name, release)
    draws = {place: examples.stream[place] for place in range(len(examples))}
    # The other answers are spaced as vLLM's grammar demands.
    places = [place for place, draw in draws.items() if '": ' in examples.builder.example(*draw).answer][
        :count
    ]
    assert {draws[place].turn for place in places} == {0, 1}
    batch = examples.collate([examples[place] for place in places])
    assert not batch["attention_mask"].all()
    labels = batch.pop("labels")[:, 1:]
    with torch.no_grad():
        logits = AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32)(**batch).logits
    decoder, choose, compared = Decoder(examples.builder.agent.model), Sampler.choose, []

    for row, draw in enumerate(map(draws.get, places)):
        prompt, image, answer = examples.builder.example(*draw)
        taught = labels[row] != IGNORED

        def led(sampler, seen, tokens=labels[row, taught], trained=logits[row, taught]):
            assert sampler.tokens == tokens[: len(sampler.tokens)].tolist()
            compared.append(float((seen - trained[len(sampler.tokens)]).abs().max()))
            return choose(sampler, torch.eye(1, len(seen)).roll(int(tokens[len(sampler.tokens)]))[0])

        monkeypatch.setattr(Sampler, "choose", led)
        schema, sampling = (
            json_schema(Reflection if draw.turn else Prediction),
            examples.builder.agent.model.sampling,
        )
        reply = decoder.complete(
            Request(prompt.instructions, image, prompt.question, schema, sampling, 0), Event()
        )
        assert (reply.text, reply.finish_reason) == (answer, "stop")
    assert len(compared) > 10 * count
    assert max(compared) < 2e-3


def test_the_loss_is_the_models_own_on_the_answer_and_its_end_alone(tiny, release):
    examples = encoded(tiny, release)
    model, tokenizer = AutoModelForImageTextToText.from_pretrained(tiny), examples.chat.processor.tokenizer
    batch = examples.collate([examples[0]])
    labels = batch.pop("labels")
    answer = examples.builder.example(*examples.stream[0]).answer
    assert tokenizer.decode(labels[labels != IGNORED]) == f"{answer}<|im_end|>"

    count, own = (labels != IGNORED).sum(), batch["input_ids"].clone()
    own[:, :-count] = IGNORED
    expected = model(**batch | {"labels": own, "logits_to_keep": 0}).loss
    assert torch.isclose(AnswerLoss(tokenizer, blur=0)(model(**batch), labels, count), expected)


def test_text_that_spells_a_control_token_stays_text(tiny, release):
    examples = encoded(tiny, release)
    end = examples.chat.processor.tokenizer.eos_token_id
    assert {int((examples[place]["input_ids"] == end).sum()) for place in range(len(examples))} == {3}


def test_a_photo_that_the_model_refuses_costs_its_own_examples_alone(tiny, tmp_path, capsys):
    pairs = []
    for size in (900, 2), (80, 60):
        save(Image.new("RGB", size), path := tmp_path / f"{size[0]}.png")
        pairs.append(pair_of(path, bitmap((0, 0, 40, 2), size=size), split="train"))
    examples = encoded(tiny, write_release(tmp_path / "some", pairs))
    assert len({tuple(examples[place]["image_grid_thw"][0].tolist()) for place in range(4)}) == 1
    assert f"Skipped pair {pairs[0].id}: the model cannot take this picture" in capsys.readouterr().err
    with pytest.raises(OcsodError, match="in a row"):
        encoded(tiny, write_release(tmp_path / "none", pairs[:1]))[0]


def test_each_epoch_holds_every_train_example_once_in_a_new_order(tmp_path, monkeypatch):
    monkeypatch.setattr("ocsod.dataset.writing.GROUP_ROWS", 2)
    monkeypatch.setattr(batches, "WINDOW_BYTES", 20_000)
    folder, pairs = write_still_lifes(tmp_path, train=12)
    reads, read = [], RowGroup.read
    monkeypatch.setattr(RowGroup, "read", lambda group, columns: reads.append(group) or read(group, columns))

    def drawn(places, seed=0):
        examples = ExampleStream(Release(folder), "train", 2, seed)
        return [(examples[place].sample.row["id"], examples[place].turn) for place in places]

    first = drawn(range(72))
    assert len(reads) == 18, "each row group is read once"
    second = drawn(range(72, 144))
    train = sorted((pair.id, turn) for pair in pairs if pair.split == "train" for turn in (0, 1))
    assert sorted(first) == sorted(second) == train
    assert first not in (second, drawn(range(72), seed=1))
    assert drawn(range(143, 50, -7)) == (first + second)[143:50:-7]
    reads.clear()
    drawn([100])
    assert len(reads) < 9, "a resumed run reads its own window alone"
