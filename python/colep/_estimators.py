"""A fitted scikit-learn classifier as a model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ._arrays import Array, Floats
from ._command import InputError
from ._inputs import Inputs
from ._models import LEAST_PROBABILITY, Model, hash_arrays, members


class Estimator(Model):
    """Its logits come from its probabilities, its margins or its votes, whichever it has first."""

    divides_bytes = False  # it was fitted on x as it is
    labels: list[Any]

    def __init__(self, given: Any, name: str, gives_classes: bool) -> None:
        if np.ndim(getattr(given, "classes_", 0)) != 1:
            raise InputError(f"{name} must be a fitted classifier, with one label for each input")
        super().__init__(given, name)
        self.labels, self.gives_classes = np.asarray(given.classes_).tolist(), gives_classes
        self.fitted_columns = list(getattr(given, "feature_names_in_", [])) or None
        if hasattr(given, "decision_function_shape"):  # a margin for each class, not for each pair
            self.function.decision_function_shape = "ovr"

    def meet(self, inputs: Inputs, sample: Floats, classes: int | None) -> int:
        if self.fitted_columns and inputs.columns not in (None, self.fitted_columns):
            raise InputError(
                f"x must have the columns that {self.name} was fitted on, "
                f"in their order: {self.fitted_columns}"
            )
        inputs.columns = inputs.columns or self.fitted_columns
        return super().meet(inputs, sample, classes)

    def forms(self, usual: str) -> list[str]:
        self.table_columns = self.fitted_columns
        return ["table" if self.fitted_columns else "array"]

    def hashes(self) -> dict[str, str]:
        return {"weights": hash_arrays(arrays_in(self.function, {}))}

    def call(self, batch: Array) -> Array:
        classifier, x = self.function, self.as_argument(batch).astype(np.float64)
        if hasattr(classifier, "predict_proba"):
            chances = classifier.predict_proba(x)
        elif hasattr(classifier, "decision_function"):
            return classifier.decision_function(x)
        else:
            chances = classifier.predict(x)[:, None] == classifier.classes_
        logits = np.log(np.maximum(chances, LEAST_PROBABILITY))
        if self.gives_classes:
            return logits
        odds = logits - np.log(np.maximum(1.0 - chances, LEAST_PROBABILITY))
        return odds[:, 1:] if self.width == 1 else odds  # a lone concept is the second class


def arrays_in(value: Any, seen: dict[int, Any]) -> Iterator[Array]:
    """The arrays of numbers that pickling would store. A pickle's own bytes vary."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield value
    elif id(value) not in seen:
        seen[id(value)] = value
        if isinstance(value, np.ndarray):
            fields = value.dtype.names
            inner = [value[field] for field in fields] if fields else list(value.flat)
        elif type(value).__module__.startswith("sklearn"):
            inner = [value.__getstate__()]
        else:
            inner = members(value)
        for member in inner:
            yield from arrays_in(member, seen)
