"""A ledger of a build that is still running, or that was stopped. Nothing in it is verified yet."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ocsod.core.text import duration
from ocsod.core.workspace import Workspace
from ocsod.schemas.records import BARRED, Annotation, Outcome, Pair
from ocsod.schemas.review import Agreement
from ocsod.schemas.summary import Proof, Summary
from ocsod.tasks.annotation.journal import BuildState, is_running, read_journal, read_state
from ocsod.tasks.intake import read_intake
from ocsod.tasks.ledger import Ledger, new_ledger, open_ledger
from ocsod.tasks.release.resolve import ResolvedPair, outcomes_of
from ocsod.tasks.release.status import PairStatus
from ocsod.tasks.report.findings import funnel_of


@contextmanager
def open_snapshot(workspace: Workspace, *, outcomes_only: bool = False) -> Iterator[Ledger | None]:
    """Yield None if the last build has ended. The snapshot is written outside the workspace."""
    if (state := read_state(workspace)) is None:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="ocsod-") as folder:
        scratch = Workspace(Path(folder))
        with new_ledger(scratch) as ledger:
            _fill(ledger, workspace, state, outcomes_only)
        with open_ledger(scratch) as ledger:
            yield ledger


def awaits_verifier(workspace: Workspace) -> bool:
    """Return whether the last build stopped after it had written its pairs, as `--until generate` does."""
    with open_ledger(workspace, latest=True) as ledger:
        return ledger.note("summary", Summary).count("pair", "awaiting_verification") > 0


def unproven_outcomes(annotation: Annotation) -> Iterator[Outcome]:
    """Give each pair the models' last word on it as its reason."""
    resolved = [ResolvedPair(pair, _last_word(pair), pair.id) for pair in annotation.pairs]
    return outcomes_of(annotation, resolved)


def _last_word(pair: Pair) -> PairStatus:
    if pair.reading and pair.reading.fault in BARRED:
        return PairStatus("awaiting_verification", "verify", pair.reading.fault)
    if pair.verdict or pair.found_blind:
        return PairStatus("awaiting_verification", "verify", pair.verdict or "found_blind")
    return PairStatus("awaiting_verification", "generate", "written")


def _fill(ledger: Ledger, workspace: Workspace, state: BuildState, outcomes_only: bool) -> None:
    writer = ""
    ledger.add_outcomes(read_intake(workspace).outcomes)
    for annotation in read_journal(workspace):
        ledger.add_photo(annotation.scene.photo)
        ledger.add_outcomes(unproven_outcomes(annotation))
        for pair in () if outcomes_only else annotation.pairs:
            ledger.add_pair(pair, None)
            writer = pair.writer
    summary = Summary(
        Agreement(0, 0, None),
        funnel=funnel_of(ledger.counts()),
        writer=writer,
        usage=state.usage,
        proof=Proof(state.reader, None) if state.reader else None,
        withheld=_how_far(workspace, state),
    )
    ledger.set_note("summary", summary)
    place = {"stage": state.stage, "stage_done": state.done, "stage_total": state.total}
    ledger.set_note("progress", {"finished": False, "running": is_running(workspace), **place})


def _how_far(workspace: Workspace, state: BuildState) -> str:
    place = f"{state.done:,} of {state.total:,} in the stage '{state.stage}'"
    if not is_running(workspace):
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(workspace.build_state.stat().st_mtime))
        return f"the build stopped on {when}, at {place}. The same command resumes it"
    left = "" if state.seconds_left is None else f", which has about {duration(state.seconds_left)} left"
    return f"the build is running, and is at {place}{left}"
