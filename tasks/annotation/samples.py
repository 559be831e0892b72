"""The photos in which errors are planted. A build does these first, so a model's test comes early."""

import asyncio
from collections.abc import Iterable, Sequence

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.records import Annotation, Scene
from ocsod.tasks.annotation.plants import plant_counts
from ocsod.tasks.intake import evenly

READER_PHOTOS = 300
"""The reader is tested on this many photos first, so that the verifier can start before the rest are read."""
VERIFIER_PHOTOS = 1000
_PHOTOS_FOR_A_PLANT = 10
"""A config that asks for many planted errors gets a larger sample, since not every photo can carry one."""


def sample_scenes(scenes: Iterable[Scene], count: int, seed: int) -> list[Scene]:
    """Take the photos evenly from all sources."""
    by_source: dict[str, list[Scene]] = {}
    for scene in sorted(scenes, key=lambda scene: stable_random(seed, "sample", scene.photo.id)):
        for source in {target.origin.source for target in scene.targets}:
            by_source.setdefault(source, []).append(scene)
    chosen = evenly([photos for _, photos in sorted(by_source.items())], count)
    return list({scene.photo.id: scene for scene in chosen}.values())


class VerifierSample:
    """Collects the sample's annotations, so that the verifier's test can run beside the rest of the build.

    The test waits for the end if the verifier has judged nothing yet, since the build may never need it. It
    also waits if a budget pays for the build in rounds.
    """

    def __init__(self, scenes: Sequence[Scene], config: BuildConfig, *, has_budget: bool) -> None:
        count = max(VERIFIER_PHOTOS, _PHOTOS_FOR_A_PLANT * max(plant_counts(config.proof).values()))
        self._photos = {scene.photo.id for scene in sample_scenes(scenes, count, config.seed)}
        self._size = sum(scene.photo.id in self._photos for scene in scenes)
        self._has_budget, self._is_ready = has_budget, asyncio.Event()
        self._annotations: list[Annotation] = []
        self.has_pairs = self.has_verdicts = self.has_ended = False
        """These three are about the whole build."""

    def first(self, scenes: Iterable[Scene]) -> list[Scene]:
        """Return all the scenes, with those of the sample first."""
        return sorted(scenes, key=lambda scene: scene.photo.id not in self._photos)

    def add(self, annotation: Annotation) -> None:
        if annotation.scene.photo.id in self._photos:
            self._annotations.append(annotation)
        self.has_pairs |= bool(annotation.pairs)
        self.has_verdicts |= any(pair.verdict for pair in annotation.pairs)
        if self.has_verdicts and len(self._annotations) == self._size and not self._has_budget:
            self._is_ready.set()

    def end(self) -> None:
        self.has_ended = True
        self._is_ready.set()

    async def annotations(self) -> list[Annotation]:
        """Wait until the test may begin."""
        await self._is_ready.wait()
        return self._annotations
