"""Least squares with a factor of many levels, in about one row a level."""

import numpy as np

from fitproof.arrays import Floats
from fitproof.operators.coded import CodedMatrix, Codes
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.matrix import Matrix
from fitproof.operators.split import Split
from fitproof.operators.triangular import qr_of_blocks

# It takes a QR factorisation, which only a far smaller result repays.
_LEAST_SAVING = 3


def condensed(
    matrix: Matrix, y: Floats, weights: Floats | None
) -> tuple[CodedMatrix, Floats, Floats] | None:
    """Rows, targets and weights with the same total weight, means and cross-products.

    Each level becomes its mean. The heaviest is instead its mean plus and minus each row of the
    triangle within the levels. None where that saves little.
    """
    if not isinstance(matrix, CodedMatrix):
        return None
    centred, shift = matrix.centred(weights)
    if (
        split := Split.of(Design.of(centred), with_slopes=False)
    ) is None or split.factor.values is not None:
        return None
    factor, rest, width = split.factor, split.rest.matrix, len(split.others) + 1
    if _LEAST_SAVING * (len(factor.places) + 2 * width) * width > matrix.stored:
        return None
    assert isinstance(rest, CodedMatrix)
    level = float(np.average(y, weights=weights))
    y, sums = y - level, rest.by_level(factor, weights, True)
    sizes, of_y = sums[:, 0], factor.totals(y if weights is None else y * weights)
    means = np.column_stack([sums[:, 1:], of_y]) / np.where(sizes > 0, sizes, 1)[:, None]

    def within(rows: slice) -> Floats:
        return np.column_stack([rest.rows(rows).dense(), y[rows]]) - means[factor.codes[rows]]

    R = qr_of_blocks(within, rest.row_blocks(least=2 * width), weights, width)
    heaviest = int(sizes.argmax())
    others = np.setdiff1d(np.flatnonzero(sizes), heaviest)
    codes = np.append(others, np.full(2 * len(R), heaviest))
    rows, shares = means[codes] + np.append(shift[split.others], level), sizes[codes]
    rows[len(others) :] += np.vstack([R, -R]) * np.sqrt(len(R) / sizes[heaviest])
    shares[len(others) :] /= 2 * len(R)
    numbers = DenseMatrix(np.asfortranarray(rows[:, :-1]))
    few = CodedMatrix(numbers, split.others, [Codes(codes, factor.places)], matrix.shape[1])
    return few, rows[:, -1].copy(), shares
