#!/usr/bin/env python3
"""Time noise + forward + statistics on the CPU: colep beside ONNX Runtime and PyTorch.

Each peer first finds its best settings and batch size for the model. The contenders then
take turns, and the table gives the medians. Run it on an otherwise idle machine.
"""

import argparse
import copy
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
from colep.training.export import export
from colep.training.networks import ARCHITECTURES, Shape, build

SIGMA = 0.25
THUMBNAIL = Shape(32, 32, 3)
DEFAULT_MODELS = ["small-cnn", "gtsrb-cnn", "resnet20-padded", "resnet56-padded", "resnet50"]
TIMM_MODELS = ["mobilenetv3_large_100", "efficientnet_b0", "convnext_tiny", "vit_small_patch16_224"]
SHAPES = dict.fromkeys(["resnet50", *TIMM_MODELS], Shape(224, 224, 3))
BATCHES = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]

Forward = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Model:
    name: str
    path: Path
    shape: tuple[int, ...]  # of one image, in the file's own order
    fixed_batch: int | None = None
    network: nn.Module | None = None


@dataclass(frozen=True)
class Setting:
    """One way to run a peer: `workers` Python threads, each calling `forward` on its own noise."""

    label: str
    forward: Forward
    workers: int
    torch_threads: int = 1
    channels_last: bool = False


def draw_until(deadline: float, setting: Setting, shape: tuple[int, ...], batch: int) -> int:
    """Sample one image as colep does, and return the number of draws."""
    torch.set_num_threads(setting.torch_threads)
    torch.set_flush_denormal(True)
    generator = torch.Generator()
    # PyTorch's vectorised normals are faster than NumPy's, but only in a contiguous tensor.
    memory = torch.empty(batch, *shape)
    image, noisy = torch.rand(shape), memory
    if setting.channels_last:
        noisy = memory.view(batch, *shape[1:], shape[0]).permute(0, 3, 1, 2)
    draws, pending, sums = 0, [], torch.zeros(2, 1, dtype=torch.float64)
    with torch.inference_mode():
        while True:
            memory.normal_(0, SIGMA, generator=generator).add_(image)
            pending.append(setting.forward(noisy))
            draws += batch
            finished = time.perf_counter() >= deadline
            # Statistics wait for many draws, so that they do not penalise small batches.
            if finished or len(pending) * batch >= 1024:
                leaves = torch.cat(pending).softmax(-1).double()
                sums = sums + torch.stack([leaves.sum(0), leaves.square().sum(0)])
                pending.clear()
            if finished:
                return draws


def peer_rate(setting: Setting, model: Model, batch: int, seconds: float) -> float:
    def worker(_: int) -> float:
        draw_until(0, setting, model.shape, batch)  # buffers and kernels for this batch size
        start = time.perf_counter()
        draws = draw_until(start + seconds, setting, model.shape, batch)
        return draws / (time.perf_counter() - start)

    with ThreadPoolExecutor(setting.workers) as pool:
        return sum(pool.map(worker, range(setting.workers)))


def thread_splits(threads: int) -> list[tuple[str, int, int]]:
    """Return (label, workers, threads inside an operator)."""
    splits = [("threads inside operators", 1, threads), ("a stream per thread", threads, 1)]
    return splits if threads > 1 else splits[:1]


def open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def run_session(session: onnxruntime.InferenceSession, name: str, images: Tensor) -> Tensor:
    return torch.from_numpy(np.asarray(session.run(None, {name: images.numpy()})[0]))


def onnx_runtime_settings(model: Model, threads: int) -> Iterator[Setting]:
    for label, workers, inner in thread_splits(threads):
        session = open_session(model.path, inner)
        yield Setting(label, partial(run_session, session, session.get_inputs()[0].name), workers)


def pytorch_settings(model: Model, threads: int) -> Iterator[Setting]:
    if model.network is None:
        return
    for channels_last in True, False:
        layout = torch.channels_last if channels_last else torch.contiguous_format
        network = copy.deepcopy(model.network)
        network.to(memory_format=layout)  # type: ignore[call-overload]
        example = torch.rand(2, *model.shape).contiguous(memory_format=layout)
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            frozen = torch.jit.freeze(torch.jit.trace(network, example))
            if not channels_last:
                frozen = torch.jit.optimize_for_inference(frozen)
            for _ in range(3):  # TorchScript optimises during the first calls
                frozen(example)
        form = "frozen, channels last" if channels_last else "frozen, oneDNN layout"
        for label, workers, inner in thread_splits(threads):
            yield Setting(f"{form}, {label}", frozen, workers, inner, channels_last)


def best_of(settings: list[Setting], model: Model, seconds: float) -> tuple[Setting, int]:
    """Raise each setting's batch size while that helps, then retry the leaders for longer."""
    trials = []
    for setting in settings:
        rates: list[float] = []
        for batch in [model.fixed_batch] if model.fixed_batch else BATCHES:
            rates.append(peer_rate(setting, model, batch, seconds / 10))
            trials.append((rates[-1], setting, batch))
            stalled = len(rates) > 3 and max(rates[-3:]) < max(rates[:-3])
            if stalled or batch * setting.workers / rates[-1] > seconds / 4:
                break
    leaders = [trial[1:] for trial in sorted(trials, key=lambda trial: -trial[0])[:4]]
    return max(leaders, key=lambda leader: peer_rate(leader[0], model, leader[1], seconds / 2))


def colep_rate(colep: str, model: Model, threads: int, seconds: float) -> float:
    command = [colep, "bench", str(model.path), "--json", "--device", "cpu"]
    command += ["--threads", str(threads), "--seconds", str(seconds)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"colep bench failed on {model.name}:\n{result.stderr}")
    return float(json.loads(result.stdout)["draws_per_second"])


def measure(model: Model, arguments: argparse.Namespace) -> list[str]:
    """Return the model's row of the table."""
    threads, seconds = arguments.threads, arguments.seconds
    contenders = {"colep": partial(colep_rate, arguments.colep, model, threads, seconds)}
    if arguments.scaling:
        contenders["alone"] = partial(colep_rate, arguments.colep, model, 1, seconds)
    peers = {"ONNX Runtime": onnx_runtime_settings, "PyTorch": pytorch_settings}
    for peer, settings_of in peers.items():
        if settings := list(settings_of(model, threads)):
            setting, batch = best_of(settings, model, seconds)
            print(f"{model.name}: {peer} at batch {batch}, {setting.label}", file=sys.stderr)
            contenders[peer] = partial(peer_rate, setting, model, batch, seconds)

    rounds = [{name: run() for name, run in contenders.items()} for _ in range(arguments.rounds)]
    rate = {name: statistics.median(one[name] for one in rounds) for name in contenders}
    ratios = [one["colep"] / max(one.get(peer, 0) for peer in peers) for one in rounds]
    ratio = rate["colep"] / max(rate.get(peer, 0) for peer in peers)
    return [
        model.name,
        *(format_rate(rate.get(name)) for name in ["colep", *peers]),
        f"{ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        f"{rate['colep'] / rate['alone']:.2f}" if arguments.scaling else "not run",
    ]


def format_rate(rate: float | None) -> str:
    if rate is None:
        return "not run"
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.1f}"


def build_any(name: str, shape: Shape) -> nn.Module:
    if name in ARCHITECTURES:
        return build(name, shape, 10)
    network: nn.Module = importlib.import_module("timm").create_model(name)
    return network


def prepare(name: str, folder: Path) -> Model:
    """Export an architecture with random weights, or read the input shape of an ONNX file."""
    if name in ARCHITECTURES or name in TIMM_MODELS:
        shape, path = SHAPES.get(name, THUMBNAIL), folder / f"{name}.onnx"
        torch.manual_seed(0)
        network = build_any(name, shape)
        export(network, shape.examples(), path)
        return Model(name, path, (shape.channels, shape.height, shape.width), network=network)
    batch, *image = open_session(Path(name), 1).get_inputs()[0].shape
    if not all(isinstance(size, int) for size in image):
        sys.exit(f"{name}: the image size {image} is not fixed; export the model at one size")
    return Model(name, Path(name), tuple(image), batch if isinstance(batch, int) else None)


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        default=DEFAULT_MODELS,
        help=f"architectures, timm's {', '.join(TIMM_MODELS)}, "
        "or ONNX files, which PyTorch does not run "
        f"(default: {' '.join(DEFAULT_MODELS)})",
    )
    parser.add_argument("--colep", help="the program (default: build this checkout)")
    parser.add_argument("--threads", type=int, default=cores, help="(default: all cores)")
    parser.add_argument("--rounds", type=int, default=5, help="turns of each contender")
    parser.add_argument("--seconds", type=float, default=1.5, help="length of a turn")
    parser.add_argument(
        "--no-scaling", dest="scaling", action="store_false", help="do not also time one thread"
    )
    arguments = parser.parse_args()
    if not all(value > 0 for value in (arguments.threads, arguments.rounds, arguments.seconds)):
        parser.error("--threads, --rounds and --seconds must be positive")
    if not shutil.which(arguments.colep or "go"):
        parser.error(f"cannot run {arguments.colep or 'go'}; give colep's path with --colep")
    known = [*ARCHITECTURES, *TIMM_MODELS]
    for name in arguments.models:
        if name not in known and not Path(name).is_file():
            parser.error(f"{name} is neither a file nor one of {', '.join(known)}")
        if name in TIMM_MODELS and not importlib.util.find_spec("timm"):
            parser.error(f"{name} needs timm: pip install timm")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        if not arguments.colep:
            arguments.colep = str(Path(folder) / "colep")
            command = ["go", "build", "-o", arguments.colep, "./cmd/colep"]
            subprocess.run(command, cwd=Path(__file__).parent.parent, check=True)
        rows = [measure(prepare(name, Path(folder)), arguments) for name in arguments.models]

    print(f"Draws a second on {arguments.threads} threads, medians of {arguments.rounds} rounds\n")
    header = [
        "Model",
        "colep",
        f"ONNX Runtime {onnxruntime.__version__}",
        f"PyTorch {torch.__version__}",
        "Over the faster peer (range)",
        "Over one thread",
    ]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in header, ["-" * width for width in widths], *rows:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")


if __name__ == "__main__":
    main()
