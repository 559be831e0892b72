"""Releases written without a build, by the product's own writer."""

from itertools import groupby

import pyarrow.parquet as pq
from msgspec.json import encode

from ocsod.core.images.files import probe_photo
from ocsod.dataset.card import write_card
from ocsod.dataset.reading import Release
from ocsod.schemas.description import Description
from ocsod.schemas.geometry import Mask
from ocsod.schemas.hashing import digest
from ocsod.schemas.records import LabelledPhoto, Origin, Pair, PseudoLabel, Target, pair_id
from ocsod.schemas.release import NO_TARGET, PSEUDO_LABELS
from ocsod.segment.boxes import boxes_from_mask
from ocsod.tasks.release.shards import ShardRow, plan_shards, write_shard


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


def write_release(folder, pairs=(), labels=(), no_target=()):
    parts = [(pair.mode, pair.split, ShardRow(pair.photo, encode(pair), "verified")) for pair in pairs]
    parts += [(NO_TARGET, pair.split, ShardRow(pair.photo, encode(pair), "verified")) for pair in no_target]
    parts += [(PSEUDO_LABELS, each.split, ShardRow(each.photo, encode(each))) for each in labels]
    parts.sort(key=lambda part: (*part[:2], part[2].photo.id))
    files = {}
    for (config, split), part in groupby(parts, key=lambda part: part[:2]):
        lines = [line for *_, line in part]
        for shard in plan_shards(config, split, list(dict.fromkeys(line.photo for line in lines)), lines):
            write_shard(folder, shard)
            files.setdefault(config, {}).setdefault(split, []).append(shard.name)
    write_card(Release.draft(folder, files), Description(1, "", {}), {})
    return folder


def stored_rows(folder):
    """The rows of each config and split that the card lists, as Parquet holds them."""
    release = Release(folder)
    return {
        (config, split): [row for shard in shards for row in pq.read_table(shard).to_pylist()]
        for config, splits in release.listed.items()
        for split in splits
        if (shards := release.shards(config, split))
    }
