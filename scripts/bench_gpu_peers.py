#!/usr/bin/env python3
"""Time colep against PyTorch on one GPU, in noisy copies a second.

Every contender adds noise, runs a network with random weights, takes the softmax and sums it
and its squares. PyTorch's contenders are prepared side by side, each in its own process, and
then timed one at a time. Those with max-autotune come last and alone, since they choose their
kernels by timing them.
"""

import argparse
import json
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Lock
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode
from torchvision.models import efficientnet_b0

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
from colep.training.export import export
from colep.training.networks import Shape, build

SIGMA = 0.25
EAGER, FUSED, COMPILED = "eager fp32", "fused cuDNN fp16", "torch.compile fp16"
AUTOTUNED = "max-autotune fp16"
ENGINES = {
    "fp32": ["--precision", "fp32"],
    "general": ["--kernels", "general"],
    "resident": ["--kernels", "resident"],
}
# The mode max-autotune, less its CUDA graphs: every fp16 contender is captured in one.
AUTOTUNING = {"max_autotune": True, "coordinate_descent_tuning": True}

Step = Callable[[], object]


class Model(NamedTuple):
    """An architecture, and the batch sizes that PyTorch may choose from."""

    side: int
    classes: int
    batches: tuple[int, ...]


MODELS = {
    "small-cnn": Model(32, 12, (2048, 16384)),
    "gtsrb-cnn": Model(32, 12, (1024, 8192)),
    "resnet56": Model(32, 10, (512, 4096)),
    "resnet50": Model(224, 50, (128, 512)),
    "efficientnet-b0": Model(224, 1000, (128, 512)),
    "vit-s": Model(224, 1000, (128, 512)),
}


class EncoderBlock(nn.Module):
    """Attention and a two-layer perceptron, each on a normalised copy of the tokens."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        batch, count, width = tokens.shape
        qkv = self.qkv(tokens).reshape(batch, count, 3, self.heads, width // self.heads)
        queries, keys, values = qkv.permute(2, 0, 3, 1, 4).unbind(0)
        attended = nn.functional.scaled_dot_product_attention(queries, keys, values)
        tokens = tokens + self.mix(attended.transpose(1, 2).reshape(batch, count, width))
        return tokens + self.perceptron(tokens)


class SmallViT(nn.Module):
    """ViT-S/16: twelve blocks of 384 channels and six heads, read at a class token."""

    def __init__(self, side: int, classes: int, width: int = 384, patch: int = 16) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, patch, stride=patch)
        self.token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(1, (side // patch) ** 2 + 1, width))
        self.blocks = nn.Sequential(*(EncoderBlock(width, heads=6) for _ in range(12)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes))

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patches(images).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.token.expand(images.shape[0], -1, -1), patches], 1)
        return self.head(self.blocks(tokens + self.positions)[:, 0])


def network_of(name: str) -> nn.Module:
    """Return the same random network in every process."""
    side, classes, _ = MODELS[name]
    torch.manual_seed(0)
    network: nn.Module
    if name == "vit-s":
        network = SmallViT(side, classes)
    elif name == "efficientnet-b0":
        network = efficientnet_b0(num_classes=classes, stochastic_depth_prob=0)
    else:
        network = build(name, Shape(side, side, 3), classes)
    # Bottlenecks at full strength magnify rounding, as those of a trained network do not.
    for key, weight in network.named_parameters():
        if key.endswith(("bn3.weight", "block.3.1.weight")):
            nn.init.constant_(weight, 0.2)
    # Without real statistics in its batch norms, a deep ResNet overflows fp16.
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.rand(4, 3, side, side) + SIGMA * torch.randn(4, 3, side, side))
    return network.eval()


def graphed(step: Step) -> Step:
    """Return the step as a CUDA graph, which launches with no Python in between."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def prepare(name: str, peer: str, batch: int, card: Lock) -> Step:
    """Return a function that samples one batch. Tuning on the card happens under its lock."""
    side, classes, _ = MODELS[name]
    dtype = torch.float32 if peer == EAGER else torch.float16
    layout = torch.contiguous_format if peer == EAGER else torch.channels_last
    network = network_of(name).to("cuda", dtype, memory_format=layout)  # type: ignore[call-overload]
    images = torch.rand(1, 3, side, side, device="cuda").expand(batch, -1, -1, -1)
    example = images.to(dtype).contiguous(memory_format=layout)
    totals = torch.zeros(2, classes, device="cuda")
    if peer == FUSED:  # folds the batch norms, and joins convolution, residual and ReLU
        network = torch.jit.optimize_for_inference(torch.jit.trace(network, example[:2]))

    def sample() -> Tensor:
        noise = torch.randn_like(example, dtype=torch.float32)
        noisy = torch.add(images, noise, alpha=SIGMA).to(dtype).contiguous(memory_format=layout)
        p = network(noisy).float().softmax(1)
        return totals.add_(torch.stack([p.sum(0), p.square().sum(0)]))

    torch.backends.cudnn.benchmark = True
    with card:
        sample()
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
    step: Step = sample
    if peer == COMPILED:
        step = torch.compile(sample, options={"freezing": True})
    elif peer == AUTOTUNED:
        cores = len(os.sched_getaffinity(0))
        step = torch.compile(
            sample, options={"freezing": True, "compile_threads": cores, **AUTOTUNING}
        )
    for _ in range(3):
        step()
    if not totals.isfinite().all():
        raise ValueError("its sums are not finite")
    torch.cuda.empty_cache()
    return step


def steps_a_second(step: Step, seconds: float) -> float:
    """Time ever longer runs of steps, and return the rate of the last."""
    count, elapsed = 1, 0.0
    while elapsed < seconds / 2:
        count = max(2 * count, min(20 * count, int(count * seconds / (elapsed or seconds))))
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            step()
        torch.cuda.synchronize()
        elapsed = time.perf_counter() - start
    return count / elapsed


def contend(name: str, peer: str, batch: int, card: Lock, pipe: Connection) -> None:
    """Prepare, say so, and answer the length of time that arrives with a rate."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    with torch.no_grad():
        step = prepare(name, peer, batch, card)
        pipe.send("ready")
        seconds = pipe.recv()
        pipe.send(batch * steps_a_second(step if peer == EAGER else graphed(step), seconds))


def write_model(name: str, folder: Path) -> int:
    """Export a network, and return its floating-point operations for one image."""
    side = MODELS[name].side
    network = network_of(name)
    export(network, Shape(side, side, 3).examples(), folder / f"{name}.onnx")
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        network(torch.rand(1, 3, side, side))
    return counter.get_total_flops()


class Contender:
    """One way of running PyTorch, in a process of its own."""

    def __init__(self, name: str, peer: str, batch: int, card: Lock) -> None:
        self.name, self.peer, self.batch = name, peer, batch
        self.failed = False
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.Process(
            target=contend, args=(name, peer, batch, card, theirs), daemon=True
        )
        self.process.start()
        theirs.close()

    def receive(self) -> float:
        """Return the process's next message, or 0 if it has failed."""
        try:
            return self.pipe.recv()
        except EOFError:
            self.failed = True
            return 0

    def time(self, seconds: float) -> float:
        """Return the copies a second, and free the card."""
        if not self.failed:
            self.pipe.send(seconds)
        copies = self.receive()
        self.process.kill()
        self.process.join()
        print(f"{self.name}, {self.peer}, batch {self.batch}: {copies:,.0f}", file=sys.stderr)
        return copies


def time_colep(colep: Path, model: Path, engine: str, seconds: float) -> float:
    """Return the rate that `colep bench` reports."""
    command = [str(colep), "bench", str(model), "--json", "--device", "cuda:0"]
    command += ["--seconds", str(seconds), *ENGINES[engine]]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output)["draws_per_second"]


def matrix_rate(seconds: float) -> float:
    """Return the operations a second of a large fp16 product of random matrices."""
    size = 8192
    a, b = torch.randn(2, size, size, device="cuda", dtype=torch.float16)
    return 2 * size**3 * steps_a_second(lambda: a @ b, seconds)


def table(rates: dict[str, dict[str, float]], flops: dict[str, int], peak: float) -> str:
    """Return Markdown. Ratios are to the best of PyTorch's columns."""
    peers = [column for column in next(iter(rates.values())) if column not in ENGINES]
    lines = [
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; noisy copies a second.",
        f"In brackets: the ratio to PyTorch's best, and the share of {peak / 1e12:.0f} TFLOP/s,",
        "the card's measured fp16 matrix rate.\n",
        "| Network | " + " | ".join([*peers, *(f"colep {e}" for e in ENGINES)]) + " |",
        "|---" * (1 + len(peers) + len(ENGINES)) + "|",
    ]
    for name, row in rates.items():
        best = max(row[peer] for peer in peers) or math.nan
        cells = [f"{row[column]:,.0f}" for column in [*peers, "fp32"]]
        for rate in row["general"], row["resident"]:
            cells.append(f"{rate:,.0f} ({rate / best:.2f}×, {rate * flops[name] / peak:.0%})")
        lines.append(f"| {name} | " + " | ".join(cells) + " |")
    return "\n".join(lines) + "\n"


def main() -> None:
    """Prepare every contender, time each, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--colep", type=Path, default=Path(__file__).parents[1] / "bin/colep-gpu")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seconds", type=float, default=0.6, help="of timing, for each figure")
    parser.add_argument("--table", type=Path, help="a file that gets the table too")
    parser.add_argument(
        "--no-autotune", action="store_true", help="leave out max-autotune, which compiles for long"
    )
    options = parser.parse_args()
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # the contenders fill the cores
    multiprocessing.set_start_method("fork")  # safe, as this process has not touched CUDA yet

    card = multiprocessing.Lock()
    contenders = [
        Contender(name, peer, batch, card)
        for name in options.models
        for peer in (EAGER, FUSED, COMPILED)
        for batch in (MODELS[name].batches[:1] if peer == EAGER else MODELS[name].batches)
    ]
    rates: dict[str, dict[str, float]] = {name: {} for name in options.models}
    with tempfile.TemporaryDirectory() as folder:
        torch.set_num_threads(1)
        flops = {name: write_model(name, Path(folder)) for name in options.models}
        for contender in contenders:
            contender.receive()
        timed = {c: c.time(options.seconds) for c in contenders}
        for name in [] if options.no_autotune else options.models:
            compiled = [c for c in contenders if (c.name, c.peer) == (name, COMPILED)]
            tuned = Contender(name, AUTOTUNED, max(compiled, key=timed.__getitem__).batch, card)
            tuned.receive()
            timed[tuned] = tuned.time(options.seconds)
        for c, copies in timed.items():
            rates[c.name][c.peer] = max(rates[c.name].get(c.peer, 0), copies)
        for name, row in rates.items():
            for engine in ENGINES:
                model = Path(folder, f"{name}.onnx")
                row[engine] = time_colep(options.colep, model, engine, options.seconds)
    text = table(rates, flops, matrix_rate(options.seconds))
    print(text, end="")
    if options.table:
        options.table.write_text(text, encoding="utf-8")
    if failed := [f"{c.name}, {c.peer}, batch {c.batch}" for c in timed if c.failed]:
        sys.exit("The ratios may flatter colep, as PyTorch failed on: " + "; ".join(failed))


if __name__ == "__main__":
    main()
