"""Run the engine's singular-value solver and its certificate on a matrix as it stands.

`minimize` gives the same answers, but its normal form holds several more copies of the matrix.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import SMALLEST, Floats
from fitproof.certificate.bound import Bound
from fitproof.certificate.entrywise import entrywise_bound
from fitproof.certificate.verdict import verdict
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.program.entrywise import Entrywise
from fitproof.solve.progress import Progress
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Solution
from fitproof.solvers.spectral.entrywise import SingularValueThresholding
from fitproof.solvers.spectral.thresholding import PrimalDualPair, Thresholding
from fitproof.tables.numeric import Measurements, measurements
from fitproof.threads import own_threads

# Each step takes the eigenvalues of the shorter side's Gram matrix: 200 MB, and many seconds, here.
MOST_SHORT_SIDE = 5000


def read_matrix(data: Any, columns: Any) -> Measurements:
    """A matrix with NaN for its unknown entries."""
    if hasattr(data, "tocsr"):
        raise InputError(
            say(
                "A sparse matrix does not say whether an absent entry is zero or unknown. Pass a "
                "dense one with NaN where unknown, or give triples to fit_ratings.",
                "稀疏矩阵无法区分未存储的元素是零还是未知。请传入以 NaN 表示未知的稠密矩阵，"
                "或把三元组交给 fit_ratings。",
            )
        )
    found = measurements(data, columns, keep_gaps=True)
    if min(found.values.shape) > MOST_SHORT_SIDE:
        raise InputError(
            say(
                f"Both sides of the matrix are past the limit of {MOST_SHORT_SIDE:,}. For "
                "ratings, use fit_ratings.",
                f"矩阵的行数和列数都超过了 {MOST_SHORT_SIDE:,} 的上限。评分数据请用 fit_ratings。",
            )
        )
    largest = max(np.fmax.reduce(found.values, axis=None), -np.fmin.reduce(found.values, axis=None))
    if np.isnan(largest):
        raise InputError(say("No entry of the matrix is known.", "矩阵中没有任何已知元素。"))
    if 0 < largest < SMALLEST:
        raise InputError(
            say(
                f"The entries are all below {SMALLEST:g}. Rescale them.",
                f"所有元素都小于 {SMALLEST:g}。请调整量纲。",
            )
        )
    return found


def labelled(values: Floats, source: Measurements) -> Any:
    """An array for an array, and a frame for a table."""
    return values if source.table is None else pd.DataFrame(values, source.index, source.labels)


@dataclass(frozen=True, eq=False)
class SolvedMatrix:
    """`singular_values` are those that are not zero, from the largest down."""

    solution: Solution
    singular_values: Floats
    dual: Floats


def solve_entrywise(form: Entrywise, settings: Settings) -> SolvedMatrix:
    judged: list[Bound] = []

    def gap_of(candidate: PrimalDualPair) -> float:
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
    proof = judged[-1].certificate(settings.tol_for(gap))
    status = verdict(
        proof,
        say("The solve", "求解"),
        settings.cause(say("it had stopped making progress", "迭代已不再有进展")),
    )
    solution = Solution(found.W, 0.0, status, proof, SingularValueThresholding.name)
    return SolvedMatrix(solution, np.sort(found.sizes)[::-1], found.U)
