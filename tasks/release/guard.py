"""Keep a slip, such as `--limit 5` or an unmounted folder, from replacing a finished release.

The guard compares the release's rows with the build's draft. It does not count a row that a reviewer or the
exclusion list removed, nor one that was written again and has a new pair in its place, as happens after a
change of model or prompt.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from ocsod.core.files import read_records
from ocsod.core.workspace import Workspace
from ocsod.dataset.reading import Release, Row, readable_rows
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.records import LabelledPhoto
from ocsod.schemas.release import PAIRS, PSEUDO_LABELS
from ocsod.tasks.ledger import Ledger

MOST_LOST = 0.1
"""The share of the pairs, and of the pseudo-labels, that a build may lose without asking."""
_CAUSES_SHOWN = 5
_REMOVED_IN_REVIEW = "(stage = 'review' AND state != 'accepted' OR reason = 'low_precision')"


def why_withheld(ledger: Ledger, config: BuildConfig) -> str:
    """Say why the draft in `ledger` must not be published. Return "" if it may be."""
    if config.until and not config.pseudo_labels_only:
        return "the build stopped after generate. Run it again without --until, with the verifier up"
    if config.replace:
        return ""
    workspace = Workspace(config.workspace)
    release = Release(workspace.release, missing_ok=True)
    curated = _curated_loss(release, ledger, workspace)
    if curated and config.drop_curated:
        return ""
    losses = curated, _pair_loss(release, ledger), _label_loss(release, ledger, workspace)
    if not any(losses):
        return ""
    flags = "--replace or --drop-curated" if curated else "--replace"
    return (
        f"it would lose {', and '.join(filter(None, losses))}. Every reply and decision is kept. "
        f"If you mean this, build again with {flags}"
    )


def _curated_loss(release: Release, ledger: Ledger, workspace: Workspace) -> str:
    """People's work is never dropped in silence, however few rows it is."""
    rows = _rows(release, PAIRS, ["image_id", "status"], ledger)
    photos = [row["image_id"] for row in rows if row["status"] == "curated"]
    if photos and not workspace.reviews.is_file():
        return f"{len(photos):,} curated rows, as {workspace.reviews} is gone"
    missing = sum(ledger.photo(photo) is None for photo in photos)
    return f"{missing:,} curated rows, as their photos are not in this build" if missing else ""


def _pair_loss(release: Release, ledger: Ledger) -> str:
    unmatched = dict(ledger.database.execute("SELECT id, photo FROM pairs WHERE status NOTNULL"))
    # A corrected mask gives a pair a new id, so a reviewed pair is also known by its photo and its text.
    reviewed: set[object] = set()
    for pair, _ in ledger.pairs(f"id IN (SELECT id FROM outcomes WHERE {_REMOVED_IN_REVIEW})"):
        reviewed |= {pair.id, (pair.photo.id, pair.mode, pair.text)}
    # The ledger keeps no pair of a photo that a reviewer removed.
    reviewed.update(each.photo for each in ledger.outcomes(f"level = 'photo' AND {_REMOVED_IN_REVIEW}"))

    unfinished = {each.photo for each in ledger.outcomes("state = 'pending'")}

    causes: Counter[str] = Counter()
    photos, total, rewritten = set(), 0, 0
    for row in _rows(release, PAIRS, ["id", "image_id", "mode", "text", "status", "source"], ledger):
        total += 1
        photos.add(photo := row["image_id"])
        if unmatched.pop(row["id"], None) or reviewed & {row["id"], photo, (photo, row["mode"], row["text"])}:
            continue
        if photo in unfinished:
            causes["are on photos that max_tokens left unfinished"] += 1
        elif ledger.photo(photo) is None:
            causes[_missing_photo(row)] += 1
        elif not (outcome := next(ledger.outcomes("level = 'pair' AND id = ?", row["id"]), None)):
            rewritten += 1
        elif outcome.state == "awaiting_review" and row["status"] == "unreviewed":
            causes["are unreviewed, and need --include-unreviewed"] += 1
        else:
            causes[f"are now {outcome.state.replace('_', ' ')} as {outcome.reason}"] += 1

    successors = sum(photo in photos for photo in unmatched.values())
    if rewritten > successors:
        cause = (
            f"have no successor, since an upgrade or a change of model, prompts or settings replaces "
            f"{rewritten:,} pairs with {successors:,} accepted ones"
        )
        causes[cause] = rewritten - successors
    return _described(causes, total, "pairs")


def _label_loss(release: Release, ledger: Ledger, workspace: Workspace) -> str:
    """A pseudo-label that is made again, even by another method, keeps its photo's row."""
    kept = {each.photo.id for each in read_records(workspace.pseudo_labels, LabelledPhoto)}
    causes: Counter[str] = Counter()
    total = 0
    for row in _rows(release, PSEUDO_LABELS, ["image_id", "source"], ledger):
        total += 1
        if row["image_id"] in kept:
            continue
        outcome = next(ledger.outcomes("level = 'pseudo_label' AND photo = ?", row["image_id"]), None)
        if outcome is None:
            present = ledger.photo(row["image_id"])
            causes["are no longer made (see pseudo_labels.enabled)" if present else _missing_photo(row)] += 1
        elif outcome.stage != "review":
            causes[f"are now {outcome.state} as {outcome.reason}"] += 1
    return _described(causes, total, "pseudo-labels")


def _missing_photo(row: Row) -> str:
    causes = "--limit, --source, filter.licenses and its folder"
    return f"are on photos of {row['source']} that this build lacks (see {causes})"


def _described(causes: Counter[str], total: int, what: str) -> str:
    if causes.total() <= MOST_LOST * total:
        return ""
    listed = "; ".join(f"{count:,} {cause}" for cause, count in causes.most_common(_CAUSES_SHOWN))
    return f"{causes.total():,} of its {total:,} {what}: {listed}"


def _rows(release: Release, config: str, columns: Sequence[str], ledger: Ledger) -> Iterator[Row]:
    """The rows of an excluded photo are meant to go."""
    excluded = set(ledger.note("excluded", list[str]))
    return (row for row in readable_rows(release.shards(config), columns) if row["image_id"] not in excluded)
