"""What `ocsod status`, `explain` and `browse` tell of a build and of each item in it."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import PurePath
from typing import NamedTuple, get_args

from ocsod.core.text import spaced
from ocsod.core.workspace import Workspace
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Level, Outcome, Pair, State, Status
from ocsod.schemas.summary import Summary
from ocsod.tasks.ledger import Ledger, open_ledger
from ocsod.tasks.report.findings import ending
from ocsod.vlm.store import ReplyStore

_DRY_RUN_STAGES = "read", "filter", "split"


class Ledgers(NamedTuple):
    """A workspace has at least one of the two."""

    dry_run: Ledger | None
    """It is None if a build has finished since."""
    build: Ledger | None


@contextmanager
def recent_ledgers(workspace: Workspace, snapshot: Ledger | None = None) -> Iterator[Ledgers]:
    """The `snapshot` of an unfinished build takes the place of both."""
    if snapshot:
        yield Ledgers(None, snapshot)
        return
    with ExitStack() as stack:
        trial = workspace.dry_run
        dry_run = stack.enter_context(open_ledger(trial)) if trial.ledger.is_file() else None
        is_built = workspace.ledger.is_file() or workspace.draft_ledger.is_file()
        build = stack.enter_context(open_ledger(workspace, latest=True)) if is_built or not dry_run else None
        is_stale = dry_run and build and dry_run.written_at < build.written_at
        yield Ledgers(None if is_stale else dry_run, build)


def outcomes_with(reason: str, ledgers: Ledgers) -> Iterator[Outcome]:
    """A newer dry run replaces what the build says of the stages that a dry run has too."""
    query = "reason = ? ORDER BY level, id"
    if ledgers.dry_run:
        yield from ledgers.dry_run.outcomes(query, reason)
    for outcome in ledgers.build.outcomes(query, reason) if ledgers.build else ():
        if not (ledgers.dry_run and outcome.stage in _DRY_RUN_STAGES):
            yield outcome


def unfinished(workspace: Workspace) -> int | None:
    """Count the stored replies if there are some, but no build has ended. Otherwise, return None."""
    if workspace.ledger.is_file() or workspace.draft_ledger.is_file() or not workspace.replies.is_file():
        return None
    with closing(ReplyStore(workspace.replies)) as store:
        return len(store)


def flat_status(summary: Summary) -> dict[str, object]:
    status: dict[str, object] = {"finished": True, "published": not summary.withheld}
    for level in get_args(Level):
        status[f"{level}s"] = summary.count(level)
        status |= {f"{level}s_{state}": summary.count(level, state) for state in get_args(State)}
    usage, proof = summary.usage.values(), summary.proof
    reader, verifier = (proof.reader, proof.verifier) if proof else (None, None)
    return status | {
        "released_pairs": 0 if summary.withheld else summary.released,
        "due_for_review": summary.queued,
        "calls": sum(each.calls for each in usage),
        "paid_tokens": sum(each.paid_tokens for each in usage),
        "prompt_tokens": sum(each.prompt_tokens for each in usage),
        "completion_tokens": sum(each.completion_tokens for each in usage),
        "reader_proven": reader and reader.fault is None,
        "verifier_proven": verifier and verifier.fault is None,
        "plants": verifier and verifier.caught().total,
        "plants_caught": verifier and verifier.caught().hits,
        "pseudo_label_iou": summary.pseudo_label_iou,
    }


def explanation(workspace: Workspace, id: str, snapshot: Ledger | None = None) -> Iterator[str]:
    """Yield every outcome on each photo that `id` belongs to. The item itself is marked with `>`."""
    with recent_ledgers(workspace, snapshot) as (dry_run, build):
        runs = {name: ledger for name, ledger in (("dry run", dry_run), ("build", build)) if ledger}
        photos = {name: found for name, ledger in runs.items() if (found := _photos_of(ledger, id))}
        if not photos:
            last = " or ".join(runs)
            raise OcsodError(f"The last {last} in {workspace.root} has no photo, target or pair '{id}'.")
        for name, found in photos.items():
            if dry_run:
                yield f"In the last {name}:"
            for photo in found:
                for outcome in outcomes_on(runs[name], photo):
                    mark = ">" if outcome.id == id else " "
                    yield f"{mark} {spaced(outcome.level)} {outcome.id}  {outcome.label}".rstrip()
                    yield from (f"      {line}" for line in history(runs[name], outcome))
                for failure, said in failed_calls(workspace, photo) if runs[name] is build else ():
                    yield f"  {failure}"
                    if said:
                        yield f"      it said: {said}"


def outcomes_on(ledger: Ledger, photo: str) -> list[Outcome]:
    return sorted(ledger.outcomes("photo = ?", photo), key=lambda each: get_args(Level).index(each.level))


def failed_calls(workspace: Workspace, photo: str) -> list[tuple[str, str | None]]:
    """Describe each call on the photo that has had no good reply, and give what the model said."""
    if not workspace.replies.is_file():
        return []
    with closing(ReplyStore(workspace.replies)) as store:
        failures = store.open_failures(photo)
    return [(f"failed {each.prompt} call: {each.reason}: {each.detail}", each.text) for each in failures]


def _photos_of(ledger: Ledger, id: str) -> list[str]:
    if exact := next(ledger.outcomes("id = ?", id), None):
        return [exact.photo]
    stem = PurePath(id).stem
    found = {photo.id for photo in ledger.photos_named(stem)}
    # A photo's label lists it as SOURCE:IMAGE_ID, and COCO pads that id with zeros to name the file.
    for name in (f" {id} ", f":{stem} ", f":{stem.lstrip('0')} "):
        listed = ledger.outcomes("level = 'photo' AND instr(' ' || id || ' ' || label || ' ', ?)", name)
        found.update(outcome.photo for outcome in listed)
    return sorted(found)


def history(ledger: Ledger, outcome: Outcome) -> list[str]:
    """Tell how the item ended. Of a pair, also tell what each model said."""
    lines = [f"{ending(outcome)} at {spaced(outcome.stage)}: {outcome.reason}"]
    found = next(ledger.pairs("id = ?", outcome.id), None) if outcome.level == "pair" else None
    if outcome.detail and not (found and outcome.detail == found[0].verifier_reasoning):
        lines.append(outcome.detail)
    if outcome.level == "photo" and (photo := ledger.photo(outcome.id)):
        lines.append(photo.path)
    return [*lines, _place(*found), *opinions(found[0])] if found else lines


def _place(pair: Pair, status: Status | None) -> str:
    place = f"in the release as {status}" if status else "not in the release"
    return f"{spaced(pair.mode)}, {pair.split}, {place}; target {pair.target.id}"


def opinions(pair: Pair, *, private: bool = True) -> list[str]:
    """Tell what each model said of a pair. The reader's own words are in no release, so they are private."""
    lines = [f"Writer: {pair.reasoning}"] if pair.reasoning else []
    if pair.text_origin == "reviewer":
        lines.append("A reviewer rewrote the text.")
    if (reading := pair.reading) and pair.found_blind is not None:
        line = f"Blind reader: {'found' if pair.found_blind else 'did not find'} the target."
        if private:
            marks = zip(reading.labels, reading.boxes, strict=True)
            line += f" It marked {'; '.join(f'{label} at {list(box)}' for label, box in marks) or 'nothing'}."
            line += f" This fits as well: {reading.rival.rstrip('.')}." if reading.rival else ""
            line += f" It objects to the text: {spaced(reading.fault)}." if reading.fault != "none" else ""
        lines.append(line)
    if pair.verdict:
        lines.append(f"Verifier ({pair.verdict}): {pair.verifier_reasoning}")
    return lines
