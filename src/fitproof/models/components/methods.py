"""The cheapest way to the components that keeps their digits."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.components.centred import Centred
from fitproof.models.components.decomposition import (
    Decomposition,
    Wanted,
    from_gram,
    from_root,
    safe_eigenpairs,
)
from fitproof.models.components.lanczos import by_blocks, by_lanczos
from fitproof.threads import own_threads

# Shorter sides, beyond which a few components come sooner from products than from a Gram matrix.
_LARGE_DENSE, _LARGE_SPARSE = 2500, 800
# A Gram matrix of this side takes 1.2 GB. Lanczos's work on its basis grows with the square of the
# count. This many entries of the axes take 4 GB.
_LONGEST_SIDE, _MOST_ITERATED, _MOST_ENTRIES = 12_000, 1000, 500_000_000
# LAPACK's threads gain nothing on a smaller matrix, and would spin on while the certificate works.
_FEW_FOR_THREADS = 500


def decompose(data: Centred, wanted: Wanted) -> Decomposition:
    (n, p), is_sparse = data.matrix.shape, data.matrix.is_sparse
    side = min(n, p)
    affordable = _MOST_ENTRIES // p if is_sparse else side
    is_direct = side <= _LONGEST_SIDE
    # Lanczos takes several products for each component, so it pays only for a small share of them.
    few = min(side // 20 if is_direct else _MOST_ITERATED, affordable)
    is_few = wanted.count <= few or (wanted.share is not None and (is_sparse or not is_direct))
    is_large = side > (_LARGE_SPARSE if is_sparse else _LARGE_DENSE) or side > affordable
    may_block = not is_sparse and data.products is None and wanted.share is None
    if may_block and is_few and (found := _iterated(by_blocks, data, wanted.count)):
        return found
    if is_large and is_few and (found := _iterated(by_lanczos, data, wanted, few)):
        return found
    if not is_direct or wanted.count > affordable:
        raise InputError(
            say(
                f"For data of {n:,} rows and {p:,} columns, at most "
                f"{affordable if is_direct else few:,} components can be found, and this takes "
                "more. Give a smaller count as components.",
                f"对 {n:,} 行、{p:,} 列的数据，最多能求 {affordable if is_direct else few:,} "
                "个主成分，而这里需要更多。请把 components 设为较小的个数。",
            )
        )
    with own_threads() if side < _FEW_FOR_THREADS else nullcontext():
        found = from_gram(data.moments, data.gram(), wanted) if n > p else _from_rows(data, wanted)
    if not found and is_sparse and n * p > 1e6 and (wanted.share or wanted.count <= side // 4):
        found = _iterated(by_lanczos, data, wanted, side // 4)
    # Wide sparse data is filled in only if it is small, or its components take about as much room.
    return found or from_root(data.moments, data.triangle() if n > p else data.dense(), wanted)


def _iterated(method: Callable[..., Decomposition | None], *arguments: Any) -> Decomposition | None:
    """BLAS's own threads would spin between its small calls, on the cores that products need."""
    with own_threads():
        return method(*arguments)


def _from_rows(data: Centred, wanted: Wanted) -> Decomposition | None:
    """ZZᵀ has the same eigenvalues as ZᵀZ, and Zᵀ takes its eigenvectors to the axes."""
    found = safe_eigenpairs(data.row_gram(), data.moments, wanted)
    if found is None:
        return None
    vectors, variances = found
    axes = data.adjoint(np.ascontiguousarray(vectors))
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    return Decomposition.of(data.moments, axes, variances, wanted, "row_gram")
