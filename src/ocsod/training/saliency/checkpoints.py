"""The model, and the state that a run resumes from. Both are safetensors files with a JSON header."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import timm
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor
from torch.optim import Optimizer

from ocsod.core.files import replacing
from ocsod.core.versioned import decode_versioned
from ocsod.schemas.config.training import LARGEST_SIDE
from ocsod.schemas.errors import OcsodError, first_line
from ocsod.training.saliency.network import SaliencyNetwork
from ocsod.training.saliency.run import FORMAT_VERSION, History, TrainingInputs

T = TypeVar("T")

_HEADER = "ocsod"


class ModelHeader(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    architecture: str
    side: Annotated[int, msgspec.Meta(gt=0, le=LARGEST_SIDE)]
    step: int
    validation_iou: float | None
    origin: TrainingInputs


class _StateHeader(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    history: History = msgspec.field(name="journal")


def save_model(
    path: Path, network: SaliencyNetwork, origin: TrainingInputs, step: int, validation_iou: float | None
) -> None:
    """The backbone is saved too, even if it is frozen, so that the model needs no other file."""
    header = ModelHeader(
        architecture=network.architecture,
        side=network.side,
        step=step,
        validation_iou=validation_iou,
        origin=origin,
    )
    _write(path, network.state_dict(), header)


def load_model(path: Path) -> SaliencyNetwork:
    """Load a model for prediction, onto the GPU if there is one."""
    header = read_header(path, ModelHeader)
    # timm would also take a name that makes it download.
    if header.architecture not in timm.list_models():
        raise OcsodError(
            f"{path} needs {header.architecture!r}, which the installed timm does not have. Upgrade timm."
        )
    with torch.random.fork_rng(devices=[]):  # Making the layers must not use up a caller's random numbers.
        network = SaliencyNetwork(timm.create_model(header.architecture), header.side)
    _restore(network, load_file(path), path)
    return network.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def save_state(path: Path, network: SaliencyNetwork, optimizer: Optimizer, history: History) -> None:
    tensors = {f"network/{name}": each for name, each in network.state_dict().items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": each for name, each in moments.items()}
    _write(path, tensors, _StateHeader(history=history))


def load_state(path: Path, network: SaliencyNetwork, optimizer: Optimizer) -> History:
    history = read_header(path, _StateHeader).history
    owned: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for key, tensor in load_file(path).items():
        owner, _, name = key.partition("/")
        owned[owner][name] = tensor
    _restore(network, owned.pop("network"), path)
    weights = [each for group in optimizer.param_groups for each in group["params"]]
    # The fused optimizer assumes that each moment has the same memory layout as its weight.
    state = {
        int(index): {
            name: weights[int(index)].detach().clone().copy_(each) if each.dim() else each
            for name, each in moments.items()
        }
        for index, moments in owned.items()
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return history


def read_header(path: Path, kind: type[T]) -> T:
    if not path.is_file():
        raise OcsodError(f"{path} does not exist. Name the folder that `ocsod train saliency` wrote.")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise OcsodError(f"{path} is damaged, or is not safetensors: {first_line(error)}.") from None
    if _HEADER not in metadata:
        raise OcsodError(f"{path} was not written by `ocsod train saliency`.")
    return decode_versioned(metadata[_HEADER], kind, FORMAT_VERSION, path)


def _write(path: Path, tensors: Mapping[str, Tensor], header: msgspec.Struct) -> None:
    metadata = {_HEADER: msgspec.json.encode(header).decode()}
    with replacing(path) as scratch:
        scratch.write_bytes(save({name: each.contiguous() for name, each in tensors.items()}, metadata))


def _restore(network: SaliencyNetwork, weights: Mapping[str, Tensor], path: Path) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise OcsodError(
            f"The weights in {path} do not fit {network.architecture} as timm {timm.__version__} builds it."
        ) from None
