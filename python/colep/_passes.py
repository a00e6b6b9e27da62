"""Running models on noisy copies of some inputs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ._arrays import Array, Floats
from ._models import Model

# So many probes follow every so many passes, and the last.
PROBES_AT_ONCE, PASSES_BETWEEN_PROBES = 2, 256


class Passes(NamedTuple):
    """The models to record, on which inputs, and how. ONNX files are not among them."""

    models: Sequence[Model]
    x: Array
    batch_size: int
    progress: bool


def noisy_logits(
    models: Sequence[Model],
    x: Array,
    sigma: float,
    draws: int,
    seed: int,
    batch_size: int,
    start: int = 0,
) -> Iterator[list[Floats]]:
    """Yields each model's logits for the passes from `start` on, once probes have vouched for them.

    Pass number p is draw p % draws of input p // draws. Every pass has noise of its own, which
    all the models share.
    """
    total, probes = len(x) * draws, models[0].probes
    group = batch_size * -(-PASSES_BETWEEN_PROBES // batch_size)
    waiting: list[list[Floats]] = [[] for _ in models]
    for first in range(start, total, batch_size):
        end = min(total, first + batch_size)
        vouches = end == total or end % group == 0
        which = (seed % len(probes) + end // group + np.arange(PROBES_AT_ONCE * vouches)) % len(
            probes
        )
        of_input = np.arange(first, end) // draws
        inputs, noise = (
            x[of_input[0] : of_input[-1] + 1],
            np.random.SeedSequence(seed, spawn_key=(first,)),
        )
        batch = models[0].noisy(inputs, of_input - of_input[0], sigma, noise, probes[which])
        for model, logits in zip(models, waiting, strict=True):
            outputs = model.outputs(batch)
            if vouches:
                model.check_probes(which, outputs[end - first :])
            logits.append(model.require_numbers(outputs[: end - first]))
        if vouches:
            yield [np.concatenate(logits) for logits in waiting]
            waiting = [[] for _ in models]
