"""Finding the learning rate that suits a model, by short trials on its training inputs."""

import functools
import math
from collections.abc import Callable

import torch

from .._progress import meter
from .learner import Examples
from .loop import Diverged, Schedule, Trainer, seed

# Shares of each weight's size. Large pretrained networks need the low end, and small ones the high.
RATES = 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1
USUAL_RATE = 0.03
CLEARLY = 1.03  # as a ratio of losses; a short trial tells no finer difference
TRIAL_SHARE, FEWEST_TRIAL_STEPS = 1 / 40, 20
HELD_OUT_SHARE, HELD_OUT_BATCHES = 1 / 5, 8


def choose_rate(examples: Examples, schedule: Schedule, progress: bool) -> float:
    """Leaves the network as it was."""
    network = examples.learner.network
    start = {name: value.clone() for name, value in network.state_dict().items()}

    @functools.cache
    def loss(rate: float) -> float:
        try:
            return trial(examples, schedule, rate, progress)
        except Diverged:
            return math.inf
        finally:
            network.load_state_dict(start)

    return best_rate(loss)


def best_rate(loss: Callable[[float], float]) -> float:
    """Return the usual rate, unless another one's loss is clearly lower."""
    tried = [USUAL_RATE]
    # Go on past equal losses, which rates that all wreck the model give too.
    for rate in reversed([rate for rate in RATES if rate < USUAL_RATE]):
        if loss(rate) > CLEARLY * loss(tried[-1]):
            break
        tried.append(rate)
    least = min(map(loss, tried))
    best = next(rate for rate in tried if loss(rate) <= CLEARLY * least)
    if best == USUAL_RATE and CLEARLY * loss(RATES[-1]) < loss(best):
        return RATES[-1]
    return best


def trial(examples: Examples, schedule: Schedule, rate: float, progress: bool) -> float:
    """Train briefly, and return the loss under noise on inputs that were set aside."""
    learner, batch_size = examples.learner, min(schedule.batch_size, len(examples))
    seed(f"{schedule.stream} held out", learner.device)
    order = torch.randperm(len(examples))
    aside = min(math.ceil(HELD_OUT_SHARE * len(order)), HELD_OUT_BATCHES * batch_size)
    held_out, rest = order[:aside], order[aside:]

    steps = min(schedule.steps, max(FEWEST_TRIAL_STEPS, round(TRIAL_SHARE * schedule.steps)))
    trainer = Trainer(
        learner.network,
        learner.new_optimizer(rate, relative=True),
        lambda rows, _: examples.lesson(rest[rows % len(rest)]),
        schedule._replace(inputs=steps * batch_size, epochs=1, batch_size=batch_size),
    )
    with meter(f"trying the rate {rate}", "inputs", steps * batch_size, progress) as advance:
        trainer.run(lambda *_: advance(batch_size))

    batches = held_out[torch.arange(HELD_OUT_BATCHES * batch_size) % aside].split(batch_size)
    with torch.no_grad():
        loss = sum(examples.lesson(rows)[0].item() for rows in batches) / len(batches)
    return loss if math.isfinite(loss) else math.inf
