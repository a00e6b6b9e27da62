#!/usr/bin/env python3
"""Convert a PyTorch checkpoint to an ONNX file for colep, and check it against PyTorch.

Checkpoints in the layout of Cohen et al. (locuslab/smoothing) need no options.
See docs/training.md.
"""

import argparse
import math
import sys
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
from colep._provenance import metadata
from colep.training.checkpoints import load_state, read_checkpoint, state_of
from colep.training.export import export
from colep.training.images import Images
from colep.training.networks import ARCHITECTURES, Shape, build, is_own, own_network


class Source(NamedTuple):
    """What a state dict leaves unsaid."""

    architecture: str | None = None
    shape: Shape | None = None
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()


CIFAR10 = Shape(32, 32, 3), (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)
IMAGENET = Shape(224, 224, 3), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
COHEN = {
    "cifar_resnet20": Source("resnet20", *CIFAR10),
    "cifar_resnet110": Source("resnet110", *CIFAR10),
    "resnet50": Source("resnet50", *IMAGENET),
}


class Normalize(nn.Module):
    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.mean = torch.tensor(mean).view(1, -1, 1, 1)
        self.std = torch.tensor(std).view(1, -1, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("checkpoint", type=Path)
    add("--out", type=Path, required=True, metavar="FILE.onnx")
    add(
        "--architecture",
        metavar="A",
        help=f"FILE.py:NAME, where NAME() returns your network, or {', '.join(ARCHITECTURES)}",
    )
    add("--shape", type=int, nargs=3, metavar=("H", "W", "C"), help="of one image")
    add("--mean", type=float, nargs="+", help="normalisation to build into the file")
    add("--std", type=float, nargs="+")
    add("--sigma", type=float, help="the noise that the network was trained with")
    add("--trained-on", type=Path, metavar="DIR", help="its training images, from colep export")
    return parser.parse_args()


def read_source(arguments: argparse.Namespace) -> tuple[Source, dict[str, Tensor]]:
    checkpoint = read_checkpoint(arguments.checkpoint)
    state, source = state_of(checkpoint), Source()
    # Cohen et al. save Sequential(normalisation, network), and the first has no weights.
    if all(name.startswith("1.") for name in state) and str(checkpoint.get("arch")) in COHEN:
        source = COHEN[checkpoint["arch"]]
        state = {name.removeprefix("1."): value for name, value in state.items()}
    return Source(
        arguments.architecture or source.architecture,
        Shape(*arguments.shape) if arguments.shape else source.shape,
        tuple(arguments.mean or source.mean),
        tuple(arguments.std or source.std),
    ), state


def restore(architecture: str, shape: Shape, state: dict[str, Tensor]) -> nn.Module:
    if is_own(architecture):
        network = own_network(architecture, Path())
    else:
        last_bias = next(reversed(state.values()))
        network = build(architecture, shape, last_bias.numel())
        if hasattr(network, "fc"):  # many CIFAR ResNets give these two other names
            state = {
                key.replace("linear.", "fc.").replace(".shortcut.", ".downsample."): value
                for key, value in state.items()
            }
    load_state(network, state)
    return network


def convert(arguments: argparse.Namespace) -> None:
    if arguments.out.suffix != ".onnx":
        raise ValueError("--out must end in .onnx")
    (architecture, shape, mean, std), state = read_source(arguments)
    if not architecture or not shape:
        raise ValueError("give --architecture and --shape: the checkpoint does not say them")
    if min(shape) < 1 or max(shape) > 4096 or shape.channels > 4:
        raise ValueError("--shape is a height and a width of up to 4096, then 1 to 4 channels")
    network = restore(architecture, shape, state)
    if mean or std:
        if not {len(mean), len(std)} <= {1, shape.channels} or not all(s > 0 for s in std):
            raise ValueError("give --mean and a positive --std, for each channel or one for all")
        network = nn.Sequential(Normalize(mean, std), network)

    if arguments.sigma is not None and not 0 < arguments.sigma < math.inf:
        raise ValueError("--sigma must be above 0")
    trained_on = Images(arguments.trained_on).fingerprints if arguments.trained_on else None
    record = metadata(arguments.sigma, trained_on)
    difference = export(network, shape.examples(), arguments.out, record)
    print(f"wrote {arguments.out}; its logits are within {difference:.1e} of PyTorch's")
    if mean:
        print(f"it normalises by mean {mean} and std {std}: give it no normalize in the experiment")


def main() -> int:
    try:
        convert(parse_arguments())
    except (ValueError, OSError) as error:
        print(f"convert.py: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError | FileNotFoundError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
