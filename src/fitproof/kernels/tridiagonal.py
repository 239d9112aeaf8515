"""Reduce a symmetric matrix to a tridiagonal one, and take forms in the inverses of many."""

import math

from fitproof.arrays import Floats, Indices
from fitproof.kernels.compile import helper, kernel
from fitproof.kernels.vectors import dot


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


@helper
def _add_image(flat: Floats, origins: Indices, first: int, v: Floats, image: Floats) -> None:
    """Add Av, for the part of A from row and column `first` on. Four rows share each read of v."""
    size = len(v)
    head = first + (size - first) % 4
    for i in range(first, size):
        row, end = flat[origins[i] :], size if i < head else i + 4 - (i - head) % 4
        total = row[i] * v[i]
        for j in range(i + 1, end):
            total += row[j] * v[j]
            image[j] += row[j] * v[i]
        image[i] += total
    for i in range(head, size, 4):
        a, b = flat[origins[i] + i + 4 :], flat[origins[i + 1] + i + 4 :]
        c, d = flat[origins[i + 2] + i + 4 :], flat[origins[i + 3] + i + 4 :]
        va, vb, vc, vd, given, out = v[i], v[i + 1], v[i + 2], v[i + 3], v[i + 4 :], image[i + 4 :]
        sa = sb = sc = sd = 0.0
        for j in range(len(out)):
            x, ea, eb, ec, ed = given[j], a[j], b[j], c[j], d[j]
            sa, sb, sc, sd = sa + ea * x, sb + eb * x, sc + ec * x, sd + ed * x
            out[j] += ea * va + eb * vb + ec * vc + ed * vd
        image[i] += sa
        image[i + 1] += sb
        image[i + 2] += sc
        image[i + 3] += sd


@helper
def _take_off(out: Floats, a: Floats, times_a: float, b: Floats, times_b: float) -> None:
    for j in range(len(out)):
        out[j] -= times_a * a[j] + times_b * b[j]


@kernel("void(f8[::1], i8[::1], f8[:, ::1], f8[:, ::1], f8[::1], f8[::1])")
def reduce_rows(
    flat: Floats, origins: Indices, V: Floats, W: Floats, diagonal: Floats, beside: Floats
) -> None:
    """Make the first rows of A tridiagonal by reflections I - vvᵀ, which fill the rows of V.

    A[i, j] is flat[origins[i] + j] for j ≥ i. The later rows are left to the caller, who takes
    VᵀW + WᵀV off them. Both start as zeros, and no entry of A is far above 1.
    """
    size = V.shape[1]
    for i in range(len(V)):
        row = flat[origins[i] + i : origins[i] + size]
        for k in range(i):
            _take_off(row, V[k, i:], W[k, i], W[k, i:], V[k, i])
        diagonal[i], tail, v, w = row[0], row[1:], V[i, i + 1 :], W[i, i + 1 :]
        length = math.sqrt(dot(tail, tail))
        if length < 1e-140:  # Its square would soon lose digits.
            continue
        beside[i] = -math.copysign(length, tail[0])
        scale = 1 / math.sqrt(length * (length + abs(tail[0])))
        tail[0] -= beside[i]
        for j in range(len(v)):
            v[j] = scale * tail[j]
        _add_image(flat, origins, i + 1, V[i], W[i])
        for k in range(i):
            earlier, image = V[k, i + 1 :], W[k, i + 1 :]
            _take_off(w, earlier, dot(image, v), image, dot(earlier, v))
        _take_off(w, v, dot(w, v) / 2, v, 0.0)
