"""The index gives what a plain parse would, however the file is laid out, in a fraction of its memory."""

import gc
import json
import tracemalloc
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ingest import cocofile
from ocsod.tasks.ingest.cocofile import index_coco_file
from tests.support.datasets import BOX, instances, write_json, write_lvis

TRICKY = st.sampled_from(
    [None, "}, {", "}]", '"annotations": [{', [{"a": 1}, {"b": 2}], {"annotations": [{"image_id": 1}]}, "é"]
)
ANNOTATION = st.fixed_dictionaries(
    {
        "image_id": st.sampled_from([1, 1.0, "1", 2, "b", None]),
        "segmentation": st.sampled_from([[[1, 2.5, 3, 4, 5, 6]], {"size": [1, 1], "counts": "0\\1"}]),
    }
)


@given(
    annotations=st.lists(ANNOTATION, max_size=12),
    note=st.none() | TRICKY,
    before=TRICKY,
    after=TRICKY,
    layout=st.sampled_from([{}, {"indent": "\t"}, {"separators": (",", ":")}]),
    piece=st.integers(150, 600),
)
def test_any_file_reads_as_the_json_module_reads_it(
    tmp_path_factory, annotations, note, before, after, layout, piece
):
    annotations = [{"id": id, **each} for id, each in enumerate(annotations)]
    for annotation in annotations[2:3]:
        annotation["note"] = note
    content = {"info": before, "annotations": annotations, "images": [{"id": 1}, {"id": 2}], "more": after}
    path = tmp_path_factory.mktemp("coco") / "file.json"
    path.write_bytes(json.dumps(content, **layout).replace("\n", "\r\n").encode())
    expected = defaultdict(list)
    for each in annotations:
        expected[str(each["image_id"]).removesuffix(".0")].append((each["id"], each["segmentation"]))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cocofile, "_PIECE_BYTES", piece)
        file, by_image = index_coco_file(path)
    read = {id: [(a.id, json.loads(bytes(a.segmentation))) for a in own] for id, own in by_image.items()}
    assert (read, len(file.images), file.annotations) == (expected, 2, [])


@pytest.mark.parametrize(("mark", "indent"), [("", None), ("\ufeff", 1)])
def test_the_index_keeps_a_few_bytes_of_each_annotation(tmp_path, mark, indent):
    path = tmp_path / "file.json"
    content = instances({id: [("mug", BOX)] * 100 for id in range(100)})
    path.write_text(mark + json.dumps(content, indent=indent), "utf-8")
    tracemalloc.start()
    _, by_image = index_coco_file(path)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 30 * sum(len(list(own)) for own in by_image.values()) == 300_000


def test_scenes_hold_on_to_nothing_of_the_file(prepare, tmp_path):
    path = write_lvis(tmp_path / "lvis", {1: [("mug", BOX)], 2: [("mug", BOX)]})

    def indexes():
        return sum(type(each) is cocofile._AnnotationIndex and each.path == path for each in gc.get_objects())

    prepared = prepare(("lvis", path), limit=1)
    assert (len(prepared.scenes), indexes()) == (1, 0)
    _held = index_coco_file(path)
    assert indexes() == 1


def test_a_file_that_is_saved_again_during_a_build_is_not_misread(tmp_path):
    path = write_json(tmp_path / "file.json", instances({1: [("mug", BOX)]}))
    _, by_image = index_coco_file(path)
    write_json(path, instances({22: [("dog", BOX)]}))
    with pytest.raises(OcsodError, match=r"file\.json has changed"):
        list(by_image["1"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_from_powershell_reads_like_a_clean_one(prepare, tmp_path, encoding):
    path = write_lvis(tmp_path / "lvis", {1: [("café_table", BOX)]})
    clean, text = (
        prepare(("lvis", path)),
        json.dumps(json.loads(path.read_text()), indent=4, ensure_ascii=False),
    )
    path.write_text(f"\ufeff{text}\n", encoding, newline="\r\n")
    assert prepare(("lvis", path)) == clean
