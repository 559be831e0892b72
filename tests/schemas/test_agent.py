from hypothesis import given
from hypothesis import strategies as st

from ocsod.prompts import Prompts
from ocsod.schemas.agent import GRID, Found, Prediction, as_written, in_pixels, on_grid
from ocsod.schemas.geometry import Box
from ocsod.schemas.replies import json_schema

sides = st.integers(1, 5000)


def test_the_compact_grammar_only_rules_out_an_empty_answer():
    compact = Prompts("compact").render("predict", mode="intent", instruction="").schema
    assert compact["properties"]["objects"].pop("minItems") == 1
    assert compact == json_schema(Prediction)


def test_each_axis_has_its_own_scale():
    assert in_pixels(Box(250, 500, 1000, 750), 800, 200) == (200, 100, 800, 150)


@given(st.lists(st.floats(-2000, 3000), min_size=4, max_size=4), sides, sides)
def test_any_box_ends_within_the_photo_and_covers_a_pixel(corners, width, height):
    x0, y0, x1, y1 = in_pixels(Found(label="", bbox_2d=corners).box, width, height)
    assert 0 <= x0 < x1 <= width
    assert 0 <= y0 < y1 <= height


@given(st.data(), st.integers(1, GRID), st.integers(1, GRID))
def test_a_box_of_pixels_survives_the_grid_and_the_reply(data, width, height):
    (x0, x1), (y0, y1) = (
        sorted(data.draw(st.sets(st.integers(0, side), min_size=2, max_size=2))) for side in (width, height)
    )
    box = Box(x0, y0, x1, y1)
    reply = Prediction(reasoning="é", objects=[Found(label="it", bbox_2d=on_grid(box, width, height))])
    (found,) = Prediction.model_validate_json(as_written(reply)).objects
    assert in_pixels(found.box, width, height) == box
