"""The client's part of a run folder: the inputs that it hands to the command."""

import hashlib
import io
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import Array
from ._command import InputError, as_yaml
from ._progress import meter
from ._run import read_json

if TYPE_CHECKING:
    from ._modules import Module

LOGIT = np.dtype("<f4")


class Workspace:
    """The folder python/ of a run. Its source.json says what the run is made from."""

    def __init__(self, run: Path) -> None:
        self.run, self.folder = run, run / "python"
        self.experiment = self.folder / "experiment.yaml"
        self.data = self.folder / "data.npz"
        self.source_file = self.folder / "source.json"

    def recording(self, model: int) -> Path:
        return self.folder / f"logits-{model}.npy"

    def recordings(self) -> list[Path]:
        return list(self.folder.glob("logits-*.npy"))

    def source(self) -> dict[str, Any] | None:
        return read_json(self.source_file) if self.source_file.exists() else None

    def claim(
        self, settings: dict[str, Any], modules: Sequence["Module"], x: Array, resample: bool
    ) -> None:
        """Keeps the work that was done with these settings and modules, and guards any other."""
        source = self.source()
        if source is None and self.folder.exists() and any(self.folder.iterdir()):
            raise InputError(f"colep did not write {self.folder}: choose another out")
        changed = "another experiment" if source is None else changes(source, settings, modules)
        if not changed:
            return
        if not resample and (self.recordings() or (self.run / "manifest.json").exists()):
            raise InputError(
                f"{self.run} holds work done with {changed}; "
                "pass resample=True to replace it, or choose another out"
            )
        for recording in self.recordings():
            recording.unlink()
        self.folder.mkdir(parents=True, exist_ok=True)
        identities = [module.identity(x) for module in modules]
        write_json(self.source_file, {"settings": settings, "modules": identities})

    def record(
        self, modules: Sequence["Module"], x: Array, batch_size: int, progress: bool
    ) -> None:
        """Appends to each module's recording until it is whole. Its length is its progress."""
        from ._modules import noisy_logits

        source = read_json(self.source_file)
        sigma, draws, seed = (source["settings"][key] for key in ("sigma", "draws", "seed"))
        paths = [self.recording(model) for model in range(len(modules))]
        widths = [len(identity["outputs"][0]) for identity in source["modules"]]
        headers = [npy_header((len(x), draws, width)) for width in widths]
        done = min(map(recorded_passes, paths, headers, widths))
        if done < len(x) * draws:
            done -= done % batch_size  # so that an interruption changes no batch, and no noise
        with (
            ExitStack() as stack,
            meter("recording", "draws", len(x) * draws - done, progress) as advance,
        ):
            files = [stack.enter_context(path.open("ab")) for path in paths]
            for file, header, width in zip(files, headers, widths, strict=True):
                file.truncate(done and len(header) + done * width * LOGIT.itemsize)
                file.write(b"" if done else header)
            for batch in noisy_logits(modules, x, sigma, draws, seed, batch_size, start=done):
                for file, logits in zip(files, batch, strict=True):
                    file.write(logits.astype(LOGIT).tobytes())
                advance(len(batch[0]))
            for file in files:
                file.flush()
                os.fsync(file.fileno())

        # To colep, recordings with one seed saw the same noisy copies. Scrambling it keeps
        # them apart from colep's own noise under the same seed.
        noise_name = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
        for path, identity in zip(paths, source["modules"], strict=True):
            with path.open("rb") as recorded:
                identity["recording"] = hashlib.file_digest(recorded, "sha256").hexdigest()
            origin = {"sha256": identity["recording"], "sigma": sigma, "seed": noise_name}
            write_json(path.with_name(path.name + ".origin.json"), origin)
        write_json(self.source_file, source)

    def identity(self, recording_sha256: str) -> dict[str, Any]:
        """That of the module which made a recording that the run was calibrated on."""
        for identity in (self.source() or {}).get("modules", []):
            if identity.get("recording") == recording_sha256:
                return identity
        raise InputError(
            f"{self.source_file} does not identify the module behind the run's recording, "
            "so no module can answer for it: call colep.calibrate"
        )


def changes(source: dict[str, Any], settings: dict[str, Any], modules: Sequence["Module"]) -> str:
    if len(modules) != len(source["modules"]) or any(
        module.engine != identity["engine"] or module.difference(identity)
        for module, identity in zip(modules, source["modules"], strict=True)
    ):
        return "other models"
    changed = [key for key, value in settings.items() if source["settings"].get(key) != value]
    return "other " + ", ".join(changed) if changed else ""


def npy_header(shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": LOGIT.str, "fortran_order": False, "shape": shape}
    )
    return header.getvalue()


def recorded_passes(path: Path, header: bytes, width: int) -> int:
    size = path.stat().st_size if path.exists() else 0
    return max(0, size - len(header)) // (width * LOGIT.itemsize)


def write_json(path: Path, value: Any) -> None:
    unfinished = path.with_name(path.name + ".part")
    unfinished.write_text(as_yaml(value, indent=1) + "\n", encoding="utf-8")
    unfinished.replace(path)
