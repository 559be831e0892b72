"""The free-viewing pairs that recorded gaze casts doubt on."""

from collections.abc import Iterable

from ocsod.core.progress import log
from ocsod.evaluate.fixations.fixation_coverage import gaze_held, in_build
from ocsod.evaluate.fixations.recording import Recording
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.records import Annotation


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
