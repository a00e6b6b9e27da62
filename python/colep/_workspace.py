"""The client's part of a run folder: the inputs that it hands to the command."""

import filecmp
import hashlib
import io
import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import Array, Floats
from ._command import InputError, as_yaml, call
from ._lock import made, sole_writer
from ._models import Identity, Model
from ._passes import Passes, noisy_logits
from ._progress import meter
from ._run import read_json

FLOAT = np.dtype("<f4")
FOLDER, CALIBRATION = "python", "calibration.json"
STAND_IN_DRAWS = 2

# What a run is made from: its "settings", and the identities of its "modules". If the setting
# "sigma" is AUTO, then "chosen" has the choice.
Source = dict[str, Any]
AUTO = "auto"
# Gives the settings that a choice of σ adds.
Choose = Callable[[], dict[str, Any]]


class Workspace:
    """A folder with an experiment, its data, its recordings and their source."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.experiment = folder / "experiment.yaml"
        self.data = folder / "data.npz"
        self.source_file = folder / "source.json"

    def recording(self, model: int) -> Path:
        return self.folder / f"logits-{model}.npy"

    def recordings(self, source: Source, inputs: int) -> list["Recording"]:
        return [
            Recording(
                self.recording(i), inputs, source["settings"]["draws"], len(known["outputs"][0])
            )
            for i, known in enumerate(source["modules"])
        ]

    def recorded_files(self) -> list[Path]:
        return list(self.folder.glob("logits-*.npy*"))

    def drop_recordings(self) -> None:
        for path in self.recorded_files():
            path.unlink()

    def source(self) -> Source | None:
        """None, if it is missing or damaged."""
        try:
            source = read_json(self.source_file)
            return {"settings": dict(source["settings"]), "modules": list(source["modules"])}
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def obstacle(self, settings: dict[str, Any], models: Sequence[Model], inputs: int) -> str:
        """Why work with these settings and models cannot go on from what is here."""
        source = self.source()
        if source is None:
            return "a damaged source.json" if self.source_file.exists() else "another experiment"
        if len(models) != len(source["modules"]) or not all(
            map(is_same, models, source["modules"])
        ):
            return "other models"
        if changed := [key for key in settings if source["settings"].get(key) != settings[key]]:
            return "other " + ", ".join(changed)
        for recording, identity in zip(
            self.recordings(source, inputs), source["modules"], strict=True
        ):
            if recording.is_damaged(identity.get("recording")):
                return "a recording that has since been damaged"
        return ""

    def begin(self, source: Source, models: Sequence[Model], choose: Choose) -> None:
        for model, identity in zip(models, source["modules"], strict=True):
            model.recognise(identity)  # it has been tried against others since
        settings = source["settings"]
        if settings.get("sigma") == AUTO and "chosen" not in settings:
            settings = settings | choose()
        self.drop_recordings()
        write_json(self.source_file, source | {"settings": settings})

    def write_data(self, shape: tuple[int, ...], parts: Iterable[Floats], labels: Array) -> None:
        with zipfile.ZipFile(self.data, "w") as archive:
            with archive.open("x.npy", "w", force_zip64=True) as member:
                member.write(npy_header(shape))
                for part in parts:
                    member.write(part.astype(FLOAT, copy=False).tobytes())
            with archive.open("y.npy", "w") as member:
                np.save(member, labels)

    def write_stand_ins(self, widths: Sequence[int], inputs: int, sigma: float) -> None:
        """Brief recordings of zeros, with which the command can check all else beforehand."""
        for index, columns in enumerate(widths):
            recording = Recording(self.recording(index), inputs, STAND_IN_DRAWS, columns)
            recording.path.write_bytes(recording.header)
            os.truncate(recording.path, recording.size(recording.passes))
            recording.seal(sigma, seed=0)

    def record(self, passes: Passes) -> None:
        """Appends to each model's recording until it is whole. Its length is its progress."""
        models, x, batch_size, progress = passes
        source = read_json(self.source_file)
        settings = source["settings"] | source["settings"].get("chosen", {})
        sigma, draws, seed = (settings[key] for key in ("sigma", "draws", "seed"))
        recordings = self.recordings(source, len(x))
        done, total = min(recording.recorded() for recording in recordings), len(x) * draws
        if done < total:
            done -= done % batch_size  # so that an interruption changes no batch, and no noise
        with ExitStack() as stack, meter("recording", "draws", total - done, progress) as advance:
            files = [stack.enter_context(recording.open(done)) for recording in recordings]
            try:
                for batch in noisy_logits(models, x, sigma, draws, seed, batch_size, start=done):
                    for file, logits in zip(files, batch, strict=True):
                        file.write(logits.astype(FLOAT, copy=False).tobytes())
                    advance(len(batch[0]))
                for model in models:
                    model.check_weights()
            except InputError:  # what a model at fault gave is not to be resumed from
                for file, recording in zip(files, recordings, strict=True):
                    file.truncate(recording.size(done))
                if done == 0 and "recording" not in source["modules"][0]:
                    for path in (*self.recorded_files(), self.source_file):
                        path.unlink()
                raise
            for file in files:
                file.flush()
                os.fsync(file.fileno())
        for recording, identity in zip(recordings, source["modules"], strict=True):
            identity["recording"] = recording.seal(sigma, seed)
        write_json(self.source_file, source)

    @contextmanager
    def filled(
        self, draft: "Workspace", source: Source, passes: Passes, resample: bool, choose: Choose
    ) -> Iterator[None]:
        """Takes the draft's experiment and data, and chooses and records what is lacking.

        Earlier work is kept if it is of the same source. Any other stands until the last moment,
        and is put back if the run refuses.
        """
        models, x = passes.models, passes.x
        has_run = (self.folder.parent / "manifest.json").exists()
        holds_work = has_run or bool(self.recorded_files())
        ours = holds_work or self.source_file.exists()
        if not ours and any(path.suffix != ".part" for path in self.folder.iterdir()):
            raise InputError(f"colep did not write {self.folder}: choose another out")
        obstacle = self.obstacle(source["settings"], models, len(x))
        if obstacle and holds_work and not resample:
            raise InputError(
                f"{self.folder.parent} holds work done with {obstacle}; "
                "pass resample=True to replace it, or choose another out"
            )
        is_auto = source["settings"].get("sigma") == AUTO
        if is_auto and not (models or obstacle or resample):  # ONNX files keep their σ too
            source = read_json(self.source_file)
        aside = Workspace(self.folder / "next")
        bench = draft if not models else aside if obstacle and has_run else self
        with made(bench.folder):
            if obstacle if bench is self else bench.obstacle(source["settings"], models, len(x)):
                bench.begin(source, models, choose)
            if models:
                bench.record(passes)
        if is_auto:
            chosen = read_json(bench.source_file)["settings"]["chosen"]
            experiment = read_json(draft.experiment) | {"tuned_on": chosen["tuned_on"]}
            experiment["smoothing"]["sigma"] = chosen["sigma"]
            write_json(draft.experiment, experiment, indent=1)
        files, replaced = [draft.experiment, draft.data], []
        if bench is not self:
            files += [bench.source_file, *bench.recorded_files()]
            replaced = self.recorded_files()
        with self.taking(files, replaced):
            yield
        shutil.rmtree(aside.folder, ignore_errors=True)

    @contextmanager
    def taking(self, files: Sequence[Path], dropping: Sequence[Path]) -> Iterator[None]:
        """Moves files here, and undoes that if the block ends in a refusal."""
        earlier, taken = self.folder / "earlier", [self.folder / file.name for file in files]
        shutil.rmtree(earlier, ignore_errors=True)
        with made(earlier):
            for file, path in zip(files, taken, strict=True):  # from another disk, this takes time
                shutil.move(file, unfinished(path))
            for path in {*taken, *dropping}:
                if path.exists():
                    path.replace(earlier / path.name)
            for path in taken:
                unfinished(path).replace(path)
            try:
                yield
            except InputError:
                for file, path in zip(files, taken, strict=True):
                    shutil.move(path, file)
                for path in earlier.iterdir():
                    path.replace(self.folder / path.name)
                raise
            finally:
                shutil.rmtree(earlier)


class Recording:
    """A file of one model's outputs, as input × draw × column."""

    def __init__(self, path: Path, inputs: int, draws: int, columns: int) -> None:
        self.path, self.header = path, npy_header((inputs, draws, columns))
        self.passes, self.pass_size = inputs * draws, columns * FLOAT.itemsize

    def size(self, passes: int) -> int:
        return len(self.header) + passes * self.pass_size

    def recorded(self) -> int:
        size = self.path.stat().st_size if self.path.exists() else 0
        return max(0, size - len(self.header)) // self.pass_size

    def sha256(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def is_damaged(self, sealed_sha256: str | None) -> bool:
        if self.recorded() == 0:
            return False
        with self.path.open("rb") as file:
            if file.read(len(self.header)) != self.header:
                return True
        excess = self.path.stat().st_size - self.size(self.passes)
        return excess > 0 or excess == 0 and sealed_sha256 not in (None, self.sha256())

    def open(self, done: int) -> io.BufferedWriter:
        file = self.path.open("ab")
        file.truncate(done and self.size(done))
        file.write(b"" if done else self.header)
        return file

    def seal(self, sigma: float, seed: int) -> str:
        """Writes the recording's origin beside it, and returns its hash."""
        # To colep, recordings with one seed saw the same noisy copies. Scrambling it keeps
        # them apart from colep's own noise under the same seed.
        noise_name = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
        sha256 = self.sha256()
        origin = {"sha256": sha256, "sigma": sigma, "seed": noise_name}
        write_json(self.path.with_name(self.path.name + ".origin.json"), origin)
        return sha256


def find_identity(run: Path, recording_sha256: str) -> Identity:
    """That of the model behind a run's recording, which may be another run's, as after tuning."""
    for folder in folders_of_recordings(run):
        for identity in (Workspace(folder).source() or {}).get("modules", []):
            if identity.get("recording") == recording_sha256:
                return identity
    raise InputError(
        f"{Workspace(run / FOLDER).source_file} does not identify the model behind the run's "
        "recording, so no model can answer for it: call colep.calibrate"
    )


def folders_of_recordings(run: Path) -> Iterator[Path]:
    yield run / FOLDER
    if (run / "manifest.json").exists():  # the command follows a project that has moved
        models = json.loads(call("read-experiment", run))["models"]
        yield from (Path(model["recorded"]).parent for model in models if "recorded" in model)


@contextmanager
def deploying(folder: Path) -> Iterator[Path]:
    """Gives an empty folder, whose files then join this one. Only a deployed copy is replaced."""
    if (folder / "manifest.json").exists():
        raise InputError(f"{folder} is a run folder: save the predictor in another")
    with sole_writer(folder), tempfile.TemporaryDirectory(dir=folder, prefix=".") as name:
        yield Path(name)
        staged = [path for path in Path(name).rglob("*") if path.is_file()]
        staged.sort(key=lambda path: path.name == CALIBRATION)  # last, as it names the others
        places = [folder / path.relative_to(name) for path in staged]
        if not is_calibration(folder / CALIBRATION):
            for path, place in zip(staged, places, strict=True):
                if place.exists() and not filecmp.cmp(path, place, shallow=False):
                    raise InputError(f"colep did not write {place}: choose another folder")
        for path, place in zip(staged, places, strict=True):
            place.parent.mkdir(parents=True, exist_ok=True)
            path.replace(place)


def is_calibration(path: Path) -> bool:
    try:
        return {"experiment", "thresholds"} <= set(read_json(path))
    except (FileNotFoundError, ValueError, TypeError):
        return False


def is_same(model: Model, identity: Identity) -> bool:
    try:
        return not model.recognise(identity)
    except (InputError, KeyError, TypeError, ValueError):  # the identity may be damaged
        return False


def npy_header(shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": FLOAT.str, "fortran_order": False, "shape": shape}
    )
    return header.getvalue()


def unfinished(path: Path) -> Path:
    return path.with_name(path.name + ".part")


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    unfinished(path).write_text(as_yaml(value, indent) + "\n", encoding="utf-8")
    unfinished(path).replace(path)
