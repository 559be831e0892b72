"""The agent's answers to a split. Many instructions run at once, and none waits for another."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from io import BytesIO
from pathlib import Path

from PIL import Image

from ocsod.agent.masking import AgentPhoto, Masker
from ocsod.agent.method import Trace, find
from ocsod.core.concurrency import gather
from ocsod.core.files import replacing
from ocsod.core.images.encoding import png_bytes
from ocsod.core.images.masks import read_mask
from ocsod.dataset.reading import Row
from ocsod.evaluate.agent.split import Selection
from ocsod.evaluate.agent.tally import Scored
from ocsod.metrics.masks.scores import score_mask
from ocsod.schemas.config.agent import AgentConfig
from ocsod.schemas.records import Photo
from ocsod.vlm.meter import Meter
from ocsod.vlm.model import Model


async def run_agent(
    selection: Selection,
    model: Model,
    masker: Masker,
    config: AgentConfig,
    masks: Path | None,
    keep: Callable[[Scored], None],
) -> int:
    """Hands each scored pair to `keep`, and writes its mask into `masks`. Returns the calls that it made."""
    waiting = _instructions(selection, masker)

    async def work() -> int:
        calls = 0
        for subject, pairs in waiting:
            # A meter remembers each call, so one for the whole split would grow with it.
            metered = replace(model, meter=Meter(1))
            trace = await find(subject, pairs[0]["mode"], pairs[0]["instruction"], metered, config)
            calls += sum(usage.calls for usage in metered.meter.usage().values())
            for pair in pairs:
                keep(await asyncio.to_thread(_scored, pair, trace, config.rounds, masks))
        return calls

    # Some more than the calls in flight, for those that are with the segmenter or being scored.
    capacity = model.backend.capacity
    return sum(await gather(work() for _ in range(capacity + capacity // 2 + 1)))


def _instructions(selection: Selection, masker: Masker) -> Iterator[tuple[AgentPhoto, list[Row]]]:
    """With the pairs that have each. A photo's encoding is freed along with its last instruction."""
    for pairs in selection.photos():
        first = pairs[0]
        size = Image.open(BytesIO(first["mask"].content)).size
        subject = AgentPhoto(Photo(first["image_id"], first["image"].name, *size), first["image"], masker)
        by_instruction = defaultdict(list)
        for pair in pairs:
            by_instruction[pair["instruction"]].append(pair)
        yield from ((subject, alike) for alike in by_instruction.values())


def _scored(pair: Row, trace: Trace, rounds: int, masks: Path | None) -> Scored:
    truth = read_mask(pair["mask"])
    answers = [trace.mask_at(k) for k in range(1, rounds + 1)]
    scores = {mask: score_mask(mask.bitmap() if mask else None, truth, weighted=False) for mask in {*answers}}
    if masks and answers[-1]:
        with replacing(masks / f"{Path(pair['id']).name}.png") as scratch:
            scratch.write_bytes(png_bytes(answers[-1].bitmap()))
    return Scored(pair, trace, [scores[mask] for mask in answers])
