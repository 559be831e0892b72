"""The model, and the state that a run resumes from. Both are safetensors, with JSON in the header."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
import timm
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor
from torch.optim import Optimizer

from ocsod.core.files import replacing
from ocsod.schemas.config.training import LARGEST_SIDE
from ocsod.schemas.errors import OcsodError, first_line
from ocsod.training.saliency.journal import Journal
from ocsod.training.saliency.network import Network
from ocsod.training.saliency.run import MODEL, Origin, S, Stored, decoded

_HEADER = "ocsod"


class ModelStamp(Stored, frozen=True, kw_only=True):
    architecture: str
    side: Annotated[int, msgspec.Meta(gt=0, le=LARGEST_SIDE)]
    step: int
    validation_iou: float | None
    origin: Origin


class _StateStamp(Stored, frozen=True, kw_only=True):
    journal: Journal


def save_model(path: Path, network: Network, origin: Origin, step: int, validation_iou: float | None) -> None:
    """With its backbone, frozen or not, so that the file needs no other."""
    stamp = ModelStamp(
        architecture=network.architecture,
        side=network.side,
        step=step,
        validation_iou=validation_iou,
        origin=origin,
    )
    _write(path, network.state_dict(), stamp)


def load_model(checkpoint: Path) -> Network:
    """`checkpoint` is a run's folder, or the model in it."""
    path = checkpoint / MODEL if checkpoint.is_dir() else checkpoint
    stamp = read_stamp(path, ModelStamp)
    # timm would also take a name that makes it download.
    if stamp.architecture not in timm.list_models():
        raise OcsodError(f"{path} needs {stamp.architecture!r}, which this timm lacks. Upgrade timm.")
    network = Network(timm.create_model(stamp.architecture), stamp.side)
    _restore(network, load_file(path), path)
    return network.eval()


def save_state(path: Path, network: Network, optimizer: Optimizer, journal: Journal) -> None:
    tensors = {f"network/{name}": each for name, each in network.state_dict().items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": each for name, each in moments.items()}
    _write(path, tensors, _StateStamp(journal=journal))


def load_state(path: Path, network: Network, optimizer: Optimizer) -> Journal:
    journal = read_stamp(path, _StateStamp).journal
    owned: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for key, tensor in load_file(path).items():
        owner, _, name = key.partition("/")
        owned[owner][name] = tensor
    _restore(network, owned.pop("network"), path)
    weights = [each for group in optimizer.param_groups for each in group["params"]]
    # The fused optimizer takes each moment to lie in memory as its weight does.
    state = {
        int(index): {
            name: weights[int(index)].detach().clone().copy_(each) if each.dim() else each
            for name, each in moments.items()
        }
        for index, moments in owned.items()
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return journal


def read_stamp(path: Path, kind: type[S]) -> S:
    if not path.is_file():
        raise OcsodError(f"{path} does not exist. Name the folder that `ocsod train saliency` wrote.")
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
    except SafetensorError as error:
        raise OcsodError(f"{path} is damaged, or is not safetensors: {first_line(error)}.") from None
    if _HEADER not in header:
        raise OcsodError(f"{path} was not written by `ocsod train saliency`.")
    return decoded(header[_HEADER], kind, path)


def _write(path: Path, tensors: Mapping[str, Tensor], stamp: Stored) -> None:
    header = {_HEADER: msgspec.json.encode(stamp).decode()}
    with replacing(path) as scratch:
        scratch.write_bytes(save({name: each.contiguous() for name, each in tensors.items()}, header))


def _restore(network: Network, weights: Mapping[str, Tensor], path: Path) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise OcsodError(
            f"The weights in {path} do not fit {network.architecture} as timm {timm.__version__} builds it."
        ) from None
