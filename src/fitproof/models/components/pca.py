"""Principal component analysis in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.components.centred import Centred
from fitproof.models.components.decomposition import Decomposition, Wanted
from fitproof.models.components.methods import decompose
from fitproof.models.components.residual import solution_of
from fitproof.models.components.result import PrincipalComponents, fingerprint
from fitproof.models.components.rows import LabelledRows, read_rows
from fitproof.models.components.source import source_of
from fitproof.models.components.streamed import streamed_pca
from fitproof.solve.solution import Solution


def pca(
    data: Any,
    components: float | None = None,
    *,
    scale: bool = False,
    columns: Sequence[str] | None = None,
    stream: bool | None = None,
) -> PrincipalComponents:
    """Find the directions in which the data varies most.

    With Z the centred data of n rows, the components are the leading eigenvectors of ZᵀZ/(n - 1),
    and their variances are its eigenvalues. Each component's largest entry is positive.

    Parameters
    ----------
    data : array, sparse matrix, data frame, dict of columns, or path
        A row for each observation. A table's incomplete rows and columns of words are left out,
        with a note. Sparse data is centred implicitly.
    components : int or float, optional
        How many to keep; or, between 0 and 1, the share of the variance that they must reach. By
        default, all.
    scale : bool
        Divide each column by its standard deviation, which analyses the correlations. Use it when
        the columns have different units.
    columns : sequence of str, optional
        The columns of a table to use.
    stream : bool, optional
        Whether to read the data in pieces. By default: a Dask frame or array, a folder, or a file
        past 256 MB.

    Returns
    -------
    PrincipalComponents

    Examples
    --------
    >>> pca([[0, 0], [3, 4], [6, 8]], 1).components.round(6)
    array([[0.6, 0.8]])
    """
    if not isinstance(scale, bool | np.bool_):
        raise InputError(
            say(
                f"scale must be True or False, not {scale!r}.",
                f"scale 必须是 True 或 False，不能是 {scale!r}。",
            )
        )
    if stream is not False and (source := source_of(data, columns, bool(stream))) is not None:
        return source.work_on(lambda read: streamed_pca(read, components, bool(scale)))
    rows = read_rows(data, columns)
    found, solution = certified_axes(rows, components, bool(scale))
    return PrincipalComponents(found, bool(scale), solution, rows, fingerprint(rows))


def certified_axes(
    rows: LabelledRows, components: object, scale: bool
) -> tuple[Decomposition, Solution]:
    wanted = Wanted.of(components, rows.values.shape)
    centred = Centred.of(rows.values, rows.names, scale)
    found = decompose(centred, wanted)
    return found, solution_of(centred, found)
