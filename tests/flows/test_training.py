"""From photos and boxes to a model, in one build."""

import json

import httpx

from ocsod.flows.downstream import train_saliency
from ocsod.segment.boxes import boxes_from_mask
from tests.support.saliency import write_backbone
from tests.support.silhouettes import write_silhouettes


def test_a_build_chains_to_training_and_trains_the_same_labels_once(project, prefect_api):
    truths = write_silhouettes(project.folder / "data", 4)
    rows = [f"{at:04}.png,{','.join(map(str, boxes_from_mask(truth)[0]))}" for at, truth in enumerate(truths)]
    (project.folder / "data/boxes.csv").write_text("\n".join(["image,xmin,ymin,xmax,ymax", *rows]))
    write_backbone(project.folder / "vit", "test_vit")
    project.tables["saliency"] = {"after_build": True, "backbone": "./vit", "side": 32, "steps": 2}
    project.add("boxes", project.folder / "data/boxes.csv", photos="data/images", split="train")

    assert project.run_flow(pseudo_labels_only=True).is_completed()
    (model,) = project.workspace.root.glob("models/*/model.safetensors")
    assert json.loads(model.with_name("run.json").read_text())["result"]["photos"] == 4
    written = model.stat().st_mtime_ns

    assert train_saliency(project.config) == model.parent
    assert model.stat().st_mtime_ns == written
    assert "2 steps on 4 photos" in httpx.get(f"{prefect_api}/artifacts/saliency/latest").json()["data"]
