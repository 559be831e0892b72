"""Turn a pair into supervised examples: the agent's prompt and picture, and the right answer."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from ocsod.agent.method import prediction_prompt, reflection_picture, reflection_prompt
from ocsod.core.environment import require_extra
from ocsod.core.images.drawing import fitted
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.core.images.files import PackedFile, read_photo
from ocsod.core.images.masks import read_mask
from ocsod.dataset import answers
from ocsod.dataset.perturb_boxes import jittered, perturbed, simulated_mask
from ocsod.dataset.reading import Row, Sample
from ocsod.prompts import Prompt, Prompts
from ocsod.schemas.agent import Found, Prediction, Reflection, as_written, in_pixels
from ocsod.schemas.config.agent import AgentConfig
from ocsod.schemas.config.finetuning import FinetuneConfig
from ocsod.schemas.geometry import Bitmap, Mask
from ocsod.schemas.hashing import digest
from ocsod.schemas.replies import Reply

if TYPE_CHECKING:
    from ocsod.segment.sam2 import Encoding, Segmenter

_TRIES = 4
"""Some mistakes, such as a loose box, often leave the mask right."""
_SPACINGS: Sequence[Callable[[Prediction | Reflection], str]] = as_written, Reply.model_dump_json
"""A back end's grammar forces a space after each comma and colon, or none. The model learns both."""


class Example(NamedTuple):
    prompt: Prompt
    image: bytes
    """The JPEG that the agent would send."""
    answer: str


class _Truth(NamedTuple):
    answer: Prediction
    bitmap: Bitmap
    """The mask at the size that the model sees."""


class _DecodedPhoto:
    """A photo at the size that the model sees, and the work on it that its examples share."""

    def __init__(self, file: PackedFile, side: int) -> None:
        self.file, self.pixels = file, read_photo(file, side)
        self.encoding: Encoding | None = None
        self._masks: dict[bytes, tuple[Bitmap, Bitmap]] = {}

    @cached_property
    def jpeg(self) -> bytes:
        return jpeg_bytes(self.pixels)

    def truth(self, row: Row) -> _Truth:
        if (content := row["mask"].content) not in self._masks:
            whole = seen = read_mask(row["mask"])
            if whole.shape != self.pixels.shape[:2]:
                seen = fitted(Mask.from_bitmap(whole), self.pixels).bitmap()
            self._masks[content] = whole, seen
        whole, seen = self._masks[content]
        return _Truth(answers.prediction(row, whole), seen)


@dataclass
class ExampleBuilder:
    """Makes examples. An example depends on its pair, its turn, the epoch and the settings alone."""

    agent: AgentConfig
    config: FinetuneConfig
    _last: threading.local = field(default_factory=threading.local, init=False, repr=False, compare=False)

    @property
    def turns(self) -> int:
        """The number of examples for one pair. Turn 0 is its prediction, and the others are reflections."""
        return 1 + self.config.reflections

    @property
    def segments(self) -> bool:
        """Whether the contours come from SAM 2 itself."""
        return self.config.contours == "segmenter" and self.config.reflections > 0

    @cached_property
    def prompts(self) -> Prompts:
        return Prompts(self.agent.model.prompt_set, self.agent.prompts)

    def __reduce__(self) -> tuple[type["ExampleBuilder"], tuple[AgentConfig, FinetuneConfig]]:
        """Another process loads templates and a segmenter of its own."""
        return ExampleBuilder, (self.agent, self.config)

    def example(self, sample: Sample, turn: int, epoch: int = 0) -> Example:
        """Raises `ItemError` if the pair's photo or mask cannot be used."""
        row = sample.row
        photo = self._decoded(row["image"])
        truth = photo.truth(row)
        random = Random(digest(self.config.seed, row["id"], turn, epoch))
        written = random.choice(_SPACINGS)
        if not turn:
            prompt = prediction_prompt(self.prompts, row["mode"], row["instruction"])
            return Example(prompt, photo.jpeg, written(truth.answer))
        shown, mask, answer = self._round(sample, photo, truth, random)
        picture = reflection_picture(photo.pixels, shown, mask)
        prompt = reflection_prompt(self.prompts, row["instruction"], shown)
        return Example(prompt, jpeg_bytes(picture), written(answer))

    def _decoded(self, file: PackedFile) -> _DecodedPhoto:
        """Each thread keeps its last photo, because an export makes all examples of a photo in a row."""
        last: _DecodedPhoto | None = getattr(self._last, "photo", None)
        if last is None or last.file != file:
            last = self._last.photo = _DecodedPhoto(file, self.agent.model.image_side)
        return last

    def _round(
        self, sample: Sample, photo: _DecodedPhoto, truth: _Truth, random: Random
    ) -> tuple[list[Found], Mask, Reflection]:
        right = truth.answer.objects
        finishes = random.random() < self.config.finish_share
        rivals = [] if finishes else _rivals(sample, photo, random)
        segment = self._segmenting(photo, [each.bitmap for each in (truth, *rivals)])
        if finishes:
            # These boxes are right even if the segmenter's mask for them is wrong.
            shown = jittered(right, random)
            return shown, segment(shown), answers.approval(right)
        for _ in range(_TRIES):
            shown = perturbed(right, rivals[0].answer.objects if rivals else [], random)
            mask = segment(shown)
            if (answer := answers.reflection(right, truth.bitmap, mask.bitmap())).answer != "finish":
                break
        return shown, mask, answer

    def _segmenting(self, photo: _DecodedPhoto, known: Sequence[Bitmap]) -> Callable[[list[Found]], Mask]:
        if self.segments and photo.encoding is None:
            photo.encoding = self._segmenter.encode(photo.pixels)
        pixels, encoding = photo.pixels, photo.encoding
        height, width = pixels.shape[:2]

        def segment(objects: list[Found]) -> Mask:
            boxes = [in_pixels(found.box, width, height) for found in objects]
            if encoding is not None:
                return Mask.union(self._segmenter.masks(encoding, boxes))
            return Mask.union(Mask.from_bitmap(simulated_mask(pixels, box, known)) for box in boxes)

        return segment

    @cached_property
    def _segmenter(self) -> "Segmenter":
        require_extra("sam2", 'finetune.contours = "segmenter"')
        from ocsod.segment.sam2 import Segmenter

        return Segmenter(self.agent.segmenter)


def _rivals(sample: Sample, photo: _DecodedPhoto, random: Random) -> list[_Truth]:
    """Pick another target of the photo, if it has one. A model is most likely to box that by mistake."""
    rows = [row for row in sample.neighbours if row["object_name"] != sample.row["object_name"]]
    return [photo.truth(random.choice(rows))] if rows else []
