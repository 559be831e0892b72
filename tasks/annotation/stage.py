"""The build's main stage: from the workspace's scenes to its annotations and their proof."""

import asyncio
import tempfile
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from pathlib import Path

from ocsod.core.concurrency import gather
from ocsod.core.files import read_records, recording, stamp
from ocsod.core.progress import Progress, log
from ocsod.core.stage_cache import StageCache
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import Annotation, Pair, Scene
from ocsod.schemas.summary import NEVER_THINKS, ModelProof, Proof, Usage
from ocsod.tasks.annotation.annotate import annotate, write
from ocsod.tasks.annotation.estimate import (
    CallCount,
    Estimate,
    calls_left,
    estimate,
    plant_calls,
    reads_blind,
    stored_measurements,
)
from ocsod.tasks.annotation.journal import Journal, open_journal
from ocsod.tasks.annotation.language import LanguageCheck
from ocsod.tasks.annotation.pictures import BarePhoto
from ocsod.tasks.annotation.proof import prove_reader, prove_verifier
from ocsod.tasks.annotation.reading import BlindReader, Decoys, open_decoys
from ocsod.tasks.annotation.samples import READER_PHOTOS, VerifierSample, sample_scenes
from ocsod.tasks.annotation.spending import Spending
from ocsod.tasks.annotation.targets import by_target
from ocsod.tasks.annotation.verify import judge, needs_verifier
from ocsod.tasks.annotation.worksheet import Worksheet, pending
from ocsod.tasks.intake import read_intake
from ocsod.vlm.budget import OUT_OF_TOKENS, TokenBudget
from ocsod.vlm.model import UNUSABLE
from ocsod.vlm.roles import Models, open_models
from ocsod.vlm.view import Canvas

_EARLY_CALLS = 4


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
        return Annotated({name: usage.reused() for name, usage in earlier.usage.items()}, earlier.proof)

    scenes, budget = list(read_records(workspace.scenes, Scene)), _budget(config)
    async with open_models(config, budget) as models:
        with open_decoys(config) as decoys, open_journal(workspace, models.meter.usage) as journal:
            annotator = _Annotator(scenes, models, decoys, config, progress, journal)
            proof = await annotator.annotate_and_prove(workspace.annotations)
        models.meter.check_total()
    annotated = Annotated(models.meter.usage(), proof)
    if not annotator.spending.is_cut_short and all(
        error.reason in UNUSABLE for error in models.meter.failed.values()
    ):
        cache.write(annotated)
    return annotated


def _budget(config: BuildConfig) -> TokenBudget | None:
    """Listing the objects of unlabelled photos has been paid from the same tokens."""
    if config.max_tokens is None:
        return None
    listing = read_intake(Workspace(config.workspace)).usage.values()
    return TokenBudget(max(0, config.max_tokens - sum(each.paid_tokens for each in listing)))


async def estimate_build(
    scenes: Sequence[Scene], unlisted: Sequence[Scene], config: BuildConfig, progress: Progress
) -> Estimate:
    """Run the build on its stored replies alone, and estimate the calls that it would still need.

    The writer has yet to list the objects of the `unlisted` scenes.
    """
    scenes, workspace = [scene for scene in scenes if scene.targets], Workspace(config.workspace)
    lacking: dict[str, list[str]] = {scene.photo.id: [] for scene in scenes}
    plants, usage = plant_calls(len(scenes) + len(unlisted), config), {}
    if workspace.replies.is_file():
        with tempfile.TemporaryDirectory(prefix="ocsod-") as folder:
            async with open_models(config, TokenBudget(0)) as models:
                with open_decoys(config, remember=False) as decoys:
                    annotator = _Annotator(scenes, models, decoys, config, progress, journal=None)
                    await annotator.annotate_and_prove(Path(folder, "annotations"))
        lacking, usage = annotator.spending.unfinished, models.meter.usage()
        if not (lacking or unlisted):  # More photos would bring other planted errors.
            plants = dict(annotator.spending.unpaid_plants)

    calls, measured = CallCount(), stored_measurements(config)
    calls.add("list_objects", len(unlisted), len(unlisted))
    for scene in (*(scene for scene in scenes if scene.photo.id in lacking), *unlisted):
        calls.add_photo(calls_left(scene, lacking.get(scene.photo.id, ()), config), measured)
    for step, count in plants.items():
        calls.add(step, count if measured or not (lacking or unlisted) else 0, count)
    return estimate(calls, config, (*scenes, *unlisted), usage, measured)


class _Annotator:
    """With no journal, it only rehearses a build for an estimate."""

    def __init__(
        self,
        scenes: Sequence[Scene],
        models: Models,
        decoys: Decoys,
        config: BuildConfig,
        progress: Progress,
        journal: Journal | None,
    ) -> None:
        self._scenes, self._models, self._decoys, self._config = scenes, models, decoys, config
        self._show, self._journal = progress, journal
        self._done: Counter[str] = Counter()
        self._language = LanguageCheck(config)
        self.spending = Spending(models.meter, config, scenes)

    async def annotate_and_prove(self, output: Path) -> Proof | None:
        models, config = self._models, self._config
        reader = await self._tested_reader()
        if config.until:
            await self._annotate_all(reader, config, output)
            return None
        if models.take_turns:
            await self._annotate_all(reader, config.model_copy(update={"until": "generate"}), output)
            await models.writer.backend.close()
        sample = VerifierSample(self._scenes, config, has_budget=models.meter.budget is not None)
        _, verifier = await gather(
            [self._annotate_all(reader, config, output, sample), self._test_verifier(sample)]
        )
        if not sample.has_pairs:
            return None
        return Proof(reader.proof, verifier, sample.has_verdicts and self._verifier_never_thinks())

    async def _test_verifier(self, sample: VerifierSample) -> ModelProof | None:
        annotations = await sample.annotations()
        if not sample.has_verdicts:
            return None

        def progress(stage: str, done: int, total: int) -> None:
            """The journal follows one stage at a time."""
            (self._progress if sample.has_ended else self._show)(stage, done, total)

        with self.spending.testing("verify"):
            proof = await prove_verifier(annotations, self._models.verifier, self._config, progress)
        if proof.fault and not sample.has_ended:
            log.print(
                f"warning: The verifier, {proof.model}, is unproven, so its verdicts will not count. It "
                f"caught {proof.caught()} of the planted errors, and passed {proof.passed} of the good "
                "pairs. You can stop the build and change the verifier. The writer's replies are saved."
            )
        return proof

    async def _tested_reader(self) -> BlindReader:
        """The build uses all of the sample's replies again, so only the planted errors cost extra calls."""
        writer, decoys, config = self._models.writer, self._decoys, self._config
        reader = BlindReader(writer, decoys, config)
        if not reads_blind(config):
            return reader
        scenes = sample_scenes(self._scenes, READER_PHOTOS, config.seed)
        written: dict[str, Annotation] = {}
        read: dict[str, Annotation] = {}
        canvases: dict[str, Canvas] = {}

        async def write_one(scene: Scene) -> Annotation:
            sheet = Worksheet(scene)
            pairs, bare = await write(sheet, writer, config), BarePhoto(sheet.canvas)
            canvases[scene.photo.id] = await sheet.canvas.reduced_to(bare, config.writer.image_side)
            return sheet.finished(pairs)

        async def read_one(scene: Scene) -> Annotation:
            sheet, earlier = Worksheet(scene, canvases.pop(scene.photo.id)), written[scene.photo.id]
            return Annotation(scene, tuple(await reader.read(sheet, earlier.pairs)), earlier.losses)

        def keep_read(annotation: Annotation) -> None:
            read[annotation.scene.photo.id] = annotation
            self._note_what_is_owed(annotation)

        async def write_and_read(some: Sequence[Scene]) -> None:
            def keep_written(annotation: Annotation) -> None:
                written[annotation.scene.photo.id] = annotation

            await self._for_each("Writing a sample", some, len(scenes), write_one, keep_written)
            ready = [scene for scene in some if scene.photo.id in written]
            decoys.add_donors(pair for scene in ready for pair in written[scene.photo.id].pairs)
            await self._for_each("Reading the sample", ready, len(scenes), read_one, keep_read)

        can_verify = config.until is None and not self._models.take_turns
        try_verifier = partial(self._try_verifier, read.values()) if can_verify else None
        await self.spending.run(scenes, write_and_read, try_verifier)
        sample = [read[scene.photo.id] for scene in scenes if scene.photo.id in read]
        with self.spending.testing("read"):
            proof = await prove_reader(sample, reader, config, self._progress)
        if self._journal:
            self._journal.reader = proof
        elif self.spending.is_cut_short:  # An estimate expects the reader to pass its test.
            return BlindReader(writer, decoys, config, is_trusted=True)
        return BlindReader(writer, decoys, config, proof)

    async def _try_verifier(self, read: Iterable[Annotation]) -> None:
        """Make calls that the build will need if its reader is proven, or else any one call."""
        config, needed, others = self._config, [], []
        for annotation in read:
            doubtful = [pair for pair in annotation.pairs if needs_verifier(pair, config)]
            needed += [(annotation.scene, pairs) for pairs in by_target(doubtful)]
            others += [(annotation.scene, pairs) for pairs in by_target(annotation.pairs)]

        async def one_call(scene: Scene, pairs: Sequence[Pair]) -> None:
            with suppress(ItemError):
                await judge(Worksheet(scene), pairs, self._models.verifier, config)

        await gather(starmap(one_call, needed[:_EARLY_CALLS] or others[:1]))

    async def _annotate_all(
        self, reader: BlindReader, config: BuildConfig, output: Path, sample: VerifierSample | None = None
    ) -> None:
        stage = "Writing" if config.until else "Annotating"
        scenes = sample.first(self._scenes) if sample else self._scenes
        with recording(output) as record:

            def keep(annotation: Annotation) -> None:
                record(annotation)
                self._note_what_is_owed(annotation)
                if sample:
                    had_verdicts = sample.has_verdicts
                    sample.add(annotation)
                    is_first = sample.has_verdicts and not had_verdicts
                    if is_first and self._journal and self._verifier_never_thinks():
                        log.print(f"warning: {NEVER_THINKS}")

            async def annotate_some(some: Sequence[Scene]) -> None:
                await self._for_each(
                    stage,
                    some,
                    len(scenes),
                    lambda scene: annotate(scene, self._models, reader, config),
                    keep,
                )

            await self.spending.run(scenes, annotate_some)
            for scene in scenes:
                if scene.photo.id in self.spending.unfinished:
                    record(pending(scene, OUT_OF_TOKENS))
        if sample:
            sample.end()

    async def _for_each(
        self,
        stage: str,
        scenes: Sequence[Scene],
        total: int,
        work: Callable[[Scene], Awaitable[Annotation]],
        keep: Callable[[Annotation], None],
    ) -> None:
        """No photo waits for another, so the GPU never waits. A photo that lacks a call is not kept."""
        waiting, models = iter(scenes), self._models

        async def worker() -> None:
            for scene in waiting:
                annotation = await work(scene)
                if self.spending.is_paid_for(scene):
                    self._language.add(annotation)
                    keep(annotation)
                    if self._journal:
                        self._journal.add(annotation)
                    self._done[stage] += 1
                self._progress(stage, min(self._done[stage], total), total)
                await asyncio.sleep(0)  # Stored replies never yield, and would starve the calls in flight.

        self._progress(stage, min(self._done[stage], total), total)
        # There are more photos than calls in flight, so that a picture is ready when a slot comes free.
        capacity = sum(each.capacity for each in {models.writer.backend, models.verifier.backend})
        await gather(worker() for _ in range(capacity + capacity // 2 + 1))

    def _progress(self, stage: str, done: int, total: int) -> None:
        if self._journal:
            self._journal.progress(stage, done, total)
        self._show(stage if self._journal else f"{stage}, from stored replies", done, total)

    def _note_what_is_owed(self, annotation: Annotation) -> None:
        config = self._config
        unjudged = (pair for pair in annotation.pairs if not pair.verdict and needs_verifier(pair, config))
        self.spending.owe(annotation.scene, 0 if config.until else len(by_target(unjudged)))

    def _verifier_never_thinks(self) -> bool:
        verifier = self._models.verifier
        return "thinking" in verifier.config.name.lower() and not verifier.store.has_thinking_from(
            verifier.config.name
        )
