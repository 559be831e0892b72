"""The most accurate method: SAM 2.1, prompted with boxes.

SAM 2 proposes three masks for a box: a whole, a part, and a part of that part. The one that it scores
highest is often the shirt in place of the person, and sometimes the background. So the proposals are
blended by how well each one fits the box.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from transformers import Sam2Model

from ocsod.core.environment import quiet_transformers
from ocsod.schemas.errors import OcsodError, first_line
from ocsod.schemas.geometry import Bitmap, Box, Mask, Pixels
from ocsod.segment.boxes import border_contact, span
from ocsod.segment.cutouts import Calibration, Cutout

T = TypeVar("T")
Cell = TypeVar("Cell", np.float32, np.bool_)
LogitMap = NDArray[np.float32]

SIDE = 1024
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
GPU_BATCH = 4
BOXES_AT_ONCE = 16
"""Each box takes about 40 MB in the decoder."""

GRID, MARGIN = 48, 8
"""Proposals are compared on a grid of `GRID` cells a side over the box, with `MARGIN` cells around it."""
MAX_LOGIT = 3.0
THRESHOLD = -0.5
"""It is below zero because the network leaves out thin and blurred edges that people include."""
WEIGHTS = {"score": 5.0, "span": 8.0, "stability": 10.0, "spill": -6.0, "log_fill": 2.0}
"""How much each feature counts towards a proposal's fit. The weights were fitted on DUTS-TR."""
CALIBRATION = Calibration(base=-3.22, uncertainty=-0.79, span=2.73, border_contact=-1.23, thinness=-0.65)


class Encoding(NamedTuple):
    """A photo's image embeddings. They take 16 MB, on the GPU if there is one."""

    features: list[torch.Tensor]
    width: int
    height: int


class MaskProposal(NamedTuple):
    logits: LogitMap
    """A square map of the whole photo."""
    score: float
    """The IoU that the network predicts for it."""


class Segmenter:
    """Many threads may share one segmenter. On a GPU, the photos that wait for it are encoded as a batch."""

    def __init__(self, model: str) -> None:
        gpu = torch.cuda.is_available()
        self._device = torch.device("cuda" if gpu else "cpu")
        self._batch = GPU_BATCH if gpu else 1
        self._model = _load(model, self._device)
        # CUDA's libraries set themselves up again in each thread that calls them.
        self._thread = ThreadPoolExecutor(1, "sam2")
        self._waiting: deque[tuple[Pixels, Future[list[torch.Tensor]]]] = deque()

    def segment(self, pixels: Pixels, boxes: Sequence[Box]) -> Iterator[Cutout]:
        """Cut out the object in each box. The boxes must lie within the photo, which is encoded once."""
        for box, proposals in zip(
            boxes, self._propose(self.encode(pixels), boxes, several=True), strict=True
        ):
            yield blend(proposals, box, pixels.shape)

    def cut_out(self, pixels: Pixels, groups: Sequence[Sequence[Box]]) -> Iterator[list[Cutout]]:
        """This is `segment` in the form of a `Labeller`."""
        cutouts = self.segment(pixels, [*chain.from_iterable(groups)])
        return (list(islice(cutouts, len(boxes))) for boxes in groups)

    def encode(self, pixels: Pixels) -> Encoding:
        """Run the image encoder, which is nearly all of the work."""
        height, width = pixels.shape[:2]
        method = cv2.INTER_AREA if min(width, height) > SIDE else cv2.INTER_LINEAR
        features: Future[list[torch.Tensor]] = Future()
        self._waiting.append((np.asarray(cv2.resize(pixels, (SIDE, SIDE), interpolation=method)), features))
        self._thread.submit(self._encode_waiting)
        return Encoding(_result(features), width, height)

    def masks(self, photo: Encoding, boxes: Sequence[Box]) -> list[Mask]:
        """Return SAM 2's own mask for each box. It may reach outside the box, which suits a rough box."""
        # The maps are transposed because RLE runs down the columns.
        maps = (proposal.logits.T for (proposal,) in self._propose(photo, boxes, several=False))
        return [Mask.from_bitmap((cv2.resize(logits, (photo.height, photo.width)) > 0).T) for logits in maps]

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

    def _propose(
        self, photo: Encoding, boxes: Sequence[Box], *, several: bool
    ) -> Iterator[list[MaskProposal]]:
        """Yield the network's three proposals for each box, or else its single mask."""
        for start in range(0, len(boxes), BOXES_AT_ONCE):
            some = boxes[start : start + BOXES_AT_ONCE]
            yield from _result(self._thread.submit(self._decode, photo, some, several))

    @torch.inference_mode()
    def _decode(self, photo: Encoding, boxes: Sequence[Box], several: bool) -> list[list[MaskProposal]]:
        scale = SIDE / np.array([photo.width, photo.height] * 2, np.float32)
        # The network adds half a pixel to each corner.
        corners = torch.from_numpy(np.array([boxes], np.float32) * scale - 0.5).to(self._device)
        output = self._model(image_embeddings=photo.features, input_boxes=corners, multimask_output=several)
        logits, scores = output.pred_masks[0].cpu().numpy(), output.iou_scores[0].tolist()
        return [list(map(MaskProposal, *box)) for box in zip(logits, scores, strict=True)]


def _load(name: str, device: torch.device) -> Sam2Model:
    try:
        # A checkpoint also holds the video model, and each load would say so.
        with quiet_transformers():
            model, report = Sam2Model.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError("it is another kind of model")
        return model.to(device)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        cause = first_line(error)
        raise OcsodError(
            f"Cannot load {name}: {cause}. Give a SAM 2 model's name on the Hugging Face Hub, or its folder."
        ) from None


def _result(work: Future[T]) -> T:
    try:
        return work.result()
    except torch.OutOfMemoryError:
        raise OcsodError(
            "SAM 2 ran out of GPU memory. Free some, for example by lowering vLLM's "
            "--gpu-memory-utilization, or give SAM 2 another GPU with CUDA_VISIBLE_DEVICES."
        ) from None


def blend(proposals: Sequence[MaskProposal], box: Box, shape: tuple[int, ...]) -> Cutout:
    """Blend the proposals for a box. The one that fits the box best gets the largest share."""
    dx, dy = box.width * MARGIN / GRID, box.height * MARGIN / GRID
    around = box.x0 - dx, box.y0 - dy, box.x1 + dx, box.y1 + dy
    views = [_sampled(logits, around, shape, (GRID + 2 * MARGIN,) * 2) for logits, _ in proposals]
    signs = [-1 if _is_background(_inside(view) > 0) else 1 for view in views]
    fits = np.array([_fit(*one) for one in zip(views, signs, proposals, strict=True)])
    shares = np.exp(fits - fits.max())
    shares /= shares.sum()

    blended = np.zeros_like(proposals[0].logits)
    for (logits, _), sign, share in zip(proposals, signs, shares.tolist(), strict=True):
        blended += sign * share * logits.clip(-MAX_LOGIT, MAX_LOGIT)
    bitmap = _sampled(blended, box, shape, (box.width, box.height)) > THRESHOLD
    uncertainty = 1 - _stability(_sampled(blended, box, shape, (GRID, GRID)))
    flags = ("inverted",) if signs[int(shares.argmax())] < 0 else ()
    return Cutout(bitmap, CALIBRATION.confidence(bitmap, uncertainty), flags)


def _is_background(inside: Bitmap) -> bool:
    """A background mask runs along the box's sides and leaves the middle empty.

    A picture frame does that too, but its hole does not reach the sides of the box.
    """
    middle = inside[GRID // 4 : -GRID // 4, GRID // 4 : -GRID // 4].mean()
    return bool(border_contact(inside) > max(0.5, middle + 0.3) and span(~inside) > 0.9)


def _fit(view: LogitMap, sign: int, proposal: MaskProposal) -> float:
    mask = sign * view > 0
    if sign < 0:
        mask[:MARGIN] = mask[-MARGIN:] = mask[:, :MARGIN] = mask[:, -MARGIN:] = False
    near_box = mask[MARGIN - 2 : 2 - MARGIN, MARGIN - 2 : 2 - MARGIN]
    features = {
        "score": proposal.score,
        "span": span(_inside(mask)),
        "stability": _stability(sign * _inside(view)),
        "spill": (mask.sum() - near_box.sum()) / (mask.sum() + 1),
        "log_fill": np.log(_inside(mask).mean() + 0.02),
    }
    return float(sum(WEIGHTS[name] * value for name, value in features.items()))


def _stability(logits: LogitMap) -> float:
    """Return the IoU of the masks at a high and a low threshold."""
    return float(np.count_nonzero(logits > 1) / (np.count_nonzero(logits > -1) + 1))


def _inside(view: NDArray[Cell]) -> NDArray[Cell]:
    return view[MARGIN:-MARGIN, MARGIN:-MARGIN]


def _sampled(
    logits: LogitMap, window: Sequence[float], shape: tuple[int, ...], size: tuple[int, int]
) -> LogitMap:
    """Sample the map over a window of the photo, so that it is never enlarged to the whole photo."""
    x0, y0, x1, y1 = np.multiply(window, [logits.shape[1] / shape[1], logits.shape[0] / shape[0]] * 2)
    dx, dy = (x1 - x0) / size[0], (y1 - y0) / size[1]
    to_map = np.array([[dx, 0, x0 + dx / 2 - 0.5], [0, dy, y0 + dy / 2 - 0.5]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(logits, to_map, size, flags=flags, borderMode=cv2.BORDER_REPLICATE))
