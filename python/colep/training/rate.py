"""Finding the learning rate that suits a model, by short trials on its training inputs."""

import functools
import math

import torch

from .._progress import meter
from .learner import Examples
from .loop import Diverged, Schedule, Trainer, seed

# Shares of each weight's size. Large pretrained networks need the low end, and small ones the high.
RATES = 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1
USUAL_RATE = 0.03
LEAST_GAIN = 0.03  # of the loss; a short trial tells no finer difference
TRIAL_SHARE, FEWEST_TRIAL_STEPS = 1 / 40, 20
HELD_OUT_SHARE, HELD_OUT_BATCHES = 1 / 5, 8


def choose_rate(examples: Examples, schedule: Schedule, progress: bool) -> float:
    """Walk down from the usual rate, or else up, while the loss on unseen inputs falls."""
    network = examples.learner.network
    start = {name: value.clone() for name, value in network.state_dict().items()}

    @functools.cache
    def loss(place: int) -> float:
        if place not in range(len(RATES)):
            return math.inf
        try:
            return trial(examples, schedule, RATES[place], progress)
        except Diverged:
            return math.inf
        finally:
            network.load_state_dict(start)

    usual = place = RATES.index(USUAL_RATE)
    for direction in -1, 1:
        while loss(place + direction) < (1 - LEAST_GAIN) * loss(place):
            place += direction
        if place != usual:
            break
    return RATES[place]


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
    with meter(f"trying the rate {rate}", "steps", steps, progress) as advance:
        trainer.run(lambda *_: advance(1))

    batches = held_out[torch.arange(HELD_OUT_BATCHES * batch_size) % aside].split(batch_size)
    with torch.no_grad():
        loss = sum(examples.lesson(rows)[0].item() for rows in batches) / len(batches)
    return loss if math.isfinite(loss) else math.inf
