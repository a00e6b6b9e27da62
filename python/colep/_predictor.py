"""Sets for new inputs, from a calibrated run."""

import os
import secrets
import threading
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from ._arrays import Array, Floats, as_batch, as_floats, holds_bytes, parts
from ._child import Child
from ._command import Error, InputError, PathLike, flags
from ._progress import meter
from ._run import rows
from ._workspace import Workspace

if TYPE_CHECKING:
    import torch

    from ._modules import Module

    Model = PathLike | torch.nn.Module
    # A concept's name, or a name for each column, and the model that gives them.
    Concepts = Mapping[Any, Model]

SEED_BITS = 128


class GuaranteeWarning(UserWarning):
    """The predictor's sets are not certified, or come with a caveat."""


class Predictor:
    """Gives label sets for new inputs. `calibrate` and `load` make one.

    The guarantee is per query: an attacker who may retry gets a new chance each time. Threads
    may share a predictor, and take turns. After a fork, load another.
    """

    folder: Path
    classes: list[str]
    method: str
    alpha: float
    radius: float
    guarantee: str
    """"certified", "asymptotic", "clean-only" or "none"."""
    caveats: list[str]

    def __init__(
        self, folder: Path, options: list[str], batch_size: int | None, progress: bool
    ) -> None:
        self.folder, self._batch_size, self._progress = folder, batch_size, progress
        self._arguments, self._lock, self._process = (
            [str(folder), *options],
            threading.Lock(),
            os.getpid(),
        )
        self._child: Child | None = Child(self._arguments)
        self._greeting = greeting = self._child.greeting
        self.classes, self.method = list(greeting["classes"]), greeting["method"]
        self.alpha, self.radius = greeting["alpha"], greeting["radius"]
        self.guarantee, self.caveats = greeting["guarantee"], list(greeting["caveats"])
        self._modules: list[Module] = []
        self._input_shape: tuple[int, ...] = ()
        self._unit_range = greeting["takes"] == "images"

    def predict(self, x: Array) -> NDArray[np.bool_]:
        """The sets of a batch, as N × K booleans. Each call draws new, secret noise."""
        x = as_batch(x)
        sets = np.zeros((len(x), len(self.classes)), np.bool_)
        for row, kept in zip(sets, self._query(x, "sets"), strict=True):
            row[kept] = True
        return sets

    def explain(self, x: Array) -> list[dict[str, Any]]:
        """A query of its own, answered as `colep predict --json` does: with the rules' effects."""
        verdict = {"guarantee": self.guarantee, "caveats": self.caveats}
        return [prediction | verdict for prediction in self._query(as_batch(x), "predictions")]

    @property
    def results(self) -> list[dict[str, Any]]:
        """The rows of the run's results.json."""
        return rows(self.folder)

    def close(self) -> None:
        """Ends the child process. Garbage collection does so too."""
        with self._lock:
            if self._child:
                self._child.stop()
            self._child = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return (
            f"<colep.Predictor {self.method}, α = {self.alpha:g}, radius {self.radius:g}, "
            f"guarantee: {self.guarantee}>"
        )

    def _query(self, x: Array, field: str) -> Iterator[Any]:
        if os.getpid() != self._process:
            raise Error("a predictor cannot be shared with a forked process: load one there")
        if holds_bytes(x) and not self._unit_range:
            raise InputError("uint8 stands for [0, 1], and the run's x did not: give floats")
        with meter("predicting", "inputs", len(x), self._progress) as advance:
            for values in self._logits(x) if self._modules else map(as_floats, parts(x)):
                with self._lock:
                    reply = self._running_child().ask(values, explain=field == "predictions")
                yield from reply[field]
                advance(len(values))

    def _running_child(self) -> Child:
        if self._child is None:
            raise Error("the predictor is closed")
        if not self._child.alive():
            child = Child(self._arguments)
            if child.greeting != self._greeting:
                raise Error(f"{self.folder} has been calibrated anew: load it again")
            self._child = child
        return self._child

    def _logits(self, x: Array) -> Iterator[Floats]:
        """Yields input × draw × column, with the modules side by side."""
        from ._modules import noisy_logits

        if tuple(x.shape[1:]) != self._input_shape:
            raise InputError(
                f"x has shape {tuple(x.shape)}, not a first axis and then {self._input_shape}"
            )
        for module in self._modules:
            module.require_unchanged()
        sigma, draws = self._greeting["sigma"], self._greeting["draws"]
        columns = sum(model["columns"] for model in self._greeting["models"])
        batch_size = self._batch_size or self._modules[0].usual_batch_size(x)
        for part in parts(x, draws * columns):
            seed = secrets.randbits(SEED_BITS)
            batches = noisy_logits(self._modules, part, sigma, draws, seed, batch_size)
            yield np.block(list(batches)).reshape(len(part), draws, columns)

    def _attach(self, given: dict[tuple[str, ...], "Model"], allow_other_engine: bool) -> None:
        """Takes the caller's module for each recording that the method reads."""
        for model in self._greeting["models"]:
            concepts = () if model["outputs"] == self.classes else tuple(model["outputs"])
            if concepts not in given or is_file(given[concepts]):
                raise InputError(
                    f"{self.folder} was calibrated on a module's logits: "
                    f"pass that module as {argument_name(concepts)}"
                )
            from ._modules import Module

            module = Module(given[concepts], argument_name(concepts), gives_classes=not concepts)
            identity = Workspace(self.folder).identity(model["sha256"])
            if difference := module.difference(identity):
                raise InputError(difference)
            if module.engine != identity["engine"]:
                moved = f"{module.name} was calibrated on {identity['engine']}, not {module.engine}"
                if not allow_other_engine:
                    raise InputError(f"{moved}; allow_other_engine=True answers, uncertified")
                self.guarantee, self.caveats = "none", [*self.caveats, f"uncertified: {moved}"]
            self._modules.append(module)
            probe = identity["probe"]
            self._input_shape = tuple(probe["shape"])
            self._unit_range = probe["low"] >= 0 and probe["high"] <= 1


def load(
    folder: PathLike,
    *,
    model: "Model | None" = None,
    concepts: "Concepts | None" = None,
    method: str | None = None,
    radius: float | None = None,
    alpha: float | None = None,
    batch_size: int | None = None,
    device: str | None = None,
    threads: int | None = None,
    allow_other_engine: bool = False,
    progress: bool = True,
) -> Predictor:
    """Opens a finished run, by default with its best method at its largest radius.

    Modules are passed as they were to `calibrate`, and must be the same functions. ONNX files
    are found without help, unless they have moved: `model` then shows where to.
    """
    check_batch_size(batch_size)
    given = by_concepts(model, concepts)
    file = Path(model).expanduser().absolute() if isinstance(model, str | os.PathLike) else None
    options = flags(
        method=method,
        radius=radius,
        alpha=alpha,
        models=file and file.parent,
        device=device,
        threads=threads,
        allow_other_engine=allow_other_engine,
    )
    predictor = Predictor(Path(folder).expanduser().absolute(), options, batch_size, progress)
    try:
        if predictor._greeting["takes"] == "logits":
            predictor._attach(given, allow_other_engine)
        elif not all(map(is_file, given.values())):
            raise InputError(f"{folder} was calibrated on ONNX files, not on modules")
        elif file and file.name != (calibrated := predictor._greeting["models"][0]["file"]):
            raise InputError(f"{folder} was calibrated on {calibrated}, not on {file.name}")
    except BaseException:
        predictor.close()
        raise
    if predictor.caveats or predictor.guarantee != "certified":
        message = "; ".join([f"guarantee: {predictor.guarantee}", *predictor.caveats])
        warnings.warn(message, GuaranteeWarning, stacklevel=2)
    return predictor


def check_batch_size(batch_size: int | None) -> None:
    if batch_size is not None and batch_size < 1:
        raise InputError(f"batch_size is {batch_size}, and must be at least 1")


def by_concepts(
    model: "Model | None", concepts: "Concepts | None"
) -> dict[tuple[str, ...], "Model"]:
    """Keys each model by the concepts that it gives. The main model gives none."""
    given: dict[tuple[str, ...], Model] = {} if model is None else {(): model}
    for names, concept_model in (concepts or {}).items():
        if not names or not isinstance(names, str | tuple):
            raise InputError("concepts maps a name, or a tuple of a name per column, to a model")
        given[(names,) if isinstance(names, str) else names] = concept_model
    return given


def argument_name(concepts: tuple[str, ...]) -> str:
    return f"concepts[{', '.join(map(repr, concepts))}]" if concepts else "model"


def is_file(model: object) -> bool:
    return isinstance(model, str | os.PathLike)
