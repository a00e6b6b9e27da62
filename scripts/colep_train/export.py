"""Writing a network as ONNX, checked against PyTorch."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from colep_train.networks import Shape

OPSET = 17
TOLERANCE = 1e-4  # of the largest logit, or of 1 if that is smaller


def export(
    network: nn.Module, shape: Shape, path: Path, metadata: Mapping[str, str] | None = None
) -> float:
    """Write the network with a free batch size, leaving it on the CPU in evaluation mode.

    Returns the largest difference between ONNX Runtime's logits and PyTorch's. If that is
    past the tolerance, or not finite, nothing is written.
    """
    network = network.cpu().eval()
    images = torch.rand(
        3, shape.channels, shape.height, shape.width, generator=torch.Generator().manual_seed(0)
    )
    model = trace(network, images[:2])
    onnx.helper.set_model_props(model, dict(metadata or {}))
    content = model.SerializeToString()
    difference = compare(network, content, images)

    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(content)
    partial.replace(path)
    return difference


def trace(network: nn.Module, images: Tensor) -> onnx.ModelProto:
    """Use the TorchScript exporter: it is far quicker, and records no paths of source files."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (images,),
            buffer,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


def compare(network: nn.Module, content: bytes, images: Tensor) -> float:
    """Return the largest difference between the two forms' logits, if it is acceptable."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    with torch.no_grad():
        expected = network(images).numpy()
    if not np.isfinite(expected).all():
        raise ValueError("the network gives logits that are not finite")
    difference = float(np.abs(session.run(None, {"image": images.numpy()})[0] - expected).max())
    if not difference <= TOLERANCE * max(1.0, float(np.abs(expected).max())):
        raise ValueError(f"the ONNX file's logits differ from PyTorch's by {difference:.3g}")
    return difference
