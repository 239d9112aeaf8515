"""Tell, before any solve, the problems on which CVXPY's own solvers are much quicker."""

import cvxpy as cp
import numpy as np

from fitproof.cvxpy.affine import Unrecognised
from fitproof.functions.spectral import NuclearNorm, SemidefiniteCone
from fitproof.program.budget import budgets
from fitproof.program.program import Program
from fitproof.program.smooth_part import is_linear_constraint, with_parts
from fitproof.solve.dispatch import candidates
from fitproof.solve.normal_form import NormalForm

# Each constraint takes us as long to read as CVXPY, and each cone a millisecond more to prove.
MOST_CONSTRAINTS, MOST_CONES = 100, 20
# Clarabel's answer is polished and proved by dense factors, which on more columns outlast it.
_FEW_COLUMNS = 500
# Our twelve digits cost most on full cones; and CVXPY takes a matrix cone by first-order steps.
_MOST_CONE_ENTRIES, _WIDEST_CONE = 50_000, 12
# Our interior point costs the cube of a side, and CVXPY at least this much for each entry.
_QUICK_SIDE, _PER_ENTRY = 150, 1e4
# On so many columns, full rows of so many entries fill the sparse factor of an active set.
_MANY_COLUMNS, _MOST_IN_FULL_ROWS = 1500, 7500
# What would come after these is slower than to begin again in CVXPY.
_LAST_RESORTS = ("highs", "quadratic", "entropic", "clarabel")
_FOR_CURVED_INTEGERS = {"COPT", "CPLEX", "GUROBI", "MOSEK", "SCIP", "XPRESS"}


def chosen_solver(form: NormalForm) -> str | None:
    """The only solver to try, or None for each in its turn. Raises if CVXPY should go first."""
    name = next(candidates(form.program, None)).name
    judge = _quicker_on_nuclear if form.has_nuclear_norm else _quicker_on
    if kind := judge(form.program, name):
        raise Unrecognised(f"it is quicker on {kind}")
    return name if name in _LAST_RESORTS and not form.has_nuclear_norm else None


def _quicker_on_nuclear(program: Program, solver: str) -> str | None:
    sides = (
        sum(p.function.shape) for p in with_parts(program) if isinstance(p.function, NuclearNorm)
    )
    if solver == "clarabel" and max(sides, default=0) > _WIDEST_CONE:
        return "a nuclear norm of this size"
    is_held = program.penalty.has_bounds or any(map(is_linear_constraint, program.pieces))
    return (
        "a nuclear norm under linear constraints" if solver == "primal_dual" and is_held else None
    )


def _quicker_on(program: Program, solver: str) -> str | None:
    pieces, columns = with_parts(program), program.loss.size
    matrices = [program.loss.design.matrix, *(piece.design.matrix for piece in pieces)]
    rows, stored = sum(m.shape[0] for m in matrices), sum(m.stored for m in matrices)
    if solver in ("clarabel", "primal_dual"):
        sides = [p.function.side for p in pieces if isinstance(p.function, SemidefiniteCone)]
        is_large = solver == "primal_dual" or columns > _FEW_COLUMNS
        if is_large or (budgets(program) and stored > _MOST_CONE_ENTRIES):
            return "a general cone program of this size"
        if max(sides, default=0) > _WIDEST_CONE:
            return "a semidefinite matrix of this size"
    side = min(rows, columns)
    if solver == "interior_point" and side > _QUICK_SIDE and side**3 > _PER_ENTRY * stored:
        return "so many sparse columns"
    if solver in ("quadratic", "entropic") and columns > _MANY_COLUMNS:
        held = (piece.design.matrix.compressed().tocsr() for piece in pieces if piece.is_constraint)
        counts = (np.diff(A.indptr) for A in held)
        if sum(each[each > columns / 2].sum() for each in counts) > _MOST_IN_FULL_ROWS:
            return "full rows of so many columns"
    if solver in ("branch_and_bound", "rounding") and has_curved_integers():
        return "whole numbers in a problem that is not linear"
    return None


def has_curved_integers() -> bool:
    """Whether CVXPY has a solver for whole numbers beside squares and cones."""
    return not _FOR_CURVED_INTEGERS.isdisjoint(cp.installed_solvers())
