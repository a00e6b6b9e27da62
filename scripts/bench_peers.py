#!/usr/bin/env python3
"""Time noise + forward + statistics on the CPU: colep beside its peers.

They are ONNX Runtime, PyTorch and, if it is installed, OpenVINO (pip install --no-deps openvino
leaves out its telemetry). All but the first also run in bf16 where the processor has it.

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
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
from colep.training.export import export
from colep.training.networks import ARCHITECTURES, Shape, build
from colep.training.noise import has_bfloat16

SIGMA = 0.25
THUMBNAIL = Shape(32, 32, 3)
DEFAULT_MODELS = ["small-cnn", "gtsrb-cnn", "resnet20-padded", "resnet56-padded", "resnet50"]
TIMM_MODELS = ["mobilenetv3_large_100", "efficientnet_b0", "convnext_tiny", "vit_small_patch16_224"]
SHAPES = dict.fromkeys(["resnet50", *TIMM_MODELS], Shape(224, 224, 3))
BATCHES = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]
PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16}

Forward = Callable[[Tensor], Tensor]
Entry = tuple[str, str]  # a contender, and its precision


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


def onnx_runtime_settings(model: Model, precision: str, threads: int) -> Iterator[Setting]:
    if precision != "fp32":
        return
    for label, workers, inner in thread_splits(threads):
        session = open_session(model.path, inner)
        yield Setting(label, partial(run_session, session, session.get_inputs()[0].name), workers)


def run_module(module: Forward, dtype: torch.dtype, images: Tensor) -> Tensor:
    return module(images.to(dtype)).float()


def pytorch_settings(model: Model, precision: str, threads: int) -> Iterator[Setting]:
    if model.network is None:
        return
    dtype = PRECISIONS[precision]
    # TorchScript converts only float32 to oneDNN's layout.
    for channels_last in [True, False] if precision == "fp32" else [True]:
        layout = torch.channels_last if channels_last else torch.contiguous_format
        network = copy.deepcopy(model.network).to(dtype)
        network.to(memory_format=layout)  # type: ignore[call-overload]
        example = torch.rand(2, *model.shape, dtype=dtype).contiguous(memory_format=layout)
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            frozen = torch.jit.freeze(torch.jit.trace(network, example))
            if not channels_last:
                frozen = torch.jit.optimize_for_inference(frozen)
            for _ in range(3):  # TorchScript optimises during the first calls
                frozen(example)
        form = "frozen, channels last" if channels_last else "frozen, oneDNN layout"
        forward = partial(run_module, frozen, dtype)
        for label, workers, inner in thread_splits(threads):
            yield Setting(f"{form}, {label}", forward, workers, inner, channels_last)


@cache
def import_openvino() -> ModuleType:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it must report nothing
    return importlib.import_module("openvino")


class OpenVino:
    """A model in throughput mode, compiled for one batch size at a time."""

    def __init__(self, model: Model, options: dict[str, Any]) -> None:
        self.model, self.options = model, options
        self.core, self.lock, self.own = (
            import_openvino().Core(),
            threading.Lock(),
            threading.local(),
        )
        self.batch = 0

    def compile(self, batch: int) -> Any:
        with self.lock:
            if batch != self.batch:
                graph = self.core.read_model(self.model.path)
                graph.reshape([batch, *self.model.shape])
                self.batch, self.compiled = (
                    batch,
                    self.core.compile_model(graph, "CPU", self.options),
                )
            return self.compiled

    def __call__(self, images: Tensor) -> Tensor:
        if not hasattr(self.own, "request"):  # a thread lasts for one turn, at one batch size
            self.own.request = self.compile(len(images)).create_infer_request()
        return torch.from_numpy(self.own.request.infer(images.numpy(), share_inputs=True)[0])


def openvino_settings(model: Model, precision: str, threads: int) -> Iterator[Setting]:
    options = {
        "PERFORMANCE_HINT": "THROUGHPUT",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],
    }
    forward = OpenVino(model, options)
    streams = forward.compile(model.fixed_batch or 1).get_property(
        "OPTIMAL_NUMBER_OF_INFER_REQUESTS"
    )
    yield Setting(f"its own choice of {streams} stream(s)", forward, streams)
    if streams != threads:
        forward = OpenVino(model, options | {"NUM_STREAMS": threads})
        yield Setting("a stream per thread", forward, threads)


@dataclass(frozen=True)
class Peer:
    title: str
    settings: Callable[[Model, str, int], Iterator[Setting]]


PEERS = {
    "onnxruntime": Peer("ONNX Runtime", onnx_runtime_settings),
    "torch": Peer("PyTorch", pytorch_settings),
    "openvino": Peer("OpenVINO", openvino_settings),
}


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


def colep_rate(colep: str, model: Model, precision: str, threads: int, seconds: float) -> float:
    command = [colep, "bench", str(model.path), "--json", "--device", "cpu"]
    command += ["--precision", precision, "--threads", str(threads), "--seconds", str(seconds)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"colep bench failed on {model.name}:\n{result.stderr}")
    return float(json.loads(result.stdout)["draws_per_second"])


def contenders_for(model: Model, arguments: argparse.Namespace) -> dict[Entry, Callable[[], float]]:
    threads, seconds = arguments.threads, arguments.seconds
    contenders: dict[Entry, Callable[[], float]] = {}
    for precision in arguments.precisions:
        own = partial(colep_rate, arguments.colep, model, precision)
        contenders["colep", precision] = partial(own, threads, seconds)
        if arguments.scaling:
            contenders["alone", precision] = partial(own, 1, seconds)
        for peer in arguments.peers:
            if settings := list(PEERS[peer].settings(model, precision, threads)):
                setting, batch = best_of(settings, model, seconds)
                choice = f"{PEERS[peer].title} in {precision} at batch {batch}, {setting.label}"
                print(f"{model.name}: {choice}", file=sys.stderr)
                contenders[peer, precision] = partial(peer_rate, setting, model, batch, seconds)
    return contenders


def format_ratio(rounds: list[dict[Entry, float]], own: Entry, others: list[Entry]) -> str:
    """Compare the median with the largest of the others' medians, and then round by round."""
    if not others:
        return "not run"
    fastest = max(statistics.median(one[other] for one in rounds) for other in others)
    ratio = statistics.median(one[own] for one in rounds) / fastest
    ratios = [one[own] / max(one[other] for other in others) for one in rounds]
    return f"{ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def measure(model: Model, arguments: argparse.Namespace) -> Iterator[list[str]]:
    """Yield the model's rows of the table, one for each precision."""
    contenders = contenders_for(model, arguments)
    rounds = [{entry: run() for entry, run in contenders.items()} for _ in range(arguments.rounds)]
    rate = {entry: statistics.median(one[entry] for one in rounds) for entry in contenders}
    peers = [entry for entry in contenders if entry[0] in PEERS]
    for precision in arguments.precisions:
        own = "colep", precision
        yield [
            model.name,
            precision,
            *(format_rate(rate.get((name, precision))) for name in ["colep", *arguments.peers]),
            format_ratio(rounds, own, [entry for entry in peers if entry[1] == precision]),
            format_ratio(rounds, own, peers),
            f"{rate[own] / rate['alone', precision]:.2f}" if arguments.scaling else "not run",
        ]


def version_of(peer: str) -> str:
    module = import_openvino() if peer == "openvino" else importlib.import_module(peer)
    return str(module.__version__).split("-")[0]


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
    installed = [peer for peer in PEERS if importlib.util.find_spec(peer)]
    parser.add_argument(
        "--peer", action="append", choices=installed, help="only this one; may be repeated"
    )
    parser.add_argument("--precision", choices=PRECISIONS, help="only this one")
    parser.add_argument("--threads", type=int, default=cores, help="(default: all cores)")
    parser.add_argument("--rounds", type=int, default=5, help="turns of each contender")
    parser.add_argument("--seconds", type=float, default=1.5, help="length of a turn")
    parser.add_argument(
        "--no-scaling", dest="scaling", action="store_false", help="do not also time one thread"
    )
    arguments = parser.parse_args()
    arguments.peers = arguments.peer or installed
    native = list(PRECISIONS) if has_bfloat16(torch.device("cpu")) else ["fp32"]
    arguments.precisions = [arguments.precision] if arguments.precision else native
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
        models = (prepare(name, Path(folder)) for name in arguments.models)
        rows = [row for model in models for row in measure(model, arguments)]

    print(f"Draws a second on {arguments.threads} threads, medians of {arguments.rounds} rounds\n")
    header = [
        "Model",
        "Precision",
        "colep",
        *(f"{PEERS[peer].title} {version_of(peer)}" for peer in arguments.peers),
        "Over the fastest peer (range)",
        "At any precision",
        "Over one thread",
    ]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in header, ["-" * width for width in widths], *rows:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")


if __name__ == "__main__":
    main()
