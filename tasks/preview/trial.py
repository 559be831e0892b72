"""Annotating a few photos with the calls that the build would make, and keeping what the models saw."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from ocsod.core.concurrency import gather
from ocsod.core.progress import Progress
from ocsod.prompts import Prompt
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.models import Sampling
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Annotation, Scene
from ocsod.schemas.replies import R, Reply
from ocsod.schemas.summary import Usage
from ocsod.tasks.annotation.annotate import annotate, write
from ocsod.tasks.annotation.estimate import Measurements, Step, mean_costs, reads_blind, step_of
from ocsod.tasks.annotation.language import LanguageCheck
from ocsod.tasks.annotation.pictures import OutlinedPhoto
from ocsod.tasks.annotation.reading import BlindReader, open_decoys
from ocsod.tasks.annotation.worksheet import Worksheet
from ocsod.vlm.meter import Meter
from ocsod.vlm.model import Model
from ocsod.vlm.roles import open_models
from ocsod.vlm.view import Picture


class Exchange(NamedTuple):
    """One call, and its reply or its failure."""

    step: Step
    prompt: Prompt
    jpeg: bytes
    outlined: Mask | None
    reply: Reply | ItemError


@dataclass(frozen=True)
class Trial:
    config: BuildConfig
    annotations: list[Annotation]
    exchanges: dict[str, list[Exchange]]
    """By the photo's id, in their order."""
    meter: Meter

    def measurements(
        self, weights: Mapping[str, float], listing: Mapping[str, Usage], earlier: Measurements | None
    ) -> Measurements:
        """`weights` says how many of the build's photos each one stands for.

        Stored replies take no time, so a trial that used any keeps the `earlier` times if there are some.
        """
        calls: defaultdict[Step, float] = defaultdict(float)
        for photo, weight in weights.items():
            for exchange in self.exchanges[photo]:
                calls[exchange.step] += weight / sum(weights.values())
        usage = self.meter.usage()
        seconds: defaultdict[Step, float] = defaultdict(float)
        made: Counter[Step] = Counter()
        for prompt, time in self.meter.seconds.items():
            seconds[step_of(prompt)] += time
            made[step_of(prompt)] += usage[prompt].calls
        means = {step: time / made[step] for step, time in seconds.items()}
        in_flight = sum(seconds.values()) / self.meter.busy_seconds if self.meter.busy_seconds else 1
        if earlier and earlier.seconds and made.total() < sum(each.replies for each in usage.values()):
            means, in_flight = earlier.seconds, earlier.in_flight
        return Measurements(len(weights), dict(calls), mean_costs({**listing, **usage}), means, in_flight)


@dataclass(frozen=True)
class _WatchedModel(Model):
    exchanges: defaultdict[str, dict[object, Exchange]] = field(default_factory=lambda: defaultdict(dict))

    async def ask(self, prompt: Prompt, view: Picture, reply: type[R], sampling: Sampling) -> R:
        try:
            answer = await super().ask(prompt, view, reply, sampling)
        except ItemError as error:
            await self._keep(prompt, view, error)
            raise
        await self._keep(prompt, view, answer)
        return answer

    async def _keep(self, prompt: Prompt, view: Picture, reply: Reply | ItemError) -> None:
        """Each pass over a photo asks its earlier questions again, and a question is kept once."""
        own, key = self.exchanges[view.photo_id], (prompt.name, prompt.question, view.marks)
        if key not in own:
            outlined = view.mask if isinstance(view, OutlinedPhoto) else None
            jpeg = await view.jpeg(self.config.image_side)
            own[key] = Exchange(step_of(prompt.name), prompt, jpeg, outlined, reply)


async def run_trial(scenes: Sequence[Scene], config: BuildConfig, progress: Progress, *, main: bool) -> Trial:
    """The reader counts as proven, so the verifier gets the same calls as in a build with a good reader.

    Only the `main` config's decoys are remembered, since that is the one that the workspace will build.
    """

    async def for_each(stage: str, work: Callable[[Scene], Awaitable[Annotation]]) -> list[Annotation]:
        name, done = stage if main else f"{stage} (second config)", count(1)

        async def one(scene: Scene) -> Annotation:
            annotation = await work(scene)
            progress(name, next(done), len(scenes))
            return annotation

        progress(name, 0, len(scenes))
        return await gather(map(one, scenes))

    async def write_one(scene: Scene) -> Annotation:
        sheet = Worksheet(scene)
        return sheet.finished(await write(sheet, models.writer, config))

    exchanges: defaultdict[str, dict[object, Exchange]] = defaultdict(dict)
    async with open_models(config) as opened:
        writer, verifier = (
            _WatchedModel(**vars(model), exchanges=exchanges) for model in (opened.writer, opened.verifier)
        )
        models = replace(opened, writer=writer, verifier=verifier)
        with open_decoys(config, remember=main) as decoys:
            language = LanguageCheck(config)
            for written in await for_each("Writing", write_one):
                language.add(written)
                decoys.add_donors(written.pairs)
            reader = BlindReader(writer, decoys, config, is_trusted=reads_blind(config))
            if models.take_turns and config.until is None:
                writing = config.model_copy(update={"until": "generate"})
                await for_each("Reading", lambda scene: annotate(scene, models, reader, writing))
                await writer.backend.close()
            annotations = await for_each("Checking", lambda scene: annotate(scene, models, reader, config))
    kept = {scene.photo.id: list(exchanges[scene.photo.id].values()) for scene in scenes}
    return Trial(config, annotations, kept, models.meter)
