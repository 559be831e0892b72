"""One scene while it is annotated."""

from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import Annotation, Outcome, Pair, Scene, Stage, Target
from ocsod.vlm.view import Canvas, View

MAX_CANDIDATES = 30


class Worksheet:
    """Gives the views of the scene's photo, and keeps what is lost on the way, so that nothing disappears."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.losses: dict[str, Outcome] = {}
        self._canvas = Canvas(scene.photo)

    def candidates(self, *kinds: str) -> list[Target]:
        """The targets to number, largest first. More than these would bury the photo."""
        targets = [target for target in self.scene.targets if target.kind in kinds]
        return sorted(targets, key=lambda target: (-target.mask.area, target.id))[:MAX_CANDIDATES]

    def numbering(self, candidates: list[Target]) -> View:
        return View(self._canvas, candidates=tuple(each.masks for each in candidates))

    def outlining(self, target: Target) -> View:
        return View(self._canvas, outline=target.mask)

    def reject(self, item: Target | Pair, stage: Stage, reason: str, detail: str = "") -> None:
        self.losses[item.id] = Outcome.of(item, self.scene.photo, "rejected", stage, reason, detail)

    def fail(self, item: Target | Pair, stage: Stage, error: ItemError) -> None:
        self.losses[item.id] = Outcome.of(item, self.scene.photo, "failed", stage, error.reason, error.detail)

    def finished(self, by_target: list[list[Pair]]) -> Annotation:
        pairs = tuple(pair for siblings in by_target for pair in siblings)
        return Annotation(self.scene, pairs, tuple(self.losses.values()))
