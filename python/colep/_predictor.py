"""Sets for new inputs, from a calibrated run."""

import os
import secrets
import threading
import warnings
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from . import _inputs
from ._arrays import Floated, Floats, number_type, parts
from ._child import Child
from ._command import Error, InputError, PathLike, absolute, call, flags
from ._models import Identity, Model, as_model
from ._passes import noisy_logits
from ._progress import meter
from ._run import rows
from ._workspace import FOLDER, Workspace, deploying, find_identity, write_json

# The path of an ONNX file, a torch.nn.Module, a scikit-learn classifier or a function.
AnyModel = Any
# A concept's name, or a name for each column, and the model that gives them.
Concepts = Mapping[Any, AnyModel]
# Each model by the concepts that it gives. The main model gives none.
Given = dict[tuple[str, ...], AnyModel]

SEED_BITS = 128


class GuaranteeWarning(UserWarning):
    """The predictor's sets are not certified, or come with a caveat."""


class Predictor:
    """Gives label sets for new inputs. `calibrate` and `load` make one.

    The guarantee covers `tries` queries about one input: each further one gives an attacker a new
    chance. Threads may share a predictor, and take turns. After a fork, load another.
    """

    folder: Path
    classes: list[str]
    method: str
    alpha: float
    radius: float
    tries: int
    guarantee: str
    """"certified", "asymptotic", "clean-only" or "none"."""
    caveats: list[str]
    columns: list[str] | None
    """Those of the table that calibrated, which a table of queries must have too."""

    def __init__(
        self,
        folder: Path,
        given: Given,
        options: dict[str, Any],
        batch_size: int | None,
        progress: bool,
    ) -> None:
        file = absolute(given[()]) if is_file(given.get(())) else None
        self.folder, self._options = folder, options | {"models": file and file.parent}
        self._batch_size, self._progress = batch_size, progress
        self._lock, self._process = threading.Lock(), os.getpid()
        self._child: Child | None = answering(self.folder, self._options)
        self._greeting = greeting = self._child.greeting
        self.classes, self.method = list(greeting["classes"]), greeting["method"]
        self.alpha, self.radius, self.tries = (greeting[k] for k in ("alpha", "radius", "tries"))
        self.guarantee, self.caveats = greeting["guarantee"], list(greeting["caveats"])
        self.columns = greeting.get("input_columns")
        self._models: list[Model] = []
        self._identities: list[Identity] = []
        self._takes_bytes = greeting["takes"] == "images"
        try:
            if greeting["takes"] == "logits":
                self._attach(given, options.get("allow_other_engine", False))
            elif not all(map(is_file, given.values())):
                raise InputError(f"{folder} was calibrated on ONNX files, not on modules")
            elif file and file.name != (calibrated := greeting["models"][0]["file"]):
                raise InputError(f"{folder} was calibrated on {calibrated}, not on {file.name}")
        except BaseException:
            self.close()
            raise

    def predict(self, x: Any) -> NDArray[np.bool_]:
        """The sets of a batch, as N × K booleans. Each call draws new, secret noise."""
        inputs = _inputs.read(x, in_order=True)
        sets = np.zeros((len(inputs.x), len(self.classes)), np.bool_)
        for row, kept in zip(sets, self._query(inputs, "sets"), strict=True):
            row[kept] = True
        return sets

    def explain(self, x: Any) -> list[dict[str, Any]]:
        """A query of its own, answered as `colep predict --json` does: with the rules' effects."""
        verdict = {"guarantee": self.guarantee, "caveats": self.caveats}
        predictions = self._query(_inputs.read(x, in_order=True), "predictions")
        return [prediction | verdict for prediction in predictions]

    @property
    def results(self) -> list[dict[str, Any]]:
        """The rows of the run's results.json."""
        return rows(self.folder)

    def save(self, folder: PathLike) -> None:
        """Writes what `load` needs, and no data. ONNX files are copied; other models are not."""
        chosen = {"method": self.method, "radius": self.radius, "alpha": self.alpha}
        with deploying(absolute(folder)) as staged:
            call("save", self.folder, staged, *flags(**chosen, models=self._options["models"]))
            if self._identities:
                (workspace := Workspace(staged / FOLDER)).folder.mkdir()
                write_json(workspace.source_file, {"settings": {}, "modules": self._identities})
            self._start_child(staged, self._options | {"models": None}).stop()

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

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a predictor cannot be pickled or copied, as a process answers for it: "
            "call predictor.save(folder), and then colep.load(folder) where it is wanted"
        )

    def _query(self, inputs: _inputs.Inputs, field: str) -> Iterator[Any]:
        self._require_own_process()
        divides_bytes = all(model.divides_bytes for model in self._models)
        if number_type(inputs.x) == np.uint8 and divides_bytes and not self._takes_bytes:
            raise InputError("uint8 stands for [0, 1], and the run's x did not: give floats")
        self._require_columns(inputs.columns)
        x = Floated(inputs.x, divides_bytes)
        draws, columns = self._greeting["draws"], sum(model.width or 0 for model in self._models)
        for model in self._models:
            if x.shape[1:] != (shape := model.probes.shape[1:]):
                raise InputError(f"x has shape {x.shape}, not a first axis and then {shape}")
        with meter("predicting", "inputs", len(x), self._progress) as advance:
            for part in parts(x, draws * columns):
                request = {"shape": part.shape, "explain": field == "predictions"}
                if self._models:  # the command checks x as it does an ONNX file's
                    logits = self._logits(part)
                    request |= {"shape": logits.shape, "inputs": (len(part), part[0].size)}
                yield from self._ask(request, *([logits] if self._models else []), part)[field]
                advance(len(part))
        for model in self._models:
            model.check_weights()

    def _require_own_process(self) -> None:
        if os.getpid() != self._process:
            raise Error("a predictor cannot be shared with a forked process: load one there")

    def _require_columns(self, columns: list[Any] | None) -> None:
        """An array names none, and is taken to have them in order."""
        for place, (found, wanted) in enumerate(zip_longest(columns or [], self.columns or [])):
            if columns and self.columns and str(found) != wanted:
                raise InputError(
                    f"column {place} of x is {found!r}, and was {wanted!r} when calibrating: "
                    "x must have predictor.columns, in their order"
                )

    def _logits(self, x: Floats) -> Floats:
        """Input × draw × column, with the models side by side."""
        sigma, draws = self._greeting["sigma"], self._greeting["draws"]
        batch_size = self._batch_size or self._models[0].usual_batch_size(x)
        seed = secrets.randbits(SEED_BITS)
        batches = noisy_logits(self._models, x, sigma, draws, seed, batch_size)
        return np.concatenate([np.hstack(batch) for batch in batches]).reshape(len(x), draws, -1)

    def _ask(self, request: dict[str, Any], *arrays: Floats) -> dict[str, Any]:
        with self._lock:
            if self._child is None:
                raise Error("the predictor is closed")
            if not self._child.alive():
                self._child = self._start_child(self.folder, self._options)
            return self._child.ask(request, *arrays)

    def _start_child(self, folder: Path, options: dict[str, Any]) -> Child:
        child = answering(folder, options)
        if child.greeting != self._greeting:
            raise Error(f"{self.folder} has been calibrated anew: load it again")
        return child

    def _attach(self, given: Given, allow_other_engine: bool) -> None:
        """Takes the caller's model for each recording that the method reads."""
        for read in self._greeting["models"]:
            concepts = () if read["outputs"] == self.classes else tuple(read["outputs"])
            if concepts not in given or is_file(given[concepts]):
                raise InputError(
                    f"{self.folder} was calibrated on a module's logits: "
                    f"pass that module as {argument_name(concepts)}"
                )
            model = as_model(given[concepts], argument_name(concepts), gives_classes=not concepts)
            identity = find_identity(self.folder, read["sha256"])
            model.table_columns = model.table_columns or self.columns
            if moved := model.recognise(identity):
                if not allow_other_engine:
                    raise InputError(f"{moved}; allow_other_engine=True answers, uncertified")
                self.guarantee, self.caveats = "none", [*self.caveats, f"uncertified: {moved}"]
            self._models.append(model)
            self._identities.append(identity)
            probe = identity["probe"]  # whose ends were the data's own, until takes_bytes was kept
            in_unit_range = np.min(probe["low"]) >= 0 and np.max(probe["high"]) <= 1
            self._takes_bytes = identity.get("takes_bytes", in_unit_range)


def load(
    folder: PathLike,
    *,
    model: AnyModel | None = None,
    concepts: Concepts | None = None,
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

    Models are passed as they were to `calibrate`, and must be the same functions. ONNX files
    are found without help, unless they have moved: `model` then shows where to.
    """
    check_batch_size(batch_size)
    options: dict[str, Any] = {"method": method, "radius": radius, "alpha": alpha}
    options |= {"device": device, "threads": threads, "allow_other_engine": allow_other_engine}
    given = by_concepts(model, concepts)
    return warned(Predictor(absolute(folder), given, options, batch_size, progress))


def answering(folder: Path, options: dict[str, Any]) -> Child:
    """docs/predict.md has the protocol."""
    return Child(["predict", "--pipe", str(folder), *flags(**options)])


def warned(predictor: Predictor) -> Predictor:
    if predictor.caveats or predictor.guarantee != "certified":
        message = "; ".join([f"guarantee: {predictor.guarantee}", *predictor.caveats])
        warnings.warn(message, GuaranteeWarning, stacklevel=3)
    return predictor


def check_batch_size(batch_size: int | None) -> None:
    if batch_size is not None and batch_size < 1:
        raise InputError(f"batch_size is {batch_size}, and must be at least 1")


def by_concepts(model: AnyModel | None, concepts: Concepts | None) -> Given:
    given: Given = {} if model is None else {(): model}
    for names, concept_model in (concepts or {}).items():
        if not names or not isinstance(names, str | tuple):
            raise InputError("concepts maps a name, or a tuple of a name per column, to a model")
        given[(names,) if isinstance(names, str) else names] = concept_model
    return given


def argument_name(concepts: tuple[str, ...]) -> str:
    return f"concepts[{', '.join(map(repr, concepts))}]" if concepts else "model"


def is_file(model: object) -> bool:
    return isinstance(model, str | os.PathLike)
