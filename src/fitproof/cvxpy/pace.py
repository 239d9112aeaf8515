"""Choose by a problem's structure and size who goes first: one of our solvers, or CVXPY."""

from typing import Any

import cvxpy as cp
import numpy as np

from fitproof.cvxpy.affine import Unrecognised, kinds
from fitproof.functions.spectral import NuclearNorm, SemidefiniteCone
from fitproof.program.budget import budgets
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import (
    holds_no_data,
    is_linear,
    is_linear_constraint,
    with_parts,
)
from fitproof.solve.dispatch import candidates
from fitproof.solve.normal_form import NormalForm
from fitproof.solvers.interior.conic.finish import can_finish
from fitproof.solvers.interior.conic.solver import Conic
from fitproof.solvers.programs.solvers import BarrierOnGram

# Each constraint takes us as long to read as CVXPY, and each that is a sum of its own 1 ms more.
MOST_CONSTRAINTS, MOST_CONES = 100, 20
# Clarabel's answer is polished and proved by dense factors, which on more columns outlast it.
_FEW_COLUMNS = 500
# Our twelve digits cost most on full cones; and CVXPY takes a matrix cone by first-order steps.
_MOST_CONE_ENTRIES, _WIDEST_CONE = 50_000, 12
# Our interior point costs the cube of a side, and CVXPY at least this much for each entry.
# That holds with so many rows to a column, and with fewer its factor is sparser.
_QUICK_SIDE, _PER_ENTRY, _TALL = 100, 1e4, 5
# Each part takes 0.3 ms at each solve, which the solve of so few unknowns for each does not hide.
_FEW_PARTS, _PER_PART = 12, 40
# The most columns that a band's row spans.
_BAND = 8
# These take a dozen steps in Python, which Clarabel beats on so few entries.
_LOOPED, _FEW_ENTRIES = ("interior_point", "generalised_lasso"), 2000
_BEHIND_GRAM = ("newton_sum", "interior_point", "clarabel", "primal_dual")
# On so many columns, full rows of so many entries fill the sparse factor of an active set.
_MANY_COLUMNS, _MOST_IN_FULL_ROWS = 1500, 7500
# What would come after these is slower than to begin again in CVXPY.
_LAST_RESORTS = ("highs", "quadratic", "entropic", "clarabel")
_FOR_CURVED_INTEGERS = {"COPT", "CPLEX", "GUROBI", "MOSEK", "SCIP", "XPRESS"}


def is_tiny_loop(source: Any) -> bool:
    """Whether it is a linear program to be solved again, when CVXPY would read none of its parts.

    A quadratic one stays, since CVXPY would solve it to fewer digits.
    """
    whole = source.objective.expr
    count = len(source.constraints) + (len(whole.args) if "AddExpression" in kinds(whole) else 1)
    if count <= _FEW_PARTS or not source.parameters() or source.is_mixed_integer():
        return False
    is_tiny = sum(each.size for each in source.variables()) <= _PER_PART * count
    return bool(is_tiny and whole.is_pwl() and source.is_qp() and source.is_dpp())


def chosen_solvers(form: NormalForm) -> tuple[str | None, ...]:
    """Those to try; None is each in its turn. Raises if CVXPY should go first."""
    program = form.program
    name = next(candidates(program, None)).name
    if form.has_nuclear_norm:
        names = _for_nuclear(program, name)
        kind = _quicker_on_nuclear(program, name)
    else:
        names = (name if name in _LAST_RESORTS else None,)
        kind = _quicker_on(program, name)
        if _suits_gram(program, name):
            # What the Gram matrix cannot prove goes on as it would have, to CVXPY if that is next.
            names = (BarrierOnGram.name, *(() if kind else names))
            kind = _quicker_on(program, BarrierOnGram.name)
        elif _suits_cones(program, name):
            names, kind = ("clarabel", None), None
    if kind:
        raise Unrecognised(f"it is quicker on {kind}")
    return names


def _suits_gram(program: Program, solver: str) -> bool:
    """Whether it is a quadratic program that its own solver takes more slowly than PIQP."""
    if solver not in _BEHIND_GRAM or BarrierOnGram.decline(program):
        return False
    if solver == "interior_point":
        return any(p.is_constraint and p.design.matrix.is_sparse for p in program.pieces)
    is_few = solver == "clarabel" and program.loss.size <= _FEW_COLUMNS
    return is_few or all(map(_is_banded, program.with_loss))


def _suits_cones(program: Program, solver: str) -> bool:
    """Whether it is so small that Clarabel is done before our own loop has taken its steps."""
    is_looped = solver in _LOOPED or (solver == "fused" and not program.loss.is_quadratic)
    is_tiny = sum(each.stored for each in program.matrices) <= _FEW_ENTRIES
    if not (is_looped and is_tiny) or Conic.decline(program):
        return False
    return program.loss.size <= _QUICK_SIDE or can_finish(program)


def _is_banded(piece: Piece) -> bool:
    """Whether it needs no dense factor, either to solve or to prove."""
    if is_linear(piece):
        return True
    if not (piece.design.matrix.is_sparse and holds_no_data(piece)):
        return False
    rows = piece.design.lean()
    firsts = rows.columns[rows.starts[:-1][rows.rows]]
    return bool((np.abs(rows.columns - firsts) <= _BAND).all())


def _for_nuclear(program: Program, solver: str) -> tuple[str | None, ...]:
    is_tiny = solver == "singular_values" and _nuclear_side(program) <= _WIDEST_CONE
    return ("clarabel", None) if is_tiny else (None,)


def _nuclear_side(program: Program) -> int:
    norms = (p.function for p in with_parts(program) if isinstance(p.function, NuclearNorm))
    return max((sum(each.shape) for each in norms), default=0)


def _quicker_on_nuclear(program: Program, solver: str) -> str | None:
    if solver == "clarabel" and _nuclear_side(program) > _WIDEST_CONE:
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
    side, per_entry = min(rows, columns), _PER_ENTRY * min(rows / (_TALL * columns), 1) ** 2
    if solver == "interior_point" and side > _QUICK_SIDE and side**3 > per_entry * stored:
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
