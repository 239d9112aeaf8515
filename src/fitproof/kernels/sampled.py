"""A product with a dense matrix, only where a sparse one has entries."""

from typing import Any

from fitproof.arrays import Floats
from fitproof.kernels.compile import kernel


@kernel("void(f8[::1], f8[:, ::1], f8[::1], i4[::1], i4[::1], i4[::1], i4[::1])")
def sampled_product(
    out: Floats, M: Floats, values: Floats, columns: Any, starts: Any, wanted: Any, firsts: Any
) -> None:
    """The entries of AM, for A by rows and a symmetric M, in the `wanted` columns of each row."""
    for i in range(len(starts) - 1):
        row, at = values[starts[i] : starts[i + 1]], columns[starts[i] : starts[i + 1]]
        for entry in range(firsts[i], firsts[i + 1]):
            line, total = M[wanted[entry]], 0.0
            for k in range(len(at)):
                total += row[k] * line[at[k]]
            out[entry] = total
