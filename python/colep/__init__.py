"""Label sets that hold the true label with probability 1 − α, even under an ℓ2 attack.

This is a client of the `colep` command, which computes every threshold and every set.
"""

from ._adapt import adapt
from ._calibrate import calibrate
from ._command import Error, InputError
from ._predictor import GuaranteeWarning, Predictor, load
from ._run import run

__all__ = [
    "Error",
    "GuaranteeWarning",
    "InputError",
    "Predictor",
    "adapt",
    "calibrate",
    "load",
    "run",
]
