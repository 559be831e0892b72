"""One scene while it is annotated."""

from collections.abc import Iterable

from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import Annotation, NoTarget, Outcome, Pair, Reading, Scene, Stage, State, Target
from ocsod.vlm.view import Canvas


class Worksheet:
    """Holds the scene's pictures, and records each item that is lost on the way, so that none disappears."""

    def __init__(self, scene: Scene, canvas: Canvas | None = None) -> None:
        self.scene = scene
        self.canvas = canvas or Canvas(scene.photo)
        self.losses: dict[str, Outcome] = {}
        self.decoy_readings: list[Reading] = []

    def reject(self, item: Target | Pair, stage: Stage, reason: str, detail: str = "") -> None:
        self._lose(item, "rejected", stage, reason, detail)

    def fail(self, item: Target | Pair, stage: Stage, error: ItemError) -> None:
        self._lose(item, "failed", stage, error.reason, error.detail)

    def finished(self, pairs: Iterable[Pair], no_target: NoTarget | None = None) -> Annotation:
        return Annotation(self.scene, tuple(pairs), tuple(self.losses.values()), no_target)

    def _lose(self, item: Target | Pair, state: State, stage: Stage, reason: str, detail: str) -> None:
        """A pair's target is recorded as the scene's targets that it stands for."""
        lost = (
            [item] if isinstance(item, Pair) else [each for each in self.scene.targets if each.id in item.ids]
        )
        for each in lost:
            self.losses[each.id] = Outcome.of(each, self.scene.photo, state, stage, reason, detail)


def pending(scene: Scene, reason: str) -> Annotation:
    """Return the annotation of a photo that the build has not finished."""
    outcomes = (Outcome.of(target, scene.photo, "pending", "categorize", reason) for target in scene.targets)
    return Annotation(scene, (), tuple(outcomes))
