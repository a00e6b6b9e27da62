"""The training images, as `colep export` writes them."""

import copy
import hashlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .networks import Shape

RESIDENT_BYTES = 1 << 30  # larger sets are read from disk a batch at a time


class Images:
    """Pixels, labels and fingerprints."""

    def __init__(self, folder: Path) -> None:
        self.pixels = np.load(folder / "x.npy", mmap_mode="r")
        self.labels = np.load(folder / "y.npy")
        self.fingerprints = np.load(folder / "fingerprints.npy").astype("<u8")
        if not len(self.pixels) == len(self.labels) == len(self.fingerprints) > 0:
            raise ValueError(f"{folder} is incomplete: run colep export again")
        self.shape = Shape(*self.pixels.shape[1:])
        self.rows = np.arange(len(self.labels))  # of pixels

    def chosen(self, classes: int, per_class: int, others: int) -> "Images":
        """Return the first `per_class` of each class (0 for all), and those of the other classes.

        The classes' images are repeated until a class is about as frequent as another class.
        """
        firsts = [np.flatnonzero(self.labels == k)[: per_class or None] for k in range(classes)]
        rows = np.sort(np.concatenate(firsts))
        if others:
            further = np.flatnonzero(self.labels >= classes)
            repeats = max(1, round(len(further) / others / (len(rows) / classes)))
            rows = np.concatenate([np.tile(rows, repeats), further])
        part = copy.copy(self)
        part.rows, part.labels, part.fingerprints = rows, self.labels[rows], self.fingerprints[rows]
        return part

    def __len__(self) -> int:
        return len(self.labels)

    def digest(self) -> str:
        """Identify the labelled images, in whatever order they come."""
        pairs = sorted(zip(self.fingerprints.tolist(), self.labels.tolist(), strict=True))
        return hashlib.sha256(np.array(pairs, "<u8").tobytes()).hexdigest()


class Batches:
    """Images on a device, N×C×H×W in [0, 1], moved and mirrored at random."""

    def __init__(self, images: Images, shift: int, flip: bool, device: torch.device) -> None:
        if shift >= min(images.shape.height, images.shape.width):
            raise ValueError(f"a shift of {shift} pixels would move the whole image out of view")
        self.images, self.shift, self.flip, self.device = images, shift, flip, device
        self.labels = torch.tensor(images.labels, device=device)
        small = images.pixels.nbytes <= RESIDENT_BYTES
        self.resident = torch.tensor(images.pixels, device=device) if small else None

    def take(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        rows = self.images.rows[indices.numpy()]
        if self.resident is None:
            pixels = torch.tensor(self.images.pixels[rows], device=self.device)
        else:
            pixels = self.resident[rows]
        if self.shift or self.flip:
            pixels = self.moved(pixels)
        if pixels.dtype == torch.uint8:
            pixels = pixels / 255
        return pixels.permute(0, 3, 1, 2), self.labels[indices]

    def moved(self, pixels: Tensor) -> Tensor:
        """Shift and flip in one gather, repeating the pixels at the edge."""
        count, height, width, _ = pixels.shape
        dy, dx = torch.randint(-self.shift, self.shift + 1, (2, count, 1), device=self.device)
        rows = (torch.arange(height, device=self.device) + dy).clamp(0, height - 1)
        columns = (torch.arange(width, device=self.device) + dx).clamp(0, width - 1)
        if self.flip:
            mirrored = torch.rand(count, 1, device=self.device) < 0.5
            columns = torch.where(mirrored, width - 1 - columns, columns)
        image = torch.arange(count, device=self.device)
        return pixels[image[:, None, None], rows[:, :, None], columns[:, None, :]]
