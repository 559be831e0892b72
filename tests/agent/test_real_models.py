"""The agent with real weights."""

import json
from pathlib import Path

import pytest
from PIL import Image

from ocsod.core.images.masks import read_mask
from ocsod.segment.boxes import boxes_from_mask
from tests.support.agent import Oracle, bbox
from tests.support.datasets import save
from tests.support.silhouettes import iou, silhouette

SAM2 = "--segmenter", "facebook/sam2.1-hiera-tiny"


@pytest.fixture(autouse=True)
def _needs_torch():
    pytest.importorskip("transformers")


def test_sam2_masks_the_corrected_box_of_a_wide_photo(command, endpoint, tmp_path):
    pixels, truth = silhouette(3, size=(480, 200))
    save(Image.fromarray(pixels), tmp_path / "photo.png")
    endpoint.script = Oracle({"": [bbox(box, (480, 200)) for box in boxes_from_mask(truth)]}, errs=True)
    server = "--endpoint", endpoint.url, "--model", "scripted"
    assert command("agent", "photo.png", "--out", "mask.png", *server, *SAM2).error is None
    assert iou(read_mask("mask.png"), truth) > 0.9


@pytest.mark.slow
def test_the_embedded_model_runs_both_stages(command, real_data):
    photo = sorted((real_data / "ECSSD/images").iterdir())[30]
    flags = "--intent", "I want to watch wildlife", "--model", "HuggingFaceTB/SmolVLM-256M-Instruct"
    assert command("agent", photo, "--out", "mask.png", "-k", 2, *flags, *SAM2).error is None
    assert read_mask("mask.png").shape == Image.open(photo).size[::-1]
    assert json.loads(Path("mask.agent.json").read_text())["ending"] != "no_object"
