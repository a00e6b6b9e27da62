"""Export small members of today's families into modern/, with PyTorch's logits and gradients.

Run in this folder. Needs torch, torchvision, onnx and onnxscript.
"""

import json
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.convnext import CNBlock, LayerNorm2d
from torchvision.models.efficientnet import MBConv, MBConvConfig
from torchvision.models.mobilenetv3 import InvertedResidual, InvertedResidualConfig


def head(channels: int) -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 5))


def mobilenet() -> nn.Module:
    block = InvertedResidualConfig(8, 5, 16, 8, True, "HS", 1, 1, 1.0)
    stem = nn.Conv2d(3, 8, 3, 2, 1)
    return nn.Sequential(stem, nn.Hardswish(), InvertedResidual(block, nn.BatchNorm2d), head(8))


def efficientnet() -> nn.Module:
    block = MBConv(MBConvConfig(2, 3, 2, 8, 8, 1), 0, nn.BatchNorm2d)
    return nn.Sequential(nn.Conv2d(3, 8, 1), nn.SiLU(), block, head(8))


def convnext() -> nn.Module:
    return nn.Sequential(nn.Conv2d(3, 6, 2, 2), LayerNorm2d(6), CNBlock(6, 0.5, 0), head(6))


class WideResNet(nn.Module):
    """One pre-activation block with SiLU, behind an upsampling."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(3, 4, 3, 1, 1))
        self.enter = nn.Sequential(nn.BatchNorm2d(4), nn.SiLU())
        self.branch = nn.Sequential(
            nn.Conv2d(4, 6, 3, 2, 1), nn.BatchNorm2d(6), nn.SiLU(), nn.Conv2d(6, 6, 3, 1, 1)
        )
        self.shortcut = nn.Conv2d(4, 6, 1, 2)
        self.leave = nn.Sequential(nn.BatchNorm2d(6), nn.SiLU(), head(6))

    def forward(self, x: Tensor) -> Tensor:
        x = self.enter(self.stem(x))
        return self.leave(self.branch(x) + self.shortcut(x))


class ViT(nn.Module):
    """A vision transformer with a class token, written as timm writes it."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, 16, 2, 2)
        self.token = nn.Parameter(torch.randn(1, 1, 16))
        self.positions = nn.Parameter(torch.randn(1, 31, 16))
        self.qkv, self.projection = nn.Linear(16, 48), nn.Linear(16, 16)
        self.norm = nn.LayerNorm(16)
        self.mlp = nn.Sequential(
            nn.LayerNorm(16), nn.Linear(16, 8), nn.GELU("tanh"), nn.Linear(8, 16)
        )
        self.head = nn.Linear(16, 5)

    def forward(self, x: Tensor) -> Tensor:
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1) + self.positions
        q, k, v = self.qkv(self.norm(x)).reshape(-1, 31, 3, 2, 8).permute(2, 0, 3, 1, 4).unbind(0)
        mixed = functional.scaled_dot_product_attention(q, k, v)
        x = x + self.projection(mixed.transpose(1, 2).reshape(-1, 31, 16))
        return self.head((x + self.mlp(x))[:, 0])


class UNet(nn.Module):
    """A denoiser in the manner of diffusion models, at a fixed time."""

    def __init__(self) -> None:
        super().__init__()
        self.time = nn.Sequential(nn.Linear(2, 4), nn.SiLU(), nn.Linear(4, 4))
        self.enter = nn.Conv2d(3, 4, 3, 1, 1)
        self.down = nn.Sequential(nn.GroupNorm(2, 4), nn.SiLU(), nn.Conv2d(4, 4, 3, 2, 1))
        self.qkv = nn.Conv1d(4, 12, 1)
        self.up = nn.Sequential(nn.ConvTranspose2d(4, 2, 4, 2, 1), nn.ELU())
        self.leave = nn.Conv2d(10, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        angle = torch.full((x.shape[0], 1), 0.7)
        time = self.time(torch.cat([angle.sin(), angle.cos()], 1))
        skip = self.enter(x) + time[:, :, None, None]
        low = self.down(skip)
        q, k, v = self.qkv(low.flatten(2)).chunk(3, 1)
        shares = torch.einsum("bct,bcs->bts", q, k).softmax(2)
        low = low + torch.einsum("bts,bcs->bct", shares, v).reshape(low.shape)
        smooth = functional.interpolate(low, scale_factor=2, mode="bilinear")
        return (x - self.leave(torch.cat([skip, self.up(low), smooth], 1))).sigmoid()


class Sundry(nn.Module):
    """Gates, norms and shuffles that are made of other steps."""

    def __init__(self) -> None:
        super().__init__()
        self.wide = nn.Conv2d(3, 8, 1)
        self.norm = nn.InstanceNorm2d(2, affine=True)
        self.sequence = nn.Sequential(
            nn.Conv1d(2, 4, 5, 3, 2, groups=2),
            nn.SELU(),
            nn.MaxPool1d(4),
            nn.AvgPool1d(3, 2),
            nn.ConvTranspose1d(4, 2, 3, 2, output_padding=1, groups=2),
        )
        self.mixer = nn.Parameter(torch.randn(3, 2))
        self.head = nn.Linear(40, 5)

    def forward(self, x: Tensor) -> Tensor:
        x = self.wide(x)
        x = x * functional.relu6(x + 3) / 6
        size = torch.linalg.vector_norm(x, dim=(2, 3), keepdim=True)
        x = x * (size / (size.mean(1, keepdim=True) + 0.1)).expand_as(x)
        x = x * (1.702 * x.sum(1, keepdim=True)).sigmoid() - x.amax(3, keepdim=True)
        x = self.norm(functional.pixel_shuffle(x, 2))
        return self.head(self.mixer @ self.sequence(x.flatten(2))).flatten(1)


def export(path: Path, net: nn.Module, dynamo: bool, opset: int) -> None:
    example = (torch.zeros(2, 3, 12, 10),)
    if dynamo:
        shapes = ({0: torch.export.Dim("batch")},)
        torch.onnx.export(
            net, example, path, dynamic_shapes=shapes, opset_version=opset, external_data=False
        )
    else:
        axes = {"x": {0: "batch"}}
        torch.onnx.export(
            net,
            example,
            path,
            dynamo=False,
            opset_version=opset,
            input_names=["x"],
            dynamic_axes=axes,
        )
    model = onnx.load(path)
    for node in model.graph.node:  # stack traces and names would be most of the file
        node.ClearField("metadata_props")
        node.ClearField("name")
    for value in [*model.graph.input, *model.graph.output, *model.graph.initializer]:
        value.ClearField("metadata_props")
    model.graph.ClearField("metadata_props")
    model.graph.ClearField("value_info")
    onnx.save(model, path)


def expected(net: nn.Module) -> dict[str, list[float]]:
    """The outputs, and every seventh pixel of the gradient of their sum weighted by cos(i)."""
    image = (torch.arange(360) * 37 % 101 / 100).requires_grad_()
    outputs = net(image.reshape(1, 12, 10, 3).permute(0, 3, 1, 2).contiguous()).flatten()
    if isinstance(net, UNet):
        outputs = outputs.logit()
    (gradient,) = torch.autograd.grad(outputs, image, torch.arange(len(outputs)).cos())
    lists = {"outputs": outputs, "gradient": gradient[::7]}
    return {key: [float(f"{x:.6g}") for x in values.tolist()] for key, values in lists.items()}


def main() -> None:
    torch.manual_seed(0)
    # Each has an opset for the TorchScript exporter, and some for the default one.
    families: dict[str, tuple[nn.Module, int, list[int]]] = {
        "mobilenet": (mobilenet(), 13, [20]),
        "efficientnet": (efficientnet(), 17, [20]),
        "convnext": (convnext(), 13, [20]),
        "wideresnet": (WideResNet(), 9, [20]),
        "vit": (ViT(), 14, [20, 23]),
        "unet": (UNet(), 17, [21]),
        "sundry": (Sundry(), 13, [20]),
    }
    results = {}
    for name, (net, script, dynamos) in families.items():
        for values in [*net.parameters(), *net.buffers()]:
            if values.ndim == 1:
                nn.init.uniform_(values, 0.3, 1.2)
        net.eval()
        export(Path(f"modern/{name}_script{script}.onnx"), net, False, script)
        for opset in dynamos:
            export(Path(f"modern/{name}_dynamo{opset}.onnx"), net, True, opset)
        results[name] = expected(net)
    Path("modern/torch.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    main()
