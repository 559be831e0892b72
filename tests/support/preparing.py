"""Preparing scenes from sources, and looking at the result."""

from collections import Counter
from types import SimpleNamespace

import pytest

from ocsod.core.configuration import load_config
from ocsod.core.progress import silent
from ocsod.tasks.intake import SceneMaker


@pytest.fixture
def prepare(tmp_path):
    """Takes each source as `(kind, path)` or `(kind, path, further keys)`, and any other settings."""

    def prepared(*sources, workspace="workspace", dry_run=False, **settings):
        tables = [dict(*more, kind=kind, path=path) for kind, path, *more in sources]
        config = load_config(None, {"sources": tables, "workspace": tmp_path / workspace, **settings})
        scenes, intake = SceneMaker(config, silent, dry_run=dry_run).make()
        result = SimpleNamespace(scenes=scenes, outcomes=intake.outcomes, credits=intake.credits)
        ids = [("target", target.id) for scene in result.scenes for target in scene.targets]
        ids += [("photo", scene.photo.id) for scene in result.scenes]
        ids += [(outcome.level, outcome.id) for outcome in result.outcomes]
        assert len(ids) == len(set(ids))
        return result

    return prepared


def reasons(prepared, level):
    """Each dropped item's reason, by its label."""
    return {outcome.label: outcome.reason for outcome in prepared.outcomes if outcome.level == level}


def reason_counts(prepared):
    return Counter(outcome.reason for outcome in prepared.outcomes)


def targets(prepared):
    return {target.name: target for scene in prepared.scenes for target in scene.targets}


def splits(prepared):
    """By the photo's id in its source."""
    return {origin.image_id: scene.split for scene in prepared.scenes for origin in scene.origins}
