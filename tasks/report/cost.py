"""An estimate of a build's cost in words, which the dry run and the preview share."""

from ocsod.core.tables import Table
from ocsod.core.text import duration
from ocsod.tasks.annotation.estimate import Estimate, Step

_NAMES: dict[Step, str] = {"list_objects": "list objects", "read": "read blind", "search": "no target"}


def cost_table(title: str, estimate: Estimate) -> Table:
    """After a preview, each stage has one expected number of calls in the place of two bounds."""
    counts = ("calls",) if estimate.previewed else ("fewest calls", "most calls")
    figures = [each[-len(counts) - 2 :] for each in estimate.steps]
    rows: list[tuple[str | int, ...]] = [
        (_name(each.step), *own) for each, own in zip(estimate.steps, figures, strict=True)
    ]
    if rows:
        rows.append(("all", *map(sum, zip(*figures, strict=True))))
    return Table(title, ("stage", *counts, "prompt tokens", "completion tokens"), rows)


def cost_lines(estimate: Estimate) -> list[str]:
    if not estimate.steps:
        return ["Every reply is stored, so the build needs no call."]
    lines = []
    if estimate.previewed:
        lines.append(f"The counts are rough: they come from a preview of {estimate.previewed} photos.")
    elif any(each.fewest_calls < each.most_calls for each in estimate.steps):
        lines.append(
            "Simple scenes need the fewest calls, and complex scenes the most. The tokens are for the most. "
            "`ocsod preview` measures the counts, the tokens and the time."
        )
    if estimate.guessed:
        lines.append(f"The tokens of these stages are a guess: {', '.join(map(_name, estimate.guessed))}.")
    if estimate.hours:
        least, most = (duration(3600 * hours) for hours in estimate.hours)
        if least == most:
            lines.append(f"Time: about {most}.")
        else:
            lines.append(
                f"Time: about {most} at the preview's rate. If the server takes all of `concurrency` without "
                f"slowing down, it is about {least}."
            )
    if estimate.price is not None:
        about = "about" if estimate.previewed else "up to about"
        lines.append(f"Cost: {about} {estimate.price:,.2f}, in the currency of `prices`.")
    return lines


def _name(step: Step) -> str:
    return _NAMES.get(step, step)
