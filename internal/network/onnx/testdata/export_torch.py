"""Export the PyTorch fixtures, and record what PyTorch computes with them.

Run in this folder. Needs torch, onnx and onnxscript.
"""

import json
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):
    """A residual block that halves the image, with either kind of shortcut."""

    def __init__(self, channels: int, projected: bool) -> None:
        super().__init__()
        wide = 2 * channels
        self.branch = nn.Sequential(
            nn.Conv2d(channels, wide, 3, 2, 1, bias=False),
            nn.BatchNorm2d(wide),
            nn.ReLU(),
            nn.Conv2d(wide, wide, 3, 1, 1, bias=False),
            nn.BatchNorm2d(wide),
        )
        self.projection = (
            nn.Sequential(nn.Conv2d(channels, wide, 1, 2), nn.BatchNorm2d(wide))
            if projected
            else None
        )
        self.pad = channels // 2

    def forward(self, x: Tensor) -> Tensor:
        if self.projection is not None:
            return torch.relu(self.branch(x) + self.projection(x))
        shortcut = functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.pad, self.pad))
        return torch.relu(self.branch(x) + shortcut)


def resnet() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 2, 3, 1, 1),
        nn.BatchNorm2d(2),
        nn.ReLU(),
        nn.MaxPool2d(3, 1, 1),
        Block(2, projected=False),
        Block(4, projected=True),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 5),
    )


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(360, 3),
        nn.BatchNorm1d(3),
        nn.Tanh(),
        nn.Dropout(),
        nn.Linear(3, 5),
        nn.LogSoftmax(1),
    )


class Stages(nn.Module):
    """GTSRB-CNN in small: it joins its stages, each flattened in another way."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(nn.Conv2d(3, 3, size, padding="same") for size in (5, 3, 2))
        self.classes, self.concepts = nn.Linear(111, 4), nn.Linear(111, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        outputs = []
        for stage in self.stages:
            x = torch.relu(functional.max_pool2d(stage(x), 2))
            outputs.append(x)
        first, second, third = outputs
        x = torch.cat([first.flatten(1), second.view(-1, 18), third.view(x.size(0), -1)], 1)
        return self.classes(x).softmax(1), self.concepts(x).sigmoid().squeeze(1)


class Oddities(nn.Module):
    """Everything else that a basic plan can express."""

    def __init__(self) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.rand(3, 12, 10))
        self.deviation = nn.Parameter(torch.rand(3, 1, 1) + 0.5)
        self.reflected = nn.Conv2d(3, 4, 3, padding=1, padding_mode="reflect")
        self.grouped = nn.Conv2d(4, 6, (3, 2), (1, 2), (2, 1), dilation=(2, 3), groups=2)
        self.norm, self.prelu = nn.BatchNorm2d(6), nn.PReLU()
        self.linear = nn.Linear(8, 3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.leaky_relu(self.reflected((x.flip(1) - self.mean) / self.deviation), 0.2)
        x = self.norm(functional.relu6(8 * self.grouped(x)))
        a = functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False)
        b = functional.max_pool2d(1 - x, 3, 2, 1, ceil_mode=True)
        left, right = torch.cat([self.prelu(a), b[:, 1:5].sigmoid(), -a], 1).chunk(2, 1)
        x = functional.avg_pool2d(left - right, 3, 1, 1)
        x = torch.cat([x, x.clamp(max=0.1)[:, :, 1:]], 2)
        z = self.linear(x.mean((2, 3)) + x.permute(0, 2, 3, 1).amax((1, 2)))
        return torch.cat([z, -z, x[:, 2, 1:3, -1]], 1)


class ViT(nn.Module):
    """A vision transformer whose attention moves the batch axis."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, 8, 2, 2)
        self.token = nn.Parameter(torch.randn(1, 1, 8))
        self.positions = nn.Parameter(torch.randn(1, 31, 8))
        self.encoder = nn.TransformerEncoderLayer(
            8, 2, 16, activation="gelu", batch_first=True, norm_first=True
        )
        self.head = nn.Linear(8, 5)

    def forward(self, x: Tensor) -> Tensor:
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.size(0), -1, -1), x], 1) + self.positions
        return self.head(self.encoder(x)[:, 0])


class Centred(nn.Module):
    """Mixes the samples of a batch."""

    def forward(self, x: Tensor) -> Tensor:
        return (x - x.mean(0)).mean((2, 3))


def export(name: str, net: nn.Module, opset: int | None, batch: int | None) -> list[float]:
    """Use the TorchScript exporter if an opset is given, and else the default one."""
    for layer in net.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                assert values is not None
                nn.init.uniform_(values, 0.3, 1.2)
    net.eval()
    path, example = f"{name}.onnx", (torch.zeros(batch or 2, 3, 12, 10),)
    if opset:
        axes = None if batch else {"image": {0: "batch"}}
        torch.onnx.export(
            net,
            example,
            path,
            dynamo=False,
            opset_version=opset,
            input_names=["image"],
            dynamic_axes=axes,
        )
    else:
        shapes = None if batch else ({0: torch.export.Dim("batch")},)
        torch.onnx.export(net, example, path, dynamic_shapes=shapes, verbose=False)
        drop_stack_traces(path)
    image = (torch.arange(360) * 37 % 101 / 100).reshape(1, 12, 10, 3).permute(0, 3, 1, 2)
    outputs = net(image.contiguous())
    parts = outputs if isinstance(outputs, tuple) else (outputs,)
    return [round(value, 7) for part in parts for value in part.flatten().tolist()]


def drop_stack_traces(path: str) -> None:
    """They would be most of the file."""
    model = onnx.load(path, load_external_data=False)
    for node in model.graph.node:
        del node.metadata_props[:]
    del model.graph.metadata_props[:]
    Path(path).write_bytes(model.SerializeToString())
    weights = Path(path + ".data")
    if weights.stat().st_size == 0:
        weights.unlink()


def main() -> None:
    torch.manual_seed(0)
    fixtures: list[tuple[str, nn.Module, int | None, int | None]] = [
        ("script_mlp", mlp(), 9, 1),
        ("script_stages", Stages(), 11, None),
        ("script_resnet", resnet(), 13, 3),
        ("script_oddities", Oddities(), 20, None),
        ("script_centred", Centred(), 17, None),
        ("dynamo_mlp", mlp(), None, None),
        ("dynamo_stages", Stages(), None, 1),
        ("dynamo_resnet", resnet(), None, None),
        ("dynamo_oddities", Oddities(), None, None),
        ("dynamo_vit", ViT(), None, None),
    ]
    outputs = {fixture[0]: export(*fixture) for fixture in fixtures}
    Path("torch.json").write_text(json.dumps(outputs) + "\n")


if __name__ == "__main__":
    main()
