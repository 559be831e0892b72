"""Answers put straight into a workspace, for tests that are not about Label Studio."""

from itertools import count

from ocsod.curation.agenda import read_agenda
from ocsod.curation.store import open_store
from ocsod.schemas.hashing import digest
from ocsod.schemas.review import Answer, Repair, Screen, ShownText, TextAnswer
from ocsod.tasks.ledger import open_ledger

_CLOCK = count()


def screen_of(*pairs):
    return Screen(digest(pairs), pairs[0].photo, pairs[0].target, tuple(map(ShownText, pairs)))


def answer_to(screen, reviewer="first", fault=None, text=None, mask="good", photo=None):
    """`fault` and `text` are about the screen's first text. Each answer is later than the one before."""
    texts = [TextAnswer(fault, text), *[TextAnswer()] * len(screen.texts)][: len(screen.texts)]
    if photo or mask == "bad":
        texts = [each if each.fault else None for each in texts]
    mask = mask if isinstance(mask, str | Repair) else Repair(mask)
    return Answer(
        reviewer, f"2027-01-01T00:00:00.{next(_CLOCK):06}", None if photo else mask, tuple(texts), photo
    )


def answer(workspace, shown, reviewer="first", **given):
    """`shown` is a screen, or a pair that has a screen to itself."""
    screen = shown if isinstance(shown, Screen) else screen_of(shown)
    with open_store(workspace) as store:
        store.add_screens([screen])
        answers = {(1, reviewer): answer_to(screen, reviewer, **given)}
        store.set_answers(f"{screen.id}/{reviewer}", screen.id, answers)


def agenda_of(workspace):
    with open_ledger(workspace) as ledger:
        return read_agenda(workspace, ledger)
