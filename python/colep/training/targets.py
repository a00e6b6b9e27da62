"""What each column of a network should say about an image of each class."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .options import suggest

IGNORED = "_"

Truth = dict[str, frozenset[int]]  # for each leaf, the classes of which it holds


@dataclass(frozen=True)
class Head:
    """Columns that share an activation, with the classes of which each should be on."""

    softmax: bool
    columns: tuple[int, ...]
    on_for: tuple[tuple[int, ...], ...]


def truth_of_others(training: Mapping[str, Any], classes: int, concepts: Sequence[str]) -> Truth:
    """Read which uncertified classes have each concept. Their numbers follow the classes'."""
    others, have = labels_of_others(training), training.get("others_have", {})
    if not isinstance(have, Mapping):
        raise ValueError("training.others_have maps each concept to the labels that have it")
    truth = {}
    for concept, given in have.items():
        if concept not in concepts:
            hint = suggest(concept, list(concepts))
            raise ValueError(f"training.others_have: {concept!r} is no concept{hint}")
        labels = [str(label) for label in (given if isinstance(given, list) else [given])]
        if unknown := [label for label in labels if label not in others]:
            raise ValueError(f"training.others_have: {unknown[0]} is not in training.others.keep")
        truth[concept] = frozenset(classes + others.index(label) for label in labels)
    return truth


def labels_of_others(training: Mapping[str, Any]) -> list[str]:
    return list(training.get("others", {}).get("keep", []))


def derive_truth(
    classes: Sequence[str], rules: Sequence[Mapping[str, Any]], given: Truth | None = None
) -> Truth:
    """Follow the rules from each class to its concepts. What does not follow is false."""
    truth = {name: frozenset([index]) for index, name in enumerate(classes)} | (given or {})
    class_names = set(classes)
    implications = [
        ([premise["leaf"] for premise in rule["premises"]], rule["conclusions"][0]["leaf"])
        for rule in rules
        if rule["weight"] > 0
        and len(rule["conclusions"]) == 1
        and rule["conclusions"][0]["leaf"] not in class_names
        and not any(side["negated"] for side in [*rule["premises"], *rule["conclusions"]])
    ]
    nothing: frozenset[int] = frozenset()
    growing = True
    while growing:
        growing = False
        for premises, concept in implications:
            implied = frozenset.intersection(*(truth.get(leaf, nothing) for leaf in premises))
            if not implied <= truth.get(concept, nothing):
                truth[concept] = truth.get(concept, nothing) | implied
                growing = True
    return truth


def read_heads(
    entries: Sequence[Mapping[str, Any]], classes: Sequence[str], truth: Truth
) -> tuple[Head, ...]:
    """Give a model's heads their targets."""
    heads = tuple(read_head(entry, classes, truth) for entry in entries)
    columns = [column for head in heads for column in head.columns]
    if len(set(columns)) != len(columns):
        raise ValueError("two heads share a column: give each head its own columns")
    return heads


def with_others(heads: Sequence[Head], classes: int, others: int) -> tuple[Head, ...]:
    """Keep the targets of so many uncertified classes, which is all or none.

    One that a softmax has no column for gets a column of its own, after those of the file.
    """
    spare, labels = itertools.count(width(heads)), set(range(classes + others))
    result = []
    for head in heads:
        on_for = [tuple(sorted(labels.intersection(column))) for column in head.on_for]
        unplaced = sorted(labels.difference(*on_for)) if head.softmax else []
        if head.softmax and sum(map(len, on_for)) + len(unplaced) > len(labels):
            raise ValueError("training.others_have gives a class two outputs of one softmax head")
        columns = (*head.columns, *itertools.islice(spare, len(unplaced)))
        result.append(Head(head.softmax, columns, (*on_for, *((label,) for label in unplaced))))
    return tuple(result)


def read_head(entry: Mapping[str, Any], classes: Sequence[str], truth: Truth) -> Head:
    if entry.get("output", "logits") != "logits":
        raise ValueError("a trained network has one output: divide it among heads with columns")
    if entry["activation"] == "none":
        raise ValueError("a trained network gives logits: its activation cannot be none")
    names = entry["outputs"]
    for name in names:
        if name != IGNORED and name not in truth:
            raise ValueError(f"{name!r} has no labels: add rules such as 'CLASS => {name}'")
    on_for = [set(truth.get(name, ())) for name in names]
    softmax = entry["activation"] == "softmax"
    if softmax:
        for index, name in enumerate(classes):
            count = sum(index in column for column in on_for)
            if count == 0 and IGNORED in names:
                on_for[names.index(IGNORED)].add(index)
            elif count != 1:
                raise ValueError(
                    f"{count} of a softmax head's outputs hold of class {name!r}, not one: "
                    f"use sigmoid, or add the output {IGNORED} for 'none of these'"
                )
    columns = entry.get("columns") or range(len(names))
    return Head(softmax, tuple(columns), tuple(tuple(sorted(column)) for column in on_for))


def width(heads: Sequence[Head]) -> int:
    """Return the number of logits that the heads need."""
    return 1 + max(max(head.columns) for head in heads)


class Objective:
    """The loss, as a function of margins: linear forms of the logits that should be large.

    A softmax column's margin is the true column's logit less its own. A sigmoid column's is
    its logit, negated if it should be off. Lower bounds on margins thus bound the loss.
    """

    def __init__(self, heads: Sequence[Head], classes: int, device: torch.device) -> None:
        self.heads = [(h.softmax, torch.tensor(h.columns, device=device)) for h in heads]
        sign = torch.full((classes, width(heads)), -1.0)
        rival = torch.zeros(classes, width(heads), dtype=torch.long)
        contested = torch.zeros(width(heads))
        for head in heads:
            for column, on_for in zip(head.columns, head.on_for, strict=True):
                for label in on_for:
                    if head.softmax:
                        rival[label, list(head.columns)] = column
                    else:
                        sign[label, column] = 1
                contested[column] = head.softmax
        self.sign, self.rival = sign.to(device), rival.to(device)
        self.contested = contested.to(device)

    def margins(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.sign[labels] * logits + self.contested * logits.gather(1, self.rival[labels])

    def forms(self, labels: Tensor) -> Tensor:
        """Return the margins as matrices, N×margins×logits."""
        identity = torch.eye(len(self.contested), device=labels.device)
        own = self.sign[labels].unsqueeze(2) * identity
        return own + self.contested.unsqueeze(1) * identity[self.rival[labels]]

    def loss(self, margins: Tensor) -> Tensor:
        """Return the cross-entropies of the heads, summed, as a mean over images."""
        losses = [
            (-margins[:, columns]).logsumexp(1)
            if softmax
            else functional.softplus(-margins[:, columns]).sum(1)
            for softmax, columns in self.heads
        ]
        return torch.stack(losses).sum(0).mean()

    def right(self, margins: Tensor) -> Tensor:
        """Return for each image whether every head is right."""
        return torch.stack([margins[:, columns].amin(1) for _, columns in self.heads]).amin(0) >= 0
