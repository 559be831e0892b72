"""Getting and scoring the answers to a split: the agent's, or another method's folder of masks."""

import asyncio
import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path

from ocsod.agent.masking import AgentPhoto, Masker
from ocsod.agent.method import Round, Trace, find
from ocsod.core.concurrency import Threads, gather
from ocsod.core.files import replacing
from ocsod.core.images.encoding import png_bytes
from ocsod.core.images.files import read_size
from ocsod.core.images.masks import read_mask
from ocsod.dataset.reading import Release, Row
from ocsod.evaluate.agent.results import ScoredPair
from ocsod.evaluate.maps import PredictionFolder
from ocsod.metrics.mask_scores import measure_mask
from ocsod.schemas.config.agent import AgentConfig, AgentEvaluation
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.modes import MODES
from ocsod.schemas.records import Photo
from ocsod.schemas.release import PAIRS
from ocsod.vlm.meter import Meter
from ocsod.vlm.model import Model

_PHOTO = itemgetter("image_id")
_COLUMNS = "id", "image_id", "image", "mask", "mode", "instruction", "text", "object_name", "target_id"


@dataclass(frozen=True)
class SelectedPairs:
    """The pairs of a release that are to be scored."""

    release: Release
    config: AgentEvaluation

    def __post_init__(self) -> None:
        for part in self.config.modes or (PAIRS,):
            self.release.require(part, self.config.split)

    @cached_property
    def count(self) -> int:
        return sum(map(len, self.photos(("image_id",))))

    def photos(self, columns: Sequence[str] = _COLUMNS) -> Iterator[list[Row]]:
        """Yield each photo's pairs of all modes. Ids are hashes, so the first photos are a random sample."""
        modes = [mode for mode in MODES if mode in (self.config.modes or (mode,))]
        # Each mode has its own shards, and lists its photos in the order of their ids.
        rows = heapq.merge(*(self.release.rows(m, self.config.split, columns) for m in modes), key=_PHOTO)
        return (list(pairs) for _, pairs in islice(groupby(rows, _PHOTO), self.config.limit))


async def run_agent(
    selection: SelectedPairs,
    model: Model,
    masker: Masker,
    config: AgentConfig,
    masks: Path | None,
    keep: Callable[[ScoredPair], None],
) -> int:
    """Hand each scored pair to `keep`, and write its mask into `masks`. Return the number of model calls.

    Many instructions run at once, and none waits for another.
    """
    waiting = _instructions(selection, masker)

    async def work() -> int:
        calls = 0
        for photo, pairs in waiting:
            # A meter remembers each call, so one for the whole split would grow with it.
            metered = replace(model, meter=Meter(1))
            trace = await find(photo, pairs[0]["mode"], pairs[0]["instruction"], metered, config)
            calls += sum(usage.calls for usage in metered.meter.usage().values())
            for pair in pairs:
                keep(await asyncio.to_thread(_score_trace, pair, trace, config.rounds, masks))
        return calls

    # There are more workers than calls in flight, since some are segmenting or scoring.
    capacity = model.backend.capacity
    return sum(await gather(work() for _ in range(capacity + capacity // 2 + 1)))


def _instructions(selection: SelectedPairs, masker: Masker) -> Iterator[tuple[AgentPhoto, list[Row]]]:
    """Yield the pairs that share each instruction. A photo's encoding is freed after its last one."""
    for pairs in selection.photos():
        first = pairs[0]
        size = read_size(first["mask"], "mask")
        photo = AgentPhoto(Photo(first["image_id"], first["image"].name, *size), first["image"], masker)
        by_instruction = defaultdict(list)
        for pair in pairs:
            by_instruction[pair["instruction"]].append(pair)
        yield from ((photo, alike) for alike in by_instruction.values())


def _score_trace(pair: Row, trace: Trace, rounds: int, masks: Path | None) -> ScoredPair:
    truth = read_mask(pair["mask"])
    answers = [trace.mask_at(k) for k in range(1, rounds + 1)]
    scores = {
        mask: measure_mask(mask.bitmap() if mask else None, truth, weighted=False) for mask in {*answers}
    }
    if masks and answers[-1]:
        with replacing(masks / f"{Path(pair['id']).name}.png") as scratch:
            scratch.write_bytes(png_bytes(answers[-1].bitmap()))
    return ScoredPair(pair, trace, [scores[mask] for mask in answers])


def open_masks(path: Path, selection: SelectedPairs) -> PredictionFolder:
    """Open a folder of PAIR_ID.png files. A missing mask is a failure, but a folder with none is refused."""
    folder = PredictionFolder(path)
    ids = [pair["id"] for pairs in selection.photos(("id", "image_id")) for pair in pairs]
    if not any(id in folder for id in ids):
        folder.require(ids, "mask")
    return folder


def score_masks(folder: PredictionFolder, selection: SelectedPairs) -> Iterator[ScoredPair]:
    return Threads().map(partial(_score_file, folder), chain.from_iterable(selection.photos()))


def _score_file(folder: PredictionFolder, pair: Row) -> ScoredPair:
    try:
        if pair["id"] not in folder:
            raise ItemError("missing_mask", f"{folder.folder} has no {pair['id']}.png.")
        levels = folder.read(pair["id"])
        trace = Trace(
            [Round("", (), Mask.from_bitmap(levels > (127 if levels.max() > 1 else 0)))], "finished"
        )
    except ItemError as error:
        levels, trace = None, Trace((), "failed", failure=error.with_traceback(None))
    return ScoredPair(pair, trace, [measure_mask(levels, read_mask(pair["mask"]), weighted=False)])
