"""Answers put straight into a workspace, for tests that are not about Label Studio."""

from ocsod.curation.store import open_store
from ocsod.schemas.review import Answer


def answer(workspace, pair, reviewer="first", **fields):
    with open_store(workspace) as store:
        store.add_shown([pair])
        store.set_answers(
            f"{pair.id}/{reviewer}", pair.id, {1: Answer(reviewer, "2027-01-01T00:00:00Z", **fields)}
        )
