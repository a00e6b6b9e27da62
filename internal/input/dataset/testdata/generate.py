"""Write the readers' fixtures, and the expected pixels, with NumPy, Pillow and torchvision.

Run it in this folder. Give the path of a Python 2 with NumPy to rewrite the pickle that has
the published CIFAR-10 files' form.
"""

import gzip
import pickle
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torchvision.transforms import functional

rng = np.random.default_rng(0)
expected: dict[str, np.ndarray] = {}


def noise(*shape: int) -> np.ndarray:
    return rng.integers(0, 256, shape, dtype=np.uint8)


def counting(*shape: int) -> np.ndarray:
    """Pixels that the tests can work out: the flat channels-last index modulo 251."""
    return (np.arange(np.prod(shape)) % 251).astype(np.uint8).reshape(shape)


def write_images() -> None:
    colour = Image.fromarray(noise(7, 9, 3))
    ramp = np.mgrid[0:24, 0:32].sum(axis=0)[..., None] * [2, 3, 4]
    smooth = Image.fromarray(ramp.astype(np.uint8))
    # One hue throughout leaves nothing to how a decoder enlarges the colour planes.
    tinted = (ramp[..., 1:2] + [80, 30, 0]).astype(np.uint8)
    images = {
        "colour.png": colour,
        "colour.ppm": colour,
        "grey.png": colour.convert("L"),
        "grey.pgm": colour.convert("L"),
        "bits.png": colour.convert("1"),
        "palette.png": colour.quantize(16),
        "alpha.png": Image.fromarray(noise(7, 9, 4)),
        "grey_alpha.png": Image.fromarray(noise(7, 9, 2)),
        "palette_alpha.png": Image.fromarray(noise(7, 9, 4)).quantize(16),
        "colour.jpg": smooth,
        "grey.jpg": smooth.convert("L"),
        "cmyk.jpg": smooth.convert("CMYK"),
        "colour.bmp": colour,
        "grey.bmp": colour.convert("L"),
        "colour.tiff": colour,
        "palette.tiff": colour.quantize(16),
        "lossless.webp": colour,
        "lossy.webp": Image.fromarray(tinted),
        "lossy_alpha.webp": Image.fromarray(np.dstack([tinted, tinted[..., 0]])),
    }
    options: dict[str, dict[str, Any]] = {
        "colour.tiff": {"compression": "tiff_lzw"},
        "lossless.webp": {"lossless": True},
    }
    Path("images").mkdir(exist_ok=True)
    for name, image in images.items():
        image.save(f"images/{name}", **options.get(name, {}))
        expected[f"rgb/{name}"] = np.asarray(Image.open(f"images/{name}").convert("RGB"))
    expected["grey"] = np.asarray(colour.convert("L"))[..., None]


def write_resized() -> None:
    for name, height, width in [("wide", 23, 38), ("tall", 41, 17)]:
        image = Image.fromarray(noise(height, width, 3))
        image.save(f"images/{name}.png")
        for h, w in [(1, 1), (5, 7), (16, 16), (23, 9), (32, 32), (45, 17)]:
            resized = image.resize((w, h), Image.Resampling.BILINEAR)
            expected[f"resize/{name}/0/{h}x{w}"] = np.asarray(resized)
        for shorter, size in [(8, 7), (10, 7), (17, 12), (26, 21)]:
            cropped = functional.center_crop(functional.resize(image, [shorter]), [size, size])
            expected[f"resize/{name}/{shorter}/{size}"] = np.asarray(cropped)
    grey = rng.random((11, 13), dtype=np.float32)
    np.savez("float_grey.npz", x=grey[None], y=[0])
    expected["float"] = np.asarray(Image.fromarray(grey).resize((5, 14), Image.Resampling.BILINEAR))


def write_arrays() -> None:
    x, y = counting(3, 4, 5, 3), np.array([2, 0, 1])
    np.savez("last.npz", x=x, y=y)
    np.savez_compressed("first.npz", x=x.transpose(0, 3, 1, 2), y=y.astype(np.uint8)[:, None])
    np.savez_compressed("float.npz", x=(x / 255).astype(">f8"), y=y.astype(np.float32))
    np.savez_compressed("keras.npz", x_train=x[:1], y_train=y[:1], x_test=x, y_test=y)
    np.savez_compressed("normalised.npz", x=x / 127.5 - 1, y=y)
    np.savez_compressed("fortran.npz", x=np.asfortranarray(x), y=y)
    np.savez_compressed("words.npz", x=x, y=["c", "a", "b"])
    np.savez_compressed("one_hot.npz", x=x, y=np.eye(3)[y])
    Path("idx").mkdir(exist_ok=True)
    for name, array in [("images-idx3", counting(3, 4, 5)), ("labels-idx1", y.astype(np.uint8))]:
        raw = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()
        Path(f"idx/train-{name}-ubyte").write_bytes(raw)
        Path(f"idx/t10k-{name}-ubyte.gz").write_bytes(gzip.compress(raw, mtime=0))


PYTHON2 = """
import cPickle, numpy
rows = numpy.fromfile("cifar/test_batch.bin", numpy.uint8).reshape(-1, 3073)
batch = {"batch_label": "testing batch 1 of 1", "labels": rows[:, 0].tolist(),
         "data": rows[:, 1:].copy(), "filenames": ["a.png", "b.png"]}
cPickle.dump(batch, open("cifar/python2", "wb"), 2)
"""


def write_cifar() -> None:
    Path("cifar").mkdir(exist_ok=True)
    rows, labels = counting(2, 32, 32, 3).transpose(0, 3, 1, 2).reshape(2, -1), [3, 8]
    np.column_stack([labels, rows]).astype(np.uint8).tofile("cifar/test_batch.bin")
    for protocol in (2, 4, 5):
        batch = {b"labels": labels, b"data": rows, b"filenames": [b"a.png", b"b.png"]}
        Path(f"cifar/protocol{protocol}").write_bytes(pickle.dumps(batch, protocol))
    if len(sys.argv) > 1:
        subprocess.run([sys.argv[1], "-c", PYTHON2], check=True)


write_images()
write_resized()
write_arrays()
write_cifar()
np.savez_compressed("expected.npz", **expected)
