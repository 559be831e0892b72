"""The files and commands of docs/tutorial.md, in the page's order. Only the server and the models differ."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from ocsod import Release
from tests.support.command import ocsod
from tests.support.datasets import photo, save
from tests.support.saliency import write_backbone

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
SIZE = 640, 400


def write_ten_photos(folder, table):
    """The page's rows are for one photo. Nine more photos get the same boxes."""
    header, *rows = table.splitlines()
    boxes = [[int(number) for number in row.split(",")[2:]] for row in rows]
    lines = [header]
    for seed, name in enumerate(["kitchen.jpg", *(f"{number}.jpg" for number in range(9))]):
        save(photo(seed, boxes, SIZE), folder / "photos" / name)
        lines += [row.replace("kitchen.jpg", name) for row in rows]
    (folder / "boxes.csv").write_text("\n".join(lines))


@pytest.mark.slow
def test_the_tutorial_leads_from_ten_photos_to_a_trained_model(tmp_path, endpoint):
    endpoint.models = ["Qwen/Qwen3-VL-8B-Instruct"]
    write_backbone(tmp_path / "backbone", "test_vit")
    tiny_model = '[saliency]\nbackbone = "./backbone"\nside = 32\nsteps = 2\nworkers = 0\n'

    for language, block in BLOCKS:
        if language == "csv":
            write_ten_photos(tmp_path, block)
        elif language == "toml":
            config = block.replace("http://127.0.0.1:8000/v1", endpoint.url)
            (tmp_path / "ocsod.toml").write_text(config + tiny_model)
        elif language == "python":
            subprocess.run([sys.executable, "-c", block], cwd=tmp_path, check=True)
        else:
            for program, *arguments in map(shlex.split, block.splitlines()):
                assert program == "ocsod"
                ocsod(*arguments, cwd=tmp_path)

    named = re.findall(r"`((?:workspace|runs|maps)/\S+)`", PAGE)
    assert named
    assert [path for path in named if not (tmp_path / path).exists()] == []
    release = Release(tmp_path / "workspace")
    assert {row["status"] for row in release.pairs()} == {"unreviewed"}
    assert len(release.pseudo_labels()) == len(list(tmp_path.glob("maps/*.png"))) == 10
    assert Image.open(tmp_path / "maps/kitchen.png").size == SIZE
