"""The training loop."""

import math
import signal
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .checkpoints import changes, read_checkpoint

CHECKPOINT_SECONDS = 20
WARM_UP = 0.05  # the share of training over which the learning rate rises

# From a batch's rows and the share of training that is done, to its loss and its accuracy.
Lesson = Callable[[Tensor, float], tuple[Tensor, Tensor]]


class Diverged(ValueError):
    """The loss is NaN or infinite."""


class Schedule(NamedTuple):
    """How a training set is gone through."""

    inputs: int
    epochs: int
    batch_size: int
    learning_rate: float  # the peak; a parameter group's "scale" multiplies it
    stream: str  # names the random numbers

    @property
    def batches(self) -> int:
        """In an epoch. None has a lone input, which batch norms refuse, unless that is asked."""
        most = self.inputs if self.batch_size == 1 else max(1, self.inputs // 2)
        return min(math.ceil(self.inputs / self.batch_size), most)

    @property
    def steps(self) -> int:
        return self.epochs * self.batches


class Trainer:
    """A network and its optimizer. A step's randomness depends on the stream and its number."""

    def __init__(
        self,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        lesson: Lesson,
        schedule: Schedule,
        checkpoint: Path | None = None,
        recipe: str = "",
    ) -> None:
        self.network, self.optimizer, self.lesson = network, optimizer, lesson
        self.schedule, self.checkpoint, self.recipe = schedule, checkpoint, recipe
        self.device = next(network.parameters()).device
        self.done = 0  # steps

    def run(self, report: Callable[[float, float], None]) -> None:
        """Take the steps that are left, and report each one's loss and accuracy."""
        saved = time.monotonic()
        try:
            for rows in self.batches_left():
                with interrupt_deferred():
                    figures = self.step(rows)
                report(*figures)
                if time.monotonic() - saved >= CHECKPOINT_SECONDS:
                    self.save()
                    saved = time.monotonic()
        except KeyboardInterrupt:
            self.save()
            raise

    def batches_left(self) -> Iterator[Tensor]:
        schedule = self.schedule
        while self.done < schedule.steps:
            epoch, first = divmod(self.done, schedule.batches)
            seed(f"{schedule.stream} epoch {epoch}", self.device)
            yield from torch.randperm(schedule.inputs).tensor_split(schedule.batches)[first:]

    def step(self, rows: Tensor) -> tuple[float, float]:
        seed(f"{self.schedule.stream} step {self.done}", self.device)
        progress = (self.done + 0.5) / self.schedule.steps
        decay = min(progress / WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2
        for group in self.optimizer.param_groups:
            group["lr"] = self.schedule.learning_rate * decay * group.get("scale", 1)
        loss, accuracy = self.lesson(rows, progress)
        self.optimizer.zero_grad()
        loss.backward()
        if not loss.isfinite():
            raise Diverged("the loss is not finite: lower learning_rate")
        self.optimizer.step()
        self.done += 1
        return loss.item(), accuracy.item()

    def save(self) -> None:
        if not self.checkpoint:
            return
        state = {"network": self.network.state_dict(), "optimizer": self.optimizer.state_dict()}
        epochs = self.done / self.schedule.batches
        partial = self.checkpoint.with_name(self.checkpoint.name + ".partial")
        torch.save(state | {"recipe": self.recipe, "done": epochs}, partial)
        partial.replace(self.checkpoint)

    def resume(self) -> bool:
        """Carry on from the checkpoint, and say whether there was one."""
        if not (self.checkpoint and self.checkpoint.exists()):
            return False
        saved = read_checkpoint(self.checkpoint)
        if changed := changes(saved["recipe"], self.recipe):
            raise ValueError(
                f"{self.checkpoint} was begun with {changed}: add --force to start again"
            )
        self.network.load_state_dict(saved["network"])
        self.optimizer.load_state_dict(saved["optimizer"])
        self.done = round(saved["done"] * self.schedule.batches)
        return True


def seed(name: str, device: torch.device) -> None:
    """Seed PyTorch. Work on the CPU leaves the GPUs' generators alone."""
    generators = torch.default_generator if device.type == "cpu" else torch
    generators.manual_seed(zlib.crc32(name.encode()))


@contextmanager
def interrupt_deferred() -> Iterator[None]:
    """Hold back one Ctrl-C, so that a checkpoint has no half-made step. A second acts at once."""
    usual = signal.default_int_handler
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not usual
    ):
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, usual))
    try:
        yield
    finally:
        interrupted = signal.signal(signal.SIGINT, usual) is usual
    if interrupted:
        raise KeyboardInterrupt
