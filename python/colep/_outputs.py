"""Finding the logits in whatever a model returns."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._arrays import Array, is_tensor
from ._command import InputError

USUAL_KEYS = ("logits", "logit", "out", "output", "scores", "probabilities", "probs")


def logits_in(output: Any, rows: int, classes: int | None = None, name: str = "model") -> Array:
    """The rows × columns array or tensor in the output for a batch. A tensor keeps its gradients.

    Among several, it is the one with a usual key, else the first with a column for each of the
    classes, else the first.
    """
    fitting = [a.reshape(a.shape[0], -1) for a in arrays_in(output) if has_rows(a, rows)]
    if rows == 1 and not fitting:  # the model has squeezed its batch away
        fitting = [a.reshape(1, -1) for a in arrays_in(output) if a.ndim < 2]
    if not fitting:
        shapes = [f"{a.dtype} of shape {tuple(a.shape)}" for a in arrays_in(output)]
        given = " and ".join(shapes) or type(output).__name__
        raise InputError(f"{name} gives {given} for {rows} inputs, not logits")
    return next((a for a in fitting if classes in (a.shape[1], max(2, a.shape[1]))), fitting[0])


def arrays_in(output: Any) -> list[Array]:
    if is_tensor(output):
        return [output]
    if hasattr(output, "__array__") or isinstance(output, list) and is_written_out(output):
        return [np.asarray(output)]
    for key in USUAL_KEYS:
        found = output.get(key) if isinstance(output, Mapping) else getattr(output, key, None)
        if found is not None:
            return arrays_in(found)
    if dataclasses.is_dataclass(output):
        output = vars(output)
    members = list(output.values()) if isinstance(output, Mapping) else output
    return [a for m in members for a in arrays_in(m)] if isinstance(members, list | tuple) else []


def is_written_out(values: list[Any]) -> bool:
    first = values[0] if values else None
    return is_written_out(first) if isinstance(first, list) else isinstance(first, int | float)


def has_rows(array: Array, rows: int) -> bool:
    """A pooled map has further axes of size 1. A lone integer for each input is a label."""
    if array.ndim == 0 or array.shape[0] != rows:
        return False
    width = math.prod(array.shape[1:])
    floats = array.is_floating_point() if is_tensor(array) else array.dtype.kind == "f"
    return width == max(array.shape[1:], default=1) and (floats or width > 1)
