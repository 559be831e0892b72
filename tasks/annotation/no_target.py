"""Observers for whom nothing in the photo fits. They are the blind reading's confirmed decoys."""

from collections.abc import Sequence
from contextlib import suppress

from ocsod.schemas.agent import in_pixels
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask, boxes_iou
from ocsod.schemas.hashing import digest, stable_random
from ocsod.schemas.modes import ModeSpec, if_custom
from ocsod.schemas.reading import Search, Searches
from ocsod.schemas.records import NoTarget, Pair, Scene, Target, pair_id
from ocsod.tasks.annotation.pictures import BarePhoto
from ocsod.tasks.annotation.reading import MIN_IOU, BlindReader, Decoy, observer_of
from ocsod.tasks.annotation.rules import says_name
from ocsod.tasks.annotation.worksheet import Worksheet

TRAIN_SHARE = 0.25
"""This share of the train split's texts may be used in `train`. All other texts are for the other splits."""


async def find_no_target(sheet: Worksheet, pairs: Sequence[Pair], reader: BlindReader) -> NoTarget | None:
    """Confirm the photo's decoy with a second call, which must search for the nearest thing.

    That call also holds a control: a text that fits. The call counts only if it finds the control's target,
    so it needs the picture.
    """
    scene = sheet.scene
    # Only a proven reader finds a pair. A search gives one box, so the control has one instance.
    controls = [pair for pair in pairs if pair.found_blind and pair.text and not pair.target.instances]
    if not (reader.config.annotation.no_target and controls and sheet.decoy_readings):
        return None
    decoy = reader.decoys.for_photo(scene.photo.id)
    doubted = any(each.boxes or each.rival or each.fault != "none" for each in sheet.decoy_readings)
    if decoy is None or doubted or not suits(decoy, scene, reader.config.seed):
        return None

    control = min(controls, key=lambda pair: (-pair.target.mask.area, pair.id))
    fitting, model = observer_of(control), reader.model
    observers = sorted(
        (decoy.observer, fitting), key=lambda each: stable_random(scene.photo.id, "search", each)
    )
    prompt = model.prompts.render("search", observers=observers)
    with suppress(ItemError):
        reply = await model.ask(prompt, BarePhoto(sheet.canvas), Searches, reader.config.writer.read_sampling)
        searches = dict(zip(observers, reply.searches, strict=True))
        if _finds(searches[fitting], control) and searches[decoy.observer].fit == "none":
            mode = reader.config.mode(decoy.mode)
            return NoTarget(_empty_pair(decoy, mode, control, prompt.tag), decoy.pair, decoy.photo)
    return None


def suits(decoy: Decoy, scene: Scene, seed: int) -> bool:
    """A model must not be able to learn from `train` which held-out texts have no target."""
    for_training = decoy.split == "train" and stable_random(seed, "no target", decoy.observer) < TRAIN_SHARE
    annotated = any(
        says_name(name, decoy.names) for each in scene.targets for name in (each.name, *each.synonyms)
    )
    return for_training == (scene.split == "train") and not annotated


def _finds(search: Search, control: Pair) -> bool:
    marked = in_pixels(search.nearest.box, control.photo.width, control.photo.height)
    return search.fit == "clear" and boxes_iou([marked], [control.target.mask.box]) >= MIN_IOU


def _empty_pair(decoy: Decoy, mode: ModeSpec, control: Pair, prompt: str) -> Pair:
    photo, text = control.photo, decoy.observer.text
    mask = Mask.from_boxes([], photo.width, photo.height)
    target = Target(digest(photo.id, "no target"), "object", "", mask, control.target.origin)
    return Pair(
        id=pair_id(photo, target, decoy.mode, text),
        photo=photo,
        split=control.split,
        target=target,
        mode=decoy.mode,
        text=text,
        referring="",
        reasoning="",
        writer=decoy.writer,
        prompts=(control.prompts[-1], prompt),
        found_blind=True,
        custom_mode=if_custom(mode),
    )
