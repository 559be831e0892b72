"""SmolVLM's own processor and architecture, with a few random weights."""

import pytest
import torch
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor
from transformers.models.idefics3.modeling_idefics3 import Idefics3Encoder

from ocsod.agent.opening import agent_config
from ocsod.dataset.reading import Release
from ocsod.training.agent import tiles
from ocsod.vlm.chat import Chat
from tests.support.tiny_qwen import noise
from tests.training.agent.test_batches import SMOL
from tests.training.agent.test_trainer import changed, small, stopped, trained, weights

SETTINGS = {"steps": 6, "batch_size": 4, "reflections": 0, "blur": 100, "validation_examples": 0}


@pytest.fixture(scope="module")
def smol(tmp_path_factory):
    folder, config = tmp_path_factory.mktemp("smol"), AutoConfig.from_pretrained(SMOL)
    layers = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config.vision_config.update(layers)
    config.text_config.update(layers | {"num_key_value_heads": 1, "head_dim": 8})
    torch.manual_seed(0)
    AutoModelForImageTextToText.from_config(config, dtype=torch.float32).save_pretrained(folder)
    AutoProcessor.from_pretrained(SMOL).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def finished(smol, release, tmp_path_factory):
    """The folder of a run, and the number of tiles that it encoded."""
    seen, forward = [], Idefics3Encoder.forward

    def counted(encoder, inputs_embeds, **options):
        seen.extend(inputs_embeds)
        return forward(encoder, inputs_embeds, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Idefics3Encoder, "forward", counted)
        trained(release, small(smol, **SETTINGS), out := tmp_path_factory.mktemp("finished"))
    return out, len(seen)


def test_the_folder_keeps_the_tile_that_it_was_trained_on(smol, finished):
    for folder, side, tokens in (smol, 512, 64), (finished[0], 128, 4):
        chat = Chat(agent_config(None, {}, {"name": str(folder), "image_side": 96}).model)
        inputs = chat.encode("", "", noise())
        assert inputs["pixel_values"].shape[-2:] == (side, side)
        assert (inputs["input_ids"] == chat.processor.image_token_id).sum() == tokens


def test_the_model_has_that_size_for_vllm_and_sees_what_it_saw(smol, finished):
    first, last = (
        AutoModelForImageTextToText.from_pretrained(folder).model.vision_model
        for folder in (smol, finished[0])
    )
    tile = torch.rand(1, 3, 128, 128)
    assert last.config.image_size == 128
    assert torch.equal(first(tile).last_hidden_state, last(tile).last_hidden_state)


def test_each_photo_is_encoded_once_to_the_same_effect(smol, release, finished, tmp_path, monkeypatch):
    photos = {row["image_id"] for row in Release(release).rows(split="train")}
    assert finished[1] == len(photos) < SETTINGS["steps"] * SETTINGS["batch_size"]
    monkeypatch.setattr(tiles, "encode_each_once", lambda _: None)
    trained(release, small(smol, **SETTINGS), tmp_path)
    torch.testing.assert_close(weights(tmp_path), weights(finished[0]), atol=1e-4, rtol=0)


def test_a_resumed_run_encodes_anew_and_ends_with_the_same_weights(smol, release, finished, tmp_path):
    stopped(release, small(smol, **SETTINGS), tmp_path)
    trained(release, small(smol, **SETTINGS), tmp_path)
    assert not changed(finished[0], tmp_path)
