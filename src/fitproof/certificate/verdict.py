"""The one way from a certificate to a status, and the one warning for "stopped"."""

import math
import sys
import warnings
from pathlib import Path
from typing import Literal

from fitproof.certificate.certificate import Certificate
from fitproof.display.language import local, say
from fitproof.errors import StoppedWarning

Status = Literal["optimal", "local", "stopped"]
_UNFINISHED = say("its search for a better answer unfinished", "对更优解的搜索尚未完成")


def verdict(
    proof: Certificate,
    who: str = "",
    cause: str = "",
    *,
    is_finished: bool = True,
    is_given: bool = False,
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
    is_given
        True where the proof holds at given variances, which are themselves only stationary.
    """
    if is_finished and proof.optimal:
        return "local" if is_given else "optimal"
    if is_finished and proof.stationary:
        return "local"
    if who:
        warn_stopped(who, shortcoming(proof), cause)
    return "stopped"


def shortcoming(proof: Certificate) -> str:
    """What a stopped answer lacks, in words that follow "stopped with"."""
    if proof.optimal:
        return local(_UNFINISHED)
    if proof.kind == "eigen_residual":
        skewed = say(
            f"vectors that are orthonormal only to {proof.violation:.1e}",
            f"各向量的正交误差仍有 {proof.violation:.1e}",
        )
        return _too_large("residual", proof.gap, proof.tol) if proof.feasible else skewed
    if not proof.feasible:
        return say(
            f"a constraint broken by {proof.violation:.3g}",
            f"约束的违反量仍有 {proof.violation:.3g}",
        )
    gap, left = _too_large("gap", proof.gap, proof.tol), proof.stationarity
    if left is None:
        return gap
    near = local(_UNFINISHED) if proof.stationary else _too_large("stationarity", left, proof.tol)
    return say(f"{gap}, and {near}", f"{gap}，且{near}") if math.isfinite(proof.gap) else near


def _too_large(measure: str, size: float, tol: float) -> str:
    chinese = {"residual": "残差", "gap": "最优性间隙", "stationarity": "一阶条件的残差"}[measure]
    if not math.isfinite(size):
        return say(f"no bound on its {measure}", f"无法给出{chinese}的上界")
    return say(
        f"a {measure} of {size:.1e}, above tol={tol:g}", f"{chinese}为 {size:.1e}，高于 tol={tol:g}"
    )


def warn_stopped(who: str, lack: str, cause: str = "") -> None:
    """Warn that "{who} stopped with {lack}: {cause}", at the user's own line."""
    cause = local(cause) or say("rounding ended progress", "受舍入误差所限，无法继续改善")
    message = say(
        f"{who} stopped with {lack}: {cause}.", f"{who}提前停止，{local(lack)}。原因：{cause}。"
    )
    warnings.warn(message, StoppedWarning, stacklevel=_callers_level())


def _callers_level() -> int:
    """The stack level of the first frame outside this package."""
    package, level = str(Path(__file__).parent.parent), 1
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    return level
