"""From an interior point near the optimum to the exact one."""

from dataclasses import replace

import numpy as np
from scipy.linalg import qr, solve_triangular

from fitproof.arrays import EPS, Floats, Indices, Mask, median, norm
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.split import Split
from fitproof.solvers.interior.piecewise.central_path import Interior
from fitproof.solvers.interior.piecewise.row_problem import RowProblem

# The other columns within the levels are dense, so they get 1 GB at most.
_MOST_WITHIN = 1 << 27


def finish(problem: RowProblem, near: Interior) -> tuple[Floats, Mask]:
    """Put the rows that belong at their kinks exactly there. Gives θ and those rows.

    What freedom is left goes to the quadratic, or in a linear program to reaching a vertex. If the
    result is no better, the interior point stands.
    """
    lengths, scale = _scales(problem)
    split = Split.of(problem.design) if problem.is_linear else None
    theta = _exact(problem, near) if split is None else _exact_by_level(problem, near, split)
    before = problem.argument(near.theta)
    reach = norm(before - problem.offset) + median(np.abs(before))
    theta[np.abs(theta) * lengths <= EPS * reach] = 0
    z, kinked = problem.argument(theta), slice(problem.count)
    terms = problem.terms(np.abs(theta) + 1e-3 * reach * scale)
    noise = 1e-12 * (terms + np.abs(problem.offset))[kinked]
    start, broken = problem.objective(near.theta, before), problem.function.violation(z[kinked])
    allowed = start + 1e-10 * abs(start) + 0.01 * np.abs(near.u) @ noise
    if problem.objective(theta, z) <= allowed and (broken is None or (broken <= noise).all()):
        return theta, np.abs(z[kinked]) <= noise
    return near.theta, np.zeros_like(near.kinks)


def _scales(problem: RowProblem) -> tuple[Floats, Floats]:
    lengths = np.sqrt(problem.design.squared_norms(None) + problem.ridge)
    return lengths, np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)


def _exact(problem: RowProblem, near: Interior) -> Floats:
    scale = _scales(problem)[1]
    basis, free = _independent(problem, np.flatnonzero(near.kinks), near.stiffness, scale)
    theta = _onto(problem, near.theta, basis, scale)
    if not problem.is_linear:
        return _newton(problem, theta, free * scale[:, None], near.kinks)
    theta, reached = _walk(problem, theta, free * scale[:, None], near.kinks)
    return _onto(problem, theta, np.append(basis, reached), scale) if len(reached) else theta


def _exact_by_level(problem: RowProblem, near: Interior, split: Split) -> Floats:
    """Each column of a wide factor keeps its nearest row at its kink, and so leaves the problem.

    That is Gaussian elimination within each level, with those rows as the pivots.
    """
    (levels, depth), codes, others = split.places.shape, split.codes, split.others
    entries: Floats = np.array(
        [each.scaled(np.where(each.places[codes] >= 0, 1.0, 0.0)) for each in split.layers]
    )
    means, offsets = np.zeros((levels + 1, depth, len(others))), np.zeros((levels + 1, depth))
    later, offset = np.zeros((levels + 1, depth, depth)), problem.offset.copy()
    kinks = near.kinks.copy()
    for j, own in enumerate(entries):
        distances, least = np.abs(near.z / own), np.full(levels + 1, np.inf)
        np.fmin.at(least, codes, distances)
        nearest, pivots = np.flatnonzero(distances == least[codes]), np.zeros(levels + 1, int)
        pivots[codes[nearest]] = nearest
        shares = np.where(np.isfinite(least), 1 / own[pivots], 0.0)
        earlier = np.einsum("il,lik->lk", entries[:j, pivots], means[:, :j])
        means[:, j] = (split.rest.rows(pivots).dense() - earlier) * shares[:, None]
        offsets[:, j], later[:, j, j + 1 :] = (
            offset[pivots] * shares,
            (entries[j + 1 :, pivots] * shares).T,
        )
        offset -= own * offsets[codes, j]
        entries[j + 1 :] -= own * later[codes, j, j + 1 :].T
        entries[j + 1 :, pivots[shares != 0]], kinks[pivots[shares != 0]] = 0, False

    def of_levels(values: Floats) -> Floats:
        """From the coefficients of the eliminated columns to those of the levels' own."""
        for j in reversed(range(depth - 1)):
            values[:, j] -= np.einsum("li,li...->l...", later[:, j], values)
        return values[:-1][split.places >= 0]

    theta, own, moves = near.theta.copy(), split.places[split.places >= 0], of_levels(means.copy())
    if 0 < problem.count * len(others) <= _MOST_WITHIN:
        within = replace(split, values=tuple(entries)).within(means, slice(None))
        linear = problem.linear[others] - problem.linear[own] @ moves
        reduced = RowProblem(
            Design.of(DenseMatrix(within)), offset, problem.function, 0 * linear, linear
        )
        theta[others] = _exact(reduced, replace(near, theta=theta[others], kinks=kinks))
    theta[own] = -(moves @ theta[others] + of_levels(offsets))
    return theta


def _independent(
    problem: RowProblem, rows: Indices, stiffness: Floats, scale: Floats
) -> tuple[Indices, Floats]:
    """The stiffest rows that span all of these, and a basis of the directions that keep them."""
    if len(rows) == 0:
        return rows, np.eye(len(scale))
    B = problem.design.rows(rows).dense() * scale * np.sqrt(stiffness[rows])[:, None]
    Q, R, order = qr(B.T, pivoting=True, check_finite=False)
    is_new = np.abs(R.diagonal()) > 1e-11 * np.linalg.norm(B[order[: min(R.shape)]], axis=1)
    rank = len(is_new) if is_new.all() else int(np.argmin(is_new))
    return rows[order[:rank]], Q[:, rank:]


def _onto(problem: RowProblem, theta: Floats, rows: Indices, scale: Floats) -> Floats:
    """The nearest point at which these independent rows are zero."""
    if len(rows) == 0:
        return theta
    B = problem.design.rows(rows).dense()
    Q, R = np.linalg.qr((B * scale).T)
    for _ in range(2):
        theta = theta - scale * (
            Q @ solve_triangular(R, B @ theta + problem.offset[rows], trans="T", check_finite=False)
        )
    return theta


def _walk(problem: RowProblem, theta: Floats, free: Floats, kinks: Mask) -> tuple[Floats, Indices]:
    """Along each flat direction, go to the nearest row's kink."""
    reached: list[int] = []
    z = problem.argument(theta)
    while free.shape[1]:
        move = problem.design.apply(free[:, 0].copy())
        moving = ~kinks & (np.abs(move) > 1e-9 * max(np.abs(move).max(), 1e-3))
        moving[reached] = False
        if moving.any():
            row = int(np.argmin(np.where(moving, np.abs(z / move), np.inf)))
            length = -z[row] / move[row]
            theta, z = theta + length * free[:, 0], z + length * move
            reached.append(row)
            # A reflection leaves the row's whole effect to the first direction.
            mirror = problem.design.rows(np.array([row])).dense()[0] @ free
            mirror[0] += np.copysign(norm(mirror), mirror[0])
            free = free - np.outer(free @ mirror, 2 * mirror / (mirror @ mirror))
        free = free[:, 1:]
    return theta, np.array(reached, np.intp)


def _newton(problem: RowProblem, theta: Floats, free: Floats, kinks: Mask) -> Floats:
    """Minimise the quadratic along the free directions."""
    if free.shape[1] == 0:
        return theta
    squares = problem.design.rows(slice(problem.count, None)).apply(np.ascontiguousarray(free.T))
    root = np.vstack([squares.T, np.sqrt(problem.ridge)[:, None] * free])
    inverse = np.linalg.pinv(root, rcond=1e-13)
    slopes = np.where(kinks, 0, problem.function.slopes(problem.argument(theta)[: problem.count]))
    for _ in range(2):
        gradient = free.T @ problem.gradient(theta, problem.argument(theta), slopes)
        theta = theta - free @ (inverse @ (inverse.T @ gradient))
    return theta
