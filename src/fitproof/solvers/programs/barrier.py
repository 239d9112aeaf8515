"""Hand a quadratic program to an interior-point library."""

import numpy as np
from scipy import sparse

from fitproof.operators.lean import Lean, above
from fitproof.operators.sparse_factors import bandwidth
from fitproof.program.standard_form import StandardForm
from fitproof.solvers.programs.active_set import Answer, Doubt
from fitproof.solvers.steps.cone_program import solve_cone_program

# A few more steps than the libraries' own tolerances take, and then it is plain what binds.
_TIGHT, _MOST_STEPS = 1e-12, 100
# Operations in one factorisation, sparse or dense, for a whole solve of a second or so.
_BRIEF_SPARSE, _BRIEF_DENSE = 2e9, 3e9
_COSTLY, _PER_ENTRY = 1e8, 2e4
# A row is full with this many times the root of the size in entries.
_FULL = 5


def is_dense(form: StandardForm) -> bool:
    return isinstance(form.Q, np.ndarray)


def is_brief(form: StandardForm) -> bool:
    """PIQP is the quicker library, but heeds neither a time limit nor Ctrl-C."""
    m, n = form.A.shape
    if is_dense(form):
        return bool(n**3 / 3 + m * n**2 <= _BRIEF_DENSE)
    return (n + m) ** 3 / 3 <= _BRIEF_SPARSE or _banded_work(form) <= _BRIEF_SPARSE


def fills_in(form: StandardForm) -> bool:
    """Whether a sparse program's factor on all of its rows is costly, and far larger than it is."""
    if is_dense(form) or sum(form.A.shape) ** 3 / 3 <= _COSTLY:
        return False
    return _banded_work(form) > max(_COSTLY, _PER_ENTRY * (form.A.nnz + form.Q.nnz))


def may_run_away(form: StandardForm) -> bool:
    """Whether a cost pulls an unknown with no square towards a side that no bound closes."""
    is_open = np.isinf(np.where(form.cost > 0, form.lower, form.upper))
    return bool((is_open & (form.cost != 0) & (form.Q.diagonal() == 0)).any())


def _banded_work(form: StandardForm) -> float:
    """Operations in a factor that takes the full rows last, and the others as a band."""
    pattern = sparse.block_array([[form.Q, form.At], [form.A, None]], format="csr")
    size = pattern.shape[0]
    rest = np.flatnonzero(np.diff(pattern.indptr) <= _FULL * size**0.5)
    pattern = pattern if len(rest) == size else pattern[rest][:, rest]
    width = size - len(rest) + (bandwidth(pattern) if pattern.nnz else 0)
    return float(size) * float(width) ** 2


def by_clarabel(form: StandardForm, deadline: float, doubt: Doubt) -> Answer | None:
    """A point and its rows' duals. None if Clarabel finds that there is no answer."""
    m, n = form.A.shape
    rows = above([Lean.of(form.A), Lean.diagonal(np.ones(n))])
    low, high = np.append(form.low, form.lower), np.append(form.high, form.upper)
    is_equal = low == high
    kinds = is_equal, ~is_equal & np.isfinite(high), ~is_equal & np.isfinite(low)
    picked = np.concatenate([np.flatnonzero(each) for each in kinds])
    signs = np.repeat([1.0, 1.0, -1.0], [each.sum() for each in kinds])
    found = solve_cone_program(
        Lean.of(np.triu(form.Q) if is_dense(form) else sparse.triu(form.Q)),
        form.cost,
        rows[picked].scaled(signs).without_zeros(),
        np.where(signs > 0, high[picked], -low[picked]),
        [("zero", int(is_equal.sum())), ("positive", len(picked) - int(is_equal.sum()))],
        deadline,
        dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), _TIGHT),
    )
    if found is None:
        return None
    y = np.bincount(picked, signs * found.duals, m + n)[:m].astype(float)
    if found.is_infeasible or found.is_endless:
        doubt(found.x if found.is_endless else None, y if found.is_infeasible else None)
        return None
    return found.x, y


def by_piqp(form: StandardForm, doubt: Doubt) -> Answer | None:
    import piqp

    solver = piqp.DenseSolver() if is_dense(form) else piqp.SparseSolver()
    settings = solver.settings
    settings.eps_abs = settings.eps_rel = _TIGHT
    settings.eps_duality_gap_abs = settings.eps_duality_gap_rel = _TIGHT
    settings.max_iter = _MOST_STEPS
    is_equal = form.low == form.high
    is_open = ~is_equal & (np.isfinite(form.low) | np.isfinite(form.high))
    Q, A, G = (
        (
            np.asfortranarray(M.toarray() if sparse.issparse(M) else M)
            if is_dense(form)
            else sparse.csc_matrix(M)
        )
        for M in (form.Q, form.A[is_equal], form.A[is_open])
    )
    ends = form.low[is_open], form.high[is_open], form.lower, form.upper
    solver.setup(Q, form.cost, A, form.high[is_equal], G, *ends)
    status = solver.solve().name
    found, y = solver.result, np.zeros(len(form.low))
    y[is_equal], y[is_open] = found.y, found.z_u - found.z_l
    if status != "PIQP_SOLVED":
        doubt(np.array(found.x), y)
    has_answer = "INFEASIBLE" not in status and np.isfinite(found.x).all()
    return (np.array(found.x), y) if has_answer else None
