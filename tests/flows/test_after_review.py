"""A build after a review reuses much of the last one, and must give what a build from nothing gives."""

import shutil
from random import Random

from ocsod.curation.store import open_store
from ocsod.dataset import writing
from ocsod.schemas.geometry import Mask
from ocsod.tasks.ledger import open_ledger
from ocsod.tasks.release import entries, shards
from tests.flows.test_no_target import PHOTOS, SPLITS, Honest
from tests.support import datasets
from tests.support.answers import answer, screen_of

TABLES = {"outcomes": "photo, rowid", "pairs": "photo, rowid", "queue": "rowid"}
TABLES |= {"photos": "id", "no_targets": "photo", "notes": "name"}


def outputs(workspace):
    card = (workspace.release / "README.md").read_text()
    files = [
        path for path in workspace.release.rglob("*.*") if path.suffix != ".parquet" or path.name in card
    ]
    with open_ledger(workspace) as ledger:
        read = ledger.database.execute
        tables = {name: read(f"SELECT * FROM {name} ORDER BY {by}").fetchall() for name, by in TABLES.items()}
    return tables | {path.name: path.read_bytes() for path in files}


def test_a_build_after_any_answers_equals_one_from_nothing(project, tmp_path, monkeypatch):
    random, workspace, entered, resolve = Random(0), project.workspace, [], entries.resolve
    monkeypatch.setattr(entries, "resolve", lambda *given: entered.append(given[0]) or resolve(*given))
    read, photo_file = set(), shards.photo_file
    monkeypatch.setattr(shards, "photo_file", lambda photo: read.add(photo) or photo_file(photo))
    monkeypatch.setattr(writing, "GROUP_ROWS", 1)
    project.endpoint.script = Honest()
    project.tables["splits"] = SPLITS
    # The smallest object is filtered out, so each photo also has an outcome from before the models.
    project.add_lvis({id: [*objects, ("crumb", (1, 1, 3, 3))] for id, objects in PHOTOS.items()})
    first = project.add("masks", datasets.write_masks(tmp_path / "salient", 2)).build()
    with open_ledger(workspace) as ledger:
        pairs = [pair for pair, _ in ledger.pairs()]
        donors = [pair for pair, _ in ledger.pairs("id IN (SELECT donor FROM no_targets)")]
    labelled = next(pair for pair in pairs if pair.target.kind == "saliency")
    painted = Mask.from_bitmap(datasets.bitmap((10, 10, 70, 60)))

    def rebuild():
        """Return the summary, the photos that were entered again, and those that were read again."""
        entered.clear(), read.clear()
        summary = project.build()
        again, quick = ({each.scene.photo for each in entered}, set(read)), outputs(workspace)
        shutil.rmtree(workspace.release)
        for path in workspace.ledger, *workspace.cache.glob("figures.*"):
            path.unlink()
        entered.clear(), read.clear()
        project.build()
        assert len(entered) == first.count("photo")
        assert len(read) >= summary.photos
        assert quick == outputs(workspace)
        return summary, *again

    def withdraw(answered):
        with open_store(workspace) as store:
            for screen in map(screen_of, answered):
                store.set_answers(f"{screen.id}/first", screen.id, {})

    answered = [*random.sample(donors, 3), labelled, *random.sample(pairs, 4)]
    unsafe = {"photo": "unsafe"}
    kinds = unsafe, {"text": "I want a quiet corner"}, {"fault": "context"}, unsafe
    for pair, given in zip(answered, (*kinds, {}, {"mask": painted}, {"mask": "bad"}, {}), strict=True):
        answer(workspace, pair, **given)
    _, entered_again, read_again = rebuild()
    assert set() < read_again <= entered_again == {pair.photo for pair in answered}

    withdraw(answered[:4])
    assert rebuild()[1] == {pair.photo for pair in answered[:4]}

    wrong = [pair for pair in pairs if pair.mode == "intent" and pair.photo == donors[0].photo]
    wrong += random.sample([pair for pair in pairs if pair.mode == "intent" and pair not in wrong], 20)
    for pair in wrong:
        answer(workspace, pair, fault="context")
    assert any(audit.failed for audit in rebuild()[0].audit)
    withdraw(wrong)
    assert not any(audit.failed for audit in rebuild()[0].audit)
