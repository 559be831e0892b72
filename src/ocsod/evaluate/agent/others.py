"""Another method's answers to a split: a folder of masks, named by pair id."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from ocsod.agent.method import Round, Trace
from ocsod.core.concurrency import Threads
from ocsod.core.images.masks import read_map, read_mask
from ocsod.core.names import StemFolder
from ocsod.dataset.reading import Row
from ocsod.evaluate.agent.split import Selection
from ocsod.evaluate.agent.tally import Scored
from ocsod.metrics.masks.scores import score_mask
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask


def open_masks(path: Path, selection: Selection) -> StemFolder:
    """A mask that is missing is a failure. A folder that has none at all is the wrong one."""
    folder = StemFolder(path)
    ids = [pair["id"] for pairs in selection.photos(("id", "image_id")) for pair in pairs]
    if not any(id in folder for id in ids):
        folder.require(ids, "mask")
    return folder


def score_masks(folder: StemFolder, selection: Selection) -> Iterator[Scored]:
    return Threads().map(partial(_scored, folder), chain.from_iterable(selection.photos()))


def _scored(folder: StemFolder, pair: Row) -> Scored:
    try:
        if pair["id"] not in folder:
            raise ItemError("missing_mask", f"{folder.folder} has no {pair['id']}.png.")
        levels = read_map(folder[pair["id"]])
        trace = Trace(
            [Round("", (), Mask.from_bitmap(levels > (127 if levels.max() > 1 else 0)))], "finished"
        )
    except ItemError as error:
        levels, trace = None, Trace((), "failed", failure=error.with_traceback(None))
    return Scored(pair, trace, [score_mask(levels, read_mask(pair["mask"]), weighted=False)])
