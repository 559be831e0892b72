"""From files to scores."""

import json
from itertools import groupby

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter, zoom

from ocsod.evaluate.fixations.evaluation import FixationOptions, evaluate
from ocsod.metrics.fixations import Size
from ocsod.schemas.errors import ItemError, OcsodError
from tests.support import datasets
from tests.support.gaze import SIZE, contrast_map, smooth_maps, viewed, write_csv, write_freeview, write_maps

ROWS = viewed()
STEMS = ["p0", "p1", "p2", "p3"]
MAPS = smooth_maps(STEMS)
DENSITIES = {stem: each / each.sum() for stem, each in MAPS.items()}


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "fixations.csv", ROWS)


@pytest.fixture
def maps(tmp_path):
    return write_maps(tmp_path / "maps", MAPS)


def values(row):
    return {key: estimate.value for key, estimate in row.scores.items()}


def scored(maps, fixations, sigma=3, **options):
    return values(evaluate({"model": maps}, fixations, FixationOptions(sigma, **options)).rows[0])


def pixels(rows):
    return [int(y) for *_, y in rows], [int(x) for *_, x, _ in rows]


def kde(rows, sigmas, uniform_share):
    counts = np.zeros(SIZE[::-1])
    np.add.at(counts, pixels(rows), 1 / len(rows))
    return (1 - uniform_share) * gaussian_filter(counts, sigmas) + uniform_share / counts.size


def centre_bias_at(rows, stem, bandwidth, share):
    others = [row for row in rows if row[0] != stem]
    density = kde(others, (bandwidth * SIZE[1], bandwidth * SIZE[0]), share)
    return np.log2(density[pixels([row for row in rows if row[0] == stem])])


def gold_at(rows, stem, bandwidth, share):
    here = [row for row in rows if row[0] == stem]
    return np.concatenate(
        [
            np.log2(kde([row for row in here if row[1] != subject], bandwidth * SIZE[0], share))[
                pixels([row for row in here if row[1] == subject])
            ]
            for subject in sorted({row[1] for row in here})
        ]
    )


def test_osie_scores_as_in_pysaliency(real_data, tmp_path):
    """The values are those of pysaliency 0.2.22."""
    photos = sorted((real_data / "OSIE" / "stimuli").glob("*.jpg"))[:50]
    maps = write_maps(tmp_path, {photo.stem: contrast_map(photo) for photo in photos})
    expected = {
        "auc": 0.59755,
        "sauc": 0.58739,
        "nss": 0.37897,
        "cc": 0.11721,
        "kldiv": 1.55064,
        "sim": 0.31912,
    }
    found = scored(maps, real_data / "OSIE" / "fixations.csv", sigma=None, subset=True)
    assert found == pytest.approx(expected, abs=1e-5)


def test_each_metric_gets_its_own_map_from_a_density(tmp_path, table):
    result = evaluate({"model": write_maps(tmp_path / "p", DENSITIES)}, table, FixationOptions(3))
    found = values(result.rows[0])

    def stretched(log_density, shape):
        density = np.exp(zoom(log_density, np.divide(shape, log_density.shape), order=1, mode="nearest"))
        return density / density.sum()

    def over_the_others(stem):
        others = sum(stretched(np.log(DENSITIES[other]), (500, 500)) for other in STEMS if other != stem)
        return DENSITIES[stem] / stretched(np.log(others), SIZE[::-1])

    for metrics, derive in [
        (("auc", "nss"), DENSITIES.get),
        (("sauc",), over_the_others),
        (("cc", "kldiv"), lambda stem: gaussian_filter(DENSITIES[stem], 3, mode="constant")),
    ]:
        plain = scored(write_maps(tmp_path / "m", {stem: derive(stem) for stem in STEMS}), table, kind="map")
        assert "ig" not in plain
        assert [found[key] for key in metrics] == pytest.approx([plain[key] for key in metrics], abs=1e-5)
    gains = [
        np.log2(DENSITIES[stem][pixels([row for row in ROWS if row[0] == stem])])
        - centre_bias_at(ROWS, stem, *result.centre_bias)
        for stem in STEMS
    ]
    assert found["ig"] == pytest.approx(np.mean(gains), abs=1e-5)


def test_densities_and_log_densities_are_told_by_their_sums(tmp_path, table, maps):
    expected = scored(maps, table, kind="density")
    logs = {stem: np.log(each) for stem, each in DENSITIES.items()}
    batched = {stem: each[None, None].astype(np.float32) for stem, each in logs.items()}
    for each in DENSITIES, logs, batched:
        assert scored(write_maps(tmp_path / "m", each), table) == pytest.approx(expected, abs=1e-4)
    logits = write_maps(tmp_path / "m", {stem: each - 5000 for stem, each in logs.items()})
    assert scored(logits, table, kind="log-density") == pytest.approx(expected, abs=1e-4)


def test_a_density_may_be_0_in_places(tmp_path, table):
    half = np.zeros(SIZE[::-1])
    half[:, :40] = 1 / 2400
    with np.errstate(divide="ignore"):
        logs = scored(write_maps(tmp_path / "m", dict.fromkeys(STEMS, np.log(half))), table)
    assert logs == pytest.approx(
        scored(write_maps(tmp_path / "m", dict.fromkeys(STEMS, half)), table), abs=1e-6
    )
    assert np.isfinite(list(logs.values())).all()
    assert logs["ig"] < -5


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (np.log(DENSITIES["p2"]) - 1, "all negative like a log density.*0.3679.*--kind"),
        (DENSITIES["p2"] * 1.05, "sums to 1.05.*--kind"),
        (DENSITIES["p2"], "holds a density, but .*p0.npy holds a map.*--kind"),
        (MAPS["p2"] * np.nan, "NaN"),
        (np.zeros((60, 80, 3)), r"shape \(60, 80, 3\)"),
        (np.array([[None]]), "not a NumPy array"),
    ],
)
def test_a_map_that_is_ambiguous_or_broken_is_named(maps, table, odd, message):
    with pytest.raises((OcsodError, ItemError), match=f"p2.npy .*{message}"):
        scored(write_maps(maps, {"p2": odd}), table)


def test_the_baselines_have_the_likeliest_parameters(tmp_path):
    rows = viewed(photos=12, subjects=4)
    stems = sorted({row[0] for row in rows})
    maps = write_maps(tmp_path / "maps", smooth_maps(stems))
    result = evaluate(
        {"model": maps}, write_csv(tmp_path / "f.csv", rows), FixationOptions(3, baselines=True)
    )

    likelihoods = []
    for held_out, (bandwidth, share) in (centre_bias_at, result.centre_bias), (gold_at, result.gold):
        best, *rivals = (
            np.mean([held_out(rows, stem, bandwidth * wider, min(share + more, 1)) for stem in stems])
            for wider, more in [(1, 0), (1.15, 0), (0.85, 0), (1, 0.08), (1, -share / 2)]
        )
        assert best > max(rivals) - 1e-4
        likelihoods.append(best)
    _, centre, held_out, joint = map(values, result.rows)
    assert (centre["ig"], centre["sauc"]) == (0, 0.5)
    assert held_out["ig"] == pytest.approx(likelihoods[1] - likelihoods[0], abs=1e-4)
    assert held_out.keys() == {"ig", "auc", "sauc", "nss"}
    assert all(joint[key] > held_out[key] > centre[key] for key in held_out)


def test_any_number_of_workers_gives_the_same_digits(tmp_path, table):
    folders = {"model": write_maps(tmp_path / "m", DENSITIES)}
    one, many = (
        evaluate(folders, table, FixationOptions(3, baselines=True, workers=count)) for count in (1, 3)
    )
    assert one == many


def test_what_lacks_the_data_is_left_out_and_said(tmp_path):
    maps = write_maps(tmp_path / "m", DENSITIES)
    alone = evaluate({"m": maps}, write_csv(tmp_path / "f.csv", ROWS[:18]), FixationOptions(baselines=True))
    assert [values(row).keys() for row in alone.rows] == [{"auc", "nss", "cc", "kldiv", "sim"}]
    assert "need a second photo" in " ".join(alone.notes)
    nameless = write_csv(tmp_path / "f.csv", [(stem, x, y) for stem, _, x, y in ROWS], "image,x,y")
    result = evaluate({"m": maps}, nameless, FixationOptions(baselines=True))
    assert [row.names for row in result.rows] == [("m",), ("Centre bias",)]
    assert "needs a subject column" in " ".join(result.notes)


def test_a_missing_map_is_named_unless_a_subset_is_asked_for(tmp_path, maps, table):
    (maps / "p1.npy").unlink()
    with pytest.raises(OcsodError, match=r"no map for p1\..*--subset"):
        scored(maps, table)
    rest = write_csv(tmp_path / "rest.csv", [row for row in ROWS if row[0] != "p1"])
    assert scored(maps, table, subset=True) == scored(maps, rest)


def test_images_score_as_their_arrays_at_full_depth(tmp_path, table):
    for kind in np.uint8, np.uint16:
        levels = {stem: (each / each.max() * np.iinfo(kind).max).astype(kind) for stem, each in MAPS.items()}
        for stem, each in levels.items():
            datasets.save(Image.fromarray(each), tmp_path / "images" / f"{stem.upper()}.png")
        assert scored(tmp_path / "images", table) == scored(write_maps(tmp_path / "arrays", levels), table)


def save_photos(folder, sizes):
    for stem, size in sizes.items():
        datasets.save(datasets.photo(0, size=size), folder / f"{stem}.jpg")
    return folder


@pytest.mark.parametrize(
    ("size", "sign"),
    [((40, 30), "lie outside"), ((64, 48), "lie outside"), ((80, 80), "reach only 99% .* 74%")],
)
def test_resized_copies_of_the_photos_are_refused(tmp_path, maps, size, sign):
    table = write_csv(tmp_path / "f.csv", viewed(subjects=20, each=40), size=None)
    with pytest.raises(OcsodError, match=f"{sign}.*--size"):
        scored(maps, table, photos=save_photos(tmp_path / "copies", dict.fromkeys(STEMS, size)))


def test_transposed_maps_are_refused(tmp_path, table):
    with pytest.raises(OcsodError, match="sides swapped"):
        scored(write_maps(tmp_path / "m", {stem: each.T for stem, each in MAPS.items()}), table)


@pytest.mark.parametrize("size", [(72, 54), (80, 80), SIZE])
def test_a_photos_size_never_comes_from_its_map(tmp_path, size):
    rows = viewed(subjects=20, each=40)
    table, small = write_csv(tmp_path / "f.csv", rows, size=None), smooth_maps(STEMS, size)
    maps = write_maps(tmp_path / "maps", small)
    with pytest.raises(OcsodError, match=r"does not state.*--size"):
        scored(maps, table)

    full = {
        stem: zoom(each, (60 / size[1], 80 / size[0]), order=1, mode="nearest")
        for stem, each in small.items()
    }
    sized = write_csv(tmp_path / "sized.csv", rows)
    expected = pytest.approx(scored(write_maps(tmp_path / "full", full), sized), abs=1e-6)
    assert scored(maps, table, size=Size(*SIZE)) == expected
    assert scored(maps, sized) == expected
    save_photos(tmp_path / "stimuli", dict.fromkeys(STEMS, SIZE))
    assert scored(maps, table) == expected


def test_fixations_outside_their_photo_are_dropped_and_counted(tmp_path, maps, table):
    strays = [("p0", 0, -0.5, 3), ("p1", 0, 80, 3), ("p2", 0, "", "NA"), ("p3", 1, "NaN", "inf")]
    result = evaluate({"m": maps}, write_csv(tmp_path / "more.csv", ROWS + strays), FixationOptions(3))
    assert values(result.rows[0]) == scored(maps, table)
    assert "inside their photo: 4." in " ".join(result.notes)


def test_coco_freeview_on_maps_of_the_photos_themselves(tmp_path):
    sizes = {"p0": (80, 60), "p1": (80, 60), "p2": (45, 60), "p3": (80, 60)}
    rows = [(stem, who, int(x * sizes[stem][0] / 80) + 0.5, int(y) + 0.5) for stem, who, x, y in ROWS]
    maps = write_maps(tmp_path / "maps", {stem: each[:, : sizes[stem][0]] for stem, each in MAPS.items()})
    in_padding = ("p2", 0, -9, 30)
    recorded = write_freeview(tmp_path / "f.json", [*rows, in_padding], sizes)
    with pytest.raises(OcsodError, match=r"do not have the shape.*--photos"):
        scored(maps, recorded)
    photos = save_photos(tmp_path / "images", sizes)
    # Each photo is 1,050 pixels high on the display, where sigma is 30.
    expected = scored(maps, write_csv(tmp_path / "f.csv", rows, size=None), sigma=30 * 60 / 1050)
    assert scored(maps, recorded, None, photos=photos) == pytest.approx(expected, abs=2e-3)
    assert scored(maps, recorded, None, photos=photos, drop_first=False) != pytest.approx(expected, abs=2e-3)


def test_coco_freeview_on_maps_of_the_display_and_of_one_split(tmp_path):
    recorded = write_freeview(
        tmp_path / "f.json", ROWS, dict.fromkeys(STEMS, SIZE), {"p0": "valid", "p1": "valid"}
    )
    maps = write_maps(tmp_path / "maps", smooth_maps(["p0", "p1"], (64, 40)))
    shown = [(stem, who, x * 17.5 + 140, y * 17.5) for stem, who, x, y in ROWS if stem in ("p0", "p1")]
    expected = scored(maps, write_csv(tmp_path / "f.csv", shown, size=(1680, 1050)), sigma=30)
    assert scored(maps, recorded, sigma=None) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(OcsodError, match="no map for p2, p3"):
        scored(maps, recorded, split="Train")
    with pytest.raises(OcsodError, match="no split 'val', only train, valid"):
        scored(maps, recorded, split="val")
    for stem in STEMS:
        datasets.save(datasets.photo(0, size=SIZE), tmp_path / "photos" / "bottle" / f"{stem}.jpg")
    with pytest.raises(OcsodError, match="only one of them has the display's padding"):
        scored(maps, recorded, photos=tmp_path / "photos")


@pytest.mark.parametrize("stated", [{}, {"width": 80, "height": 60, "condition": "freeview"}])
def test_other_scanpaths_are_in_their_photos_own_pixels(tmp_path, maps, table, stated):
    scanpaths = []
    for (stem, subject), rows in groupby(ROWS, lambda row: row[:2]):
        *_, x, y = zip(*rows, strict=True)
        scanpaths.append({"name": f"{stem}.jpg", "subject": subject, "X": [40, *x], "Y": [30, *y]} | stated)
    (recorded := tmp_path / "f.json").write_text(json.dumps(scanpaths))
    assert scored(maps, recorded, size=Size(*SIZE)) == scored(maps, table)
    if stated:
        assert scored(maps, recorded) == scored(maps, table)
    else:
        with pytest.raises(OcsodError, match="does not state"):
            scored(maps, recorded)
