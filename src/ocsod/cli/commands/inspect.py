"""The commands that look at the last build: `ocsod status`, `explain`, `browse` and `report`."""

import json
from contextlib import nullcontext
from typing import Annotated, Any

import typer

from ocsod.cli.commands.options import JsonOption, WorkspaceOption, workspace_at


def status(
    workspace: WorkspaceOption = None,
    reason: Annotated[
        str | None, typer.Option(metavar="WORD", help="List the items that ended with this reason.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show the counts of the last build. It works while one runs, and says what is left to review."""
    from msgspec.structs import replace

    from ocsod.cli.printing import print_table, say
    from ocsod.cli.summary import print_summary
    from ocsod.curation.agenda import read_agenda
    from ocsod.schemas.summary import Summary
    from ocsod.tasks.release.snapshot import open_snapshot
    from ocsod.tasks.report.explanation import flat_status, outcomes_with, recent_ledgers, unfinished
    from ocsod.tasks.report.findings import funnel_of, funnel_table

    folder = workspace_at(workspace)
    stored = unfinished(folder)
    with open_snapshot(folder, outcomes_only=True) as snapshot:
        if stored is not None and not snapshot and not (reason and folder.dry_run.ledger.is_file()):
            note = f"No build has finished yet; {stored:,} replies are stored. `ocsod build` uses them."
            print(json.dumps({"finished": False, "stored_replies": stored}) if as_json else note)
            return
        with recent_ledgers(folder, snapshot) as ledgers:
            if reason:
                for each in outcomes_with(reason, ledgers):
                    say(f"{each.level} {each.id}  {each.label}  {each.detail}".rstrip())
                return
            if (ledger := ledgers.build) is None:
                if as_json:
                    print(json.dumps({"finished": False, "stored_replies": 0}))
                elif ledgers.dry_run:
                    print_table(funnel_table(funnel_of(ledgers.dry_run.counts())))
                    say("These are the counts of the last dry run. No build has started.")
                return
            summary, more = ledger.note("summary", Summary), {"due_screens": 0}
            if snapshot:
                more |= snapshot.note("progress", dict[str, Any])
                more |= {} if stored is None else {"stored_replies": stored}
            else:
                agenda = read_agenda(folder, ledger)  # This counts the answers that came after the build.
                summary, more = replace(summary, queued=agenda.due_pairs), {"due_screens": agenda.due_screens}
    if as_json:
        print(json.dumps(flat_status(summary) | more))
    else:
        print_summary(summary, folder)


def explain(
    id: Annotated[
        str, typer.Argument(help="A photo's, target's or pair's id, or a photo's name or id in its source.")
    ],
    workspace: WorkspaceOption = None,
) -> None:
    """Tell what became of a photo, target or pair, and why."""
    from ocsod.cli.printing import say
    from ocsod.tasks.release.snapshot import open_snapshot
    from ocsod.tasks.report.explanation import explanation

    with open_snapshot(folder := workspace_at(workspace)) as snapshot:
        for line in explanation(folder, id, snapshot):
            say(line)


def browse(
    workspace: WorkspaceOption = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port on 127.0.0.1. 0 takes any free one.")
    ] = 4300,
    show: Annotated[bool, typer.Option("--open", help="Open it in the browser.")] = False,
) -> None:
    """Search the last build in your web browser. It has every photo, target and pair."""
    from ocsod.tasks.report.browser import serve_browser

    def announce(url: str) -> None:
        print(f"Browse the workspace at {url}. Ctrl+C stops.", flush=True)
        if show:
            typer.launch(url)

    serve_browser(workspace_at(workspace), port, announce)


def report(
    workspace: WorkspaceOption = None,
    show: Annotated[bool, typer.Option("--open", help="Open it in the browser.")] = False,
    private: Annotated[
        bool,
        typer.Option("--private", help="Also show rejected text and errors, in a file outside the release."),
    ] = False,
) -> None:
    """Write the release's HTML report again, and print where it is.

    A build that is running, was stopped, or has not been verified gets the private report.
    """
    from ocsod.tasks.ledger import open_ledger
    from ocsod.tasks.release.snapshot import awaits_verifier, open_snapshot
    from ocsod.tasks.report.page import write_report

    folder = workspace_at(workspace)
    with open_snapshot(folder) as snapshot:
        private = private or bool(snapshot) or awaits_verifier(folder)
        path = folder.root / "private-report.html" if private else folder.report
        with nullcontext(snapshot) if snapshot else open_ledger(folder, latest=private) as ledger:
            write_report(ledger, path, private=private)
    print(path)
    if show:
        typer.launch(path.as_uri())
