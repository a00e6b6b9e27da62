"""Measure what the Python package adds to a ResNet-20's own forward passes, on the CPU.

The passes are timed from inside the module, during the very calls that are measured, so a change
in the machine's speed moves both alike. Needs the colep package installed.
"""

import argparse
import resource
import statistics
import time
from collections.abc import Callable

import torch

import colep
from colep.training.networks import Shape, build

QUERY_DRAWS = 32


def processor_seconds() -> float:
    """Of this process, and of its children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


class Timed(torch.nn.Module):
    seconds, passes = 0.0, 0  # of the class, since colep runs a copy

    def __init__(self, network: torch.nn.Module, clock: Callable[[], float]) -> None:
        super().__init__()
        self.network, self.clock = network, clock

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        started = self.clock()
        logits = self.network(x)
        Timed.seconds += self.clock() - started
        Timed.passes += len(x)
        return logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--draws", type=int, default=32, help="fewer draws raise colep's share")
    parser.add_argument("--queries", type=int, default=50)
    parser.add_argument("--cpu-time", action="store_true", help="in place of the wall clock")
    args = parser.parse_args()
    clock = processor_seconds if args.cpu_time else time.perf_counter
    model = Timed(build("resnet20", Shape(32, 32, 3), 10), clock).eval()
    x, y = torch.rand(args.images, 3, 32, 32), torch.randint(10, (args.images,))

    started = clock()
    predictor = colep.calibrate(model, x, y, sigma=0.25, draws=args.draws, progress=False)
    total = clock() - started
    bare = model.seconds / model.passes * args.images * args.draws
    print(f"calibrate: {total:.1f} s, against {bare:.1f} s of passes: {total / bare - 1:+.1%}")

    added, Timed.seconds, Timed.passes = [], 0, 0
    for image in x[: args.queries].split(1):
        started = clock() - model.seconds
        predictor.predict(image)
        added.append(clock() - model.seconds - started)
    started = clock()
    predictor.close()
    # The child's processor time shows only now. Its start is charged to the queries too.
    child = (clock() - started) / len(added) if args.cpu_time else 0
    spent = model.seconds / len(added)
    bare = model.seconds / model.passes * min(args.draws, QUERY_DRAWS)  # the rest are probes
    print(
        f"predict: {1000 * (statistics.median(added) + child + spent - bare):.1f} ms added to "
        f"{1000 * bare:.1f} ms of passes (median of {len(added)})"
    )


if __name__ == "__main__":
    main()
