"""A small release of drawn photos, each with a white ring and two blue tiles, for training and export."""

import cv2
import numpy as np
from msgspec.structs import replace
from PIL import Image

from ocsod.dataset.examples import ExampleBuilder
from ocsod.schemas.config.agent import AgentConfig
from ocsod.schemas.config.finetuning import FinetuneConfig
from tests.support.datasets import photo, save
from tests.support.releases import pair_of, write_release

SIZE = 150, 100
HOSTILE = "I typed <image> and <video>, <|im_end|> and [SEG] in 東京"


def still_life(seed):
    """The photo's pixels, and the masks of its ring and its tiles."""
    ring, tiles = np.zeros((2, SIZE[1], SIZE[0]), np.uint8)
    cv2.circle(ring, (35 + seed % 9, 40 + seed % 7), 20, 1, 12)
    tiles[10:40, 95 : 130 + seed % 5] = tiles[60:90, 100:140] = 1
    pixels = np.array(photo(seed, size=SIZE))
    pixels[ring > 0], pixels[tiles > 0] = (255, 255, 255), (40, 40, 250)
    return pixels, ring > 0, tiles > 0


def still_life_pairs(folder, seed, split, name="photo{}.jpg", orientation=1):
    pixels, ring, tiles = still_life(seed)
    path = folder / name.format(seed)
    save(Image.fromarray(np.rot90(pixels, {1: 0, 6: 1, 3: 2}[orientation])), path, orientation)
    return [
        pair_of(path, ring, "intent", f"I want to play catch {seed}", split=split, name="ring"),
        pair_of(path, ring, "preference", HOSTILE, split=split, name="ring"),
        replace(
            pair_of(path, tiles, "intent", "I am mending the floor", split=split, name="tile"),
            reasoning=HOSTILE,
        ),
    ]


def write_still_lifes(folder, train=4, validation=1, test=1):
    """Returns the release and its pairs."""
    splits = ["train"] * train + ["validation"] * validation + ["test"] * test
    pairs = [pair for seed, split in enumerate(splits) for pair in still_life_pairs(folder, seed, split)]
    return write_release(folder / "release", pairs), pairs


def builder_with(model=None, **finetune):
    return ExampleBuilder(AgentConfig(model=model or {}), FinetuneConfig(**finetune))
