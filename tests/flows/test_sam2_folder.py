from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from ocsod.segment.cutouts import Cutout
from ocsod.tasks.pseudolabels import labelling
from tests.support.datasets import photo, save


def stand_in(method, config):
    """A labeller whose confidence is the number in its weights file."""
    confidence = float(Path(config.sam2_model, "model.safetensors").read_text())
    return lambda pixels, groups: (
        [Cutout(np.ones((box.height, box.width), bool), confidence) for box in boxes] for boxes in groups
    )


def test_a_build_follows_the_folders_weights_and_never_publishes_its_path(project, tmp_path, monkeypatch):
    monkeypatch.setattr(labelling, "load_labeller", stand_in)
    (folder := tmp_path / "private-folder").mkdir()
    (folder / "config.json").write_text("{}")
    save(photo(0, [(20, 20, 70, 60)]), tmp_path / "own/images/a.jpg")
    (tmp_path / "own/boxes.csv").write_text("image,x0,y0,x1,y1\na.jpg,20,20,70,60")
    project.tables["pseudo_labels"] = {"method": "sam2", "sam2_model": str(folder)}
    project.add("boxes", tmp_path / "own")
    for confidence in 0.875, 0.75:
        (folder / "model.safetensors").write_text(str(confidence))
        project.build(include_unreviewed=True)
        assert [row["confidence"] for row in project.rows("pseudo_labels").values()] == [confidence]

    release = project.workspace.release
    tables = map(pq.read_table, release.rglob("*.parquet"))
    published = [f"{table.schema.metadata}{table.to_pylist()}" for table in tables]
    published += [(release / name).read_text() for name in ("README.md", "report.html")]
    assert len(published) > 3
    assert not any(folder.name in text for text in published)
