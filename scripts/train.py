#!/usr/bin/env python3
"""Train the models of an experiment, and of every run in its sweep.

Finished models are kept, and an interrupted one carries on. See docs/training.md.
"""

import argparse
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
from colep.training.fit import train_all
from colep.training.images import Images
from colep.training.jobs import read_jobs

log = logging.getLogger("colep")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("experiment", type=Path, help="an experiment file, or a folder from colep export")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="override a setting")
    add("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    add("--list", action="store_true", help="print each model's number and state, and stop")
    add("--only", type=int, metavar="I", help="train only model I of the list, from 0")
    add("--force", action="store_true", help="start again, replacing this script's earlier files")
    add("--colep", default=os.environ.get("COLEP", "colep"), help="the colep program")
    return parser.parse_args()


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name != "cpu" and name not in gpus and not (name == "cuda" and gpus):
        raise ValueError(f"--device {name}: PyTorch has only {', '.join(['cpu', *gpus])}")
    torch.backends.cudnn.benchmark = True
    return torch.device(name)


def export_images(arguments: argparse.Namespace, folder: Path) -> None:
    """Have colep read the experiment and the images, so that both see the same pixels."""
    if not shutil.which(arguments.colep):
        raise ValueError(
            f"{arguments.colep} not found: build it with 'go build -o bin/ ./cmd/colep', "
            "and add --colep bin/colep"
        )
    command = [arguments.colep, "export", "--part=training", f"--out={folder}"]
    command += [f"--set={setting}" for setting in arguments.set]
    if status := subprocess.call([*command, "--", arguments.experiment], stdout=sys.stderr):
        sys.exit(status)


def run(arguments: argparse.Namespace, folder: Path, device: torch.device) -> None:
    jobs, images = read_jobs(folder), Images(folder)
    if arguments.list:
        for index, job in enumerate(jobs):
            print(index, job.state(images), job.options.architecture, job.file, sep="\t")
        return
    if arguments.only is not None:
        if not 0 <= arguments.only < len(jobs):
            raise ValueError(f"--only {arguments.only}: the models are 0 to {len(jobs) - 1}")
        jobs = [jobs[arguments.only]]
    train_all(jobs, images, device, arguments.force)


def stop(number: int, _frame: object) -> NoReturn:
    """Unwind, so that the exported images are deleted. A signal's default action would not."""
    log.error("train.py: stopped; run it again, without --force, to carry on")
    sys.exit(128 + number)


def main() -> int:
    arguments = parse_arguments()
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice stands
            signal.signal(number, stop)
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    try:
        device = choose_device(arguments.device)
        if not arguments.experiment.is_dir():
            with tempfile.TemporaryDirectory(prefix="colep-") as folder:
                export_images(arguments, Path(folder))
                run(arguments, Path(folder), device)
        elif arguments.set:
            raise ValueError("--set cannot change an exported folder: give it to colep export")
        else:
            run(arguments, arguments.experiment, device)
    except (ValueError, OSError) as error:
        log.error("train.py: %s", error)
        return 2 if isinstance(error, ValueError | FileNotFoundError) else 1
    except KeyboardInterrupt:
        log.error("train.py: interrupted; run it again, without --force, to carry on")
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
