"""The caller's classes and labels, matched with the columns of a model's output."""

from collections import Counter
from collections.abc import Iterator, MappingView, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._command import InputError


@dataclass
class Classes:
    """For each of the model's columns, a name, and the label that stands for it in y."""

    names: list[str]
    labels: list[Any]

    @classmethod
    def of(cls, given: Any, fitted: list[Any] | None = None) -> "Classes":
        """`given` is the argument `classes`, and `fitted` a classifier's own labels."""
        own = [str(label) for label in fitted or []]
        if fitted and (given is None or is_number(given) and given == len(fitted)):
            return cls(own, fitted)
        given = range(given) if is_number(given) else given
        given = list(given) if isinstance(given, Iterator) else given
        pairs = as_pairs(given)
        numbered = by_number(pairs) if pairs else dict(enumerate(map(str, given)))
        numbers = sorted(numbered)
        names = [numbered[number] for number in numbers]
        if not fitted:
            return cls(names, numbers)
        if all(map(is_whole, fitted)):
            if pairs and numbers != fitted:
                raise InputError(f"classes has the numbers {numbers}, and model has {fitted}")
        elif sorted(names) == sorted(own):  # whose order is that of the outputs
            return cls(own, [numbers[names.index(name)] for name in own])
        return cls(names, fitted)

    def columns_of(self, y: NDArray[Any]) -> NDArray[np.int64]:
        """Takes all of y for labels, or else all of it for names."""
        given = (y.astype(str) if y.dtype.kind == "S" else y).tolist()
        by_label = {label: column for column, label in enumerate(self.labels)}
        if all(label in by_label for label in given):
            return np.array([by_label[label] for label in given], np.int64)
        by_name, uses = {name: i for i, name in enumerate(self.names)}, Counter(self.names)
        strays = [label for label in given if uses[str(label)] != 1]
        if not strays:
            return np.array([by_name[str(label)] for label in given], np.int64)
        stray = next((label for label in strays if label not in by_label), strays[0])
        if uses[str(stray)]:
            raise InputError(f"y holds {stray!r}, which names several classes: give class numbers")
        if isinstance(stray, str):
            raise InputError(
                f"y holds {stray!r}, which is not among the classes: "
                "classes= takes their names, in the order of the model's outputs"
            )
        raise InputError(
            f"y holds the label {stray!r}, but the class numbers "
            f"run from {self.labels[0]!r} to {self.labels[-1]!r}"
        )


def is_number(value: object) -> bool:
    return isinstance(value, int | np.integer)


def by_number(pairs: list[Any]) -> dict[int, str]:
    """Reads pairs of a name and a number, whichever comes first."""
    sides = [list(side) for side in zip(*pairs, strict=True)]
    # Integers go before digits, which may be the names of folders.
    for reads_as_number in (is_whole, lambda text: str(text).strip().isdecimal()):
        readings = [
            {int(number): as_name(name) for number, name in zip(numbers, names, strict=True)}
            for numbers, names in (sides, sides[::-1])
            if all(map(reads_as_number, numbers))
        ]
        readings = [reading for reading in readings if len(reading) == len(pairs)]
        counting = [reading for reading in readings if sorted(reading) == list(range(len(pairs)))]
        readings = counting or readings
        if len(readings) == 2 and readings[0] != readings[1]:
            raise InputError("classes pairs numbers with numbers: give the names as text")
        if readings:
            return readings[0]
    raise InputError("classes must pair each name with a number of its own")


def least_count(y: Any) -> int:
    """How many classes the labels call for, which tells the logits among several outputs."""
    return int(max(filter(is_whole, np.ravel(y).tolist()), default=-1)) + 1


def is_whole(value: object) -> bool:
    return is_number(value) or isinstance(value, float) and value.is_integer()


def as_name(name: Any) -> str:
    return " ".join(map(str, name)) if isinstance(name, list | tuple) else str(name)


def as_pairs(classes: Any) -> list[Any] | None:
    """None, if `classes` has only names."""
    if isinstance(classes, MappingView) and hasattr(classes, "mapping"):
        with suppress(InputError):  # a dict's keys need not be in the order of their numbers
            return list(by_number(list(classes.mapping.items())).items())
        return None
    if isinstance(classes, str | Set) or not hasattr(classes, "__iter__"):
        raise InputError(
            f"classes is a {type(classes).__name__}, but needs names in the order of the "
            "model's outputs, names with their numbers, or a count"
        )
    pairs: list[Any]
    if hasattr(classes, "__members__"):  # an enumeration
        pairs = [(member.name, member.value) for member in classes]
    elif hasattr(classes, "columns"):  # a table, whose index has the numbers unless a column does
        rows = np.asarray(classes).tolist()
        pairs = rows if len(classes.columns) > 1 else [*zip(classes.index, rows, strict=True)]
    elif hasattr(classes, "items"):
        pairs = list(classes.items())
    else:
        pairs = [row.tolist() if isinstance(row, np.ndarray) else row for row in classes]
    if not any(isinstance(pair, list | tuple) for pair in pairs):
        return None
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise InputError("classes must give a name, or a name and a number, for each class")
    return pairs
