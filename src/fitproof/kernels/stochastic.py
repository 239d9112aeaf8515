"""Stochastic gradient steps, one for each row.

A coefficient is held as w = soft(pull, t·l1) / (stiffness + t·l2) after t rows. So both penalties
go on acting on a column that a sparse row leaves out, at no cost.
"""

import math
from typing import Any

from fitproof.kernels.compile import exact_helper, helper, kernel
from fitproof.kernels.vectors import fetch

# The rows of `table`, which has a column for each coefficient.
PULL, STIFFNESS, TOTAL, AVERAGED, SPREAD, L1, L2, CENTRE = range(8)
# The entries of `state`.
ROWS, INTERCEPT, INTERCEPT_TOTAL, TYPICAL, INTERCEPT_STEP = range(5)

_DENSE = "Array(f8, 2, 'C', True)"  # Read-only, which takes any other as well.
_SPARSE = "Array(f8, 1, 'C', True), Array(u4, 1, 'C', True), Array(i8, 1, 'C', True)"
_LEARNING = "i8[::1], f8[:, ::1], f8[:, ::1], f8[::1], f8[::1], f8[::1], f8[::1]"
# Shuffled rows are asked for this many steps early. Waiting for them would double the time.
_AHEAD = 4
# The table of so many columns takes 8 MB. To ask early for what a cache holds only costs time.
_CACHED_COLUMNS = 1 << 17
_NO_EXTRAS = False, False, False


@exact_helper
def _slope(z: float, reach: float, low: float, high: float, width: float, dead: float) -> Any:
    """The slope u after z has moved by -reach·u, so that no step overshoots; and the slope at z."""
    if width < 0:  # The logistic loss, by a bound on its curvature that holds over the whole step.
        odds = math.exp(-abs(z))
        side = low + high
        slope = side * (1.0 if side * z > 0 else odds) / (1 + odds)
        return slope / (1 + reach * min(abs(slope), 0.25, 0.5 / abs(z))), slope
    z -= min(max(z, -dead), dead)
    if z == 0:
        return 0.0, 0.0
    return min(max(z / (width + reach), low), high), min(max(z / width, low), high)


@exact_helper
def _loosen(x: Any, columns: Any, table: Any, w: Any, force: float, t: float) -> None:
    """Coefficients that L1 holds at zero do not give, so they feel more force, until they do."""
    for k in range(len(x)):
        j = k if columns is None else columns[k]
        if w[k] == 0:
            threshold = (t + 1) * table[L1, j]
            table[PULL, j] = min(
                max(table[PULL, j] - force * table[CENTRE, j], -threshold), threshold
            )


@helper
def _step(
    x: Any, columns: Any, row: Any, table: Any, state: Any, rule: Any, work: Any, extras: Any
) -> float:
    """Learn from one row. `columns` is None if it is dense.

    `extras` is the result of `_extras`. None means that all are false, and compiles to less.
    """
    width, dead, cap, freedom = rule[0], rule[1], rule[2], rule[3]
    pace, mass, delay = rule[4], rule[5], rule[8]
    is_tied, has_l1, is_averaged = (False, False, False) if extras is None else extras
    t, typical, weight = state[ROWS], state[TYPICAL], row[3]
    bend = min(cap / typical, 1 / width) if cap > 0 else max(typical, 1 / (t + 4))
    stiffness = bend * math.sqrt(freedom * (freedom + t / pace**2))
    averaged, before = max(t + 1 - delay, 0.0) ** 2, max(t - delay, 0.0) ** 2
    intercept_step = 1 / (stiffness * mass)
    z, reach = state[INTERCEPT] + row[0], intercept_step
    breach, give, coupling = -state[INTERCEPT], intercept_step, -intercept_step
    free_give = give
    for k in range(len(x)):
        j = k if columns is None else columns[k]
        pull, ridge = table[PULL, j], t * table[L2, j]
        if has_l1:
            pull -= min(max(pull, -t * table[L1, j]), t * table[L1, j])
        work[k] = w = pull / (table[STIFFNESS, j] + ridge)
        z += w * x[k]
        step = 1 / (stiffness * table[SPREAD, j] + ridge + table[L2, j])
        reach += step * x[k] * x[k]
        if is_tied:
            centre = table[CENTRE, j]
            breach += centre * w
            give += step * centre * centre
            free_give += step * centre * centre * (w != 0)
            coupling += step * centre * x[k]
    # A model with no intercept is centred too. A force then holds its intercept at centre·w.
    force, reaction = (breach / give, coupling / give) if is_tied else (0.0, 0.0)
    z, reach = z - force * coupling, max(reach - reaction * coupling, 0.0)
    u, slope = _slope(z, weight * reach, row[1], row[2], width, dead)
    u *= weight
    force -= u * reaction
    if is_tied and free_give < give / 2:
        _loosen(x, columns, table, work, force * (give / free_give - 1), t)
    for k in range(len(x)):
        j = k if columns is None else columns[k]
        w, own = work[k], stiffness * table[SPREAD, j]
        pull = (own + t * table[L2, j]) * w - u * x[k]
        if has_l1:
            pull += table[PULL, j] if w == 0 else math.copysign(t * table[L1, j], w)
        if is_tied:
            pull -= force * table[CENTRE, j]
        table[PULL, j], table[STIFFNESS, j] = pull, own
        if is_averaged:
            table[TOTAL, j] += (averaged - table[AVERAGED, j]) * w
            table[AVERAGED, j] = averaged
    state[INTERCEPT_TOTAL] += (averaged - before) * state[INTERCEPT]
    state[INTERCEPT] -= intercept_step * (u - force)
    state[ROWS], state[INTERCEPT_STEP] = t + 1, intercept_step
    if cap > 0:  # A residual's size, which outliers must not inflate.
        seen, rate = max(min(abs(z), 4 * typical), 1e-140), 1 / (8 + math.sqrt(t))
    else:  # A classifier's mean squared slope, which is about its mean curvature.
        seen, rate = min(slope * slope, 1.0), 4 / (t + 16)
    state[TYPICAL] += min(rate * weight / mass, 0.5) * (seen - typical)
    return float(u)


_exact_step = exact_helper(_step)


@exact_helper
def _extras(rule: Any) -> tuple[bool, bool, bool]:
    """Whether the intercept is tied, there is an L1 penalty, and the iterates are averaged."""
    return rule[6] != 0, rule[7] != 0, rule[8] < math.inf


@kernel(f"void({_SPARSE}, {_LEARNING})", exact=True)
def few_steps(
    values: Any, columns: Any, starts: Any, order: Any, rows: Any, table: Any, state: Any,
    rule: Any, work: Any, slopes: Any,
) -> None:  # fmt: skip
    """As `sparse_steps`, for a batch that is in the cache, and small enough for Python."""
    for k, i in enumerate(order):
        x, own = values[starts[i] : starts[i + 1]], columns[starts[i] : starts[i + 1]]
        slopes[k] = _exact_step(x, own, rows[i], table, state, rule, work, _extras(rule))


@kernel(f"void({_DENSE}, {_LEARNING}, f8[::1])")
def dense_steps(
    X: Any, order: Any, rows: Any, table: Any, state: Any, rule: Any, work: Any, slopes: Any, x: Any
) -> None:
    """Learn from the rows in `order`. `work` and `x` are room for one row."""
    extras = _extras(rule)
    for k, i in enumerate(order):
        coming = order[min(k + _AHEAD, len(order) - 1)]
        for j in range(0, min(len(x) + 7, 256), 8):
            fetch(X[coming], j)
        fetch(rows[coming], 0)
        row = X[i]
        for j in range(len(x)):
            x[j] = row[j] - table[CENTRE, j]
        if extras == _NO_EXTRAS:
            slopes[k] = _step(x, None, rows[i], table, state, rule, work, None)
        else:
            slopes[k] = _step(x, None, rows[i], table, state, rule, work, extras)


@kernel(f"void({_SPARSE}, {_LEARNING})")
def sparse_steps(
    values: Any,
    columns: Any,
    starts: Any,
    order: Any,
    rows: Any,
    records: Any,
    state: Any,
    rule: Any,
    work: Any,
    slopes: Any,
) -> None:
    """The rows are centred already. `records` is the table transposed, a cache line a column."""
    table, end, extras = records.T, len(order) - 1, _extras(rule)
    for k, i in enumerate(order):
        fetch(starts, order[min(k + 2 * _AHEAD, end)])
        coming, following = order[min(k + _AHEAD, end)], order[min(k + 1, end)]
        first, last = starts[coming], starts[coming + 1]
        # A fixed count, since the end of a loop of varying length is mispredicted.
        for line in range(6):
            fetch(values, min(first + 8 * line, last))
        for line in range(4):
            fetch(columns, min(first + 16 * line, last))
        fetch(rows[coming], 0)
        if len(records) > _CACHED_COLUMNS:
            for j in columns[starts[following] : starts[following + 1]]:
                fetch(records[j], 0)
        x, own = values[starts[i] : starts[i + 1]], columns[starts[i] : starts[i + 1]]
        if extras == _NO_EXTRAS:
            slopes[k] = _step(x, own, rows[i], table, state, rule, work, None)
        else:
            slopes[k] = _step(x, own, rows[i], table, state, rule, work, extras)


@kernel(f"void({_DENSE}, f8[::1], f8[::1], f8[::1], f8[::1])", exact=True)
def dense_sums(X: Any, shares: Any, origin: Any, sums: Any, squares: Any) -> None:
    """Add each column's weighted distances from the origin, and their squares."""
    for i, share in enumerate(shares):
        row = X[i]
        for j in range(len(row)):
            distance = row[j] - origin[j]
            sums[j] += share * distance
            squares[j] += share * distance * distance


@kernel(f"void({_SPARSE}, f8[::1], f8[:, ::1])", exact=True)
def sparse_sums(values: Any, columns: Any, starts: Any, shares: Any, sums: Any) -> None:
    """Add each column's weighted entries, and beside them their squares."""
    for i, share in enumerate(shares):
        entries, places = values[starts[i] : starts[i + 1]], columns[starts[i] : starts[i + 1]]
        for k in range(len(entries)):
            sums[places[k], 0] += share * entries[k]
            sums[places[k], 1] += share * entries[k] * entries[k]
