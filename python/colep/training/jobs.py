"""The networks that an experiment asks for, across its sweep."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from .checkpoints import changes
from .images import Images
from .networks import identify
from .options import Options, read_options
from .targets import Head, Truth, derive_truth, read_heads

RECIPE_KEY = "colep.recipe"


@dataclass(frozen=True)
class Job:
    """One file to write, and all that shapes it but the images."""

    file: Path
    options: Options
    classes: int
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

    def recipe(self, images: Images) -> str:
        """Describe the job, so that a file or checkpoint made otherwise is noticed."""
        targets = json.dumps([asdict(head) for head in self.heads])
        return json.dumps(
            asdict(self.options)
            | {
                "architecture": identify(self.options.architecture, self.directory),
                "weights": Path(self.options.weights).name,
                "normalize": [self.mean, self.std],
                "targets": hashlib.sha256(targets.encode()).hexdigest()[:16],
                "images": images.digest()[:16],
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
    jobs: dict[Path, Job] = {}
    for member in members:
        experiment = member["experiment"]
        if image_source(experiment) != image_source(members[0]["experiment"]):
            raise ValueError("the sweep changes the images: train each with --set sweep=null")
        truth = derive_truth(experiment["classes"], member.get("rules") or [])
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


def image_source(experiment: Mapping[str, Any]) -> Any:
    return experiment["classes"], experiment.get("training", {}).get("data", experiment.get("data"))


def read_job(
    experiment: Mapping[str, Any], model: Mapping[str, Any], truth: Truth, directory: Path
) -> Job:
    sigma = experiment["smoothing"].get("sigma", 0)
    normalize = model.get("normalize", {"mean": [0], "std": [1]})
    return Job(
        file=Path(model["file"]),
        options=read_options(experiment.get("training", {}), model.get("train", {}), sigma),
        classes=len(experiment["classes"]),
        heads=read_heads(model["heads"], experiment["classes"], truth),
        mean=tuple(map(float, normalize["mean"])),
        std=tuple(map(float, normalize["std"])),
        directory=directory,
    )
