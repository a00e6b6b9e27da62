"""The caller's arrays and tensors, as colep reads them."""

import hashlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._command import InputError

# A NumPy array or a tensor. PyTorch is optional, so its type cannot be named.
Array = Any
Floats = NDArray[np.float32]

VALUES_AT_ONCE = 1 << 20


def as_numpy(values: Array) -> NDArray[Any]:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    return np.asarray(values)


def as_batch(x: Array) -> Array:
    """Leaves a tensor on its device, and a mapped file on disk."""
    x = x if hasattr(x, "detach") else np.asarray(x)
    if x.ndim < 2 or 0 in x.shape[1:]:
        raise InputError(f"x has shape {tuple(x.shape)}, but needs a first axis over its inputs")
    return x


def holds_bytes(x: Array) -> bool:
    return bool(as_numpy(x[:0]).dtype == np.uint8)


def as_floats(x: Array) -> Floats:
    """A copy in the units of σ and the radius: bytes are divided by 255, as colep does."""
    x = as_numpy(x)
    if x.dtype.kind not in "biuf":
        raise InputError(f"x holds {x.dtype}, not real numbers")
    floats = x.astype(np.float32, order="C")
    if x.dtype == np.uint8:
        floats /= 255
    if not np.isfinite(floats).all():
        raise InputError("x holds NaN or an infinity")
    return floats


def as_labels(y: Array, count: int) -> NDArray[np.int64]:
    y = as_numpy(y)
    if y.shape not in [(count,), (count, 1)]:
        raise InputError(f"y has shape {y.shape}, but needs a class number for {count} inputs")
    if y.dtype.kind not in "biuf" or not ((y >= 0) & (y % 1 == 0)).all():
        raise InputError("y must hold class numbers, counted from 0; classes= takes their names")
    return y.astype(np.int64).ravel()


def parts(x: Array, values_per_input: int = 0) -> Iterator[Array]:
    """Cuts x so that neither a part nor what is made of it takes much memory."""
    step = max(1, VALUES_AT_ONCE // max(values_per_input, math.prod(x.shape[1:])))
    return (x[first : first + step] for first in range(0, len(x), step))


def digest(x: Array) -> str:
    sha256 = hashlib.sha256(repr(tuple(x.shape)).encode())
    for part in parts(x):
        sha256.update(as_floats(part))
    return sha256.hexdigest()
