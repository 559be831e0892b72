"""Whole runs, with tiny random backbones."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from ocsod.core.files import exclusively
from ocsod.dataset.reading import Release
from ocsod.schemas.errors import OcsodError
from ocsod.training.saliency.checkpoints import ModelHeader, read_header
from ocsod.training.saliency.learner import Learner
from ocsod.training.saliency.loader import FeatureCache
from tests.support.command import OCSOD, free_port, ocsod
from tests.support.releases import label_of, pair_of, write_release
from tests.support.saliency import off_centre, write_backbone, write_labels


def weights(folder):
    return load_file(folder / "model.safetensors")


def same(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def curves(folder):
    return [json.loads(line) for line in (folder / "curves.jsonl").read_text().splitlines()]


def until(step):
    def progress(stage, done, total):
        if (stage, done) == ("Training", step):
            raise KeyboardInterrupt

    return progress


def test_the_default_learns_and_leaves_its_record(train, release, vit, tmp_path):
    folder, result = train(steps=60, learning_rate=0.01, workers=1)
    assert result.validation_iou > 0.5
    assert (result.photos, result.steps, result.device) == (12, 60, "CPU")
    assert 0 < result.data_wait < 1

    stamp = read_header(folder / "model.safetensors", ModelHeader)
    assert (stamp.origin.release, stamp.origin.recipe["steps"]) == (Release(release).digest, 60)
    assert torch.equal(
        weights(folder)["backbone.blocks.0.attn.qkv.weight"], weights(vit)["blocks.0.attn.qkv.weight"]
    )
    assert [point["step"] for point in curves(folder) if point["validation_iou"]] == [*range(6, 61, 6)]
    assert Image.open(folder / "samples.jpg").height == 3 * 224
    assert Image.open(folder / "curves.png").format == "PNG"
    assert not (folder / "state.safetensors").exists()
    assert len(list(tmp_path.glob("workspace/cache/features/*/*"))) == 12 + 20


def test_the_papers_model_trains_its_backbone_too(train, resnet):
    folder, _ = train(preset="paper", backbone=str(resnet), steps=1)
    assert set(curves(folder)[0]["losses"]) == {"cross_entropy", "reverse", "smoothness", "background"}
    assert not torch.equal(weights(folder)["backbone.conv1.0.weight"], weights(resnet)["conv1.0.weight"])


def test_the_best_step_is_kept_even_across_a_stop(train, monkeypatch):
    scores = iter([0.3, 0.6, 0.5, 0.4])
    monkeypatch.setattr(Learner, "score", lambda self, batches: next(scores))
    with pytest.raises(KeyboardInterrupt):
        train(steps=4, save_seconds=0, progress=until(3))
    _, result = train(steps=4)
    assert (result.kept_step, result.validation_iou) == (2, 0.6)


def test_one_photo_is_enough_and_the_last_step_is_then_kept(train, tmp_path):
    _, result = train(write_labels(tmp_path, train=1, validation=2))
    assert (result.photos, result.kept_step, result.validation_iou) == (1, 2, None)


@pytest.mark.parametrize("preset", ["frozen", "finetuned"])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(train, tmp_path, preset):
    run = {"release": write_labels(tmp_path, train=6), "preset": preset, "steps": 5}
    whole, _ = train(**run)
    with pytest.raises(KeyboardInterrupt):
        train(**run, out=tmp_path / "broken", save_seconds=0, progress=until(3))
    steps = []
    resumed, _ = train(**run, out=tmp_path / "broken", progress=lambda _, done, total: steps.append(done))
    assert steps == [3, 4, 5]
    assert same(weights(resumed), weights(whole))
    assert [point["losses"] for point in curves(resumed)] == [point["losses"] for point in curves(whole)]
    assert not same(weights(train(**run, seed=1).folder), weights(whole))


@pytest.mark.parametrize("links", [True, False])
def test_a_run_resumes_on_its_own_labels_after_a_rebuild(train, tmp_path, monkeypatch, links):
    def refuse(*_):
        raise PermissionError

    if not links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    release, out = write_labels(tmp_path, train=6), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train(release, out=out, save_seconds=0, progress=until(2))
    shutil.rmtree(release)
    assert train(write_labels(tmp_path, train=3), out=out).result.photos == 6
    assert not list(out.rglob("*.parquet"))


def test_a_folder_belongs_to_one_run(train, tmp_path):
    out, few = tmp_path / "run", write_labels(tmp_path, train=3)
    with pytest.raises(KeyboardInterrupt):
        train(few, out=out, batch_size=64, progress=until(1))
    with pytest.raises(KeyboardInterrupt):  # The first had saved nothing, so it gives way.
        train(few, out=out, save_seconds=0, progress=until(2))
    with pytest.raises(OcsodError, match=r"holds another run: seed was 0 and is 1"):
        train(few, out=out, seed=1)
    with exclusively(out / ".lock", ""), pytest.raises(OcsodError, match="Another run is training"):
        train(few, out=out)

    finished, written = train(few, out=out), (out / "model.safetensors").stat().st_mtime_ns
    assert train(few, out=out, workers=3) == finished
    with pytest.raises(OcsodError, match="holds another run: the labels' digest was"):
        train(out=out)
    with pytest.raises(OcsodError, match="holds other files"):
        train(out=tmp_path / "photos")
    assert (out / "model.safetensors").stat().st_mtime_ns == written


def test_new_labels_get_a_new_folder_and_new_pairs_do_not(train, tmp_path):
    first = train(write_labels(tmp_path, train=1))
    photo, truth = tmp_path / "photos/0000.png", off_centre(0)[1]
    assert train(write_release(tmp_path / "a", [pair_of(photo, truth)], [label_of(photo, truth)])) == first
    assert train(write_release(tmp_path / "b", labels=[label_of(photo, ~truth)])).folder != first.folder


def test_a_build_may_replace_the_shards_during_a_run(train, tmp_path):
    release = write_labels(tmp_path, train=3)
    assert train(release, progress=lambda *_: shutil.rmtree(release, ignore_errors=True)).result.steps == 2


def test_features_are_shared_by_runs_but_never_by_other_weights(train, tmp_path):
    few, own = write_labels(tmp_path, train=3), write_backbone(tmp_path / "own", "test_vit")

    def encodes(**settings):
        stages = set()
        train(few, backbone=str(own), progress=lambda stage, *_: stages.add(stage), **settings)
        return stages != {"Training"}

    assert encodes(seed=1)
    assert not encodes(seed=2)
    for file in tmp_path.glob("workspace/cache/features/*/*"):
        file.write_bytes(b"")
    with pytest.raises(OcsodError, match=r"features in .* are damaged"):
        encodes(seed=3)
    write_backbone(own, "test_vit", seed=1)
    assert encodes(seed=4)
    with pytest.raises(OcsodError, match="the backbone's digest was"):
        encodes(seed=1)


@pytest.mark.parametrize(("steps", "room"), [(2, True), (6, False)])
def test_features_are_not_kept_if_unneeded_or_too_large(train, tmp_path, monkeypatch, steps, room):
    monkeypatch.setattr(FeatureCache, "fits_on_disk", lambda self, photos: room)
    assert train(write_labels(tmp_path, train=12), steps=steps).result.steps == steps
    assert len(list(tmp_path.glob("workspace/cache/features/*/*"))) == 8  # Those that the samples show.


def test_a_wrong_release_is_refused_with_its_cause(train, tmp_path):
    with pytest.raises(OcsodError, match="holds no release"):
        train(tmp_path)
    with pytest.raises(OcsodError, match="no pseudo-labels in its train split, only in test"):
        train(write_labels(tmp_path, train=0, test=1))
    pairs = [pair_of(tmp_path / "photos/0000.png", off_centre(0)[1], split="train")]
    with pytest.raises(OcsodError, match=r"has no pseudo-labels\. Build from"):
        train(write_release(tmp_path / "pairs", pairs))


def test_a_damaged_photo_in_a_shard_is_one_clear_error(train, tmp_path):
    (shard,) = write_labels(tmp_path, train=12).glob("data/*")
    shard.write_bytes(shard.read_bytes().replace(b"\x89PNG", b"\x89BAD"))
    with pytest.raises(OcsodError, match="damaged") as refusal:
        train(tmp_path, zoom=2, workers=1)
    assert "Traceback" not in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "resnet5O"}, "Cannot load the backbone resnet5O"),
        ({"backbone": "/no/such"}, "Cannot load the backbone /no/such"),
        ({"side": 40}, "needs a multiple of 16, such as 48"),
        ({"iou_loss": float("inf")}, "finite number"),
        ({"preset": "papr"}, "saliency.preset"),
    ],
)
def test_a_bad_setting_leaves_no_run_behind(train, tmp_path, settings, message):
    with pytest.raises(OcsodError, match=message):
        train(**settings)
    assert not (tmp_path / "workspace/models").exists()


def test_a_run_that_diverges_stops(train):
    with pytest.raises(OcsodError, match="no longer a number at step 1"):
        train(iou_loss=1e300)


def command(release, vit, folder, steps):
    folder.mkdir(exist_ok=True)
    settings = f"backbone = '{vit}'\nside = 32\nsteps = {steps}\nsave_seconds = 0.5\n"
    (folder / "ocsod.toml").write_text(f"[saliency]\n{settings}")
    return "train", "saliency", str(release), "--out", "run", "--json"


@pytest.mark.slow
def test_the_command_resumes_after_a_kill(release, vit, tmp_path):
    arguments = command(release, vit, tmp_path / "killed", steps=300)
    with subprocess.Popen([OCSOD, *arguments], cwd=tmp_path / "killed") as process:
        while process.poll() is None and not (tmp_path / "killed/run/state.safetensors").exists():
            time.sleep(0.05)
        process.kill()
    assert "Resuming after step" in ocsod(*arguments, cwd=tmp_path / "killed").stderr
    ocsod(*command(release, vit, tmp_path / "whole", steps=300), cwd=tmp_path / "whole")
    assert same(weights(tmp_path / "killed/run"), weights(tmp_path / "whole/run"))


@pytest.mark.slow
def test_two_processes_train_one_model_under_torchrun(release, vit, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"
    arguments = *command(release, vit, tmp_path, steps=80), "--preset", "finetuned", "--learning-rate", "0.01"
    done = subprocess.run(
        [sys.executable, "-m", *launch, f"--master-port={free_port()}", "-m", "ocsod", *arguments],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        check=True,
    )
    result = json.loads(done.stdout)
    assert (result["device"], result["steps"]) == ("2 x CPU", 80)
    assert result["validation_iou"] > 0.5
