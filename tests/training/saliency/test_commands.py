"""`ocsod train saliency` and `ocsod predict`, in this process: each start of torch takes seconds."""

import json
import os
import shutil
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from typer.testing import CliRunner

from ocsod import SaliencyModel, score_mask
from ocsod.cli.main import app
from ocsod.schemas.errors import OcsodError
from ocsod.training.saliency import precision
from ocsod.training.saliency.network import SaliencyNetwork
from tests.support.datasets import save
from tests.support.saliency import off_centre, write_backbone, write_labels, write_untrained_run
from tests.support.silhouettes import iou


def ocsod(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its backbone's folder is gone, so each test shows that the file needs no other."""
    folder = tmp_path_factory.mktemp("model")
    backbone, release = write_backbone(folder / "vit", "test_vit"), write_labels(folder, train=12)
    flags = "--side", 48, "--steps", 60, "--batch-size", 4, "--learning-rate", 0.01, "--workspace", folder
    ocsod("train", "saliency", release, "--backbone", backbone, "--out", folder / "run", *flags)
    shutil.rmtree(backbone)
    return folder / "run"


@pytest.fixture
def photos(tmp_path):
    save(Image.fromarray(off_centre(100)[0]), tmp_path / "photos/plain.png")
    return tmp_path / "photos"


def test_maps_are_grey_full_size_and_upright(model, photos, tmp_path):
    pixels, truth = off_centre(100)
    save(Image.fromarray(np.rot90(pixels)), photos / "turned.PNG", orientation=6)
    Image.fromarray(pixels).convert("CMYK").resize((800, 600)).save(photos / "large.v2.jpg")
    Image.new("L", (1, 1)).save(photos / "dot.bmp")

    assert ocsod("predict", model, photos, "--out", tmp_path / "maps")["maps"] == 4
    maps = {path.stem: np.asarray(Image.open(path)) for path in tmp_path.glob("maps/*.png")}
    assert iou(maps["plain"] > 127, truth) > 0.6
    assert len(np.unique(maps["plain"])) > 50
    assert np.array_equal(maps["turned"], maps["plain"])
    assert (maps["large.v2"].shape, maps["dot"].shape) == ((600, 800), (1, 1))

    ocsod("predict", model / "model.safetensors", photos / "plain.png", "--out", tmp_path / "one")
    assert (tmp_path / "one/plain.png").read_bytes() == (tmp_path / "maps/plain.png").read_bytes()


def test_the_api_gives_the_commands_map_for_any_kind_of_image(model, photos, tmp_path):
    ocsod("predict", model, photos, "--out", tmp_path / "maps")
    random_state = torch.get_rng_state()
    predict, photo = SaliencyModel(str(model)), Image.open(photos / "plain.png")
    assert torch.equal(torch.get_rng_state(), random_state)
    for image in photos / "plain.png", photo, torch.tensor(np.array(photo)).permute(2, 0, 1) / 255:
        assert np.abs(predict(image) * 255 - Image.open(tmp_path / "maps/plain.png")).max() < 0.501


def test_a_faint_map_is_not_written_as_a_mask_of_0_and_1(photos, tmp_path, monkeypatch):
    write_untrained_run(tmp_path / "run")
    monkeypatch.setattr(SaliencyNetwork, "predict", lambda *_: np.full((1, 4, 4), -5.5, np.float32))
    ocsod("predict", tmp_path / "run", photos, "--out", tmp_path / "maps")
    assert score_mask(Image.open(tmp_path / "maps/plain.png"), off_centre(100)[1])["giou"] == 0


@pytest.mark.parametrize("has_amx", [False, True])
def test_only_a_cpu_with_bfloat16_uses_it_and_its_map_is_nearly_the_same(model, photos, monkeypatch, has_amx):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: has_amx)
    predict, maps = SaliencyModel(model), []
    for has_bfloat16 in False, True:
        monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda has=has_bfloat16: has)
        with precision.prediction_precision(torch.device("cpu")):
            assert torch.is_autocast_enabled("cpu") == has_bfloat16
        maps.append(predict(photos / "plain.png"))
    assert 0 < np.abs(maps[0] - maps[1]).mean() < 0.005


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"attn_mask": None, "dropout_p": 0.0},
        {"attn_mask": torch.eye(7)},
        {"is_causal": True},
        {"scale": 2},
    ],
)
def test_attention_by_head_equals_torchs(options):
    tensors = torch.randn(3, 2, 4, 7, 16, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.scaled_dot_product_attention(*tensors, **options)
    with precision.AttentionByHead():
        found = torch.nn.functional.scaled_dot_product_attention(*tensors, **options)
    torch.testing.assert_close(found, expected)


def test_a_bad_photo_costs_only_itself_and_keeps_no_old_map(model, photos, tmp_path):
    for name in "cut.png", "twin.png":
        shutil.copy(photos / "plain.png", photos / name)
    ocsod("predict", model, photos, "--out", tmp_path / "maps")
    (photos / "cut.png").write_bytes((photos / "plain.png").read_bytes()[:500])
    shutil.copy(photos / "plain.png", photos / "twin.jpg")
    (photos / os.fsdecode(b"caf\xe9.jpg")).touch()

    assert ocsod("predict", model, photos, "--out", tmp_path / "maps")["skipped"] == 4
    assert [path.name for path in tmp_path.glob("maps/*.png")] == ["plain.png"]
    skipped = map(json.loads, (tmp_path / "maps/report/skipped.jsonl").read_text().splitlines())
    assert [each["reason"] for each in skipped] == ["unreadable_photo"] * 2 + ["ambiguous_name"] * 2


def test_a_folder_never_mixes_two_models_or_two_photos_of_one_name(model, photos, tmp_path):
    write_untrained_run(other := tmp_path / "other")
    maps, more = tmp_path / "maps", shutil.copytree(photos, tmp_path / "more")
    ocsod("predict", model, photos, "--out", maps)
    first = (maps / "plain.png").read_bytes()
    with pytest.raises(OcsodError, match="map of another folder's photo"):
        ocsod("predict", model, more, "--out", maps)
    (more / "plain.png").rename(more / "second.png")
    with pytest.raises(OcsodError, match="another model's map"):
        ocsod("predict", other, more, "--out", maps)
    assert (maps / "plain.png").read_bytes() == first

    ocsod("predict", other, photos, "--out", maps)
    ocsod("predict", other, more, "--out", maps)
    assert (maps / "second.png").read_bytes() == (maps / "plain.png").read_bytes() != first


def test_no_image_of_the_users_is_overwritten(model, photos, tmp_path):
    with pytest.raises(OcsodError, match="holds the photos"):
        ocsod("predict", model, photos / "plain.png", "--out", photos)
    with pytest.raises(OcsodError, match="holds images that could be overwritten"):
        ocsod("predict", model, photos, "--out", shutil.copytree(photos, tmp_path / "truth"))
    with pytest.raises(OcsodError, match="holds no photos"):
        ocsod("predict", model, tmp_path, "--out", tmp_path / "maps")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "newer ocsod"),
        ({"architecture": "local-dir:/elsewhere"}, "timm does not have"),
        ({"architecture": "test_resnet", "side": 32}, "do not fit test_resnet"),
        ({"side": 10**6}, "damaged"),
    ],
)
def test_a_model_that_cannot_be_used_says_why(model, photos, tmp_path, change, message):
    with safe_open(model / "model.safetensors", "pt") as file:
        stamp = json.loads(file.metadata()["ocsod"]) | change
    save_file(load_file(model / "model.safetensors"), tmp_path / "changed", {"ocsod": json.dumps(stamp)})
    with pytest.raises(OcsodError, match=message):
        ocsod("predict", tmp_path / "changed", photos, "--out", tmp_path / "maps")


def test_a_base_install_is_told_which_extra_predict_needs(photos, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(OcsodError, match=r"needs torch.*\[train\]"):
        ocsod("predict", tmp_path / "run", photos, "--out", tmp_path / "maps")


def test_other_files_are_no_model(photos, vit, tmp_path):
    torch.save({}, tmp_path / "pickled.pt")
    causes = {tmp_path / "pickled.pt": "not safetensors", vit: "not written by", photos: "does not exist"}
    for checkpoint, message in causes.items():
        with pytest.raises(OcsodError, match=message):
            ocsod("predict", checkpoint, photos, "--out", tmp_path / "maps")


def test_flags_win_over_the_file_and_the_file_over_its_preset(tmp_path, monkeypatch):
    write_labels(tmp_path / "project/workspace", train=4)
    write_backbone(tmp_path / "project/tiny", "test_resnet")
    table = "[saliency]\npreset = 'BndBox'\nbackbone = './tiny'\nside = 32\nsteps = 99\nbatch_size = 2\n"
    (tmp_path / "project/ocsod.toml").write_text(table)
    monkeypatch.chdir(tmp_path)

    result = ocsod("train", "saliency", "--config", "project/ocsod.toml", "--epochs", 1)
    (run,) = tmp_path.glob("project/workspace/models/bndbox-*")
    assert (result["steps"], result["out"]) == (2, str(run))
    assert json.loads((run / "run.json").read_text())["origin"]["recipe"]["target"] == "boxes"
