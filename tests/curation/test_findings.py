"""What a build has to tell the reviewer."""

from ocsod.schemas.records import Outcome
from ocsod.tasks.ledger import new_ledger
from ocsod.tasks.release.status import LITTLE_GAZE
from tests.support.labelstudio import made_pair


def test_the_reviewer_sees_how_little_gaze_a_mask_holds(desk, tmp_path, owner):
    doubted, other = pairs = [made_pair(tmp_path, seed, "", "free_viewing") for seed in range(2)]
    desk.send(pairs)
    with new_ledger(desk.workspace) as ledger:
        for pair in pairs:
            ledger.add_pair(pair, None)
        ledger.enqueue((pair.id, "uncertain") for pair in pairs)
        ledger.add_outcomes(
            [Outcome.of(doubted, doubted.photo, "awaiting_review", "verify", LITTLE_GAZE, "3%")]
        )
    desk.send()
    desk.pull()
    hints = {task["data"]["pair"]: task["data"]["hint"] for task in owner.tasks(desk.project)}
    assert hints == {doubted.id: "3%", other.id: ""}
