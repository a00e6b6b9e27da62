"""The training loop."""

import logging
import math
import time
import zlib
from pathlib import Path

import torch
from torch import Tensor, nn

from colep_train.bounds import margin_bounds
from colep_train.checkpoints import load_trunk, read_checkpoint
from colep_train.export import export
from colep_train.images import Batches, Images
from colep_train.jobs import RECIPE_KEY, Job, changes
from colep_train.muon import Muon
from colep_train.networks import build
from colep_train.targets import Objective, width

log = logging.getLogger("colep")

CHECKPOINT_SECONDS = 20
WARM_UP = 0.05  # the share of training over which the learning rate rises
RADIUS_RAMP = 0.5  # the share over which the bound's radius does


def checkpoint_path(job: Job) -> Path:
    return job.file.with_name(job.file.name + ".checkpoint")


def train(job: Job, images: Images, device: torch.device) -> None:
    """Train one network, from its checkpoint if it has one, and write its file.

    The last epoch's weights are the result: no held-out image takes part in any choice.
    """
    recipe, checkpoint, epochs = job.recipe(images), checkpoint_path(job), job.options.epochs
    job.file.parent.mkdir(parents=True, exist_ok=True)
    trainer = Trainer(job, images, device)
    done = 0
    if checkpoint.exists():
        done = trainer.resume(checkpoint, recipe)
        log.info("%s: resuming after epoch %d", job.file.name, done)
    elif job.options.weights:
        load_trunk(trainer.network, job.options.weights, job.directory)

    started = saved = time.monotonic()
    for epoch in range(done, epochs):
        loss, accuracy = trainer.run_epoch(epoch)
        if not math.isfinite(loss):
            raise ValueError(f"{job.file.name}: the loss is not finite: lower learning_rate")
        now = time.monotonic()
        left = (now - started) / (epoch + 1 - done) * (epochs - epoch - 1)
        log.info(
            f"{job.file.name}: epoch {epoch + 1}/{epochs}, loss {loss:.4f}, "
            f"training accuracy {accuracy:.3f}, {left:.0f} s left"
        )
        if now - saved >= CHECKPOINT_SECONDS:
            trainer.save(checkpoint, recipe, epoch + 1)
            saved = now

    metadata = {"colep.trained_on": images.trained_on(), RECIPE_KEY: recipe}
    if job.options.sigma:
        metadata["colep.sigma"] = repr(job.options.sigma)
    difference = export(trainer.network, images.shape, job.file, metadata)
    checkpoint.unlink(missing_ok=True)
    log.info("wrote %s; its logits are within %.1e of PyTorch's", job.file, difference)


class Trainer:
    """A network and its optimizer. An epoch's randomness depends on the seed and its number."""

    def __init__(self, job: Job, images: Images, device: torch.device) -> None:
        self.options, self.device = job.options, device
        options, shape = job.options, images.shape
        if len(job.mean) not in (1, shape.channels):
            raise ValueError(f"normalize has {len(job.mean)} values for {shape.channels} channels")
        self.mean = torch.tensor(job.mean, device=device).view(-1, 1, 1)
        self.std = torch.tensor(job.std, device=device).view(-1, 1, 1)
        self.stretch = (1 / self.std).expand(shape.channels, shape.height, shape.width)
        self.batches = Batches(images, options.shift, options.flip, device)
        self.objective = Objective(job.heads, job.classes, device)

        # Networks of one experiment should not err alike, so each file gets its own stream.
        self.stream = f"{options.seed} {job.file.name}"
        self.seed("weights")
        self.network = build(options.architecture, shape, width(job.heads)).to(device)
        self.optimizer = new_optimizer(self.network, job)

    def seed(self, purpose: object) -> None:
        torch.manual_seed(zlib.crc32(f"{self.stream} {purpose}".encode()))

    def run_epoch(self, epoch: int) -> tuple[float, float]:
        """Return the mean loss, and the share of images with every output right."""
        self.seed(epoch)
        self.network.train()
        count = len(self.batches.labels)
        steps = math.ceil(count / self.options.batch_size)
        totals = torch.zeros(2, device=self.device)
        order = torch.randperm(count, device=self.device)
        for step, indices in enumerate(order.tensor_split(steps)):
            progress = (epoch + (step + 0.5) / steps) / self.options.epochs
            decay = min(progress / WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2
            self.optimizer.param_groups[0]["lr"] = self.options.learning_rate * decay
            margins = self.margins(*self.batches.take(indices), progress)
            loss = self.objective.loss(margins)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            totals += torch.stack([loss.detach(), self.objective.right(margins).float().mean()])
        mean_loss, accuracy = (totals / steps).tolist()
        return mean_loss, accuracy

    def margins(self, pixels: Tensor, labels: Tensor, progress: float) -> Tensor:
        """Noise goes on before normalisation and is not clipped, as in certification."""
        if self.options.sigma:
            pixels = pixels + self.options.sigma * torch.randn_like(pixels)
        pixels = (pixels - self.mean) / self.std
        if not self.options.bound_radius:
            return self.objective.margins(self.network(pixels), labels)
        radius = self.options.bound_radius * min(progress / RADIUS_RAMP, 1) * self.stretch
        crown = self.options.bounds == "crown-ibp"
        return margin_bounds(self.network, pixels, radius, self.objective.forms(labels), crown)

    def save(self, path: Path, recipe: str, done: int) -> None:
        state = {"network": self.network.state_dict(), "optimizer": self.optimizer.state_dict()}
        partial = path.with_name(path.name + ".partial")
        torch.save(state | {"recipe": recipe, "done": done}, partial)
        partial.replace(path)

    def resume(self, path: Path, recipe: str) -> int:
        """Return the number of epochs that the checkpoint has finished."""
        checkpoint = read_checkpoint(path)
        if changed := changes(checkpoint["recipe"], recipe):
            raise ValueError(f"{path} was begun with {changed}: add --force to start again")
        self.network.load_state_dict(checkpoint["network"])
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        return checkpoint["done"]


def new_optimizer(network: nn.Module, job: Job) -> torch.optim.Optimizer:
    weights, decay = network.parameters(), job.options.weight_decay
    if job.options.optimizer == "sgd":
        return torch.optim.SGD(weights, momentum=0.9, nesterov=True, weight_decay=decay)
    if job.options.optimizer == "muon":
        return Muon(weights, weight_decay=decay)
    return torch.optim.AdamW(weights, weight_decay=decay, fused=True)
