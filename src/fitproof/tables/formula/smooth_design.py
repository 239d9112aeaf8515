"""A design whose smooths are held by their pieces."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from fitproof.arrays import Floats, Indices
from fitproof.operators.coded import CodedMatrix, Codes
from fitproof.operators.curved import CurvedMatrix
from fitproof.operators.dense import DenseMatrix
from fitproof.tables.formula.smooth_basis import line_at, pieces_at

# Up to so many distinct values, a table of them against another's is quicker than four sums each.
_MOST_VALUES = 400

# A smooth's argument and state, and a row of multipliers for each of its curves; None for one
# curve.
Curves = tuple[Floats, dict[str, Any], Floats | None]


def with_curves(
    plain: CodedMatrix, smooths: Sequence[Curves], columns: Sequence[Indices]
) -> CurvedMatrix:
    """`columns` are those of each curve in turn."""
    lines, pieces, tables, start = [plain.numbers.dense().T], list[Codes](), list[Floats](), 0
    for x, state, by in smooths:
        count = 1 if by is None else len(by)
        own, table = _coded(x, state, _MOST_VALUES // count)
        lines.append(line_at(x, state)[None] * (1 if by is None else by))
        for each in _for_each_curve(own, by, len(table)):
            pieces.append(replace(each, places=start + each.places))
        tables, start = tables + [table] * count, start + count * len(table)
    places = np.append(plain.places, [each[0] for each in columns])
    both = CodedMatrix(DenseMatrix(np.vstack(lines).T), places, plain.factors, plain.shape[1])
    curved = np.concatenate([each[1:] for each in columns])
    corners = np.cumsum([(0, 0), *(each.shape for each in tables)], axis=0)
    return CurvedMatrix(both, pieces, block_diag(*tables), corners, curved)


def _coded(x: Floats, state: dict[str, Any], most: int) -> tuple[list[Codes], Floats]:
    """Codes, and the table by which they make the ridged columns.

    With up to `most` distinct values, each is a level. Otherwise a row takes the values and the
    bends at the two knots around it, of which one is even and one odd.
    """
    knots, table = np.array(state["knots"]), np.array(state["table"])[:, 1:]
    if len(pd.unique(x[: 4 * most])) <= most:
        codes, values = pd.factorize(x)
        if len(values) <= most:
            return [Codes(codes, np.arange(len(values)))], pieces_at(knots, values) @ table
    rows, count, found = pieces_at(knots, x), len(knots), []
    entries, left = rows.data.reshape(-1, 4), rows.indices[::4].astype(np.intp)
    for parity in (0, 1):
        is_right, places = left % 2 != parity, np.arange(parity, count, 2)
        for k in (0, 1):
            own = np.where(is_right, entries[:, 2 * k + 1], entries[:, 2 * k])
            found.append(Codes((left + is_right) // 2, places + count * k, own))
    return found, table


def _for_each_curve(pieces: list[Codes], by: Floats | None, size: int) -> Iterator[Codes]:
    """The curves of a factor's levels share their codes, since a row is on one of them."""
    if by is None:
        yield from pieces
    elif np.count_nonzero(by, axis=0).max(initial=0) <= 1:
        curves, starts = np.abs(by).argmax(axis=0), size * np.arange(len(by))[:, None]
        for each in pieces:
            codes = curves * len(each.places) + each.codes
            yield Codes(codes, (starts + each.places).ravel(), each.scaled(by.sum(axis=0)))
    else:
        for k, multiplier in enumerate(by):
            yield from (Codes(p.codes, size * k + p.places, p.scaled(multiplier)) for p in pieces)
