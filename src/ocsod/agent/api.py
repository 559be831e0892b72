"""The agent on single photos, for Python callers and for `ocsod agent`."""

import glob
import os
import weakref
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import cv2
from anyio.from_thread import start_blocking_portal

from ocsod.agent.masking import AgentPhoto, Masker
from ocsod.agent.method import Ending, RoundPicture, Trace, find
from ocsod.agent.opening import agent_config, open_model
from ocsod.core.files import replacing
from ocsod.core.images.arrays import PhotoLike, as_pixels
from ocsod.core.images.encoding import png_bytes
from ocsod.core.images.files import ImageFile, PackedFile, probe_photo
from ocsod.core.versioned import write_json
from ocsod.schemas.agent import in_pixels
from ocsod.schemas.config.agent import AgentConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Bitmap, Box
from ocsod.schemas.hashing import photo_id
from ocsod.schemas.modes import MODES, Mode, instruction_for
from ocsod.schemas.records import Photo, bare_text
from ocsod.vlm.meter import Meter
from ocsod.vlm.store import ReplyStore
from ocsod.vlm.view import Canvas

MAX_OBSERVER_TEXT = 4000
_IN_MEMORY = Path(":memory:")
_FEW_RETRIES = {"retries": 2, "patience": 10}
"""A user waits for each answer, so a failing server is retried for seconds, and not for minutes."""


@dataclass(frozen=True)
class AgentResult:
    """The agent's answer for one photo and one observer."""

    instruction: str
    trace: Trace = field(repr=False)
    _canvas: Canvas = field(repr=False)
    _config: AgentConfig = field(repr=False)

    @property
    def ending(self) -> Ending:
        return self.trace.ending

    @property
    def mask(self) -> Bitmap:
        """The mask as booleans, at the size of the upright photo."""
        self.require_mask()
        return self.trace.rounds[-1].mask.bitmap()

    @property
    def objects(self) -> list[tuple[str, Box]]:
        """Each object's description, and its box in pixels."""
        self.require_mask()
        photo, last = self._canvas.photo, self.trace.rounds[-1]
        return [(each.label, in_pixels(each.box, photo.width, photo.height)) for each in last.objects]

    @property
    def explanation(self) -> dict[str, Any]:
        """The reasoning and the boxes of every round, as plain JSON."""
        return {
            "photo": self._canvas.photo.path,
            "instruction": self.instruction,
            "model": self._config.model.name,
            "segmenter": self._config.segmenter,
            **self.trace.record(),
        }

    def require_mask(self) -> None:
        if failure := self.trace.failure:
            number = len(self.trace.rounds) + 1
            raise OcsodError(
                f"Round {number} failed ({failure.reason}), so there is no mask: {failure.detail}"
            )

    def save(self, path: Path | str) -> None:
        """Write the mask as a PNG file, with the explanation and a picture of each round beside it."""
        out = Path(path)
        for earlier in files_to_replace(out, Path(self._canvas.photo.path)):
            earlier.unlink(missing_ok=True)
        for number, each in enumerate(self.trace.rounds, 1):
            picture = RoundPicture(self._canvas, each.objects, each.mask)
            _write(round_file(out, number), picture.render(self._config.model.image_side))
        write_json(explanation_file(out), self.explanation)
        if not self.trace.failure:
            _write(out, png_bytes(self.mask))


class Agent:
    """OC-SODAgent. Call it with a photo and an observer to get the mask of what that observer looks at.

    `endpoint` is a server's base URL. Without one, the language model runs in this process. `config` is a
    TOML file with an `[agent]` table, which the other arguments override.

    The models stay loaded until `close`. The work runs in a thread of its own, so an agent can be called
    inside a running event loop, and from several threads at once.
    """

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        model: Path | str | None = None,
        segmenter: Path | str | None = None,
        rounds: int | None = None,
        config: Path | str | None = None,
    ) -> None:
        settings = {"segmenter": segmenter and str(segmenter), "rounds": rounds}
        table: dict[str, Any] = {} if model is None else {"name": str(model)}
        if endpoint is not None:
            table |= {"backend": "endpoint", "endpoints": [endpoint]}
        self._config = agent_config(
            None if config is None else Path(config).resolve(),
            {"agent": {key: value for key, value in settings.items() if value is not None}},
            table,
            **_FEW_RETRIES,
        )
        with ExitStack() as stack:
            store = stack.enter_context(closing(ReplyStore(_IN_MEMORY)))
            self._masker = stack.enter_context(closing(Masker(self._config.segmenter, _IN_MEMORY)))
            self._portal = stack.enter_context(start_blocking_portal())
            opening = open_model(self._config, store, retry_failed=True)
            self._model = stack.enter_context(self._portal.wrap_async_context_manager(opening))
            self._masker.check()
            self._resources = stack.pop_all()
        self._finalizer = weakref.finalize(self, _close_forgotten, self._resources)

    def __call__(
        self, image: PhotoLike, *, intent: str | None = None, portrait: str | None = None
    ) -> AgentResult:
        """With no intent or portrait, the observer views freely. A failed call raises `OcsodError`."""
        result = self.attempt(image, *instruction_of(intent=intent, portrait=portrait))
        result.require_mask()
        return result

    def attempt(self, image: PhotoLike, mode: Mode, instruction: str) -> AgentResult:
        """Unlike a call of the agent, this returns the rounds of a run that failed."""
        if not self._finalizer.alive:
            raise OcsodError("This agent is closed. Make a new one.")
        photo, file = _photo_and_file(image)
        # A meter remembers its failed calls and does not repeat them, so each attempt gets a new one.
        model = replace(self._model, meter=Meter(1))
        subject = AgentPhoto(photo, file, self._masker)
        running = self._portal.start_task_soon(find, subject, mode, instruction, model, self._config)
        try:
            # A plain canvas, so that the result does not keep SAM 2's encoding on the GPU.
            return AgentResult(instruction, running.result(), Canvas(photo, file), self._config)
        finally:
            running.cancel()  # Ctrl-C must stop the work too.

    def close(self) -> None:
        """Free the models and the connections."""
        self._finalizer.detach()
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def instruction_of(**texts: str | None) -> tuple[Mode, str]:
    """Return the mode and its whole instruction. A text's keyword is its name in the table of modes."""
    given = {name: bare_text(text) for name, text in texts.items() if text is not None}
    if len(given) > 1:
        raise OcsodError("Give an intent or a portrait, not both.")
    name, text = next(iter(given.items()), ("", ""))
    if name and not 0 < len(text) <= MAX_OBSERVER_TEXT:
        raise OcsodError(
            f"The {name} must have 1 to {MAX_OBSERVER_TEXT:,} characters. For free viewing, give neither."
        )
    mode = next(mode for mode, spec in MODES.items() if spec.text_name == name)
    return mode, instruction_for(mode, text)


def explanation_file(mask: Path) -> Path:
    return mask.with_suffix(".agent.json")


def round_file(mask: Path, number: int) -> Path:
    return mask.with_suffix(f".round-{number}.jpg")


def files_to_replace(mask: Path, photo: Path) -> list[Path]:
    """List the files of an earlier result. Refuse a name that is not a PNG's, or that is the photo's."""
    if mask.suffix.lower() != ".png" or mask.is_dir():
        raise OcsodError(f"The mask is a PNG file, so it needs a name that ends in .png, not {mask}.")
    files = [mask, explanation_file(mask), *mask.parent.glob(f"{glob.escape(mask.stem)}.round-[0-9]*.jpg")]
    if photo.exists() and any(path.exists() and path.samefile(photo) for path in files):
        raise OcsodError(f"{mask} would overwrite the photo {photo}. Give the mask another name.")
    return files


def _close_forgotten(resources: ExitStack) -> None:
    """Close an agent that its caller left open. At exit, Python's thread pools already refuse new work."""
    with suppress(RuntimeError):
        resources.close()


def _photo_and_file(image: PhotoLike) -> tuple[Photo, ImageFile]:
    if isinstance(image, str | os.PathLike):
        try:
            photo = probe_photo(Path(image))
        except ItemError as error:
            raise OcsodError(error.detail) from None
        return photo, PackedFile(photo.path, Path(image).read_bytes())
    pixels = as_pixels(image)
    content = cv2.imencode(".bmp", pixels[..., ::-1])[1].tobytes()
    photo = Photo(photo_id(content), "", pixels.shape[1], pixels.shape[0])
    return photo, PackedFile("the image", content)


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)
