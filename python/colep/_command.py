"""Finding and running the colep command, and turning its failures into exceptions."""

import functools
import importlib.metadata
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]
# Turns a message of the command's into the terms of the caller.
Wording = Callable[[str], str]

BAD_INPUT_STATUS = 2
FAILURE_PREFIX = "colep: "
LOG_PREFIX = re.compile(r"^time=\S+ level=(\w+) msg=")
FLAGS_AS_ARGUMENTS = {
    "--resample": "resample=True",
    "--allow-other-engine": "allow_other_engine=True",
    "a wider data.range": 'set={"data.range": "none"}',
}


class Error(RuntimeError):
    """colep could not do what was asked."""


class InputError(Error, ValueError):
    """The fault lies in the caller's arrays, models, files or settings."""


def executable() -> str:
    return os.environ.get("COLEP_COMMAND") or installed_executable()


@functools.cache
def installed_executable() -> str:
    """The command that came with this package, whether or not it is on PATH."""
    # pip install --target puts it beside the package, and records another place.
    places = [Path(__file__).parents[1] / "bin/colep"]
    for package in importlib.metadata.distributions(name="colep"):
        places += [Path(file.locate()) for file in package.files or [] if file.name == "colep"]
    for place in places:
        if place.is_file():
            return str(place)
    raise Error("the colep command was not installed with this package: name it in COLEP_COMMAND")


def environment() -> dict[str, str]:
    """Makes the command end when this process does, and shows it an importable ONNX Runtime."""
    variables = os.environ | {"COLEP_PARENT": str(os.getpid())}
    if not variables.get("COLEP_ONNXRUNTIME"):
        package = importlib.util.find_spec("onnxruntime")
        for folder in package and package.submodule_search_locations or []:
            for library in Path(folder).glob("capi/libonnxruntime.*"):
                variables["COLEP_ONNXRUNTIME"] = str(library)
    return variables


def absolute(path: PathLike) -> Path:
    return Path(path).expanduser().absolute()


def flags(**options: object) -> list[str]:
    """The flags for the options that are set."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
        if value is not None and value is not False
    ]


def overrides(settings: Mapping[str, Any] | None) -> list[str]:
    return [f"--set={key}={as_yaml(value)}" for key, value in (settings or {}).items()]


def as_yaml(value: Any, indent: int | None = None) -> str:
    """JSON, which is YAML too."""

    def plain(other: Any) -> Any:
        return os.fspath(other) if isinstance(other, os.PathLike) else other.tolist()

    return json.dumps(value, default=plain, ensure_ascii=False, indent=indent)


def relay(log: Iterable[str], wording: Wording = str) -> str:
    """Shows the command's log where a notebook sees it, and returns its closing complaint."""
    complaint = ""
    for line in log:
        if complaint or line.startswith(FAILURE_PREFIX):
            complaint += line
        else:
            shown = LOG_PREFIX.sub(lambda level: "" if level[1] == "info" else "warning: ", line)
            print(wording(shown), end="", file=sys.stderr, flush=True)
    return wording(complaint.removeprefix(FAILURE_PREFIX)).strip()


def failure(complaint: str, status: int) -> Error:
    message, remedy_mark, remedy = complaint.partition("\nTo mend this, run:")
    for flag, argument in FLAGS_AS_ARGUMENTS.items():
        message = message.replace(flag, argument)
    message = message + remedy_mark + remedy or f"the colep command ended with status {status}"
    return InputError(message) if status == BAD_INPUT_STATUS and complaint else Error(message)


def call(*arguments: PathLike, progress: bool = False, wording: Wording = str) -> str:
    """Runs the command to its end, and returns its output."""
    command = [executable(), *flags(quiet=not progress), *arguments]
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as output,
        subprocess.Popen(
            command,
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as child,
    ):
        assert child.stderr
        try:
            complaint = relay(child.stderr, wording)
        except BaseException:
            child.terminate()  # on which it saves its work
            child.communicate()
            raise
        if child.wait() != 0:
            raise failure(complaint, child.returncode)
        output.seek(0)
        return output.read()
