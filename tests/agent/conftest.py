import sys
from types import SimpleNamespace

import pytest

from ocsod.cli.main import main
from tests.support.agent import segmenter  # noqa: F401


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """The command in this process, where the segmenter can be replaced. `error` is None on success."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ocsod.toml").write_text("[agent.model]\nbackoff = 0\nconcurrency = 4\n")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ocsod", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(error=ended.value.code or None, out=printed.out, log=printed.err)

    return run
