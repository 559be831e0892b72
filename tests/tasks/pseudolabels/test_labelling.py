import os
import shutil
import threading
import time
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from ocsod.core import environment
from ocsod.core.files import open_database
from ocsod.core.images.files import probe_photo, read_photo
from ocsod.core.images.folders import list_images
from ocsod.core.progress import silent
from ocsod.schemas.config import PseudoLabelConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Box
from ocsod.schemas.hashing import digest
from ocsod.segment import grabcut
from ocsod.segment.boxes import boxes_from_mask
from ocsod.segment.methods import require_method
from ocsod.tasks.pseudolabels import labelling
from ocsod.tasks.pseudolabels.labelling import LabelJob, label_photos
from tests.support.silhouettes import write_silhouettes


@pytest.fixture
def jobs(tmp_path):
    truths = write_silhouettes(tmp_path, 5)
    photos = map(probe_photo, list_images(tmp_path / "images"))
    return [LabelJob(photo, (boxes_from_mask(truth),)) for photo, truth in zip(photos, truths, strict=True)]


@pytest.fixture
def reads(monkeypatch):
    """The stem of each photo that was decoded."""
    stems = []
    monkeypatch.setattr(
        labelling, "read_photo", lambda photo: stems.append(Path(photo.path).stem) or read_photo(photo)
    )
    return stems


def run(jobs, cache, method="grabcut", workers=2, progress=silent):
    return list(label_photos(jobs, method, PseudoLabelConfig(workers=workers), cache, progress))


@pytest.mark.parametrize("method", ["grabcut", "opencv"])
def test_labels_depend_on_neither_workers_nor_order(jobs, tmp_path, method):
    alone = run(jobs, tmp_path / "one", method, workers=1)
    assert [labels[0].boxes for labels in alone] == [job.groups[0] for job in jobs]
    assert run(jobs[::-1], tmp_path / "three", method, workers=3) == alone[::-1]


def test_a_changed_box_or_method_redoes_only_its_photo(jobs, tmp_path, reads):
    first = run(jobs, tmp_path)
    reads.clear()
    jobs[2] = jobs[2]._replace(groups=((Box(30, 20, 170, 90),),))
    second = run(jobs, tmp_path)
    assert [old == new for old, new in zip(first, second, strict=True)] == [True, True, False, True, True]
    assert run(jobs[:1], tmp_path, "opencv")[0][0].method == "opencv"
    assert reads == ["0002", "0000"]


def test_a_cached_run_loads_no_method(jobs, tmp_path, monkeypatch):
    first = run(jobs, tmp_path)
    monkeypatch.delattr(labelling, "load_labeller")
    assert run(jobs, tmp_path) == first


def write_old_cache(folder, job, version, labels):
    key = digest(job.photo.id, job.groups, version, length=32)
    table = "CREATE TABLE labels (key TEXT PRIMARY KEY, labels BLOB NOT NULL)"
    with closing(open_database(path := folder / "pseudo-labels.sqlite", table, version=1)) as database:
        database.execute("INSERT INTO labels VALUES (?, ?)", (key, msgspec.json.encode(labels)))
    return path


def test_labels_that_version_0_2_cached_are_not_made_again(jobs, tmp_path, reads):
    (labels,) = run(jobs[:1], tmp_path / "new")
    write_old_cache(tmp_path, jobs[0], "grabcut/3", labels)
    reads.clear()
    assert run(jobs[:1], tmp_path) == run(jobs[:1], tmp_path) == [labels]
    assert not reads


@pytest.fixture
def sam2_folder(tmp_path, monkeypatch):
    """A model's folder. GrabCut stands in for the network."""
    monkeypatch.setattr(labelling, "load_labeller", lambda *_: grabcut.cut_out)
    (folder := tmp_path / "my-sam2").mkdir()
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_text("first")
    return folder


def run_sam2(job, cache, folder):
    return list(label_photos([job], "sam2", PseudoLabelConfig(sam2_model=str(folder)), cache, silent))


def test_other_weights_in_a_sam2_folder_get_new_labels_and_a_copy_does_not(
    jobs, tmp_path, reads, sam2_folder
):
    run_sam2(jobs[0], tmp_path, sam2_folder)
    run_sam2(jobs[0], tmp_path, shutil.copytree(sam2_folder, tmp_path / "copy"))
    assert len(reads) == 1
    (sam2_folder / "model.safetensors").write_text("other")
    run_sam2(jobs[0], tmp_path, sam2_folder)
    assert len(reads) == 2


@pytest.mark.parametrize("retrained_since", [False, True])
def test_version_0_2_labels_of_a_folder_hold_for_its_weights(
    jobs, tmp_path, reads, sam2_folder, retrained_since
):
    (labels,) = run(jobs[:1], tmp_path / "new")
    path = write_old_cache(tmp_path, jobs[0], f"sam2/1/{sam2_folder}", labels)
    os.utime(path, (0, time.time() + (-60 if retrained_since else 60)))
    reads.clear()
    for _ in range(2):
        run_sam2(jobs[0], tmp_path, sam2_folder)
    assert len(reads) == retrained_since
    (sam2_folder / "model.safetensors").write_text("other")
    run_sam2(jobs[0], tmp_path, sam2_folder)
    assert len(reads) == retrained_since + 1


def test_a_stopped_run_leaves_no_worker_and_resumes(jobs, tmp_path, reads):
    def stop(stage, done, total):
        if done == 2:
            raise KeyboardInterrupt

    many = [job._replace(groups=(*job.groups, (Box(0, 0, 1, side),))) for side in range(1, 9) for job in jobs]
    with pytest.raises(KeyboardInterrupt):
        run(many, tmp_path, progress=stop)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("pseudo-label")]
    assert len(reads) < 25
    reads.clear()
    assert len(run(many, tmp_path)) == 40
    assert len(reads) == 38


def test_a_bad_photo_costs_only_itself_and_is_tried_again(jobs, tmp_path):
    path = Path(jobs[1].photo.path)
    content = path.read_bytes()
    path.write_bytes(content[:100])
    assert [isinstance(result, ItemError) for result in run(jobs, tmp_path)] == [
        False,
        True,
        False,
        False,
        False,
    ]
    path.write_bytes(content)
    assert run(jobs, tmp_path)[1][0].mask.area


def test_sam2_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setattr(environment, "find_spec", lambda module: None)
    require_method("grabcut")
    with pytest.raises(OcsodError, match=r"pip install .*\[sam2\]"):
        require_method("sam2")
