"""Run the engine's singular-value solver and its certificate on a matrix as it stands.

`minimize` gives the same answers, but its normal form holds several more copies of the matrix.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import SMALLEST, Floats
from fitproof.certificate.certificate import Certificate
from fitproof.certificate.duality import Bound
from fitproof.certificate.entrywise import entrywise_bound
from fitproof.errors import InputError
from fitproof.program.entrywise import Entrywise
from fitproof.solve.progress import Progress
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Solution, warn_stopped
from fitproof.solvers.spectral.entrywise import SingularValueThresholding
from fitproof.solvers.spectral.thresholding import Candidate, Thresholding
from fitproof.tables.numeric import Measurements, measurements
from fitproof.threads import own_threads

MOST_SHORT_SIDE = 5000


def read_matrix(data: Any, columns: Any) -> Measurements:
    """A matrix with NaN for its unknown entries."""
    if hasattr(data, "tocsr"):
        raise InputError(
            "A sparse matrix does not say whether an absent entry is zero or unknown. Pass a dense "
            "one with NaN where unknown, or give triples to fit_ratings."
        )
    found = measurements(data, columns, keep_gaps=True)
    if min(found.values.shape) > MOST_SHORT_SIDE:
        raise InputError(
            f"Both sides of the matrix are past the limit of {MOST_SHORT_SIDE:,}. For ratings, use "
            "fit_ratings."
        )
    largest = max(np.fmax.reduce(found.values, axis=None), -np.fmin.reduce(found.values, axis=None))
    if np.isnan(largest):
        raise InputError("No entry of the matrix is known.")
    if 0 < largest < SMALLEST:
        raise InputError(f"The entries are all below {SMALLEST:g}. Rescale them.")
    return found


def labelled(values: Floats, source: Measurements) -> Any:
    """An array for an array, and a frame for a table."""
    return values if source.table is None else pd.DataFrame(values, source.index, source.labels)


@dataclass(frozen=True, eq=False)
class Solved:
    """`singular_values` are those that are not zero, from the largest down."""

    solution: Solution
    singular_values: Floats
    dual: Floats


def solve_entrywise(form: Entrywise, settings: Settings) -> Solved:
    judged: list[Bound] = []

    def gap_of(candidate: Candidate) -> float:
        judged.append(entrywise_bound(form, candidate.W, candidate.U, candidate.span))
        return judged[-1].gap

    with own_threads(), Progress("Solving", 1, None) as bar:
        method = Thresholding(form)
        for estimate in method.solve(gap_of, settings.tol, max(settings.tol, settings.settle)):
            judged.clear()
            bar.update(note=f"gap about {estimate:.0e}")
            if settings.out_of_time:
                break
        found = method.candidate()
        gap = judged[-1].gap if judged else gap_of(found)
    objective, excess = judged[-1].objective, judged[-1].excess
    certificate = Certificate(objective, objective - excess, gap, 0.0, settings.tol_for(gap))
    if not certificate.optimal:
        warn_stopped("The solve", gap, settings, "it had stopped making progress")
    solution = Solution(
        found.W,
        0.0,
        "optimal" if certificate.optimal else "stopped",
        certificate,
        SingularValueThresholding.name,
    )
    return Solved(solution, np.sort(found.sizes)[::-1], found.U)
