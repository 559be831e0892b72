"""What `ocsod status` and `ocsod explain` read from the ledger."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import PurePath
from typing import get_args

from ocsod.core.text import spaced
from ocsod.core.workspace import Workspace
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Level, Outcome, State
from ocsod.schemas.summary import Summary
from ocsod.tasks.ledger import Ledger, open_ledger
from ocsod.vlm.store import ReplyStore


def unfinished(workspace: Workspace) -> int | None:
    """Count the stored replies if the first build has begun but not ended. Otherwise, return None."""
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
        "prompt_tokens": sum(each.prompt_tokens for each in usage),
        "completion_tokens": sum(each.completion_tokens for each in usage),
        "reader_proven": reader and reader.fault is None,
        "verifier_proven": verifier and verifier.fault is None,
        "plants": verifier and verifier.caught().total,
        "plants_caught": verifier and verifier.caught().hits,
        "pseudo_label_iou": summary.pseudo_label_iou,
    }


def explanation(workspace: Workspace, id: str) -> Iterator[str]:
    """Yield every outcome on each photo that `id` belongs to. The item itself is marked with `>`."""
    with open_ledger(workspace, latest=True) as ledger:
        photos = _photos_of(ledger, id)
        if not photos:
            raise OcsodError(f"The last build in {workspace.root} has no photo, target or pair '{id}'.")
        for photo in photos:
            outcomes = sorted(
                ledger.outcomes("photo = ?", photo), key=lambda each: get_args(Level).index(each.level)
            )
            for outcome in outcomes:
                yield from _lines(ledger, outcome, ">" if outcome.id == id else " ")
            if workspace.replies.is_file():
                with closing(ReplyStore(workspace.replies)) as store:
                    for failure in store.open_failures(photo):
                        yield f"  failed {failure.prompt} call: {failure.reason}: {failure.detail}"
                        if failure.text:
                            yield f"      it said: {failure.text}"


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


def _lines(ledger: Ledger, outcome: Outcome, mark: str) -> Iterator[str]:
    yield f"{mark} {spaced(outcome.level)} {outcome.id}  {outcome.label}".rstrip()
    yield f"      {spaced(outcome.state)} at {spaced(outcome.stage)}: {outcome.reason}"
    if outcome.detail:
        yield f"      {outcome.detail}"
    if outcome.level == "photo" and (photo := ledger.photo(outcome.id)):
        yield f"      {photo.path}"
    for pair, status in ledger.pairs("id = ?", outcome.id) if outcome.level == "pair" else ():
        place = f"in the release as {status}" if status else "not in the release"
        yield f"      {spaced(pair.mode)}, {pair.split}, {place}; target {pair.target.id}"
