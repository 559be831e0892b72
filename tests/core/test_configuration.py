import json
from pathlib import Path

import pytest

from ocsod.core.configuration import load_config, overrides
from ocsod.core.files import open_database
from ocsod.schemas.errors import OcsodError


def load(tmp_path, content, **settings):
    path = tmp_path / "ocsod.toml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_config(path, settings)


def test_settings_merge_into_the_file_and_paths_start_at_its_folder(tmp_path):
    text = '\ufefflimit = 7\r\n[writer]\r\nname = "a"\r\nconcurrency = 3\r\n'
    text += '[[sources]]\r\nkind = "duts"\r\npath = "d"'
    config = load(tmp_path, text, writer={"name": "b"})
    assert (config.limit, config.writer.name, config.writer.concurrency) == (7, "b", 3)
    assert (config.sources[0].path, config.workspace) == (tmp_path / "d", tmp_path / "workspace")


def test_a_path_in_an_override_starts_at_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "configs/ocsod.toml"
    path.parent.mkdir()
    path.write_text("limit = 7\n[review]\nfixations = 'gaze.csv'")
    given = {"workspace": Path("out"), "sources": [{"kind": "duts", "path": "DUTS"}], "limit": None}
    given["modes"] = {"My robot": {"template": "robot.jinja", "instruction": "Fetch {}."}}
    config = load_config(path, json.loads(json.dumps(overrides(path, given, "http://gpu/v1", "mine"))))
    assert (config.workspace, config.sources[0].path) == (tmp_path / "out", tmp_path / "DUTS")
    assert config.modes["my_robot"].template == tmp_path / "robot.jinja"
    assert (config.limit, config.review.fixations) == (7, tmp_path / "configs/gaze.csv")
    assert (config.verifier.name, config.verifier.endpoints) == ("mine", ("http://gpu/v1",))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_config_from_windows_reads_like_a_clean_one(tmp_path, encoding):
    clean = load(tmp_path, '[[sources]]\nkind = "lvis"\npath = "data/café/train"\n')
    windows = "\ufeff[[sources]]\r\nkind = 'lvis'\r\npath = '.\\data\\café\\train\\'\r\n"
    assert load(tmp_path, windows.encode(encoding)) == clean


def test_a_choice_may_be_in_any_case_but_a_name_keeps_its_own(tmp_path):
    (source,) = load(
        tmp_path, '[[sources]]\nkind = "LVIS"\nsplit = "Test"\nname = "Mine"\npath = "d"'
    ).sources
    assert (source.kind, source.split, source.name) == ("lvis", "test", "Mine")


def test_one_changed_sampling_value_keeps_the_other_defaults_of_its_model(tmp_path):
    sampling = load(tmp_path, "[verifier.sampling]\nmax_tokens = 99").verifier.sampling
    assert (sampling.max_tokens, sampling.temperature, sampling.top_k) == (99, 0.6, 20)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[filter]\nmin_aera = 1", "filter: unknown key 'min_aera'; did you mean 'min_area'"),
        ("max_calls = 9", "unknown key 'max_calls'; the keys here are workspace, seed, "),
        ("[writer]\nmax_calls = 9", "unknown key 'max_calls'; the keys here are name, "),
        ("[writer]\nside = 9", "did you mean 'image_side'"),
        ("[writer]\nendpoint = 'x'", "did you mean 'endpoints'"),
        ("[Writer]", "did you mean 'writer'"),
        ("limit = 0", "limit: Input should be greater than or equal to 1"),
        ('[writer]\nendpoints = ["localhost:8000"]', r"writer\.endpoints\.0"),
        ('[writer]\nendpoints = ["http://me:s3cret@host/v1"]', "OCSOD_API_KEY"),
        ("limit = \n", "not valid TOML.*line 1"),
        ("limit = 1\n# café".encode("cp1252"), "line 2, is not Unicode text. Save the file as UTF-8"),
        (r'workspace = "data\lvis"', "line 1.*single quotes"),
        (r'workspace = "C:\Users\me"', "line 1.*single quotes"),
        (r'workspace = "data\train"', "workspace: .*control character.*single quotes"),
        (r"workspace = 'C:\data'", "on a Windows machine"),
        ("x = " + "[" * 5000, "not valid TOML"),
        ("#" * 2_000_000, "over 1 MB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_config_is_refused_with_its_path_and_cause(tmp_path, content, message):
    with pytest.raises(OcsodError, match=message) as refusal:
        load(tmp_path, content)
    assert "ocsod.toml" in str(refusal.value)
    assert "s3cret" not in str(refusal.value)


def test_a_store_from_a_newer_version_is_refused(tmp_path):
    open_database(tmp_path / "store", "CREATE TABLE a (b)", 2).close()
    with pytest.raises(OcsodError, match="has format 2"):
        open_database(tmp_path / "store", "CREATE TABLE a (b)", 1)
