"""What a trained model remembers: its σ, and a fingerprint of each training input.

An ONNX file keeps this record in its metadata. A module keeps the same text in a plain attribute,
which deepcopy and torch.save carry along, and which state dicts leave out.
"""

import base64
import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Array, as_floats, parts

ATTRIBUTE = "colep_metadata"
SIGMA_KEY, TRAINED_ON_KEY = "colep.sigma", "colep.trained_on"
FINGERPRINT = np.dtype("<u8")
MOST_CHANNELS = 16

Fingerprints = NDArray[np.uint64]


def channels_first(shape: tuple[int, ...]) -> bool:
    """Whether the command takes a batch of this shape for N×C×H×W."""
    if len(shape) != 4 or shape[3] in (1, 3):
        return False
    return shape[1] in (1, 3) or shape[1] < shape[3] and shape[1] <= MOST_CHANNELS


def fingerprints(x: Array, other_layout: bool = False) -> Fingerprints:
    """The command's own: 8 bytes of SHA-256 over an input's float32 values, channels last."""
    hashes, planar = bytearray(), channels_first(x.shape) != other_layout
    for part in map(as_floats, parts(x)):
        for values in np.moveaxis(part, 1, -1) if planar else part:
            hashes += hashlib.sha256(values.tobytes()).digest()[: FINGERPRINT.itemsize]
    return np.frombuffer(hashes, FINGERPRINT)


def possible_fingerprints(x: Array) -> Fingerprints:
    """Where either end could hold the channels, the command may read them either way."""
    if len(x.shape) == 4 and max(x.shape[1], x.shape[3]) <= MOST_CHANNELS:
        return np.concatenate([fingerprints(x), fingerprints(x, other_layout=True)])
    return fingerprints(x)


def metadata(sigma: float | None, inputs: Fingerprints | None) -> dict[str, str]:
    record = {}
    if inputs is not None:
        record[TRAINED_ON_KEY] = base64.b64encode(inputs.astype(FINGERPRINT).tobytes()).decode()
    if sigma:
        record[SIGMA_KEY] = repr(float(sigma))
    return record


def records(model: Any) -> list[dict[str, str]]:
    """Those of a module and of its parts, outermost first, so that wrapping it hides none."""
    modules = model.modules() if hasattr(model, "modules") else []
    return [vars(module)[ATTRIBUTE] for module in modules if ATTRIBUTE in vars(module)]


def sigma_of(model: Any) -> float | None:
    """The noise that a module was last adapted to, if any."""
    return next((float(r[SIGMA_KEY]) for r in records(model) if SIGMA_KEY in r), None)


def trained_on(model: Any) -> Fingerprints:
    """The inputs that a module, or any part of it, was adapted on."""
    hashes = b"".join(base64.b64decode(record[TRAINED_ON_KEY]) for record in records(model))
    return np.frombuffer(hashes, FINGERPRINT)
