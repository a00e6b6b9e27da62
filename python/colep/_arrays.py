"""The caller's arrays and tensors, as colep reads them."""

import hashlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._command import InputError

# A NumPy array, a tensor, or whatever else has a shape and gives its rows by index. PyTorch is
# optional, so its type cannot be named.
Array = Any
Floats = NDArray[np.float32]

VALUES_AT_ONCE = 1 << 20


def is_tensor(values: object) -> bool:
    return hasattr(type(values), "detach")


def as_numpy(values: Array) -> NDArray[Any]:
    if is_tensor(values):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    return np.asarray(values)


def number_type(x: Array) -> np.dtype[Any]:
    return as_numpy(x[:0]).dtype


def as_floats(x: Array, divide_bytes: bool = True) -> Floats:
    """A copy in the units of σ and the radius: bytes are divided by 255, as colep does."""
    x = as_numpy(x)
    if x.dtype.kind not in "biuf":
        raise InputError(f"x holds {x.dtype}, not real numbers")
    floats = x.astype(np.float32, order="C")
    if x.dtype == np.uint8 and divide_bytes:
        floats /= 255
    if not np.isfinite(floats).all():
        raise InputError("x holds NaN or an infinity")
    return floats


def parts(x: Array, values_per_input: int = 0) -> Iterator[Array]:
    """Cuts x so that neither a part nor what is made of it takes much memory."""
    step = max(1, VALUES_AT_ONCE // max(values_per_input, math.prod(x.shape[1:])))
    return (x[first : first + step] for first in range(0, len(x), step))


def spread(count: int, most: int) -> NDArray[np.intp]:
    """Some of `count` rows, from all over them."""
    return np.linspace(0, count - 1, min(count, most)).astype(np.intp)


def digest(x: Array) -> str:
    sha256 = hashlib.sha256(repr(tuple(x.shape)).encode())
    for part in parts(x):
        sha256.update(as_floats(part))
    return sha256.hexdigest()


class Floated:
    """An array whose rows are converted by as_floats as they are read."""

    def __init__(self, x: Array, divide_bytes: bool) -> None:
        self.x, self.shape, self.divide_bytes = x, tuple(x.shape), divide_bytes

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Floats:
        return as_floats(self.x[rows], self.divide_bytes)
