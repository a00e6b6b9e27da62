"""Running an experiment file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._command import PathLike, call, flags, overrides


def run(
    experiment: PathLike,
    out: PathLike,
    *,
    set: Mapping[str, Any] | None = None,
    resample: bool = False,
    device: str | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> list[dict[str, Any]]:
    """Does what `colep run` does, and returns the rows of results.json.

    `set` maps keys such as "smoothing.draws" to their values. The rows of a sweep also have
    "run", the name of their member. After an interruption, the same call resumes.
    """
    folder = Path(out).expanduser().absolute()
    options = flags(out=folder, resample=resample, device=device, threads=threads)
    file = Path(experiment).expanduser().absolute()
    call("run", file, *options, *overrides(set), progress=progress)
    if not (folder / "sweep.json").exists():
        return rows(folder)
    members = read_json(folder / "sweep.json")["runs"]
    return [{"run": name, **row} for name in members for row in rows(folder / name)]


def rows(folder: Path) -> list[dict[str, Any]]:
    return read_json(folder / "results.json")["results"]


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
