"""The caller's x and y, whatever holds them: arrays, tensors, tables, Datasets or DataLoaders."""

import hashlib
import math
import os
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Array, as_numpy, is_tensor
from ._command import InputError

INPUT_KEYS = ("x", "pixel_values", "image", "images", "img", "input", "inputs", "features", "data")
LABEL_KEYS = ("y", "label", "labels", "target", "targets")


@dataclass
class Inputs:
    """`x` gives its rows by a slice or by an array of their numbers."""

    x: Array
    y: NDArray[Any] | None
    """As the caller gave them: numbers or names."""
    form: str = "array"
    """What held x: "array", "table", or a tensor's device."""
    columns: list[Any] | None = None


def read(x: Any, y: Any = None, in_order: bool = False) -> Inputs:
    """Leaves a tensor on its device, and a mapped file on disk. A stream is read once, to disk.

    With `in_order`, the caller will match the rows with something of its own.
    """
    inputs = read_stream(x, in_order or y is not None) if is_stream(x) else read_array(x)
    if len(inputs.x.shape) < 2 or 0 in inputs.x.shape[1:]:
        shape = tuple(inputs.x.shape)
        raise InputError(f"x has shape {shape}, but needs a first axis over its inputs")
    if y is not None:
        inputs.y = as_numpy(y)
    if inputs.y is not None:
        count = len(inputs.x)
        if inputs.y.shape not in [(count,), (count, 1)]:
            raise InputError(f"y has shape {inputs.y.shape}, but needs a label for {count} inputs")
        inputs.y = inputs.y.ravel()
    return inputs


def is_stream(x: Any) -> bool:
    if isinstance(x, list | tuple):  # of examples, unless it is an array written out
        first = x[0] if x else None
        if isinstance(first, list | tuple) and len(first) == 2:
            return np.ndim(first[0]) > np.ndim(first[1])
        return isinstance(first, Mapping)
    if isinstance(x, str | os.PathLike | Mapping):
        kind = type(x).__name__
        raise InputError(f"x is a {kind}, not an array, tensor, DataFrame, Dataset or DataLoader")
    indexed = hasattr(x, "__getitem__") or isinstance(x, Iterable)
    return indexed and not hasattr(x, "shape") or hasattr(x, "column_names")


def read_array(x: Any) -> Inputs:
    if is_tensor(x):
        return Inputs(x, None, str(x.device))
    columns = list(x.columns) if hasattr(x, "columns") else None
    form = "table" if columns else "array"
    try:
        values = np.asarray(x.toarray() if hasattr(type(x), "toarray") else x)
        if values.dtype == object:  # as from a table with columns of several types
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        odd = [name for name in columns or [] if np.asarray(x[name]).dtype.kind not in "biuf"]
        where = f"the column {odd[0]!r} of x" if odd else "x"
        raise InputError(f"{where} must hold numbers alone, and lack none: {error}") from None
    return Inputs(values, None, form, columns or columns_of_rows(x))


def columns_of_rows(x: Any) -> list[Any] | None:
    """A row that was taken from a DataFrame still names its columns."""
    rows = x if isinstance(x, list | tuple) else []
    names = {tuple(row.index) for row in rows if hasattr(row, "iloc") and row.ndim == 1}
    if len(names) > 1:
        raise InputError("the rows of x differ in their columns, or in the order of those")
    return list(names.pop()) if names else None


def read_stream(stream: Any, in_order: bool) -> Inputs:
    samplers = (
        getattr(s, "sampler", None) for s in (stream, getattr(stream, "batch_sampler", None))
    )
    shuffled = any("Random" in type(sampler).__name__ for sampler in samplers)
    if shuffled and in_order:
        raise InputError("x is a DataLoader that shuffles, which loses the order of its inputs")
    spool, labels, form = Spool(), [], "array"
    for x, y in batches(stream):
        form = str(x.device) if is_tensor(x) else form
        spool.append(as_numpy(x))
        labels += [] if y is None else [as_numpy(y)]
    if len(spool) == 0:
        raise InputError("x holds no inputs")
    inputs = Inputs(spool, np.concatenate(labels) if labels else None, form)
    if shuffled:  # so that the same call reads the same x again, and can resume
        order = spool.sort()
        inputs.y = None if inputs.y is None else inputs.y[order]
    return inputs


def batches(stream: Any) -> Iterator[tuple[Array, Array | None]]:
    data = sys.modules.get("torch.utils.data")
    is_dataset = bool(data and isinstance(stream, data.Dataset))
    indexed = hasattr(stream, "__len__") and hasattr(stream, "__getitem__")
    if data and isinstance(stream, data.IterableDataset):
        indexed = False
    for example in map(stream.__getitem__, range(len(stream))) if indexed else stream:
        x, y = split(example)
        x = x if is_tensor(x) else np.asarray(x)
        if hasattr(stream, "batch_sampler") and stream.batch_sampler is not None:
            yield x, y
        elif y is not None and as_numpy(y).size == 1 and (is_dataset or np.ndim(y) == 0):
            yield x[None], as_numpy(y).reshape(1)
        elif y is None and (is_dataset or indexed):
            yield x[None], None
        else:
            yield x, y


def split(example: Any) -> tuple[Any, Any]:
    """The input and the label, if any, of one example or of a batch."""
    if isinstance(example, Mapping):
        x, y = ([example[k] for k in keys if k in example] for keys in (INPUT_KEYS, LABEL_KEYS))
        if len(x) != 1 or len(y) > 1:
            raise InputError(f"x gives dicts with the keys {list(example)}: give (input, label)")
        return x[0], y[0] if y else None
    if isinstance(example, list | tuple):
        return example[0], example[1] if len(example) > 1 else None
    return example, None


class Spool:
    """Inputs in a temporary file, of which only the rows in use are held in memory."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.shape: tuple[int, ...] = (0,)
        self.dtype: np.dtype[Any] = np.dtype(np.float32)
        self.places = np.arange(0)

    def append(self, batch: NDArray[Any]) -> None:
        if len(self) and (batch.shape[1:], batch.dtype) != (self.shape[1:], self.dtype):
            raise InputError(
                f"x gives {self.dtype} of shape {self.shape[1:]}, "
                f"and then {batch.dtype} of shape {batch.shape[1:]}"
            )
        if batch.dtype.kind not in "biuf":
            raise InputError(f"x holds {batch.dtype}, not real numbers")
        self.file.write(batch.tobytes())
        self.file.flush()
        self.shape, self.dtype = (len(self) + len(batch), *batch.shape[1:]), batch.dtype

    def sort(self) -> NDArray[np.intp]:
        """Orders the rows by their hashes, and says where each has come from."""
        hashes = [hashlib.sha256(self[row : row + 1]).hexdigest() for row in range(len(self))]
        self.places = np.argsort(hashes, kind="stable")
        return self.places

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.asarray(rows)
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        values = bytearray()
        for place in self.places[rows] if len(self.places) else rows:
            values += os.pread(self.file.fileno(), size, int(place) * size)
        return np.frombuffer(values, self.dtype).reshape(len(rows), *self.shape[1:])
