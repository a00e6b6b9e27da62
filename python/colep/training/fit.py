"""Training the networks of an experiment, each into its file."""

import logging
import time
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn

from .._provenance import metadata
from .bounds import margin_bounds
from .checkpoints import changes, load_weights
from .export import export
from .images import Batches, Images
from .jobs import RECIPE_KEY, Job
from .loop import Diverged, Schedule, Trainer, seed
from .muon import Muon
from .networks import build, is_own
from .noise import suits_bfloat16, with_noise
from .targets import Objective, width

log = logging.getLogger("colep")

RADIUS_RAMP = 0.5  # the share of training over which the bound's radius rises


def train_all(jobs: Sequence[Job], images: Images, device: torch.device, force: bool) -> None:
    """Train what is missing. With `force`, also replace what was trained here before."""
    states = [(job, job.state(images)) for job in jobs]
    for job, found in states:
        if found == "stale" and not force:
            changed = changes(job.stored_recipe() or "{}", job.recipe(images))
            raise ValueError(f"{job.file} was trained with {changed}: add --force to replace it")
    # All go first, so that an interrupted --force carries on without it.
    for job, found in states:
        if force and found != "external":
            job.file.unlink(missing_ok=True)
            job.checkpoint.unlink(missing_ok=True)
    for job, found in states:
        if job.file.exists():
            log.info("keeping %s (%s)", job.file, found)
        else:
            train(job, images, device)


def train(job: Job, images: Images, device: torch.device) -> None:
    """Train one network, from its checkpoint if it has one, and write its file.

    The last epoch's weights are the result: no held-out image takes part in any choice.
    """
    options, recipe = job.options, job.recipe(images)
    images = job.share_of(images)
    log.info("training %s on %d images, on %s", job.file, len(set(images.rows)), device)
    job.file.parent.mkdir(parents=True, exist_ok=True)
    # Networks of one experiment should not err alike, so each file gets its own stream.
    stream = f"{options.seed} {job.file.name}"
    seed(f"{stream} weights", device)
    network = build(options.architecture, images.shape, width(job.heads), job.directory)
    network = network.to(device).train()
    trainer = Trainer(
        network,
        new_optimizer(network, job),
        Margins(network, job, images, device).lesson,
        Schedule(len(images), options.epochs, options.batch_size, options.learning_rate, stream),
        job.checkpoint,
        recipe,
    )
    if trainer.resume():
        epoch = trainer.done // trainer.schedule.batches + 1
        log.info("%s: resuming in epoch %d", job.file.name, epoch)
    elif options.weights:
        load_weights(network, options.weights, job.directory, is_own(options.architecture))
    try:
        trainer.run(EpochLog(job.file.name, trainer).add)
    except Diverged as error:
        raise ValueError(f"{job.file.name}: {error}") from error

    if job.outputs < width(job.heads):
        network = nn.Sequential(network, FirstColumns(job.outputs))
    record = metadata(options.sigma, np.unique(images.fingerprints)) | {RECIPE_KEY: recipe}
    difference = export(network, images.shape.examples(), job.file, record)
    job.checkpoint.unlink(missing_ok=True)
    log.info("wrote %s; its logits are within %.1e of PyTorch's", job.file, difference)


class FirstColumns(nn.Module):
    """Drops the logits of classes that were only learned from."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, logits: Tensor) -> Tensor:
        return logits[:, : self.count]


class Margins:
    """How well a job's network does on a batch: under noise, or at its bounds' worst."""

    def __init__(self, network: nn.Module, job: Job, images: Images, device: torch.device) -> None:
        self.network, self.options = network, job.options
        shape = images.shape
        if len(job.mean) not in (1, shape.channels):
            raise ValueError(f"normalize has {len(job.mean)} values for {shape.channels} channels")
        self.mean = torch.tensor(job.mean, device=device).view(-1, 1, 1)
        self.std = torch.tensor(job.std, device=device).view(-1, 1, 1)
        self.stretch = (1 / self.std).expand(shape.channels, shape.height, shape.width)
        self.batches = Batches(images, job.options.shift, job.options.flip, device)
        self.objective = Objective(job.heads, job.classes + job.others, device)
        # A user's own code may not take bfloat16, and bytes are the only inputs known to be small.
        ordinary = not is_own(job.options.architecture) and images.pixels.dtype == np.uint8
        self.in_bfloat16 = ordinary and suits_bfloat16(device, job.options.sigma, largest_input=1)

    def lesson(self, rows: Tensor, progress: float) -> tuple[Tensor, Tensor]:
        margins = self.of(*self.batches.take(rows), progress)
        return self.objective.loss(margins), self.objective.right(margins).float().mean()

    def of(self, pixels: Tensor, labels: Tensor, progress: float) -> Tensor:
        """Noise goes on before normalisation and is not clipped, as in certification."""
        if self.options.sigma:
            pixels = with_noise(pixels, self.options.sigma)
        pixels = (pixels - self.mean) / self.std
        if not self.options.bound_radius:
            if is_own(self.options.architecture):  # it may call view, which needs this order
                pixels = pixels.contiguous()
            with torch.autocast(pixels.device.type, torch.bfloat16, enabled=self.in_bfloat16):
                logits = self.network(pixels)
            return self.objective.margins(logits.float(), labels)
        radius = self.options.bound_radius * min(progress / RADIUS_RAMP, 1) * self.stretch
        crown = self.options.bounds == "crown-ibp"
        return margin_bounds(self.network, pixels, radius, self.objective.forms(labels), crown)


class EpochLog:
    """Logs a line after each epoch."""

    def __init__(self, name: str, trainer: Trainer) -> None:
        self.name, self.trainer = name, trainer
        self.started, self.first = time.monotonic(), trainer.done
        self.figures: list[tuple[float, float]] = []

    def add(self, loss: float, accuracy: float) -> None:
        self.figures.append((loss, accuracy))
        done, schedule = self.trainer.done, self.trainer.schedule
        if done % schedule.batches:
            return
        loss, accuracy = map(fmean, zip(*self.figures, strict=True))
        self.figures.clear()
        left = (time.monotonic() - self.started) / (done - self.first) * (schedule.steps - done)
        log.info(
            f"{self.name}: epoch {done // schedule.batches}/{schedule.epochs}, loss {loss:.4f}, "
            f"training accuracy {accuracy:.3f}, {left:.0f} s left"
        )


def new_optimizer(network: nn.Module, job: Job) -> torch.optim.Optimizer:
    weights, decay = network.parameters(), job.options.weight_decay
    if job.options.optimizer == "sgd":
        return torch.optim.SGD(weights, momentum=0.9, nesterov=True, weight_decay=decay)
    if job.options.optimizer == "muon":
        return Muon(weights, weight_decay=decay)
    return torch.optim.AdamW(weights, weight_decay=decay, fused=True)
