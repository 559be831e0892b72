"""Printing the summary of a build."""

import shlex

from ocsod.cli.printing import print_table, say
from ocsod.core.workspace import Workspace
from ocsod.schemas.summary import Summary
from ocsod.tasks.report import findings


def print_summary(summary: Summary, workspace: Workspace) -> None:
    print_table(findings.funnel_table(summary.funnel))
    print_table(findings.usage_table(summary))
    if not summary.withheld:
        print_table(findings.rows_table(summary, "mode"))
    for line in findings.quality(summary):
        say(line)
    option = f"--workspace {shlex.quote(str(workspace.root))}"
    if any(row.state == "failed" for row in summary.funnel):
        say(f"Some items failed. `ocsod status --reason REASON {option}` lists them.")
    say()
    say(findings.headline(summary), "bold")
    if summary.withheld:
        return
    if summary.changes is not None:
        listed = any(each.changed or each.removed for each in summary.changes)
        counts = " ".join(map(str, summary.changes)) or "None."
        say(f"Changes: {counts}{f' {workspace.changes} lists them.' if listed else ''}")
    if summary.released:
        say(f"Load:    load_dataset({str(workspace.release)!r})")
    elif summary.count("pseudo_label", "accepted"):
        say(f"Load:    load_dataset({str(workspace.release)!r}, 'pseudo_labels')")
    say(f"Report:  {workspace.report.as_uri()}")
    say(f"Browse:  ocsod browse {option}")
    if summary.pseudo_label_iou is not None:
        say(f"Best and worst pseudo-labels:  {workspace.contact_sheet.as_uri()}")
    if summary.queued:
        say(f"Review:  ocsod review {option}  ({summary.queued:,} pairs are due)")
