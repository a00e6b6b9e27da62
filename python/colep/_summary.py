"""What `calibrate` says: in the caller's terms, what came of it and what to do."""

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import Array, spread
from ._command import Wording
from ._estimators import Estimator
from ._models import Model
from ._predictor import Predictor
from ._run import advice_for, read_results

ARGUMENTS = {
    "conformal.alpha": "alpha",
    "conformal.radii": "radius",
    "conformal.methods": "method",
    "smoothing.sigma": "sigma",
    "smoothing.draws": "draws",
}
# Lines of the command's log about figures that nobody asked for, changes that the caller did,
# and noise, of which the summary knows more.
NEEDLESS = re.compile(
    r"skipped (fig|table|size_|certified_)|warning: (.* takes the experiment file|noise will make)"
)
ACCURACY_INPUTS = 512
# Noise is blamed for sets of more labels than this, if it costs this much accuracy.
SMALL_SETS, NOISE_COST = 1.2, 0.1


def callers_terms(scratch: Path, workspace: Path, models: list[str]) -> Wording:
    """Names the arguments of `calibrate` in place of the files and keys that it made of them."""
    ours = f"(?:{re.escape(str(scratch))}/(?:draft|run/python)|{re.escape(str(workspace))})/"
    keys = "|".join(map(re.escape, ARGUMENTS))

    def reword(message: str) -> str:
        if NEEDLESS.match(message):
            return ""
        message = re.sub(rf"{ours}experiment\.yaml(:\d+)*: ", "", message)
        message = re.sub(rf"{ours}data\.npz", "x", message)
        message = re.sub(rf"(?:{ours})?logits-(\d+)\.npy", lambda m: models[int(m[1])], message)
        message = re.sub(rf"({keys})(?:\.\d+)?(\.query_draws)?(?![\w=]|\.\w)", argument, message)
        message = re.sub(r"^--set\b", "set", message)
        message = re.sub(r"^x: image (\d+)", r"x[\1]", message)
        if str(scratch) in message:  # nothing can be run on a folder that is about to go
            message = re.sub(r"\nTo mend this, run:.*", "", message)
        return re.sub(rf"{re.escape(str(scratch))}[^\s:]*", "out", message)

    return reword


def argument(key: re.Match[str]) -> str:
    return "query_draws" if key[2] else ARGUMENTS[key[1]]


def summarise(
    predictor: Predictor, model: Model | None, x: Array, y: Array, is_kept: bool, progress: bool
) -> None:
    """Warnings and advice are shown even without progress, as the command's are."""
    results = read_results(predictor.folder)
    run, lines = results["run"], []
    rows = [row for row in results["results"] if row["input"] == "clean"]
    if progress:
        if spared := results["diagnostics"]["setting"].get("tuning_images"):
            lines.append(f"about {spared} inputs were set aside to choose on, and do not calibrate")
        lines.append(f"σ = {run['sigma']:g}; averaged over {run['repeats']} splits of x:")
        lines += [describe_row(row, len(run["classes"])) for row in rows]
    size = max((row["set_size"] for row in rows if row["method"] == predictor.method), default=0)
    accuracy = next(m for m in results["diagnostics"]["models"] if m["task"] == "classes")
    if size > SMALL_SETS and accuracy["smoothed"] is not None:
        clean = clean_accuracy(model, x, y) if model else accuracy["noiseless"]
        lines += explain_size(clean, accuracy["smoothed"], run["sigma"], predictor, model)
    advice = advice_for(predictor.folder, None if is_kept else "OUT")
    if not is_kept and any("OUT" in text for text in advice):
        advice.append("For that, first keep the run: call calibrate with out=OUT.")
    for line in lines + advice:
        print(line, file=sys.stderr)


def warn(text: str) -> None:
    print("warning:", text, file=sys.stderr)


def describe_row(row: dict[str, Any], classes: int) -> str:
    return (
        f"  {row['method']}, radius {row['radius']:g}, α = {row['alpha']:g} ({row['guarantee']}): "
        f"set size {row['set_size']:.2f} ± {1.96 * row['set_size_se']:.2f} of {classes} labels, "
        f"coverage {row['coverage']:.3f} "
        f"(95% interval {row['coverage_low']:.3f} to {row['coverage_high']:.3f})"
    )


def clean_accuracy(model: Model, x: Array, y: Array) -> float:
    """The command sees only the noisy passes of a model that runs in Python."""
    rows, step = spread(len(x), ACCURACY_INPUTS), model.usual_batch_size(x)
    outputs = np.vstack([model.outputs(x[rows[i : i + step]]) for i in range(0, len(rows), step)])
    if outputs.shape[1] == 1:  # the second class's logit, or its probability
        even = 0.5 if outputs.min() >= 0 and outputs.max() <= 1 else 0
        outputs = np.hstack([np.full_like(outputs, even), outputs])
    return float(np.mean(outputs.argmax(1) == y[rows]))


def explain_size(
    clean: float, noisy: float, sigma: float, predictor: Predictor, model: Model | None
) -> list[str]:
    chance = 1 / len(predictor.classes)
    if model and max(clean, noisy) < chance + 0.15 * (1 - chance):
        return [
            f"warning: model is near chance on x, even without noise ({clean:.0%} right): check "
            "that y follows the order of its outputs, and that x is normalised once, inside it"
        ]
    if clean - noisy < NOISE_COST:
        return []
    adapt = f"colep.adapt(model, x_train, y_train, radius={predictor.radius or sigma:g}"
    if model is None:
        mend = f'{adapt}, out="adapted.onnx")  # model being the module behind the file'
    elif isinstance(model, Estimator):
        mend = f"model.fit(x_train + numpy.random.normal(0, {sigma:g}, x_train.shape), y_train)"
    else:
        mend = f"model = {adapt})"
    return [
        f"warning: noise is why the sets are large. model is right on {clean:.0%} of x, and on "
        f"{noisy:.0%} under noise of σ = {sigma:g}. To mend this, train it with noise:",
        f"    {mend}",
    ]
