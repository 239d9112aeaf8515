"""The one way from a certificate to a status, and the one warning for "stopped"."""

import math
import sys
import warnings
from pathlib import Path
from typing import Literal

from fitproof.certificate.certificate import Certificate
from fitproof.errors import StoppedWarning

Status = Literal["optimal", "local", "stopped"]
_UNFINISHED = "its search for a better answer unfinished"


def verdict(
    proof: Certificate, who: str = "", cause: str = "", *, is_finished: bool = True
) -> Status:
    """The status that a certificate earns.

    Parameters
    ----------
    who, cause
        As for `warn_stopped`. Without `who` there is no warning: a caller that tries many answers
        warns once, of the one that it keeps.
    is_finished
        False where the caller knows of work left undone that the certificate cannot see, such as
        a scale that has not settled. A caller can lower a verdict, and never raise one.
    """
    if is_finished and proof.optimal:
        return "optimal"
    if is_finished and proof.stationary:
        return "local"
    if who:
        warn_stopped(who, shortcoming(proof), cause)
    return "stopped"


def shortcoming(proof: Certificate) -> str:
    """What a stopped answer lacks, in words that follow "stopped with"."""
    if proof.optimal:
        return _UNFINISHED
    if proof.kind == "eigen_residual":
        skewed = f"vectors that are orthonormal only to {proof.violation:.1e}"
        return _too_large("residual", proof.gap, proof.tol) if proof.feasible else skewed
    if not proof.feasible:
        return f"a constraint broken by {proof.violation:.3g}"
    gap, left = _too_large("gap", proof.gap, proof.tol), proof.stationarity
    if left is None:
        return gap
    local = _UNFINISHED if proof.stationary else _too_large("stationarity", left, proof.tol)
    return f"{gap}, and {local}" if math.isfinite(proof.gap) else local


def _too_large(measure: str, size: float, tol: float) -> str:
    if not math.isfinite(size):
        return f"no bound on its {measure}"
    return f"a {measure} of {size:.1e}, above tol={tol:g}"


def warn_stopped(who: str, lack: str, cause: str = "") -> None:
    """Warn that "{who} stopped with {lack}: {cause}", at the user's own line."""
    message = f"{who} stopped with {lack}: {cause or 'rounding ended progress'}."
    warnings.warn(message, StoppedWarning, stacklevel=_callers_level())


def _callers_level() -> int:
    """The stack level of the first frame outside this package."""
    package, level = str(Path(__file__).parent.parent), 1
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    return level
