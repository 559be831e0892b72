"""What a release says of itself, and what each build says that it did."""

import csv
import tomllib

import yaml

import ocsod
from ocsod.core.configuration import load_config
from ocsod.dataset.reading import Release
from ocsod.schemas.summary import ONE_MODEL, Changes
from tests.support import datasets
from tests.support.project import scenes


def test_a_release_describes_itself_through_rebuilds_and_a_takedown(project):
    release, card = project.workspace.release, project.workspace.release / "README.md"
    project.tables["dataset"] = {"title": "Mugs & dogs", "authors": ["A. Author"], "license": "CC BY 4.0"}
    project.tables["dataset.sections"] = {"Ethics": "We *asked*.", "Funding": "None."}
    project.add_lvis(scenes(5)).add("masks", datasets.write_masks(project.folder / "m", 2))
    project.tables["writer.extra_body"] = {"user": "a token"}
    first = project.build()
    rows = project.rows()
    assert first.changes == (Changes("default", added=len(rows)), Changes("pseudo_labels", added=2))
    header, text = next(yaml.safe_load_all(card.read_text())), card.read_text()
    assert (header["pretty_name"], header["license"]) == ("Mugs & dogs", "cc-by-4.0")
    for line in "A. Author", "## Ethics\n\nWe *asked*.", "| CC BY 2.0 | 5 |", "| not stated | 2 |", ONE_MODEL:
        assert line in text
    assert {(row["file_name"], row["url"]) for row in rows.values() if row["source_image_id"] == "3"} == {
        ("000000000003.jpg", "http://images.cocodataset.org/train2017/000000000003.jpg")
    }

    recipe = (release / "recipe/ocsod.toml").read_text()
    assert ocsod.__version__ in recipe
    assert not [word for word in (str(project.folder), "127.0.0.1", "a token") if word in recipe]
    assert tomllib.loads(recipe)["proof"]["min_plants"] == 4
    again = load_config(release / "recipe/ocsod.toml", {})
    tags = {tag.partition("@")[0] for row in rows.values() for tag in row["prompts"]}
    assert tags <= {path.stem for path in again.annotation.prompts.iterdir()}

    # One photo of seven is over a tenth of the rows, and yet a takedown needs no --replace.
    card.write_text(text + "\n## Thanks\n\nTo all.\n\n```\n## no heading\n```\n")
    del project.tables["dataset.sections"]["Funding"]
    gone = {id: row["image_id"] for id, row in rows.items() if row["file_name"] == "000000000003.jpg"}
    second = project.build(filter={"exclude": ["000000000003.jpg"]}, pseudo_labels_only=True)
    assert (second.withheld, second.changes) == ("", (Changes("default", removed=len(gone)),))
    with project.workspace.changes.open() as file:
        assert {row["id"]: row["image_id"] for row in csv.DictReader(file)} == gone
    (photo,) = set(gone.values())
    shards = Release(release).shards() + Release(release).shards("pseudo_labels")
    assert set(release.glob("data/*")) == set(shards)
    assert photo not in Release(release).photos()
    assert (release / "recipe/ocsod.toml").read_text() == recipe
    (saved,) = project.workspace.root.glob("README-*.md")
    assert "## Funding" in saved.read_text()

    project.sources[1]["license"] = "CC0"
    third = project.build()
    text = card.read_text()
    assert all(text.count(f"## {heading}") == 1 for heading in ("Ethics", "Thanks", "no heading"))
    assert "Funding" not in text
    assert photo not in Release(release).photos()
    relicensed = sum(row["source"] == "masks" for row in rows.values())
    assert third.changes == (Changes("default", changed=relicensed), Changes("pseudo_labels", changed=2))
