"""Whatever befalls `ocsod build`, it ends with the undisturbed release, and pays for nothing twice."""

import os
import re
import resource
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from itertools import cycle
from random import Random

import pytest

from ocsod.curation.exchange import review_paths
from ocsod.curation.store import open_store
from ocsod.dataset.reading import Release
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.release import PAIRS, PSEUDO_LABELS
from tests.support import datasets
from tests.support.command import OCSOD, ocsod
from tests.support.endpoint import Endpoint, Script
from tests.support.faults import (
    Relay,
    Unsteady,
    asked_again,
    files_in,
    release_of,
    running_build,
    wait_for_changes,
)
from tests.support.project import Project, scenes

SEED = int(os.environ.get("OCSOD_TEST_SEED", 0))
CONCURRENCY = 4


@pytest.fixture
def random():
    return Random(SEED)


@pytest.fixture
def twin(project, tmp_path):
    """A second project on the same sources and settings, which nothing disturbs."""
    project.tables["writer"]["concurrency"] = CONCURRENCY
    (tmp_path / "twin").mkdir()
    with Endpoint() as server:
        twin = Project(tmp_path / "twin", server)
        twin.sources = project.sources
        yield twin


def add_sources(project, photos):
    project.add_lvis(scenes(photos)).add("masks", datasets.write_masks(project.folder / "masks", photos))


def build_twin(project, twin):
    """A photo keeps its first decoy, so a build that grew has other decoys than one made at once."""
    twin.workspace.root.mkdir(exist_ok=True)
    for path in project.workspace.root.glob(f"{project.workspace.decoys.name}*"):
        shutil.copy(path, twin.workspace.root)
    twin.build()


def assert_unharmed(project, twin, repeats=0):
    """`repeats` is how many calls may have been lost: in flight, or on their way to the store."""
    build_twin(project, twin)
    assert release_of(project) == release_of(twin)
    assert not project.outcomes(state="failed")
    calls, needed = project.endpoint.calls, twin.endpoint.calls
    assert asked_again(project, calls) == []
    assert {call.identity for call in needed} <= {call.identity for call in calls}
    assert len(calls) - len({call.identity for call in calls}) <= repeats
    assert not list(project.workspace.root.rglob("*.partial"))


def the_error(result):
    assert result.returncode == 1, result.stderr
    (error,) = re.findall(r"(?im)^.*error.*$", result.stderr)
    return error


def test_a_server_that_restarts_freezes_and_answers_badly(project, twin, random):
    add_sources(project, 10)
    server = project.endpoint
    server.script = Unsteady(random)
    project.tables["writer"] |= {"timeout": 1, "retries": 4}
    with running_build(project) as build:
        for outage in server.down, server.frozen:
            wait_for_changes(build, lambda: len(server.calls), random.randint(2, 8))
            with outage():
                time.sleep(1.5)  # The retries would last a sixth of a second.
    assert build.returncode == 0, build.log
    assert f"{server.url} is back" in build.log
    assert set(server.script.injected) == server.script.faults.keys()
    assert_unharmed(project, twin, repeats=len(server.script.injected) + 3 * CONCURRENCY)


def test_a_second_build_is_refused_before_prefect_starts(project):
    add_sources(project, 1)
    with project.endpoint.frozen(), running_build(project) as first:
        wait_for_changes(first, project.workspace.replies.exists, 1)
        first.send_signal(signal.SIGSTOP)
        timed = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
        second = ocsod("build", cwd=project.folder, env=timed, check=False)
        first.kill()
    assert second.returncode == 1
    assert "error: Another build is running" in second.stderr
    assert "| prefect\n" not in second.stderr.replace("  ", "")
    assert "ocsod.tasks.preflight" in second.stderr, "imports are listed"


@pytest.mark.parametrize("limit", [300_000, pytest.param(40_000, marks=pytest.mark.slow)])
def test_a_quota_is_one_message(project, twin, limit):
    add_sources(project, 8)
    quota = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))}
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    error = the_error(ocsod("build", cwd=project.folder, check=False, env=environment, **quota))
    assert f"no room to write in {project.workspace.root}" in error
    project.build()
    assert_unharmed(project, twin, repeats=2 * CONCURRENCY)


def build_on_a_small_disk(project, kilobytes, **options):
    """The workspace is copied onto a disk that only this command sees, with that much to spare, and back."""
    script = """
        mv workspace kept && mkdir workspace && mount -t tmpfs tmpfs workspace && cp -a kept/. workspace &&
        mount -o remount,size=$(( $(du -sk workspace | cut -f1) + $1 ))k workspace || exit 99
        "$0" build; status=$?
        rm -r kept && cp -a workspace kept && umount workspace && rmdir workspace && mv kept workspace
        exit $status
    """
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace of its own, for a small tmpfs")
    return subprocess.run(
        [*command, script, OCSOD, str(kilobytes)],
        cwd=project.folder,
        capture_output=True,
        text=True,
        **options,
    )


@pytest.mark.slow
def test_a_full_disk_is_one_message_and_leaves_the_old_release(project, twin, random):
    add_sources(project, 12)
    project.build(limit=3)
    before = release_of(project)
    spare = sorted(random.sample(range(1, 400), 5))
    for kilobytes in spare:
        result = build_on_a_small_disk(project, kilobytes)
        if not result.returncode and kilobytes > spare[0]:
            break
        assert f"no room to write in {project.workspace.root}" in the_error(result)
        assert before.items() <= release_of(project).items()
    project.build()
    assert_unharmed(project, twin, repeats=2 * len(spare) * CONCURRENCY)


def test_damaged_shards_are_written_again(project, twin, random):
    add_sources(project, 8)
    project.build()
    cut, flipped, gone, *_ = random.sample(sorted(project.workspace.release.glob("data/*")), 3)
    os.truncate(cut, random.randrange(cut.stat().st_size))
    gone.unlink()
    with disguised(flipped) as content:
        content[random.randrange(len(content) // 2)] ^= 1
    ocsod("build", cwd=project.folder)
    assert_unharmed(project, twin)


@contextmanager
def disguised(path):
    """Change a file's bytes in place, and put its time of change back."""
    status, content = path.stat(), bytearray(path.read_bytes())
    yield content
    path.write_bytes(content.ljust(status.st_size, b"\0"))
    assert path.stat().st_size == status.st_size
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("when", ["between builds", "during a build"])
def test_a_changed_photo_is_noticed_with_its_size_and_time_unchanged(project, twin, tmp_path, when):
    class Meddling(Script):
        async def reply(self, call):
            if len(project.endpoint.calls) == 1:
                change_photos()
            return await super().reply(call)

    def change_photos():
        for seed, path in enumerate(sorted(tmp_path.glob("lvis/train2017/*"))):
            with disguised(path) as content:
                content[:] = datasets.save(
                    datasets.photo(seed), tmp_path / "new.jpg", quality=30
                ).read_bytes()

    project.add_lvis(scenes(12))
    if when == "during a build":
        project.endpoint.script = Meddling()
        with pytest.raises((OcsodError, ItemError), match="has changed since it was read"):
            project.build()
    else:
        project.build()
        change_photos()
    project.build(replace=True)
    assert_unharmed(project, twin)


class Curation:
    """Both projects on a real Label Studio, the first through a relay, and one reviewer for the two."""

    def __init__(self, project, twin, relay, direct, reviewer):
        self.project, self.twin, self.relay, self.reviewer = project, twin, relay, reviewer
        self.answered = set()
        for each, url in (project, relay.url), (twin, direct):
            each.tables["review"] = {"url": url, "policy": "everything", "second_opinion": 0}

    def tasks(self, project):
        work, _ = review_paths(project.workspace, ReviewConfig(**project.tables["review"]))
        return self.reviewer.tasks(int(re.search(r"\d+", work)[0]))

    def answer(self, task):
        screen = task["data"]["screen"]
        self.reviewer.answer(
            task, **Random(screen).choice([{}, {"fault": "context"}, {"text": f"I want {screen}"}])
        )
        self.answered.add(screen)

    def answer_some(self, random, count):
        offered = {
            task["data"]["screen"]: task for task in self.tasks(self.project) if not task["is_labeled"]
        }
        waiting = sorted(offered.keys() - self.answered)
        for screen in random.sample(waiting, min(count, len(waiting))):
            self.answer(offered[screen])

    def assert_nothing_is_lost(self, repeats=0):
        with open_store(self.project.workspace) as store:
            assert {screen.id for screen, _ in store.answered()} == self.answered
        assert any(row["status"] == "curated" for row in self.project.rows().values())
        build_twin(self.project, self.twin)
        for task in self.tasks(self.twin):
            if task["data"]["screen"] in self.answered:
                self.answer(task)
        assert_unharmed(self.project, self.twin, repeats)
        offered = [
            sorted(task["data"]["screen"] for task in self.tasks(each) if not task["is_labeled"])
            for each in (self.project, self.twin)
        ]
        assert offered[0] == offered[1], "each screen is offered once"


@pytest.fixture
def curation(project, twin, label_studio, owner, monkeypatch):
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", label_studio.credentials.token)
    with Relay(label_studio.url) as relay:
        yield Curation(project, twin, relay, label_studio.url, owner)


@pytest.mark.parametrize("times", [1, pytest.param(8, marks=pytest.mark.slow)])
def test_label_studio_going_away_in_mid_sync(project, curation, random, times):
    add_sources(project, 5 + times // 2)
    project.build(limit=2)
    for number, requests in enumerate(random.sample(range(3, 27 if times > 1 else 16), times)):
        curation.answer_some(random, 4)
        with curation.relay.cut(requests):
            result = ocsod("build", "--limit", 3 + number // 2, cwd=project.folder)
            was_cut = curation.relay.requests > curation.relay.cut_at
        assert ("warning: Cannot reach Label Studio" in result.stderr) == was_cut
        assert was_cut or times > 1
    project.build()
    curation.assert_nothing_is_lost()


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_kill_9_at_random_moments(project, curation, random, kills):
    """Moments are counted in what the build does, not in seconds, so that a machine's speed moves none."""
    first, last = 3 + kills // 4, 5 + 2 * kills
    add_sources(project, last)
    workspace = project.workspace
    moments = {
        "publishing": (lambda: files_in(workspace.release), 8),
        "anywhere": (lambda: files_in(workspace.root), 40),
        "asking": (lambda: len(project.endpoint.calls), 4),
        "syncing": (lambda: curation.relay.requests, 22),
        "accounting": (lambda: files_in(workspace.build), 12),
    }
    project.build(limit=first)
    killed = Counter()
    for limit, moment in zip(range(first + 1, last + 1), cycle(moments)):
        curation.answer_some(random, 2)
        with running_build(project, "--limit", limit) as build:
            look, most = moments[moment]
            wait_for_changes(build, look, random.randint(1, most))
            build.kill()
        assert build.returncode in (0, -signal.SIGKILL), build.log
        killed[moment] += bool(build.returncode)
        release = Release(workspace.release)
        for config in PAIRS, PSEUDO_LABELS:
            assert len(list(release.rows(config))) == release.count(config)
        if killed.total() == kills:
            break
    assert killed.total() == kills
    assert killed["publishing"]
    project.build()
    curation.assert_nothing_is_lost(repeats=kills * CONCURRENCY)
