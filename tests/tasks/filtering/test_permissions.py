import pytest
from PIL import Image

from ocsod.core.configuration import load_config
from ocsod.core.progress import silent
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.intake import SceneMaker
from tests.support.datasets import write_lvis, write_masks
from tests.support.project import scenes

FLICKR = "http://farm1.staticflickr.com/1/{}_z.jpg"
LICENSES = {1: "by-nc/2.0", 2: "by/2.0", 3: "by/4.0", 4: "by-sa/2.0"}


def licensed(content):
    content["licenses"] = [
        {"id": id, "url": f"http://creativecommons.org/licenses/{name}/"} for id, name in LICENSES.items()
    ]
    for image in content["images"]:
        image.update(license=image["id"], flickr_url=FLICKR.format(image["id"]))


@pytest.fixture
def lvis(tmp_path):
    return {"kind": "lvis", "path": write_lvis(tmp_path / "lvis", scenes(4), edit=licensed)}


@pytest.fixture
def taken(tmp_path):
    def take(*sources, dry_run=False, **settings):
        config = load_config(None, {"workspace": tmp_path / "work", "sources": sources, "filter": settings})
        made, _ = SceneMaker(config, silent, dry_run=dry_run).make()
        return {scene.origins[0].image_id: scene for scene in made}

    return take


@pytest.mark.parametrize(
    ("licenses", "kept"), [(["CC BY"], "23"), (["cc-by-2.0", "CC BY-SA"], "24"), (["CC BY-NC", "MIT"], "1")]
)
def test_a_config_keeps_only_some_licences(taken, lvis, licenses, kept):
    assert taken(lvis, licenses=licenses).keys() == set(kept)


def test_a_quota_is_filled_with_photos_under_the_kept_licences(taken, lvis):
    assert taken(lvis | {"quota": 2}, licenses=["CC BY"]).keys() == {"2", "3"}


def test_a_source_that_loses_every_photo_says_which_licences_it_has(taken, lvis):
    with pytest.raises(OcsodError, match=r"keeps no photo of the source 'lvis'.*CC BY-NC 2\.0"):
        taken(lvis, licenses=["MIT"])


@pytest.mark.parametrize("entry", ["lvis:2", "000000000002.JPG", " 000000000002", FLICKR.format(2), None])
def test_an_excluded_photo_stays_out_after_the_list_has_gone(taken, lvis, entry):
    entry = entry or taken(lvis)["2"].photo.id
    assert taken(lvis, exclude=[entry]).keys() == taken(lvis).keys() == {"1", "3", "4"}


def test_a_dry_run_excludes_nothing_for_good(taken, lvis):
    assert "2" not in taken(lvis, exclude=["lvis:2"], dry_run=True)
    assert "2" in taken(lvis)


def test_a_preview_does_not_miss_an_excluded_photo_that_it_never_opened(lvis, tmp_path, capsys):
    settings = {
        "workspace": tmp_path / "work",
        "sources": [lvis],
        "filter": {"exclude": ["lvis:2", "lvis:3"]},
    }
    config = load_config(None, settings)
    (scene,) = SceneMaker(config, silent, preview=True).first_scenes(1).scenes
    assert scene.origins[0].image_id in ("1", "4")
    assert "no such photo" not in capsys.readouterr().err

    SceneMaker(load_config(None, settings | {"filter": {"exclude": ["lvis:9"]}}), silent)
    assert "no such photo" in " ".join(capsys.readouterr().err.split())


def test_a_copy_of_an_excluded_photo_in_a_later_source_stays_out(taken, lvis, tmp_path):
    photo = taken(lvis)["2"].photo
    taken(lvis, exclude=[photo.id])
    masks = write_masks(tmp_path / "masks", 2)
    Image.open(photo.path).save(masks / "images/0001.jpg", quality=50)
    assert taken({"kind": "masks", "path": masks}).keys() == {"0000"}


def test_a_name_that_fits_two_photos_or_none_is_reported(taken, tmp_path, capsys):
    sources = [{"kind": "masks", "path": write_masks(tmp_path / f"set{n}", 2, first=n * 2)} for n in (0, 1)]
    for folder, suffix in ("images", "jpg"), ("masks", "png"):
        (tmp_path / f"set1/{folder}/0002.{suffix}").rename(tmp_path / f"set1/{folder}/0000.{suffix}")
    with pytest.raises(OcsodError, match="fits 2 photos"):
        taken(*sources, exclude=["0000.jpg"])
    taken(*sources, exclude=["0009.jpg"])
    assert "0009.jpg, but this build has no such photo" in capsys.readouterr().err


@pytest.mark.parametrize(
    "url",
    [
        "http://10.0.0.5/a.jpg",
        "http://label.example.org:8080/a.jpg",
        "http://nas.local/a.jpg",
        "https://me:secret@example.org/a.jpg",
        "https://example.org/a.jpg?Signature=secret",
        0,
    ],
)
def test_a_private_address_is_not_a_photos_url(taken, tmp_path, url):
    path = write_lvis(
        tmp_path / "lvis", scenes(1), edit=lambda file: file["images"][0].update(flickr_url=url)
    )
    (origin,) = taken({"kind": "lvis", "path": path})["1"].origins
    assert origin.url == "http://images.cocodataset.org/train2017/000000000001.jpg"
