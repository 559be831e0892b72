"""The free-viewing pairs that recorded gaze casts doubt on."""

from collections.abc import Iterable

from schemas.config.review import ReviewConfig
from schemas.records import Annotation
from tasks.metrics.fixations.holding import gaze_held, in_build
from tasks.metrics.fixations.recording import Recording
from tasks.progress import log


def gaze_doubts(config: ReviewConfig, annotations: Iterable[Annotation]) -> dict[str, str]:
    """By pair id, the finding as the reviewer reads it."""
    if config.fixations is None:
        return {}
    held = gaze_held(Recording.read(config.fixations), in_build(annotations))
    doubts = {each.pair: str(each) for each in held if each.margin < config.min_gaze_margin}
    log.print(
        f"{len(held):,} verified free-viewing pairs have fixations in {config.fixations.name}, "
        f"and {len(doubts):,} of their masks hold little gaze."
    )
    return doubts
