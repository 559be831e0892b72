"""Releases written without a build, by the product's own writer."""

from itertools import groupby

from schemas.geometry import Mask
from schemas.hashing import digest
from schemas.records import LabelledPhoto, Origin, Pair, PseudoLabel, Target, pair_id
from schemas.release import PAIR_COLUMNS, PSEUDO_LABEL_COLUMNS, PSEUDO_LABELS, pair_row, pseudo_label_row
from schemas.review import Agreement
from schemas.summary import Summary
from tasks.imaging.files import probe_photo
from tasks.pseudolabels.boxes import boxes_from_mask
from tasks.release.card import render_card
from tasks.release.shards import plan_shards, write_shard


def pair_of(
    photo_file, bitmap, mode="intent", text="I want a drink", *, split="test", name="mug", source="lvis"
):
    photo, mask = probe_photo(photo_file), Mask.from_bitmap(bitmap)
    target = Target(digest(photo.id, mask), "object", name, mask, Origin(source, photo_file.stem, "CC0"))
    text = "" if mode == "free_viewing" else text
    id = pair_id(photo, target, mode, text)
    return Pair(id, photo, split, target, mode, text, f"the {name}", "It is what helps.", "writer", ())


def label_of(photo_file, bitmap, *, split="train", confidence=0.9):
    label = PseudoLabel(boxes_from_mask(bitmap), Mask.from_bitmap(bitmap), "grabcut", confidence)
    return LabelledPhoto(probe_photo(photo_file), Origin("duts", photo_file.stem, "CC0"), split, label, None)


def write_release(folder, pairs=(), labels=()):
    parts = [(pair.mode, pair.split, pair.photo.id, pair_row(pair, "verified")) for pair in pairs]
    parts += [(PSEUDO_LABELS, each.split, each.photo.id, pseudo_label_row(each)) for each in labels]
    files = {}
    for (config, split), part in groupby(sorted(parts, key=lambda each: each[:3]), key=lambda each: each[:2]):
        columns = PSEUDO_LABEL_COLUMNS if config == PSEUDO_LABELS else PAIR_COLUMNS
        for name, rows in plan_shards((each[3] for each in part), f"{config}-{split}"):
            write_shard(folder / name, rows, columns)
            files.setdefault(config, {}).setdefault(split, []).append(name)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "README.md").write_text(render_card(files, Summary(Agreement(0, 0, None)), []))
    return folder
