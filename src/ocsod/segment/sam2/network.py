"""SAM 2's image model: one encoding a photo, then any number of boxes."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
import torch
from transformers import Sam2Model
from transformers.utils import logging

from ocsod.schemas.errors import OcsodError, first_line
from ocsod.schemas.geometry import Box, Pixels
from ocsod.segment.sam2.readings import Reading

T = TypeVar("T")

SIDE = 1024
GPU_BATCH = 4
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Encoding(NamedTuple):
    features: list[torch.Tensor]
    width: int
    height: int


class Network:
    """Many threads may share one. On a GPU, photos that wait for it together are encoded together."""

    def __init__(self, name: str) -> None:
        gpu = torch.cuda.is_available()
        self._device = torch.device("cuda" if gpu else "cpu")
        self._batch = GPU_BATCH if gpu else 1
        self._model = _load(name, self._device)
        # CUDA's libraries set themselves up again in each thread that calls them.
        self._thread = ThreadPoolExecutor(1, "sam2")
        self._waiting: deque[tuple[Pixels, Future[list[torch.Tensor]]]] = deque()

    def encode(self, pixels: Pixels) -> Encoding:
        height, width = pixels.shape[:2]
        method = cv2.INTER_AREA if min(width, height) > SIDE else cv2.INTER_LINEAR
        features: Future[list[torch.Tensor]] = Future()
        self._waiting.append((np.asarray(cv2.resize(pixels, (SIDE, SIDE), interpolation=method)), features))
        self._thread.submit(self._encode_waiting)
        return Encoding(_outcome(features), width, height)

    def read(self, photo: Encoding, boxes: Sequence[Box], *, several: bool) -> list[list[Reading]]:
        """The network's three readings of each box, or the one that it gives when asked for one."""
        return _outcome(self._thread.submit(self._decode, photo, boxes, several))

    def _encode_waiting(self) -> None:
        batch = [self._waiting.popleft() for _ in range(min(self._batch, len(self._waiting)))]
        try:
            encoded = self._encode([square for square, _ in batch]) if batch else []
        except Exception as error:
            for _, features in batch:
                features.set_exception(error)
        else:
            for (_, features), levels in zip(batch, encoded, strict=True):
                features.set_result(levels)

    @torch.inference_mode()
    def _encode(self, squares: list[Pixels]) -> list[list[torch.Tensor]]:
        # The batch's size picks the GPU's kernels, and so their rounding. Padding keeps it the same.
        batch = torch.zeros((self._batch, SIDE, SIDE, 3), dtype=torch.uint8, device=self._device)
        for index, square in enumerate(squares):
            batch[index] = torch.from_numpy(square)
        mean, deviation = torch.tensor([MEAN, DEVIATION], device=self._device)
        with torch.autocast(self._device.type, torch.float16, enabled=self._device.type == "cuda"):
            levels = self._model.get_image_embeddings(((batch / 255 - mean) / deviation).permute(0, 3, 1, 2))
        return [[level[[index]].float() for level in levels] for index in range(len(squares))]

    @torch.inference_mode()
    def _decode(self, photo: Encoding, boxes: Sequence[Box], several: bool) -> list[list[Reading]]:
        scale = SIDE / np.array([photo.width, photo.height] * 2, np.float32)
        # The network adds half a pixel to each corner.
        corners = torch.from_numpy(np.array([boxes], np.float32) * scale - 0.5).to(self._device)
        output = self._model(image_embeddings=photo.features, input_boxes=corners, multimask_output=several)
        logits, scores = output.pred_masks[0].cpu().numpy(), output.iou_scores[0].tolist()
        return [list(map(Reading, *box)) for box in zip(logits, scores, strict=True)]


def _outcome(work: Future[T]) -> T:
    try:
        return work.result()
    except torch.OutOfMemoryError:
        raise OcsodError(
            "SAM 2 ran out of GPU memory. Leave it more, as with vLLM's --gpu-memory-utilization, or give it "
            "another GPU with CUDA_VISIBLE_DEVICES."
        ) from None


def _load(name: str, device: torch.device) -> Sam2Model:
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # A checkpoint also holds the video model, and each load would say so.
    try:
        model, report = Sam2Model.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError("it is another kind of model")
        return model.to(device)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        cause = first_line(error)
        raise OcsodError(
            f"Cannot load {name}: {cause}. Give a SAM 2 model's name on the Hugging Face Hub, or its folder."
        ) from None
