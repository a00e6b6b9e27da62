"""Reading weights that were saved elsewhere, without running code from the file."""

import json
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

# Left on names by DataParallel, torch.compile and Lightning.
WRAPPERS = re.compile(r"^(module\.|_orig_mod\.|model\.)+")

# How torch.save began a file before it wrote zip archives.
OLD_FORMAT = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)


def read_checkpoint(path: Path) -> Mapping[str, Any]:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError) as error:
        with path.open("rb") as file:
            if file.read(len(OLD_FORMAT)) == OLD_FORMAT:
                raise ValueError(
                    f"{path} has the format of PyTorch before 1.6, and PyTorch {torch.__version__} "
                    "cannot read it safely. If you trust it to run code, convert it in Python: "
                    "torch.save(torch.load(OLD, map_location='cpu', weights_only=False), NEW)"
                ) from error
        raise ValueError(
            f"{path} is damaged, or holds more than weights: "
            "write it with torch.save(network.state_dict(), path)"
        ) from error
    if not isinstance(checkpoint, Mapping):
        raise ValueError(f"{path} holds a {type(checkpoint).__name__}, not a state dict")
    return checkpoint


def state_of(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    """Find the weights in a checkpoint."""
    for key in "state_dict", "model_state_dict", "model", "net":
        if isinstance(checkpoint.get(key), Mapping):
            return state_of(checkpoint[key])
    if not checkpoint or not all(isinstance(value, Tensor) for value in checkpoint.values()):
        raise ValueError("the checkpoint is not a state dict, and has none under 'state_dict'")
    return dict(checkpoint)


def load_state(network: nn.Module, state: Mapping[str, Tensor]) -> None:
    """Load every weight, whichever wrappers either side's names carry."""
    names = {WRAPPERS.sub("", name): name for name in network.state_dict()}
    bare = {WRAPPERS.sub("", name): value for name, value in state.items()}
    try:
        network.load_state_dict({names.get(name, name): value for name, value in bare.items()})
    except RuntimeError as error:
        detail = "\n".join(line[:200] for line in str(error).splitlines()[1:4])
        raise ValueError(f"the weights do not fit this architecture:\n{detail}") from error


def load_weights(network: nn.Module, weights: str, directory: Path, last_layer: bool) -> None:
    """Start from ImageNet's weights or a file's, with or without their last layer."""
    if weights == "imagenet":
        from torchvision.models import ResNet50_Weights

        state = dict(ResNet50_Weights.IMAGENET1K_V2.get_state_dict(check_hash=True))
    else:
        state = state_of(read_checkpoint(directory / Path(weights).expanduser()))
    if not last_layer:
        state |= dict(list(network.state_dict().items())[-2:])
    load_state(network, state)


def changes(stored: str, wanted: str) -> str:
    """Name what differs between two recipes."""
    old, new = json.loads(stored), json.loads(wanted)
    return ", ".join(
        f"{key} {old.get(key)} (now {value})" for key, value in new.items() if old.get(key) != value
    )
