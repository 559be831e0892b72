"""Keep a slip, such as `--limit 5` or an unmounted folder, from replacing a finished release.

The guard compares the release's rows with the build's draft. It does not count a row that a reviewer or the
exclusion list removed, nor one that was written again and has a new pair in its place, as happens after a
change of model or prompt.
"""

from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from ocsod.core.files import read_records
from ocsod.core.workspace import Workspace
from ocsod.dataset.reading import Release, readable_rows
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.records import LabelledPhoto
from ocsod.schemas.release import PAIRS, PSEUDO_LABELS
from ocsod.tasks.ledger import Ledger

MAX_LOST = 0.1
"""The share of the pairs, and of the pseudo-labels, that a build may lose without asking."""
_CAUSES_SHOWN = 5
_REMOVED_IN_REVIEW = "(stage = 'review' AND state != 'accepted' OR reason = 'low_precision')"


class _ReleasedPair(NamedTuple):
    id: str
    photo: str
    mode: str
    text: str
    status: str
    source: str


class _Comparison:
    """The release's pairs beside those that the draft would release."""

    def __init__(self, release: Release, ledger: Ledger, excluded: Container[str]) -> None:
        self.added = ledger.released_pairs()
        """The photo of each pair that only the draft has, by the pair's id."""
        self.gone: list[_ReleasedPair] = []
        self.rows: Counter[str] = Counter()
        """The number of the release's rows on each photo."""
        self.curated: Counter[str] = Counter()
        for row in readable_rows(
            release.shards(PAIRS), ("id", "image_id", "mode", "text", "status", "source")
        ):
            id, photo, _, _, status, _ = row
            if photo in excluded:
                continue
            self.rows[photo] += 1
            if status == "curated":
                self.curated[photo] += 1
            if not self.added.pop(id, None):
                self.gone.append(_ReleasedPair(*row))


def why_withheld(ledger: Ledger, config: BuildConfig) -> str:
    """Say why the draft in `ledger` must not be published. Return "" if it may be."""
    if config.until and not config.pseudo_labels_only:
        return "the build stopped after generate. Run it again without --until, with the verifier up"
    if config.replace:
        return ""
    workspace = Workspace(config.workspace)
    release = Release(workspace.release, missing_ok=True)
    excluded = set(ledger.note("excluded", list[str]))  # The rows of these photos are meant to go.
    pairs = _Comparison(release, ledger, excluded)
    curated = _curated_loss(pairs.curated, ledger, workspace)
    if curated and config.drop_curated:
        return ""
    losses = curated, _pair_loss(pairs, ledger), _label_loss(release, ledger, workspace, excluded)
    if not any(losses):
        return ""
    flags = "--replace or --drop-curated" if curated else "--replace"
    return (
        f"it would lose {', and '.join(filter(None, losses))}. Every reply and decision is kept. "
        f"If you mean this, build again with {flags}"
    )


def _curated_loss(curated: Counter[str], ledger: Ledger, workspace: Workspace) -> str:
    """People's work is never dropped in silence, however few rows it is."""
    if curated and not workspace.reviews.is_file():
        return f"{curated.total():,} curated rows, as {workspace.reviews} is gone"
    missing = sum(count for photo, count in curated.items() if ledger.photo(photo) is None)
    return f"{missing:,} curated rows, as their photos are not in this build" if missing else ""


def _pair_loss(pairs: _Comparison, ledger: Ledger) -> str:
    if len(pairs.gone) <= MAX_LOST * pairs.rows.total():
        return ""
    # A corrected mask gives a pair a new id, so a reviewed pair is also known by its photo and its text.
    reviewed: set[object] = set()
    for pair, _ in ledger.pairs(f"id IN (SELECT id FROM outcomes WHERE {_REMOVED_IN_REVIEW})"):
        reviewed |= {pair.id, (pair.photo.id, pair.mode, pair.text)}
    # The ledger keeps no pair of a photo that a reviewer removed.
    reviewed.update(each.photo for each in ledger.outcomes(f"level = 'photo' AND {_REMOVED_IN_REVIEW}"))

    unfinished = {each.photo for each in ledger.outcomes("state = 'pending'")}

    causes: Counter[str] = Counter()
    rewritten = 0
    for row in pairs.gone:
        if reviewed & {row.id, row.photo, (row.photo, row.mode, row.text)}:
            continue
        if row.photo in unfinished:
            causes["are on photos that max_tokens left unfinished"] += 1
        elif ledger.photo(row.photo) is None:
            causes[_missing_photo(row.source)] += 1
        elif not (outcome := next(ledger.outcomes("level = 'pair' AND id = ?", row.id), None)):
            rewritten += 1
        elif outcome.state == "awaiting_review" and row.status == "unreviewed":
            causes["are unreviewed, and need --include-unreviewed"] += 1
        else:
            causes[f"are now {outcome.state.replace('_', ' ')} as {outcome.reason}"] += 1

    successors = sum(photo in pairs.rows for photo in pairs.added.values())
    if rewritten > successors:
        cause = (
            f"have no successor, since an upgrade or a change of model, prompts or settings replaces "
            f"{rewritten:,} pairs with {successors:,} accepted ones"
        )
        causes[cause] = rewritten - successors
    return _described(causes, pairs.rows.total(), "pairs")


def _label_loss(release: Release, ledger: Ledger, workspace: Workspace, excluded: Container[str]) -> str:
    """A pseudo-label that is made again, even by another method, keeps its photo's row."""
    kept = {each.photo.id for each in read_records(workspace.pseudo_labels, LabelledPhoto)}
    causes: Counter[str] = Counter()
    rows = readable_rows(release.shards(PSEUDO_LABELS), ("image_id", "source"))
    sources = {photo: source for photo, source in rows if photo not in excluded}
    for photo, source in sources.items():
        if photo in kept:
            continue
        outcome = next(ledger.outcomes("level = 'pseudo_label' AND photo = ?", photo), None)
        if outcome is None:
            present = ledger.photo(photo)
            causes[
                "are no longer made (see pseudo_labels.enabled)" if present else _missing_photo(source)
            ] += 1
        elif outcome.stage != "review":
            causes[f"are now {outcome.state} as {outcome.reason}"] += 1
    return _described(causes, len(sources), "pseudo-labels")


def _missing_photo(source: str) -> str:
    causes = "--limit, --source, filter.licenses and its folder"
    return f"are on photos of {source} that this build lacks (see {causes})"


def _described(causes: Counter[str], total: int, what: str) -> str:
    if causes.total() <= MAX_LOST * total:
        return ""
    listed = "; ".join(f"{count:,} {cause}" for cause, count in causes.most_common(_CAUSES_SHOWN))
    return f"{causes.total():,} of its {total:,} {what}: {listed}"
