"""Running an experiment file."""

import json
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._command import PathLike, absolute, call, flags, overrides
from ._lock import sole_writer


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
    folder = absolute(out)
    options = flags(out=folder, resample=resample, device=device, threads=threads)
    with sole_writer(folder):
        call("run", absolute(experiment), *options, *overrides(set), progress=progress)
        sweep = folder / "sweep.json"
        members = read_json(sweep)["runs"] if sweep.exists() else []
        for member in [folder / name for name in members] or [folder]:
            for advice in advice_for(member):
                print(advice, file=sys.stderr)
        if not members:
            return rows(folder)
        return [{"run": name, **row} for name in members for row in rows(folder / name)]


def advice_for(folder: Path, name: str | None = None) -> list[str]:
    advice = read_results(folder).get("advice") or []
    return [text.replace("{run}", name or shlex.quote(str(folder))) for text in advice]


def rows(folder: Path) -> list[dict[str, Any]]:
    return read_results(folder)["results"]


def read_results(folder: Path) -> dict[str, Any]:
    return read_json(folder / "results.json")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
