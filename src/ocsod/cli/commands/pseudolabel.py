"""`ocsod pseudolabel`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ocsod.cli.commands.options import ForegroundOption, JsonOption, WorkersOption
from ocsod.core.environment import keep_libraries_to_one_thread
from ocsod.core.text import listed
from ocsod.schemas.errors import OcsodError

if TYPE_CHECKING:
    from ocsod.tasks.pseudolabels.folder import LabelledFolder


def pseudolabel(
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder of photos.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the masks and labels.jsonl.")],
    boxes: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A COCO, CVAT or CSV file, or a folder of VOC, YOLO or LabelMe files."
        ),
    ] = None,
    label_frame: Annotated[
        Literal["auto", "upright", "stored"],
        typer.Option(help="Whether the labels were drawn after the photos' EXIF rotation, or before it."),
    ] = "auto",
    boxes_from_masks: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Take the boxes from these true masks, and score the results."),
    ] = None,
    foreground: ForegroundOption = None,
    method: Annotated[
        Literal["grabcut", "opencv", "sam2"],
        typer.Option(help="grabcut is fast, sam2 is the most accurate, and opencv is the baseline."),
    ] = "grabcut",
    workers: WorkersOption = None,
    sam2_model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A SAM 2 model's name or folder. The default is the tiny model."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a mask for each photo from its boxes. Run it again to resume."""
    keep_libraries_to_one_thread()
    from ocsod.cli.printing import print_skipped
    from ocsod.core.images.folders import SKIPPED
    from ocsod.core.layout import contents, survey
    from ocsod.core.progress import log, terminal_progress
    from ocsod.schemas.config.pseudolabels import PseudoLabelConfig
    from ocsod.tasks.pseudolabels import folder, outputs

    if not any(each.images for each in survey(images)):
        raise OcsodError(f"{images} holds no photos. {contents(survey(images))}")
    if out.resolve() in {path.resolve() for path in (images, boxes_from_masks) if path}:
        raise OcsodError(
            f"{out} is also an input, and the masks would overwrite it. Name a new folder with --out."
        )
    if boxes and not boxes_from_masks:
        listing = folder.photos_with_boxes(images, boxes, label_frame)
    elif boxes_from_masks and not boxes:
        listing = folder.photos_with_masks(images, boxes_from_masks, foreground or "auto", label_frame)
    else:
        raise OcsodError("Give either --boxes FILE or --boxes-from-masks DIR.")

    model = {"sam2_model": sam2_model} if sam2_model else {}
    config = PseudoLabelConfig.model_validate({"method": method, "workers": workers, **model})
    with terminal_progress() as progress:
        run = folder.label_folder(listing, out, config, progress)

    print_skipped([(each.name, each.detail) for each in run.skipped], out / SKIPPED)
    if run.stale:
        log.print(f"Earlier masks of skipped photos: {run.stale:,}. They were moved to {out / outputs.STALE}")
    if run.edited:
        log.print(f"Kept the masks that you changed or added: {listed(run.edited)}. Delete one to redo it.")
    if not run.rows:
        raise OcsodError(f"No photo in {images} could be labelled.")
    print(json.dumps(_figures(run)) if as_json else _summary(run, out))


def _figures(run: "LabelledFolder") -> dict[str, object]:
    return {
        "labelled": len(run.rows),
        "skipped": len(run.skipped),
        "edited": len(run.edited),
        "flagged": sum(bool(row.flags) for row in run.rows),
        "mean_confidence": sum(row.confidence for row in run.rows) / len(run.rows),
        **(run.quality._asdict() if run.quality else {}),
    }


def _summary(run: "LabelledFolder", out: Path) -> str:
    from ocsod.tasks.pseudolabels.folder import CONTACT_SHEET
    from ocsod.tasks.pseudolabels.outputs import INDEX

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
