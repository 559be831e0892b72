import re

import pytest

from ocsod.core.progress import silent
from ocsod.core.workspace import Workspace
from ocsod.curation.decisions import load_reviews
from ocsod.curation.exchange import pull_answers, review_paths, send_queue
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.review import text_key
from tests.support.labelstudio import Reviewer, enqueue, made_pair, sign_up


@pytest.fixture(scope="session")
def team(label_studio, owner):
    """Three people who joined by the invite link."""
    invite = f"{label_studio.url}/user/signup/?token={owner.call('GET', '/api/invite')['token']}"
    return [Reviewer(sign_up(invite, f"{name}@example.org")[1]) for name in ("first", "second", "third")]


class Desk:
    """A workspace that uses the team's server."""

    def __init__(self, root, url):
        self.workspace, self.config = Workspace(root), ReviewConfig(url=url, second_opinion=0)

    def send(self, pairs=None, **options):
        if pairs is not None:
            enqueue(self.workspace, pairs, **options)
        return send_queue(self.workspace, self.config, silent)

    def pull(self):
        return pull_answers(self.workspace, self.config)

    def ask_twice(self, share=1):
        self.config = self.config.model_copy(update={"second_opinion": share})

    @property
    def project(self):
        return int(re.search(r"\d+", review_paths(self.workspace, self.config)[0])[0])

    @property
    def reviews(self):
        return load_reviews(self.workspace)

    @property
    def states(self):
        """The state of each text that has a decision."""
        photos = self.reviews.photos.values()
        return {text.pair.text: text.state for photo in photos for text in photo.texts.values()}

    def text(self, pair):
        return self.reviews.of(pair.photo).texts[text_key(pair)]

    def mask(self, pair):
        """The target's current mask, and the state of the decision on it."""
        target, decision = self.reviews.of(pair.photo).mask_of(pair.target)
        return target.mask, decision and decision.state


@pytest.fixture
def new_desk(label_studio, tmp_path, monkeypatch):
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", label_studio.credentials.token)
    return lambda name: Desk(tmp_path / name, label_studio.url)


@pytest.fixture
def desk(new_desk):
    return new_desk("workspace")


@pytest.fixture
def pairs(tmp_path):
    return [made_pair(tmp_path, seed) for seed in range(6)]
