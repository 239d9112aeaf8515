"""Quadratic forms in the inverses of many tridiagonal matrices, each given as LDLᵀ."""

from fitproof.arrays import Floats
from fitproof.kernels.compile import kernel


def _in_numpy(sums: Floats, vectors: Floats, weights: Floats, below: Floats, _: Floats) -> None:
    solved = 0 * sums
    for entries, weight, factor in zip(vectors.T, weights, below, strict=True):
        solved = entries[:, None] - factor * solved
        sums += weight * solved * solved


@kernel(f"void({'f8[:, ::1], ' * 4}f8[::1])", in_numpy=_in_numpy)
def add_forms(
    sums: Floats, vectors: Floats, weights: Floats, below: Floats, solved: Floats
) -> None:
    """Add vᵀ(LDLᵀ)⁻¹v for each row v. The other arrays have a column for each matrix.

    Row j of `weights` is 1/D[j, j], and of `below` L[j, j - 1], which is zero for the first.
    """
    for i in range(len(vectors)):
        total = sums[i]
        for j in range(vectors.shape[1]):
            entry, weight, factor = vectors[i, j], weights[j], below[j]
            for k in range(len(total)):
                solved[k] = entry - factor[k] * solved[k]
                total[k] += weight[k] * solved[k] * solved[k]
