"""Tiny random backbones, and releases of photos that they can learn from in seconds."""

import json

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

from ocsod.training.saliency.checkpoints import save_model
from ocsod.training.saliency.network import SaliencyNetwork
from ocsod.training.saliency.run import MODEL, TrainingInputs
from tests.support.datasets import save
from tests.support.releases import label_of, write_release
from tests.support.silhouettes import silhouette


def write_backbone(folder, architecture, seed=0):
    """In the layout of a download from the Hub. `test_vit` and `test_resnet` are timm's smallest."""
    torch.manual_seed(seed)
    model = timm.create_model(architecture)
    folder.mkdir(parents=True, exist_ok=True)
    config = {"architecture": architecture, "pretrained_cfg": model.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    return folder


def write_untrained_run(folder):
    network = SaliencyNetwork(timm.create_model("test_vit"), 32)
    save_model(folder / MODEL, network, TrainingInputs(recipe={}, release="", labels=""), 0, None)


def off_centre(seed):
    """A photo and its mask. The object's place varies, so that only the photo can tell it."""
    pixels, truth = silhouette(seed, size=(80, 60))
    shift = np.random.default_rng(seed).integers([-10, -12], [8, 12])
    return np.roll(pixels, shift, (0, 1)), np.roll(truth, shift, (0, 1))


def write_labels(folder, train, validation=0, test=0):
    """`folder/release`, from `folder/photos/0000.png` and so on."""
    labels = []
    for seed, split in enumerate(["train"] * train + ["validation"] * validation + ["test"] * test):
        pixels, truth = off_centre(seed)
        save(Image.fromarray(pixels), photo := folder / "photos" / f"{seed:04}.png")
        labels.append(label_of(photo, truth, split=split))
    return write_release(folder / "release", labels=labels)
