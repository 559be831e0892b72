"""The build command that `ocsod review` prints."""

import shlex

import pytest
from typer.testing import CliRunner

import ocsod.launch
from ocsod.cli.main import app
from ocsod.core.configuration import load_config
from ocsod.core.workspace import Workspace
from ocsod.curation.rebuild import build_command, remember_build
from ocsod.schemas.config.sources import SplitConfig


@pytest.mark.parametrize(
    "flags",
    [
        "--source 'masks=my set' --endpoint http://127.0.0.1:1/v1 --endpoint http://127.0.0.1:2/v1 --limit 5",
        "--source masks=one --source duts=two --model some/model --include-unreviewed --workspace out",
        "--source masks=one --foreground dark --model some/model --max-tokens 1000",
    ],
)
def test_the_command_repeats_the_last_build_from_any_folder_but_never_replaces(tmp_path, monkeypatch, flags):
    built = []

    def build(config_file, settings):
        built.append(load_config(config_file, settings))
        remember_build(Workspace(built[-1].workspace), config_file, settings)
        raise SystemExit

    def run(folder, words):
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output

    monkeypatch.setattr(ocsod.launch, "run_build", build)
    run("first", ["build", "--replace", "--move-splits", *shlex.split(flags)])
    run("elsewhere", shlex.split(build_command(Workspace(built[0].workspace)))[1:])
    assert built[1] == built[0].model_copy(update={"replace": False, "splits": SplitConfig()})
