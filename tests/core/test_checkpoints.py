import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

from ocsod.core.checkpoints import weights_digest


def write_model(folder, bias):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text("{}")
    large = np.zeros(5_000_003, np.float32)
    save_file(
        {"a": large, "bias": np.full(2, bias, np.float32), "c": large[1_000_000:]}, folder / "w.safetensors"
    )
    return str(folder)


def test_training_one_small_tensor_of_a_large_file_changes_the_digest(tmp_path):
    before = weights_digest(write_model(tmp_path / "model", 0))
    assert weights_digest(write_model(tmp_path / "model", 1e-6)) != before


def test_a_copy_and_a_readme_keep_the_digest_but_a_chat_template_does_not(tmp_path):
    before = weights_digest(write_model(tmp_path / "model", 0))
    copy = shutil.copytree(tmp_path / "model", tmp_path / "copy", copy_function=shutil.copyfile)
    (copy / "README.md").write_text("Notes")
    assert weights_digest(str(copy)) == before
    (copy / "chat_template.jinja").write_text("{{ messages }}")
    assert weights_digest(str(copy)) != before


def test_a_damaged_file_has_a_digest_too(tmp_path):
    before = weights_digest(write_model(tmp_path / "model", 0))
    with (tmp_path / "model/w.safetensors").open("r+b") as file:
        file.write(b"\xff" * 16)
    assert weights_digest(str(tmp_path / "model")) not in ("", before)


@pytest.mark.parametrize("name", ["Qwen/Qwen3-VL-8B-Instruct", "", "x" * 5000, "a\0b"], ids=len)
def test_a_name_that_is_no_folder_has_no_digest(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.json").write_text("{}")
    assert weights_digest(name) == ""
