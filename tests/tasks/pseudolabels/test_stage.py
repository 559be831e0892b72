from ocsod.core.files import read_records, write_records
from ocsod.core.images.files import probe_photo
from ocsod.core.progress import silent
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import LabelledPhoto, Origin, Scene
from ocsod.segment.boxes import boxes_from_mask
from ocsod.tasks.pseudolabels.stage import label_workspace
from tests.support.silhouettes import write_silhouettes


def test_the_true_mask_scores_a_label_and_never_changes_it(tmp_path):
    (truth,) = write_silhouettes(tmp_path, 1)
    photo, origins = probe_photo(tmp_path / "images/0000.png"), (Origin("own", "0000", ""),)

    def labelled(name, mask):
        workspace = Workspace(tmp_path / name)
        write_records(workspace.scenes, [Scene(photo, origins, "train", (), boxes_from_mask(truth), mask)])
        label_workspace(BuildConfig(workspace=workspace.root), silent)
        (row,) = read_records(workspace.pseudo_labels, LabelledPhoto)
        assert workspace.contact_sheet.exists() == (mask is not None)
        return row

    scored, blind = labelled("scored", Mask.from_bitmap(truth)), labelled("blind", None)
    assert scored.label == blind.label
    assert (scored.iou > 0.95, blind.iou) == (True, None)
