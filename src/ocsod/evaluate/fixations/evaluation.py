"""From folders of maps and a fixation file to a leaderboard."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ocsod.core.concurrency import Threads, cores
from ocsod.core.names import StemFolder, listed
from ocsod.core.progress import Progress, silent
from ocsod.evaluate.fixations import frames
from ocsod.evaluate.fixations.leaderboard import Contest
from ocsod.evaluate.fixations.maps import SUFFIXES, Kind, MapFolder, size_of
from ocsod.evaluate.fixations.recording import Recording
from ocsod.evaluate.scoreboard import Row
from ocsod.metrics.fixations.gaze import Gaze, Size, Viewings
from ocsod.metrics.fixations.kde import CentreBias, GoldStandard, Kde
from ocsod.schemas.errors import OcsodError

_KINDS: dict[Kind, str] = {
    "map": "plain maps, which have no IG",
    "density": "densities",
    "log-density": "log densities",
}


@dataclass(frozen=True)
class Options:
    """Those of the command, whose help explains them."""

    sigma: float | None = None
    kind: Kind | None = None
    photos: Path | None = None
    size: Size | None = None
    split: str | None = None
    subset: bool = False
    drop_first: bool | None = None
    baselines: bool = False
    workers: int | None = None


class Evaluation(NamedTuple):
    rows: list[Row]
    """The user's models in their order, and then the baselines."""
    fixations: int
    sigma: float
    centre_bias: CentreBias | None
    gold: GoldStandard | None
    notes: list[str]
    """Sentences on all that was assumed, fitted or left out."""


def evaluate(
    folders: Mapping[str, Path], fixations: Path, options: Options, progress: Progress = silent
) -> Evaluation:
    """`folders` holds each model's maps, by its name."""
    recording = Recording.read(fixations, options.drop_first)
    files = {name: StemFolder(folder, SUFFIXES) for name, folder in folders.items()}
    notes: list[str] = []
    stems = _chosen(recording, list(files.values()), options, notes)
    maps = {name: MapFolder.open(each, stems[0], options.kind) for name, each in files.items()}
    sizes = {name: {stem: size_of(each[stem]) for stem in stems} for name, each in files.items()}
    photo_folder = options.photos or frames.photos_beside(recording, stems, list(folders.values()))
    photos = frames.find_photos(photo_folder, stems) if photo_folder else {}
    placed, source = frames.place(recording, stems, options.size, photos, list(sizes.values()))
    if not (seen := [inside for gaze in placed if len(inside := gaze.inside())]):
        raise OcsodError(f"{fixations} has no fixation to score on these photos.")
    viewings, sigma = Viewings(seen), options.sigma or recording.sigma

    first = "dropped" if recording.first_dropped else "kept"
    notes.append(f"{viewings.fixations:,} fixations on {len(seen):,} photos, with sizes from {source}.")
    notes.append(f"Sigma is {sigma:g} px, and first fixations are {first}.")
    notes += _left_out(placed, seen)
    for name, each in maps.items():
        resized = sum(sizes[name][gaze.name] != gaze.size for gaze in seen)
        notes.append(f"{name}: {_KINDS[each.kind]}{f', {resized:,} of them resized' if resized else ''}.")

    # Once glibc has freed a block this large, it reuses smaller ones, and no map pays for fresh pages.
    np.empty(31 << 20, np.uint8)
    threads = Threads(options.workers or cores(), lookahead=2)
    probabilistic = options.baselines or any(each.kind != "map" for each in maps.values())
    centre_bias = CentreBias.fit(viewings) if probabilistic and len(seen) > 1 else None
    compared = centre_bias and all(np.ptp(gaze.subjects) for gaze in seen)
    gold = GoldStandard.fit(viewings, threads) if options.baselines and compared else None
    contest = Contest(viewings, sigma, centre_bias, threads, progress)
    models = [contest.entry(name, each) for name, each in maps.items()]
    rows = contest.run([*models, *(contest.baselines(gold, photos) if options.baselines else ())])

    notes += _fitted("Centre bias", centre_bias) + _fitted("Gold standard", gold)
    if len(seen) == 1:
        notes.append("IG, sAUC, the centre bias and the gold standard need a second photo.")
    elif options.baselines and not gold:
        notes.append("The gold standard needs a subject column, and two subjects on every photo.")
    if options.baselines and not photos:
        notes.append("Image Signature and Boolean Map Saliency need the photos: give --photos DIR.")
    return Evaluation(rows, viewings.fixations, sigma, centre_bias, gold, notes)


def _chosen(
    recording: Recording, maps: Sequence[StemFolder], options: Options, notes: list[str]
) -> list[str]:
    """The stems to score. Every model has a map for each."""
    splits = set(recording.splits.values())
    mapped = {stem for stem in recording.photos if any(stem in files for files in maps)}
    if options.split is None:
        wanted = {recording.splits[stem] for stem in mapped} or splits
    elif not (wanted := {options.split.casefold()} & splits):
        has = f"only {listed(sorted(splits))}" if any(splits) else "nor any other"
        raise OcsodError(f"{recording.path} has no split {options.split!r}, {has}.")
    if wanted != splits:
        notes.append(f"Split: {listed(sorted(wanted))}.")
    stems = [stem for stem, split in recording.splits.items() if split in wanted]
    if options.subset and (some := [stem for stem in stems if stem in mapped]):
        notes.append(f"Photos left out, with no map: {len(stems) - len(some):,}.")
        stems = some
    for files in maps:
        try:
            files.require(stems, "map")
        except OcsodError as error:
            if options.subset or not mapped:
                raise
            raise OcsodError(f"{error} Or pass --subset, to score only the photos that have one.") from None
    return stems


def _left_out(placed: Sequence[Gaze], seen: Sequence[Gaze]) -> Iterator[str]:
    if outside := sum(map(len, placed)) - sum(map(len, seen)):
        yield f"Fixations left out, with no position inside their photo: {outside:,}."
    if unseen := {gaze.name for gaze in placed} - {gaze.name for gaze in seen}:
        yield f"Photos left out, with no fixation inside: {listed(sorted(unseen))}."


def _fitted(name: str, kde: Kde | None) -> list[str]:
    return [f"{name}: bandwidth {kde.bandwidth:.4f}, uniform share {kde.uniform_share:.2g}."] if kde else []


def model_names(folders: Sequence[Path]) -> dict[str, Path]:
    """Each folder's own name, or its whole path where two have the same."""
    names = [Path(os.path.normpath(folder.absolute())).name for folder in folders]
    return {
        name if names.count(name) == 1 else str(folder): folder
        for name, folder in zip(names, folders, strict=True)
    }
