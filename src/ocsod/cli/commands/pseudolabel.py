"""`ocsod pseudolabel`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ocsod.cli.commands.options import JsonOption, WorkersOption
from ocsod.core.environment import keep_libraries_to_one_thread
from ocsod.schemas.errors import OcsodError

if TYPE_CHECKING:
    from ocsod.tasks.pseudolabels.folder import Labelled

SKIPS_SHOWN = 10


def pseudolabel(
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder of photos.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets one STEM.png a photo, and labels.jsonl.")],
    boxes: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="COCO JSON or CSV; or Pascal VOC XML or YOLO text, or their folder."
        ),
    ] = None,
    boxes_from_masks: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="True masks to draw the boxes from, and to score the labels by."),
    ] = None,
    method: Annotated[
        Literal["grabcut", "opencv", "sam2"],
        typer.Option(help="grabcut is fast, sam2 is the best, and opencv is the reference."),
    ] = "grabcut",
    workers: WorkersOption = None,
    sam2_model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A SAM 2 model's name or folder; the tiny one by default."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a mask for each photo from its boxes. Run it again to resume."""
    keep_libraries_to_one_thread()
    from ocsod.core.images.folders import list_images
    from ocsod.core.progress import log, terminal_progress
    from ocsod.schemas.config.pseudolabels import PseudoLabelConfig
    from ocsod.tasks.pseudolabels import folder

    if not list_images(images):
        raise OcsodError(f"{images} holds no photos. Name the folder that they lie in directly.")
    if out.resolve() in {path.resolve() for path in (images, boxes_from_masks) if path}:
        raise OcsodError(
            f"{out} is also an input, which masks would overwrite. Name a new folder with --out."
        )
    if boxes and not boxes_from_masks:
        listing = folder.photos_with_boxes(images, boxes)
    elif boxes_from_masks and not boxes:
        listing = folder.photos_with_masks(images, boxes_from_masks)
    else:
        raise OcsodError("Give either --boxes FILE or --boxes-from-masks DIR.")

    model = {"sam2_model": sam2_model} if sam2_model else {}
    config = PseudoLabelConfig.model_validate({"method": method, "workers": workers, **model})
    with terminal_progress() as progress:
        run = folder.label_folder(listing, out, config, progress)

    for skipped in run.skipped[:SKIPS_SHOWN]:
        # Names come from files, and must not command the terminal.
        log.print("".join(filter(str.isprintable, f"Skipped {skipped.name}: {skipped.detail}")))
    if run.skipped:
        log.print(f"{len(run.skipped):,} skipped in all: see {out / folder.SKIPPED}")
    if run.stale:
        log.print(f"Their masks from earlier runs, {run.stale:,} in all, are now in {out / folder.STALE}")
    if not run.rows:
        raise OcsodError(f"No photo in {images} could be labelled.")
    print(json.dumps(_figures(run)) if as_json else _summary(run, out))


def _figures(run: "Labelled") -> dict[str, object]:
    return {
        "labelled": len(run.rows),
        "skipped": len(run.skipped),
        "flagged": sum(bool(row.flags) for row in run.rows),
        "mean_confidence": sum(row.confidence for row in run.rows) / len(run.rows),
        **(run.quality._asdict() if run.quality else {}),
    }


def _summary(run: "Labelled", out: Path) -> str:
    from ocsod.tasks.pseudolabels.folder import CONTACT_SHEET, INDEX

    lines = [f"Masks: {len(run.rows):,} in {out}, with their confidence and flags in {INDEX}."]
    if run.flags:
        lines.append(f"Flags: {', '.join(f'{count:,} {flag}' for flag, count in run.flags.most_common())}.")
    if quality := run.quality:
        lines.append(
            f"IoU with the true masks: mean {quality.mean_iou:.3f}, median {quality.median_iou:.3f}."
        )
        if quality.confidence_correlation is not None:
            lines.append(
                f"Confidence: rank correlation with IoU {quality.confidence_correlation:.2f}; "
                f"the more confident half has a mean IoU of {quality.confident_half_iou:.3f}."
            )
        lines.append(f"Best and worst: {out / CONTACT_SHEET}")
    return "\n".join(lines)
