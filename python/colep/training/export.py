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

OPSET = 17
TOLERANCE = 1e-4  # of the largest logit, or of 1 if that is smaller
MASKED = -1e9  # logits this low count as equal


def export(
    network: nn.Module, inputs: Tensor, path: Path, metadata: Mapping[str, str] | None = None
) -> float:
    """Write the network with a free batch size, leaving it on the CPU in evaluation mode.

    Returns the largest difference between ONNX Runtime's logits and PyTorch's on `inputs`, of
    which there are three or more. If that is past the tolerance, nothing is written.
    """
    content, difference = convert(network, inputs, metadata or {})
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(content)
    partial.replace(path)
    return difference


def convert(network: nn.Module, inputs: Tensor, metadata: Mapping[str, str]) -> tuple[bytes, float]:
    network = network.cpu().eval()
    model = trace(network, inputs[:2])
    onnx.helper.set_model_props(model, dict(metadata))
    content = model.SerializeToString()
    return content, compare(network, content, inputs)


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
    if not (expected < np.inf).all():
        raise ValueError("the network gives logits that are not finite")
    # A class may be masked with −∞.
    expected, given = (
        np.maximum(logits, MASKED)
        for logits in (expected, session.run(None, {"image": images.numpy()})[0])
    )
    if given.shape != expected.shape:
        raise ValueError("the ONNX file would take only one size of batch")
    difference = float(np.abs(given - expected).max())
    largest = float(np.abs(expected).max(initial=1, where=expected > MASKED))
    if not difference <= TOLERANCE * largest:
        raise ValueError(f"the ONNX file's logits differ from PyTorch's by {difference:.3g}")
    return difference
