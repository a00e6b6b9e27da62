"""The networks that an experiment asks for, across its sweep."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from .checkpoints import changes
from .images import Images
from .networks import identify
from .options import Options, read_options
from .targets import (
    Head,
    Truth,
    derive_truth,
    labels_of_others,
    read_heads,
    truth_of_others,
    width,
    with_others,
)

RECIPE_KEY = "colep.recipe"


@dataclass(frozen=True)
class Job:
    """One file to write, and all that shapes it but the images."""

    file: Path
    options: Options
    classes: int
    others: int  # the uncertified classes that it learns from
    outputs: int = field(compare=False)  # of the file; the heads may have further columns
    heads: tuple[Head, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    directory: Path  # of the experiment file

    @property
    def checkpoint(self) -> Path:
        return self.file.with_name(self.file.name + ".checkpoint")

    def serves(self, other: "Job") -> bool:
        """Say whether the other job asks for this network, or for only some of its heads."""
        return set(other.heads) <= set(self.heads) and replace(other, heads=self.heads) == self

    def share_of(self, images: Images) -> Images:
        return images.chosen(self.classes, self.options.per_class, self.others)

    def recipe(self, images: Images) -> str:
        """Describe the job, so that a file or checkpoint made otherwise is noticed."""
        targets = json.dumps([asdict(head) for head in self.heads])
        options = asdict(self.options)
        del options["per_class"], options["learn_others"]  # they show in the images
        return json.dumps(
            options
            | {
                "architecture": identify(self.options.architecture, self.directory),
                "weights": Path(self.options.weights).name,
                "normalize": [self.mean, self.std],
                "targets": hashlib.sha256(targets.encode()).hexdigest()[:16],
                "images": self.share_of(images).digest()[:16],
            }
        )

    def stored_recipe(self) -> str | None:
        """Return the recipe in the file, or None if train.py did not write it."""
        try:
            model = onnx.load(self.file, load_external_data=False)
        except DecodeError as error:
            raise ValueError(f"{self.file} is not an ONNX file: move it away") from error
        return {entry.key: entry.value for entry in model.metadata_props}.get(RECIPE_KEY)

    def state(self, images: Images) -> str:
        if not self.file.exists():
            return "begun" if self.checkpoint.exists() else "missing"
        stored = self.stored_recipe()
        if stored is None:
            return "external"
        return "stale" if changes(stored, self.recipe(images)) else "trained"


def read_jobs(folder: Path) -> list[Job]:
    """Return a job for each model file. Members of a sweep may share files."""
    exported = json.loads((folder / "experiment.json").read_text(encoding="utf-8"))
    if exported["format"] != 1:
        raise ValueError(f"{folder} was exported by a newer colep than this trainer")
    members = exported["members"]
    leaves = {leaf for member in members for leaf in member.get("leaves", [])}
    concepts = sorted(leaves.difference(members[0]["experiment"]["classes"]))
    jobs: dict[Path, Job] = {}
    for member in members:
        experiment = member["experiment"]
        classes = experiment["classes"]
        given = truth_of_others(experiment.get("training", {}), len(classes), concepts)
        truth = derive_truth(classes, member.get("rules") or [], given)
        for model in experiment.get("models", []):
            if "file" not in model:
                continue
            try:
                job = read_job(experiment, model, truth, Path(exported["directory"]))
            except ValueError as error:
                raise ValueError(f"{Path(model['file']).name}: {error}") from error
            if not jobs.setdefault(job.file, job).serves(job):
                raise ValueError(
                    f"{job.file} would be trained in two ways: "
                    "give each model its own file, and each setting of a sweep its own models_dir"
                )
    if not jobs:
        raise ValueError("the experiment has no model with a file")
    return list(jobs.values())


def read_job(
    experiment: Mapping[str, Any], model: Mapping[str, Any], truth: Truth, directory: Path
) -> Job:
    sigma = experiment["smoothing"].get("sigma", 0)
    normalize = model.get("normalize", {"mean": [0], "std": [1]})
    classes, training = experiment["classes"], experiment.get("training", {})
    options = read_options(training, model.get("train", {}), sigma)
    others = len(labels_of_others(training)) if options.learn_others else 0
    heads = read_heads(model["heads"], classes, truth)
    return Job(
        file=Path(model["file"]),
        options=options,
        classes=len(classes),
        others=others,
        outputs=width(heads),
        heads=with_others(heads, len(classes), others),
        mean=tuple(map(float, normalize["mean"])),
        std=tuple(map(float, normalize["std"])),
        directory=directory,
    )
