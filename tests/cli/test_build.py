"""The commands, as a user types them."""

import json
import os
import re
import sys
import tomllib

import pytest

from ocsod.schemas.config import BuildConfig
from tests.support import datasets
from tests.support.command import free_port, ocsod
from tests.support.project import MUG, scenes


@pytest.fixture
def without_torch(tmp_path):
    """An environment in which the extras cannot be found or imported."""
    (tmp_path / "site").mkdir()
    hide = "import sys; sys.modules.update(dict.fromkeys(['torch', 'torchvision', 'transformers']))"
    (tmp_path / "site" / "sitecustomize.py").write_text(hide)
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), *sys.path])}


def test_flags_alone_build_with_no_prefect_set_up_and_no_torch(tmp_path, endpoint, without_torch):
    (tmp_path / "tasks.py").write_text("raise SystemExit('the wrong tasks')")
    datasets.write_lvis(tmp_path / "lvis", scenes(16) | {99: [MUG, ("pin", (0, 90, 2, 92))]})
    environment = without_torch | {"OCSOD_API_KEY": "s3cret"}
    environment.pop("PREFECT_API_URL", None)
    endpoint.key = "s3cret"

    def run(*arguments, **options):
        return ocsod(*arguments, cwd=tmp_path, env=environment, **options)

    flags = "build", "--source", "lvis=lvis", "--endpoint", endpoint.url, "--model", "scripted"
    dry = run(*flags, "--dry-run").stdout
    assert re.search(r"categorize +17 +17 ", dry)
    assert re.search(r"too_small +1\b", dry)
    assert endpoint.calls == []

    built = run(*flags)
    status = json.loads(run("status", "--json").stdout)
    assert f"Released {status['released_pairs']} pairs on 17 photos" in built.stdout
    assert "release/report.html" in built.stdout
    assert "Annotating" in built.stderr
    assert (status["photos_accepted"], status["verifier_proven"]) == (17, True)
    fewest, most = map(int, re.search(r"all +(\d+) +(\d+)", dry).groups())
    assert fewest < status["calls"] == len(endpoint.calls) <= most
    stored = (path.read_bytes() for path in (tmp_path / "workspace").rglob("*") if path.is_file())
    assert not any(b"s3cret" in content for content in stored)

    story = run("explain", "000000000099.jpg").stdout
    assert re.search(r"target \S+  pin\n +rejected at filter: too_small", story)
    pair = re.search(r"pair (\w+)", story)[1]
    assert re.search(rf"> pair {pair} .*\n.*accepted at verify", run("explain", pair).stdout)
    assert "pin" in run("status", "--reason", "too_small").stdout
    assert "has no photo, target or pair 'nothing'" in run("explain", "nothing", check=False).stderr


def test_what_cannot_work_is_refused_before_anything_starts(tmp_path, endpoint, without_torch):
    datasets.write_duts(tmp_path / "DUTS")
    datasets.write_egoobjects(tmp_path / "ego", scenes(1))
    closed = f"http://127.0.0.1:{free_port()}/v1"
    for flags, message in [
        (["--source", "DUTS"], "KIND=PATH"),
        (["--source", "duts=DUTS", "--endpoint", closed], f"Cannot reach {closed}"),
        (
            ["--source", "duts=DUTS", "--endpoint", endpoint.url],
            "serves scripted, not Qwen/Qwen3-VL-8B-Instruct",
        ),
        (["--source", "duts=DUTS", "--model", "small"], "pip install '.[embedded]'"),
        (["--source", "egoobjects=ego", "--endpoint", endpoint.url], "pip install '.[sam2]'"),
    ]:
        result = ocsod("build", *flags, cwd=tmp_path, env=without_torch, check=False)
        assert (result.returncode, result.stdout) == (1, "")
        assert message in result.stderr
    assert endpoint.calls == []


def test_a_mistyped_model_folder_is_refused_before_the_sources_are_read(tmp_path):
    datasets.write_duts(tmp_path / "DUTS")
    result = ocsod("build", "--source", "duts=DUTS", "--model", "./no/such/model", cwd=tmp_path, check=False)
    assert "./no/such/model is not a model's folder" in result.stderr
    assert not (tmp_path / "workspace" / "cache").exists()


def test_init_writes_a_config_whose_every_commented_default_is_right(tmp_path):
    ocsod("init", cwd=tmp_path)
    written = (tmp_path / "ocsod.toml").read_text()
    without_example = re.sub(r"(?ms)^# \[modes\.robot\].*?\n\n", "", written)
    uncommented = re.sub(r"^# (\w+ = (?!\.\.\.))", r"\1", without_example, flags=re.MULTILINE)
    configs = [
        BuildConfig.model_validate(tomllib.loads(text)).model_dump() for text in (written, uncommented)
    ]
    assert configs[0] == configs[1]
    assert uncommented.count("\n# ") < written.count("\n# ") - 50
    assert "already there" in ocsod("init", cwd=tmp_path, check=False).stderr

    ocsod("init", "--prompts", "mine", cwd=tmp_path)
    assert (tmp_path / "mine" / "verify.jinja").is_file()
