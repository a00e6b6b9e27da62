"""A model that runs in Python, held to being one fixed function of one input.

Nothing tells when a live object changes, so colep works on a copy. What a copy still shares with
the caller (globals, closures, its class) is watched by probes: made-up inputs with known outputs,
a few of which go along with the noisy copies.
"""

import copy
import hashlib
import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from ._arrays import Array, Floats, as_numpy, is_tensor, spread
from ._command import InputError
from ._inputs import Inputs
from ._outputs import logits_in

# Outputs count as equal within these shares. Other batch sizes and devices choose other kernels,
# some of which round to ten bits.
SAME_KERNELS, OTHER_KERNELS = 1e-4, 1e-2
ROUNDING_STEPS = 4
TRIAL_INPUTS = 4
LEAST_PROBABILITY = 1e-30  # whose logarithm stands for that of 0
PROBES, PROBE_WIDTHS = 16, (0.25, 2.0)
# By default a batch is small enough for a CPU's caches, or large enough to keep a GPU busy.
CPU_BATCH_VALUES, GPU_BATCH_VALUES = 1 << 17, 1 << 21
SMALLEST_BATCH, LARGEST_BATCH = 16, 1024

Identity = dict[str, Any]


class Model:
    """A function from a batch to logits. Subclasses know more about their kinds of model."""

    labels: list[Any] | None = None
    """Those that it was fitted with, in the order of its outputs."""
    divides_bytes = True
    device = "cpu"
    rounding = 0.0
    """The relative precision of its arithmetic, where that is known."""

    def __init__(self, given: Any, name: str) -> None:
        self.function, self.name = private_copy(given), name
        self.shared = self.function is given
        self.form = "array"
        self.table_columns: list[Any] | None = None
        self.width: int | None = None
        self.pads_column = False

    def forms(self, usual: str) -> list[str]:
        """The kinds of batch that it may take, the likeliest first."""
        return [usual, "array", *(["cpu"] if "torch" in sys.modules else [])]

    def engine(self) -> str:
        return self.device

    def hashes(self) -> dict[str, str]:
        """Of what it has learned, as far as that can be found."""
        return {}

    def as_argument(self, batch: Array) -> Any:
        """A copy, since other models must see the batch even if this one writes to it."""
        if self.form == "array":
            return as_numpy(batch).copy()
        if self.form == "table":
            import pandas

            return pandas.DataFrame(as_numpy(batch).copy(), columns=self.table_columns)
        import torch

        return torch.as_tensor(batch).to(self.form, copy=True)

    def call(self, batch: Array) -> Array:
        with ExitStack() as stack:
            if torch := sys.modules.get("torch"):
                stack.enter_context(torch.no_grad())
                for device in ("cpu", "cuda", self.device.partition(":")[0]):
                    if torch.is_autocast_enabled(device):
                        stack.enter_context(torch.autocast(device, enabled=False))
            return self.function(self.as_argument(batch))

    def outputs(self, batch: Array) -> Floats:
        if len(batch) == 1:  # which many a model squeezes away
            return self.outputs(batch[[0, 0]])[:1]
        logits = logits_in(self.call(batch), len(batch), self.width, self.name)
        outputs = as_numpy(logits).astype(np.float32)
        if self.pads_column and outputs.shape[1] == 1:  # the softmax of 0 and z is sigmoid(z)
            return np.hstack([np.zeros_like(outputs), outputs])
        return outputs

    def require_numbers(self, outputs: Floats) -> Floats:
        """Lets −∞ pass, which masks a class."""
        if not outputs.max() < np.inf:
            raise InputError(f"{self.name} gives NaN or an infinity, so nothing can be certified")
        return outputs

    def try_on(self, sample: Floats, usual_form: str) -> int:
        """Finds the kind of batch that the model takes, and returns its number of columns."""
        errors = []
        for form in dict.fromkeys(self.forms(usual_form)):
            self.form = form
            try:
                self.width = self.outputs(sample).shape[1]
                return self.width
            except InputError:
                raise
            except Exception as error:
                errors.append(error)
        raise InputError(
            f"{self.name} fails on a batch of shape {sample.shape}: {errors[0]!r}"
        ) from errors[0]

    def usual_batch_size(self, x: Array) -> int:
        values = CPU_BATCH_VALUES if self.device == "cpu" else GPU_BATCH_VALUES
        fitting = min(max(values // math.prod(x.shape[1:]), SMALLEST_BATCH), LARGEST_BATCH)
        return 1 << (fitting.bit_length() - 1)  # a power of two

    def noisy(
        self, inputs: Floats, rows: Array, sigma: float, seed: np.random.SeedSequence, tail: Floats
    ) -> Array:
        """A batch of the given rows with noise, and then the tail without."""
        noisy = np.random.default_rng(seed).standard_normal(
            (len(rows), *inputs.shape[1:]), np.float32
        )
        noisy *= np.float32(sigma)
        noisy += inputs[rows]
        return np.concatenate([noisy, tail]) if len(tail) else noisy

    def repeats(self, known: Floats, found: Floats) -> bool:
        """Whether the outputs of some probes are the same, as closely as the device allows."""
        share = SAME_KERNELS if self.device == "cpu" else OTHER_KERNELS
        if not self.agree(known, found, share):
            return False
        if not ((known >= 0) & (known <= 1)).all():
            return True
        # Two confident models give nearly the same probabilities, but other logarithms.
        known, found = (np.log(np.maximum(p, LEAST_PROBABILITY)) for p in (known, found))
        return self.agree(-known, -found, share)

    def agree(self, known: Floats, found: Floats, share: float) -> bool:
        if known.shape != found.shape:
            return False
        if np.array_equal(known, found):
            return True
        # The top output sets the scale, so that a class masked with −10⁹ hides no change.
        finite = known[np.isfinite(known)]
        scale = max(abs(finite.max()), min(1, np.abs(finite).max())) if finite.size else 0
        share = max(share, ROUNDING_STEPS * self.rounding)
        return np.allclose(found, known, rtol=share, atol=share * scale, equal_nan=True)

    def require_independence(self, x: Array, sigma: float) -> None:
        """Refuses a model whose output for an input depends on anything but that input."""
        inputs = x[spread(len(x), TRIAL_INPUTS)]
        rows = np.arange(TRIAL_INPUTS) % len(inputs)
        noisy = self.noisy(inputs, rows, sigma, np.random.SeedSequence(0), inputs[:0])
        together = self.outputs(noisy)
        self.require_numbers(together)
        if not self.agree(together, self.outputs(noisy), SAME_KERNELS):
            raise InputError(f"{self.name} gives different outputs for the same inputs")
        among_copies = [self.outputs(noisy[[i] * len(rows)])[0] for i in range(len(rows))]
        in_pairs = [self.outputs(noisy[i : i + 2]) for i in range(0, len(rows), 2)]
        if not (
            self.agree(together, np.stack(among_copies), SAME_KERNELS)
            and self.agree(together, np.concatenate(in_pairs), OTHER_KERNELS)
        ):
            raise InputError(
                f"the output of {self.name} for an input depends on the rest of its batch"
            )

    def meet(self, inputs: Inputs, sample: Floats, classes: int | None) -> int:
        """Prepares to run on x, and returns the number of columns. `classes` may be a guess."""
        self.width, self.table_columns = classes, inputs.columns or self.table_columns
        return self.try_on(sample, inputs.form)

    def identify(self, probe: dict[str, Any]) -> Identity:
        """What to keep in order to know the model again. It holds none of x."""
        self.watch(probe, PROBES)
        known = {"engine": self.engine(), "form": self.form, "probe": probe}
        return self.known_hashes | known | {"outputs": self.known_outputs.tolist()}

    def watch(self, probe: dict[str, Any], count: int) -> None:
        self.probes, self.known_hashes = made_up_inputs(count, **probe), self.hashes()
        self.known_outputs = self.probe()

    def probe(self) -> Floats:
        with np.errstate(all="ignore"):  # made-up inputs may well give NaN
            return np.concatenate(
                [self.outputs(self.probes[i : i + 4]) for i in range(0, len(self.probes), 4)]
            )

    def recognise(self, identity: Identity) -> str:
        """Becomes the identified model, or refuses. Returns any difference in its arithmetic."""
        known = np.array(identity["outputs"], np.float32)
        # Releases before "form" recorded a lone column of logits as two.
        self.width, self.pads_column = (
            known.shape[1],
            "form" not in identity and known.shape[1] == 2,
        )
        self.try_on(made_up_inputs(2, **identity["probe"]), identity.get("form", self.form))
        self.watch(identity["probe"], len(known))
        if any(identity.get(key, now) != now for key, now in self.known_hashes.items()):
            raise InputError(f"the weights of {self.name} differ from those that were calibrated")
        if not self.agree(known, self.known_outputs, OTHER_KERNELS):
            raise InputError(f"{self.name} computes something else than what was calibrated")
        if self.engine() != identity["engine"]:
            return f"{self.name} was calibrated on {identity['engine']}, not {self.engine()}"
        if not self.repeats(known, self.known_outputs):
            return f"the outputs of {self.name} differ a little from those that were calibrated"
        return ""

    def check_probes(self, which: Array, outputs: Floats) -> None:
        # In a batch of another size they may round otherwise, so a difference is only a suspicion.
        if not self.repeats(self.known_outputs[which], outputs):
            self.require(self.repeats(self.known_outputs, self.probe()))

    def check_weights(self) -> None:
        """Only the weights of a model that could not be copied are within anyone else's reach."""
        self.require(not self.shared or self.hashes() == self.known_hashes)

    def require(self, unchanged: bool) -> None:
        if not unchanged:
            raise InputError(
                f"{self.name} has been changed, and no longer computes what was calibrated"
            )


def as_model(given: Any, name: str, gives_classes: bool) -> Model:
    if isinstance(given, Model):
        return given
    if (torch := sys.modules.get("torch")) and isinstance(given, torch.nn.Module):
        from ._modules import Module

        return Module(given, name)
    if hasattr(given, "fit") and hasattr(given, "get_params"):
        from ._estimators import Estimator

        return Estimator(given, name, gives_classes)
    if not callable(given) or isinstance(given, type):
        raise InputError(
            f"{name} is a {type(given).__name__}, not the path of an ONNX file, "
            "a torch.nn.Module, a scikit-learn classifier or a function"
        )
    return Model(given, name)


def private_copy(given: Any) -> Any:
    """A deep copy, or else the thing itself."""
    torch = sys.modules.get("torch")
    # Pruning and weight_norm leave computed tensors about, which deepcopy refuses.
    computed = {
        id(value): value.detach().clone()
        for module in (given.modules() if torch and isinstance(given, torch.nn.Module) else [])
        for value in vars(module).values()
        if is_tensor(value) and not value.is_leaf
    }
    try:
        with warnings.catch_warnings(action="ignore"):  # they would be about no act of the caller's
            return copy.deepcopy(given, computed)
    except Exception:  # it holds a lock or a file, say, or there is no room for two
        return given


def describe_probes(x: Array, sigma: float) -> dict[str, Any]:
    """Where probes are to lie: about x's values, column by column for a table."""
    some = x[spread(len(x), 256 if len(x.shape) == 2 else PROBES)].astype(np.float64)
    axis = 0 if some.ndim == 2 else None
    middle, reach = some.mean(axis), 2 * np.hypot(some.std(axis), sigma)
    low, high = (middle - reach).tolist(), (middle + reach).tolist()
    return {"shape": some.shape[1:], "low": low, "high": high, "widths": PROBE_WIDTHS}


def made_up_inputs(count: int, shape: Any, low: Any, high: Any, widths: Any = (1, 1)) -> Floats:
    # RandomState is the generator whose stream NumPy promises to keep.
    inputs = np.random.RandomState(0).uniform(low, high, (count, *shape))
    width = np.geomspace(widths[0], widths[1], count).reshape(count, *[1] * len(shape))
    return (inputs + (width - 1) * (inputs - np.add(low, high) / 2)).astype(np.float32)


def hash_arrays(arrays: Iterator[Array]) -> str:
    sha256 = hashlib.sha256()
    for array in arrays:
        sha256.update(f"{array.dtype}{tuple(array.shape)}".encode())
        if is_tensor(array):
            array = array.dequantize() if array.is_quantized else array.detach().to_dense()
            array = array.cpu().contiguous().flatten().view(sys.modules["torch"].uint8).numpy()
        sha256.update(np.ascontiguousarray(array))
    return sha256.hexdigest()


def members(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [value[key] for key in sorted(value, key=str)]
    return list(value) if isinstance(value, list | tuple) else []
