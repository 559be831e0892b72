"""The build's stage that makes a pseudo-label for each scene with salient boxes."""

from collections.abc import Collection

from ocsod.core.concurrency import Cluster
from ocsod.core.files import read_records, recording, stamp, write_records
from ocsod.core.progress import Progress
from ocsod.core.stage_cache import StageCache
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import LabelledPhoto, Origin, Outcome, Scene, State
from ocsod.schemas.review import UNSAFE_PHOTO
from ocsod.tasks.pseudolabels.labelling import LabelJob, label_photos
from ocsod.tasks.pseudolabels.scoring import ScoredLabel, write_contact_sheet


def label_workspace(
    config: BuildConfig, progress: Progress, cluster: Cluster | None = None, removed: Collection[str] = ()
) -> None:
    """The photos that reviewers have `removed` get no label, and so no place on the contact sheet."""
    workspace, settings = Workspace(config.workspace), config.pseudo_labels
    outputs = workspace.pseudo_labels, workspace.pseudo_label_outcomes, workspace.contact_sheet
    stage_cache = StageCache(
        "pseudo-labels", bool, config, (stamp(workspace.scenes), sorted(removed)), outputs
    )
    if stage_cache.result():
        return
    wanted = settings.enabled or config.pseudo_labels_only
    scenes = [scene for scene in read_records(workspace.scenes, Scene) if wanted and scene.salient_boxes]
    outcomes = [
        _outcome(scene, "rejected", UNSAFE_PHOTO, "") for scene in scenes if scene.photo.id in removed
    ]
    scenes = [scene for scene in scenes if scene.photo.id not in removed]
    scenes.sort(key=lambda scene: scene.photo.id)
    jobs = [LabelJob(scene.photo, (scene.salient_boxes,)) for scene in scenes]
    results = (
        label_photos(jobs, settings.method, settings, workspace.cache, progress, cluster) if jobs else ()
    )
    scored = []
    with recording(workspace.pseudo_labels) as record:
        for scene, result in zip(scenes, results, strict=True):
            if isinstance(result, ItemError):
                outcomes.append(_outcome(scene, "failed", result.reason, result.detail))
                continue
            (label,) = result
            if not label.mask.area:
                outcomes.append(_outcome(scene, "rejected", "empty_mask", ", ".join(label.flags)))
                continue
            iou = label.mask.iou(scene.salient_mask) if scene.salient_mask else None
            if scene.salient_mask:
                scored.append(ScoredLabel(scene.photo, label, scene.salient_mask))
            record(LabelledPhoto(scene.photo, _credited(scene), scene.split, label, iou))
            detail = ", ".join((f"confidence {label.confidence:.2f}", *label.flags))
            outcomes.append(_outcome(scene, "accepted", "flagged" if label.flags else "labelled", detail))
    write_records(workspace.pseudo_label_outcomes, outcomes)
    write_contact_sheet(workspace.contact_sheet, scored)
    if all(outcome.state != "failed" for outcome in outcomes):
        stage_cache.write(True)


def _credited(scene: Scene) -> Origin:
    return scene.salient_origin or scene.origins[0]


def _outcome(scene: Scene, state: State, reason: str, detail: str) -> Outcome:
    photo, origin = scene.photo.id, _credited(scene)
    return Outcome("pseudo_label", photo, photo, origin.source, state, "pseudo_label", reason, detail)
