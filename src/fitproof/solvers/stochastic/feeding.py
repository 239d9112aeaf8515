"""Hand rows of any layout to the kernels, a block at a time and uncopied where possible."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.threads import checkpoint, in_cache, split

# At most 4 MB is copied at a time, and Ctrl-C is heard between blocks.
_BLOCK_ENTRIES = 1 << 19
# In bytes, on x86 and most ARM processors.
_CACHE_LINE = 64
# Python makes the first passes over so few sooner than the compiler would.
_FEW_ENTRIES = 4096


def blocks_of(X: Any) -> list[slice]:
    """Runs of rows that take a few milliseconds each."""
    return split(X.shape[0], 1 + (X.size + X.shape[0]) // _BLOCK_ENTRIES)


def sparse_parts(X: Any) -> tuple[Any, Any, Any]:
    """The values, columns and row starts of a CSR matrix, in the kernels' types."""
    columns = np.ascontiguousarray(X.indices, np.int32).view(np.uint32)
    return (
        np.ascontiguousarray(X.data, np.float64),
        columns,
        np.ascontiguousarray(X.indptr, np.int64),
    )


def table_of(parts: tuple[Any, ...], X: Any) -> Floats:
    """A row for each part. For large sparse data each column lies within one cache line."""
    size, is_sparse = X.shape[1], sparse.issparse(X) and X.size > _FEW_ENTRIES
    room = np.empty(len(parts) * size + _CACHE_LINE)
    room = room[-room.ctypes.data % _CACHE_LINE // room.itemsize :][: len(parts) * size]
    table = room.reshape(len(parts), size, order="F" if is_sparse else "C")
    for at in in_cache(size, len(parts)):
        for row, part in zip(table[:, at], parts, strict=True):
            row[:] = part[at] if isinstance(part, np.ndarray) else part
    return table


def take_steps(
    X: Any, rows: Floats, order: Indices, table: Floats, state: Floats, rule: Floats
) -> Floats:
    """Update the table and the state by each row in order, and give the rows' slopes."""
    from fitproof.kernels.stochastic import CENTRE, dense_steps, few_steps, sparse_steps

    slopes, (work, x), centre = np.empty(len(order)), np.empty((2, X.shape[1])), table[CENTRE]
    is_few = X.size <= _FEW_ENTRIES
    if is_sparse := is_few or sparse.issparse(X):
        is_ready = sparse.issparse(X) and not centre.any()
    else:
        is_ready = X.dtype == np.float64 and X.flags.c_contiguous
    whole = sparse_parts(X) if is_sparse and is_ready else (X,)
    steps: Callable[..., None] = few_steps if is_few else sparse_steps if is_sparse else dense_steps
    records = table.T if steps is sparse_steps else table
    room = [] if is_sparse else [x]
    for at in blocks_of(X):
        checkpoint()
        chosen = order[at]
        given = (
            (*whole, chosen, rows)
            if is_ready
            else (*_converted(X[chosen], centre, is_sparse), np.arange(len(chosen)), rows[chosen])
        )
        arguments = [*given, records, state, rule, work, slopes[at]]
        steps(*arguments, *room)
    return slopes


def _converted(block: Any, centre: Floats, is_sparse: bool) -> tuple[Any, ...]:
    """Dense rows in double precision, or sparse rows less their centres."""
    if not is_sparse:
        return (np.ascontiguousarray(block, np.float64),)
    if not sparse.issparse(block):
        places, width = np.arange(block.size, dtype=np.uint32), block.shape[1]
        starts = np.arange(len(block) + 1) * width
        return np.ravel(block - centre), places % np.uint32(width), starts
    # Built by hand, since subtraction would drop the entries that equal their centre.
    filled, count, entries = np.flatnonzero(centre), block.shape[0], block.tocoo()
    kept = centre[entries.col] == 0
    values = np.append(entries.data[kept], block[:, filled].toarray() - centre[filled])
    rows = np.append(entries.row[kept], np.repeat(np.arange(count), len(filled)))
    columns = np.append(entries.col[kept], np.tile(filled, count))
    return sparse_parts(sparse.csr_array((values, (rows, columns)), block.shape))
