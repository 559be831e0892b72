"""The build's main stage: from the workspace's scenes to its annotations and their proof."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

from msgspec.structs import replace

from ocsod.core.concurrency import gather
from ocsod.core.files import read_records, recording, stamp
from ocsod.core.progress import Progress, log
from ocsod.core.stage_cache import StageCache
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.records import Annotation, Scene, Verdict
from ocsod.schemas.summary import NEVER_THINKS, Proof, Rate, Usage
from ocsod.tasks.annotation.annotate import annotate, write
from ocsod.tasks.annotation.plants import evenly
from ocsod.tasks.annotation.proof import prove_reader, prove_verifier
from ocsod.tasks.annotation.reading import BlindReader, Decoys, open_decoys
from ocsod.tasks.annotation.worksheet import Worksheet
from ocsod.vlm.model import UNUSABLE
from ocsod.vlm.roles import Models, open_models

T = TypeVar("T")

SAMPLE_PHOTOS = 300
"""The reader is tested on this many photos first, so that the verifier can start before the rest are read."""


@dataclass(frozen=True)
class Annotated:
    usage: dict[str, Usage]
    proof: Proof | None
    """It is None if the build stopped before the verifier, or wrote no pair."""


async def annotate_workspace(config: BuildConfig, progress: Progress) -> Annotated:
    workspace = Workspace(config.workspace)
    templates = sorted(config.annotation.prompts.iterdir()) if config.annotation.prompts else ()
    of_modes = filter(None, (mode.template for mode in config.modes.values()))
    inputs = [stamp(path) for path in (workspace.scenes, *templates, *of_modes)]
    cache = StageCache("annotations", Annotated, config, inputs, (workspace.annotations, workspace.replies))
    if not config.retry_failed and (earlier := cache.result()):
        return Annotated(
            {name: replace(usage, calls=0) for name, usage in earlier.usage.items()}, earlier.proof
        )

    async with open_models(config) as models:
        with open_decoys(config) as decoys:
            proof = await _Annotator(models, config, progress).annotate_and_prove(decoys)
        models.meter.check_total()
    annotated = Annotated(models.meter.usage(), proof)
    if all(error.reason in UNUSABLE for error in models.meter.failed.values()):
        cache.write(annotated)
    return annotated


@dataclass(frozen=True)
class _Annotator:
    models: Models
    config: BuildConfig
    progress: Progress

    async def annotate_and_prove(self, decoys: Decoys) -> Proof | None:
        models, config = self.models, self.config
        workspace = Workspace(config.workspace)
        scenes = list(read_records(workspace.scenes, Scene))
        reader = await self._tested_reader(scenes, decoys)
        if models.take_turns and config.until is None:
            await self._annotate_all(scenes, reader, config.model_copy(update={"until": "generate"}))
            await models.writer.backend.close()
        verdicts = await self._annotate_all(scenes, reader, config)
        if config.until or not verdicts:
            return None
        if not (judged := verdicts.total() - verdicts[None]):
            return Proof(reader.proof, None)
        verifier = await prove_verifier(
            lambda: read_records(workspace.annotations, Annotation),
            Rate(verdicts["valid"], judged),
            models.verifier,
            config,
            self.progress,
        )
        return Proof(reader.proof, verifier, self._verifier_never_thinks())

    async def _tested_reader(self, scenes: Sequence[Scene], decoys: Decoys) -> BlindReader:
        """The build uses all of the sample's replies again, so only the planted errors cost extra calls."""
        writer, config = self.models.writer, self.config
        # A model that needs the compact prompts cannot give boxes.
        if not config.annotation.blind_check or writer.config.prompt_set == "compact":
            return BlindReader(writer, decoys, config)
        sample = {scene.photo.id: Annotation(scene, (), ()) for scene in _sample(scenes, config.seed)}

        async def write_one(each: Annotation) -> None:
            sheet = Worksheet(each.scene)
            sample[each.scene.photo.id] = sheet.finished(await write(sheet, writer, config))

        async def read_one(each: Annotation) -> None:
            sheet = Worksheet(each.scene)
            sample[each.scene.photo.id] = sheet.finished(await reader.read(sheet, each.pairs))

        await self._for_each("Writing a sample", list(sample.values()), write_one)
        decoys.add_donors(pair for each in sample.values() for pair in each.pairs)
        reader = BlindReader(writer, decoys, config)
        await self._for_each("Reading the sample", list(sample.values()), read_one)
        proof = await prove_reader(list(sample.values()), reader, config, self.progress)
        return BlindReader(writer, reader.decoys, config, proof)

    async def _annotate_all(
        self, scenes: Sequence[Scene], reader: BlindReader, config: BuildConfig
    ) -> Counter[Verdict | None]:
        verdicts: Counter[Verdict | None] = Counter()
        with recording(Workspace(config.workspace).annotations) as record:

            async def annotate_one(scene: Scene) -> None:
                record(annotation := await annotate(scene, self.models, reader, config))
                had_verdict = any(verdicts)
                verdicts.update(pair.verdict for pair in annotation.pairs)
                if any(verdicts) and not had_verdict and self._verifier_never_thinks():
                    log.print(f"warning: {NEVER_THINKS}")

            await self._for_each("Writing" if config.until else "Annotating", scenes, annotate_one)
        return verdicts

    async def _for_each(self, stage: str, items: Sequence[T], work: Callable[[T], Awaitable[None]]) -> None:
        """No photo waits for another, so the GPU never waits."""
        waiting, done = iter(items), count(1)

        async def worker() -> None:
            for item in waiting:
                await work(item)
                self.progress(stage, next(done), len(items))
                await asyncio.sleep(0)  # Stored replies never yield, and would starve the calls in flight.

        self.progress(stage, 0, len(items))
        # There are more photos than calls in flight, so that a picture is ready when a slot comes free.
        capacity = sum(each.capacity for each in {self.models.writer.backend, self.models.verifier.backend})
        await gather(worker() for _ in range(capacity + capacity // 2 + 1))

    def _verifier_never_thinks(self) -> bool:
        verifier = self.models.verifier
        return "thinking" in verifier.config.name.lower() and not verifier.store.has_thinking_from(
            verifier.config.name
        )


def _sample(scenes: Iterable[Scene], seed: int) -> list[Scene]:
    """Take the photos evenly from all sources."""
    by_source: defaultdict[str, list[Scene]] = defaultdict(list)
    for scene in sorted(scenes, key=lambda scene: stable_random(seed, "sample", scene.photo.id)):
        for source in {target.origin.source for target in scene.targets}:
            by_source[source].append(scene)
    return evenly([photos for _, photos in sorted(by_source.items())], SAMPLE_PHOTOS)
