"""Having the command choose σ and tune the rules, on a part of x that will not calibrate."""

import json
import math
import sys
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from ._child import Child
from ._command import InputError, Wording, call
from ._passes import Passes
from ._workspace import Source, Workspace, write_json

SPARED_SHARE, MOST_SPARED, FEWEST_SPARED = 5, 500, 20
FEWEST_INPUTS = SPARED_SHARE * FEWEST_SPARED
# Past every seed of a calibration, whose noise must have had no part in the choice.
OTHER_NOISE = 1 << 64
GIVE_SIGMA = (
    "give sigma, the noise that model was trained with. If it had none, "
    "first call model = colep.adapt(model, x_train, y_train, radius=radius)"
)


def spare_count(inputs: int) -> int:
    """How many to set aside, if any can be. The command picks them, in whole groups."""
    return min(inputs // SPARED_SHARE, MOST_SPARED) if inputs >= FEWEST_INPUTS else 0


def first_sigma(radius: Any, spared: int) -> float:
    """Where the search for σ starts, which is at the largest radius."""
    largest = float(np.max(np.asarray(0 if radius is None else radius, float), initial=0))
    if not 0 < largest < math.inf:
        raise InputError(
            f"sigma is missing: give a radius above 0 to choose it for, or {GIVE_SIGMA}"
        )
    if not spared:
        raise InputError(
            "sigma is missing, and x has too few inputs to spare some for choosing it "
            f"(that takes {FEWEST_INPUTS}): {GIVE_SIGMA}"
        )
    return largest


class Choices:
    """Knows a chosen σ that is handed back, as it was printed, with the x that it was chosen on."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], dict[str, Any]] = {}

    def learn(self, workspace: Workspace) -> None:
        settings = (workspace.source() or {}).get("settings", {})
        if chosen := settings.get("chosen"):
            self._known[settings["x"], f"{chosen['sigma']:g}"] = {"tuned_on": chosen["tuned_on"]}

    def behind(self, sigma: Any, x_digest: str) -> dict[str, Any]:
        """The experiment's record of the inputs that chose it, which is empty if none did."""
        return self._known.get((x_digest, f"{sigma:g}"), {}) if isinstance(sigma, Real) else {}


CHOICES = Choices()


def choose_sigma(
    draft: Workspace, options: Sequence[str], source: Source, passes: Passes, wording: Wording
) -> dict[str, Any]:
    """Gives "sigma", and "tuned_on": the fingerprints of the inputs that it was chosen on.

    The command searches and judges. Models that run here are recorded as it asks, in the draft.
    """
    arguments = ["choose-sigma", str(draft.experiment), *options]
    try:
        if not passes.models:
            return json.loads(call(*arguments, progress=passes.progress, wording=wording))
        child = Child(arguments, wording)
        try:
            said, seed = child.greeting, source["settings"]["seed"] + OTHER_NOISE
            while "inputs" in said:
                if passes.progress:
                    print(f"trying σ = {said['sigma']:g}", file=sys.stderr)
                draft.drop_recordings()
                noise = {"sigma": said["sigma"], "draws": said["draws"], "seed": seed}
                write_json(draft.source_file, source | {"settings": noise})
                draft.record(passes._replace(x=passes.x[np.array(said["inputs"])]))
                said = child.ask({})
            return said
        finally:
            child.stop()
    except InputError as error:
        if "tuning image" not in str(error):
            raise
        raise InputError(
            f"sigma is missing, and x has too few inputs to spare for choosing it ({error}): "
            + GIVE_SIGMA
        ) from None


def tune_rules(
    workspace: Workspace, options: Sequence[str], progress: bool, wording: Wording
) -> str:
    """Replaces the experiment with the tuned one, or else says why it could not."""
    try:
        tuned = call("tune", workspace.experiment, *options, progress=progress, wording=wording)
    except InputError as error:  # the run will refuse any fault that is not just tuning's
        return str(error)
    workspace.experiment.write_text(tuned, encoding="utf-8")
    return ""
