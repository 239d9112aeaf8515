"""Factor a small system of optimality conditions, which is symmetric but not definite."""

from collections.abc import Callable

from scipy.linalg import lapack

from fitproof.arrays import Floats

Solve = Callable[[Floats], Floats]


def dense_solve(K: Floats) -> Solve | None:
    """It overwrites K. None if that is singular."""
    factor, order, failed = lapack.dgetrf(K.T, overwrite_a=True)
    return None if failed else lambda side: lapack.dgetrs(factor, order, side)[0]
