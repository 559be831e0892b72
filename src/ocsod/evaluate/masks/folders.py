"""A folder of predictions, scored against the truth."""

from collections.abc import Container, Iterator
from pathlib import Path

from ocsod.core.concurrency import Threads, cores
from ocsod.core.images.masks import read_map
from ocsod.core.names import StemFolder
from ocsod.evaluate.masks.truth import ReleaseTruth, TrueMask, Truth, read_truth
from ocsod.metrics.masks.scores import MaskScore, score_mask


def scored(
    predictions: Path, truth: Truth, workers: int | None = None, failed: Container[str] = ()
) -> Iterator[tuple[TrueMask, MaskScore]]:
    """In the truth's order. The stems in `failed` need no file, and count as blank masks."""
    files = StemFolder(predictions)
    files.require(stem for stem in truth.stems() if stem not in failed)

    def score(mask: TrueMask) -> tuple[TrueMask, MaskScore]:
        prediction = None if mask.stem in failed else read_map(files[mask.stem], "prediction")
        result = score_mask(prediction, read_truth(mask.file))
        sized = {"size": result.size} if isinstance(truth, ReleaseTruth) else {}
        return mask._replace(groups={**mask.groups, **sized}), result

    return Threads(workers or cores()).map(score, truth.masks())
