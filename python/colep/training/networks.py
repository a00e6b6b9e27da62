"""The architectures. Each maps N×C×H×W images to N×outputs logits."""

import hashlib
import runpy
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Shape(NamedTuple):
    """The extent of one image."""

    height: int
    width: int
    channels: int

    def examples(self) -> Tensor:
        """Return three images of random pixels, the same on each call."""
        generator = torch.Generator().manual_seed(0)
        return torch.rand(3, self.channels, self.height, self.width, generator=generator)


class GtsrbCnn(nn.Module):
    """The paper's GTSRB-CNN, whose dense layers read all three stages' outputs."""

    def __init__(self, shape: Shape, outputs: int) -> None:
        super().__init__()
        self.colour = nn.Sequential(nn.Conv2d(shape.channels, 3, 1), nn.ReLU())
        self.stages = nn.ModuleList()
        channels, height, width, features = 3, shape.height, shape.width, 0
        for size, filters in (5, 32), (3, 64), (3, 128):
            self.stages.append(
                nn.Sequential(
                    nn.Conv2d(channels, filters, size, padding=size // 2),
                    nn.ReLU(),
                    nn.Conv2d(filters, filters, size, padding=size // 2),
                    nn.ReLU(),
                    nn.MaxPool2d(2),
                    nn.Dropout(0.2),
                )
            )
            channels, height, width = filters, height // 2, width // 2
            features += channels * height * width
        self.dense = nn.Sequential(
            nn.Linear(features, 1024),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(1024, 1024),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(1024, outputs),
        )
        # With no batch norm, PyTorch's default scale starves the later stages of signal.
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        # The colour map starts as the identity, so that none of its three units is born dead.
        colour = self.colour[0]
        assert isinstance(colour, nn.Conv2d) and colour.bias is not None
        nn.init.dirac_(colour.weight)
        nn.init.zeros_(colour.bias)

    def forward(self, x: Tensor) -> Tensor:
        x = self.colour(x)
        features = []
        for stage in self.stages:
            x = stage(x)
            features.append(x.flatten(1))
        return self.dense(torch.cat(features, 1))


class PaddedShortcut(nn.Module):
    """He et al.'s option A: every second pixel, with zeros for the new channels."""

    def __init__(self, added: int) -> None:
        super().__init__()
        self.added = added

    def forward(self, x: Tensor) -> Tensor:
        return functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.added // 2, self.added // 2))


class BasicBlock(nn.Module):
    """Two 3×3 convolutions and a shortcut. It halves the image where it adds channels."""

    def __init__(self, channels: int, filters: int, projection: bool) -> None:
        super().__init__()
        stride = 1 if channels == filters else 2
        self.conv1 = nn.Conv2d(channels, filters, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(filters)
        self.conv2 = nn.Conv2d(filters, filters, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(filters)
        self.downsample: nn.Module = nn.Identity()
        if stride == 2 and projection:
            self.downsample = nn.Sequential(
                nn.Conv2d(channels, filters, 1, 2, bias=False), nn.BatchNorm2d(filters)
            )
        elif stride == 2:
            self.downsample = PaddedShortcut(filters - channels)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(y)) + self.downsample(x)).relu()


class CifarResNet(nn.Module):
    """A ResNet of 6n + 2 layers. Parameters are named as in Cohen et al.'s checkpoints."""

    def __init__(self, shape: Shape, outputs: int, depth: int, projection: bool) -> None:
        super().__init__()

        def stage(channels: int, filters: int) -> nn.Sequential:
            inputs = [channels] + [filters] * ((depth - 2) // 6 - 1)
            return nn.Sequential(*(BasicBlock(c, filters, projection) for c in inputs))

        self.conv1 = nn.Conv2d(shape.channels, 16, 3, 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(16)
        self.layer1 = stage(16, 16)
        self.layer2 = stage(16, 32)
        self.layer3 = stage(32, 64)
        self.fc = nn.Linear(64, outputs)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        x = self.layer3(self.layer2(self.layer1(self.bn1(self.conv1(x)).relu())))
        return self.fc(functional.adaptive_avg_pool2d(x, 1).flatten(1))


def coarse_resnet(shape: Shape, outputs: int, filters: int, fine: bool = False) -> nn.Sequential:
    """Return a ResNet that does most of its work at a quarter and an eighth of the image's side.

    Noise drowns fine detail, so arithmetic is better spent on channels than on pixels.
    Weak noise leaves some detail, for which `fine` adds a block at half the side.
    """

    def halve(channels: int, filters: int, size: int) -> list[nn.Module]:
        convolution = nn.Conv2d(channels, filters, size, 2, (size - 1) // 2, bias=False)
        return [convolution, nn.BatchNorm2d(filters), nn.ReLU()]

    return nn.Sequential(
        *halve(shape.channels, filters // 2, 4),
        *([BasicBlock(filters // 2, filters // 2, projection=False)] if fine else []),
        *halve(filters // 2, filters, 3),
        BasicBlock(filters, filters, projection=False),
        *halve(filters, 2 * filters, 3),
        BasicBlock(2 * filters, 2 * filters, projection=False),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(2 * filters, outputs),
    )


def resnet50(shape: Shape, outputs: int) -> nn.Module:
    """Return torchvision's ResNet-50, with random weights."""
    import torchvision  # slow to import, and needed only here

    if shape.channels != 3:
        raise ValueError(f"resnet50 takes colour images; these have {shape.channels} channels")
    return torchvision.models.resnet50(num_classes=outputs)


def plain_cnn(
    shape: Shape, outputs: int, layers: list[tuple[int, int]], batch_norm: bool = True
) -> nn.Sequential:
    """Return 3×3 convolutions, each given as (filters, stride), and one dense layer."""
    network = nn.Sequential()
    height, width, channels = shape
    for filters, stride in layers:
        network.append(nn.Conv2d(channels, filters, 3, stride, 1, bias=not batch_norm))
        if batch_norm:
            network.append(nn.BatchNorm2d(filters))
        network.append(nn.ReLU())
        height, width, channels = -(-height // stride), -(-width // stride), filters
    return network.append(nn.Flatten()).append(nn.Linear(height * width * channels, outputs))


def mlp(shape: Shape, outputs: int, widths: list[int]) -> nn.Sequential:
    """Return dense layers with ReLU between them."""
    network = nn.Sequential(nn.Flatten())
    features = shape.height * shape.width * shape.channels
    for width in widths:
        network.append(nn.Linear(features, width)).append(nn.ReLU())
        features = width
    return network.append(nn.Linear(features, outputs))


ARCHITECTURES: dict[str, Callable[[Shape, int], nn.Module]] = {
    "mlp": partial(mlp, widths=[128, 64]),
    "tiny-cnn": partial(plain_cnn, layers=[(16, 2), (16, 2), (32, 2)]),
    "small-cnn": partial(plain_cnn, layers=[(16, 1), (32, 2), (64, 2), (64, 2)]),
    "medium-cnn": partial(plain_cnn, layers=[(32, 1), (32, 2), (48, 1), (64, 2), (64, 1), (64, 2)]),
    **{f"coarse{filters}": partial(coarse_resnet, filters=filters) for filters in (32, 48, 64)},
    "fine96": partial(coarse_resnet, filters=96, fine=True),
    "gtsrb-cnn": GtsrbCnn,
    **{
        f"resnet{depth}{suffix}": partial(CifarResNet, depth=depth, projection=projection)
        for depth in (8, 14, 20, 32, 44, 56, 110)
        for suffix, projection in (("", True), ("-padded", False))
    },
    "resnet50": resnet50,
}


def is_own(architecture: str) -> bool:
    """Say whether this is FILE.py:NAME, where NAME() returns a user's network."""
    return ":" in architecture


def locate(architecture: str, directory: Path) -> tuple[Path, str]:
    file, _, name = architecture.rpartition(":")
    return directory / Path(file).expanduser(), name


def identify(architecture: str, directory: Path) -> str:
    """Return a name that changes with a user's source file, but not with that file's place."""
    if not is_own(architecture):
        return architecture
    file, name = locate(architecture, directory)
    return f"{file.name}:{name} {hashlib.sha256(file.read_bytes()).hexdigest()[:16]}"


def own_network(architecture: str, directory: Path) -> nn.Module:
    file, name = locate(architecture, directory)
    sys.path.append(str(file.parent))  # for the file's own imports
    factory = runpy.run_path(str(file)).get(name)
    if not callable(factory):
        raise ValueError(f"{file} has no function or class {name!r}")
    network = factory()
    if not isinstance(network, nn.Module):
        raise ValueError(f"{name}() in {file} returns a {type(network).__name__}, not a module")
    return network


def require_logits(network: nn.Module, shape: Shape, outputs: int) -> None:
    """Refuse a network that does not fit the images or the experiment's outputs."""
    images = shape.examples()
    try:
        with torch.no_grad():
            logits = network.eval()(images)
    except RuntimeError as error:
        raise ValueError(f"the network cannot take {tuple(images.shape)}: {error}") from error
    given = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
    if given != (len(images), outputs):
        raise ValueError(
            f"the network gives {given} for {len(images)} images, not {outputs} logits for each"
        )


def build(architecture: str, shape: Shape, outputs: int, directory: Path = Path()) -> nn.Module:
    """Return a new network: one of ours by its name, or a user's from a file in `directory`."""
    if is_own(architecture):
        network = own_network(architecture, directory)
        require_logits(network, shape, outputs)
        return network
    if architecture not in ARCHITECTURES:
        known = ", ".join(ARCHITECTURES)
        raise ValueError(f"unknown architecture {architecture!r}; choose from {known}")
    return ARCHITECTURES[architecture](shape, outputs)
