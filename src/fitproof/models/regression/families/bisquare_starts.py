"""The starts of an S-estimate: exact fits of random subsets, ranked on a sample of the rows.

A factor of many levels takes no part in the subsets. The other columns are fitted to differences
between rows of one level, and each level then takes its median. Where many levels have slopes
too, the levels are taken out by least absolute deviations, as in Maronna and Yohai's M-S estimate.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitproof.arrays import Floats, Indices, median, norm
from fitproof.models.regression.families.bisquare import (
    BREAKDOWN,
    levels_move,
    rho,
    scales,
    weights,
)
from fitproof.models.regression.families.sample import Sample
from fitproof.operators.coded import Codes
from fitproof.operators.curvature import Diagonal
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.split import Split
from fitproof.threads import map_threads

# Random starts, enough that one is free of outliers for ten or so columns; the fewest that are
# drawn together, to stay in the cache; those that are refined; and the rows that rank them.
_SUBSETS, _BATCH, _FINALISTS, _SEARCH_ROWS = 1000, 125, 5, 1000
# On few columns half of them will do, if so many are clean when half of the rows are not.
_CLEAN = 30
# Past this many columns hardly any subset is clean, so the search is let grow no dearer.
_WIDE = 50
# If its draw adds nothing, a subset seeks a row among so many, and only for a rare kind among all.
_POOL = 64
# Their median is a first scale.
_GLANCE = 200
# With 30% outliers, the median of so many rows of a level is sound nine times in ten.
_GROUP = 9
# Reweighting towards least absolute deviations: each round learns how near counts as exact.
_ABSOLUTE_ROUNDS, _ABSOLUTE_STEPS = 3, 8


@dataclass(frozen=True, eq=False)
class _Equations:
    """The weighted rows; with a factor, each less the row `after` it in a cycle round its level.

    `entries` are the factor's, weighted.
    """

    root: Floats
    after: Indices | None = None
    entries: Floats | None = None

    @classmethod
    def within(cls, factor: Codes, root: Floats, random: np.random.Generator) -> "_Equations":
        shuffled = random.permutation(len(root))
        order = shuffled[np.argsort(factor.codes[shuffled], kind="stable")]
        firsts = np.flatnonzero(np.diff(factor.codes[order], prepend=-1))
        nexts, after = np.arange(1, len(root) + 1), np.empty(len(root), np.intp)
        nexts[np.roll(firsts, -1) - 1] = firsts
        after[order] = order[nexts]
        return cls(root, after, factor.scaled(root))

    def of(self, values: Callable[[Indices], Floats], rows: Indices) -> Floats:
        if self.after is None or self.entries is None:
            return values(rows) * self.root[rows, None]
        after = self.after[rows]
        own, other = self.entries[after] * self.root[rows], self.entries[rows] * self.root[after]
        size = np.maximum(np.hypot(self.entries[rows], self.entries[after]), 1e-300)
        return (values(rows) * own[:, None] - values(after) * other[:, None]) / size[:, None]


def starts(sample: Sample) -> list[Floats]:
    """The weighted residuals of the few starts of least scale, the best first."""
    random, root, gram = np.random.default_rng(0), np.sqrt(sample.w), sample.gram(sample.weights)
    y = sample.y - (0.0 if sample.offset is None else sample.offset)
    y -= sample.intercept * median(y)
    if gram.split is not None and np.count_nonzero(gram.split.places[:, 1:] >= 0) > _WIDE:
        return _beside_slopes(sample, gram.split, y, random)
    if (split := Split.of(sample.design, with_slopes=False)) is None:
        found = _search(sample.design, y, _Equations(root), 1, random)
        return list((y - sample.design.apply(found)) * root)
    factor, equations = split.factor, _Equations.within(split.factor, root, random)
    sizes = factor.totals(None)[factor.codes]
    group = int(np.clip(np.quantile(sizes, 0.1), 2, _GROUP))
    residuals = y - split.rest.apply(_search(split.rest, y, equations, group, random))
    # The rows with no level get a median too, which the model can only come near to.
    pulls = (sample.design.adjoint(sample.w * _medians(each, factor)) for each in residuals)
    levels = np.array([gram.factor().solve(each) for each in pulls])
    return list((residuals - sample.design.apply(levels)) * root)


def _beside_slopes(
    sample: Sample, split: Split, y: Floats, random: np.random.Generator
) -> list[Floats]:
    """The rows with no level are as one more, which the model can only come near to."""
    root, ones = np.sqrt(sample.w), np.ones(sample.n)
    every = replace(split, places=np.zeros((len(split.places) + 1, len(split.values)), np.intp))
    every = every.orthogonal(sample.weights, np.zeros(every.places.shape))[0]

    def left_of(values: Floats) -> Floats:
        """The weighted residuals; zeros where the levels explain all but rounding."""
        left = values * root
        size = norm(left)
        left -= levels_move(every, root, left, np.ones_like, np.inf)
        if norm(left) <= 1e-10 * size:
            return 0 * left
        for _ in range(_ABSOLUTE_ROUNDS):
            near = 0.1 * median(np.abs(left[left != 0]))
            weigh = partial(_absolute_weights, near)
            left -= levels_move(every, root, left, weigh, near / 10, _ABSOLUTE_STEPS)
        return left

    X = np.column_stack([np.empty((sample.n, 0)), *map(left_of, split.rest.dense().T)])
    found = _search(Design.of(DenseMatrix(X)), left_of(y), _Equations(ones), 1, random)
    residuals, factor = y - split.rest.apply(found), sample.gram(sample.weights).factor()
    pulls = (sample.design.adjoint(root * (root * each - left_of(each))) for each in residuals)
    return list((residuals - sample.design.apply(np.array([*map(factor.solve, pulls)]))) * root)


def _absolute_weights(near: float, residuals: Floats) -> Floats:
    return np.asarray(near / np.maximum(np.abs(residuals), near))


def _medians(residuals: Floats, factor: Codes) -> Floats:
    """Each row's fit by its level's lower median, which at least one row then has exactly."""
    ratios = residuals if factor.values is None else _ratios(residuals, factor.values)
    order = np.argsort(ratios)
    order = order[np.argsort(factor.codes[order], kind="stable")]
    counts = np.bincount(factor.codes)
    middles = ratios[order[counts.cumsum() - 1 - counts // 2]]
    return np.asarray(factor.scaled(middles[factor.codes]))


def _ratios(residuals: Floats, entries: Floats) -> Floats:
    return np.asarray(residuals / np.where(entries == 0, np.inf, entries))


def _search(
    design: Design, y: Floats, equations: _Equations, group: int, random: np.random.Generator
) -> Floats:
    """The best few coefficients, one a row. Each fit of a subset gets two reweighted steps."""
    rows, basis = _search_rows(design, equations, group, random)
    if not (width := basis.shape[1]):
        return np.zeros((1, design.shape[1]))

    def whitened(at: Indices) -> Floats:
        return np.column_stack([design.rows(at).apply(basis.T).T, y[at]])

    flat, anchors = rows.ravel(), len(rows) * (group > 1)
    plain = _Equations(equations.root).of(whitened, flat).T.copy()
    both = equations.of(whitened, rows[:, : group - 1 or 1].ravel())
    A, b, floor = both[:, :-1].copy(), both[:, -1], 1e-9 * both[:, :-1].T @ both[:, :-1]
    products = (A[:, :, None] * A[:, None]).reshape(len(A), -1) if width <= _WIDE // 2 else None

    def residuals_at(coef: Floats) -> Floats:
        found: Floats = plain[-1] - coef @ plain[:-1]
        if equations.entries is not None:
            entries, groups = equations.entries[rows], found.reshape(len(coef), *rows.shape)
            groups -= np.sort(_ratios(groups, entries))[..., (group - 1) // 2, None] * entries
        return found

    def batch(task: tuple[int, np.random.Generator]) -> Floats:
        subsets = _subsets(A, *task)
        coef = np.asarray(np.linalg.solve(A[subsets], b[subsets][..., None]), float)[..., 0]
        residuals = residuals_at(coef)
        sizes = np.sort(np.abs(residuals[:, : max(_GLANCE, 2 * width)]))
        middle = int((sizes.shape[1] - 1) * (1 + anchors / len(flat)) / 2)
        s = scales(residuals, width + anchors, 0.05, sizes[:, middle] / 0.6745)
        for is_last in (False, True):
            counts = weights(residuals, BREAKDOWN * s[:, None])
            if group > 1:
                counts = counts.reshape(len(coef), *rows.shape)
                counts = (counts[..., 1:] * counts[..., :-1]).reshape(len(coef), -1)
                residuals = b - coef @ A.T
            grams = [(A.T * each) @ A for each in counts] if products is None else counts @ products
            grams = np.reshape(grams, (-1, width, width)) + floor
            coef += np.linalg.solve(grams, ((counts * residuals) @ A)[..., None])[..., 0]
            residuals = residuals_at(coef)
            if not is_last:  # Only the next weights need it.
                s = scales(residuals, width + anchors, 0.25, s)
        return _least_scales(coef, residuals, width + anchors, s)

    count = int(np.clip(_SUBSETS * (_WIDE / width) ** 3, 2 * _FINALISTS, _SUBSETS))
    count = min(count, max(_SUBSETS // 2, _CLEAN << width))
    together = max(_BATCH, _BATCH * _SEARCH_ROWS // max(len(flat), width * width))
    sizes = np.diff([*range(0, count, together), count]).tolist()
    found = np.vstack(map_threads(batch, list(zip(sizes, random.spawn(len(sizes)), strict=True))))
    return np.asarray(found[np.argsort(found[:, -1])[:_FINALISTS], :-1] @ basis.T)


def _least_scales(coef: Floats, residuals: Floats, width: int, near: Floats) -> Floats:
    """The coefficients that may be finalists, each followed by its scale.

    Only those that lose less than half at the scale of some likely ones can have a lower one.
    """
    likely = near.argsort()[:_FINALISTS]
    bar = 1.01 * scales(residuals[likely], width, 1e-3, near[likely]).max()
    sizes = np.divide(residuals, bar, np.empty(residuals.shape, np.float32), casting="same_kind")
    is_open = rho(sizes, BREAKDOWN).sum(axis=1) <= (residuals.shape[1] - width) / 2
    is_open[likely] = True
    found = scales(residuals[is_open], width, 1e-3, np.minimum(near[is_open], bar))
    return np.column_stack([coef[is_open], found])


def _search_rows(
    design: Design, equations: _Equations, group: int, random: np.random.Generator
) -> tuple[Indices, Floats]:
    """Groups of rows whose equations tell all that the data's do, and a basis that whitens them."""
    (n, width), after = design.shape, equations.after
    count = min(n // group, max(_SEARCH_ROWS // group, 10 * width))
    firsts, everyone = random.choice(n, count, replace=False), np.arange(n)
    for is_last in (False, True):
        rows = firsts[:, None]
        while after is not None and rows.shape[1] < group:
            rows = np.column_stack([rows, after[rows[:, -1]]])
        A = equations.of(lambda at: design.rows(at).dense(), rows[:, : group - 1 or 1].ravel())
        factor = Hessian(Design.of(DenseMatrix(A)), Diagonal(None)).factor()
        if is_last or not len(factor.redundant):
            break
        unseen = design.apply(factor.null_space().T).T
        unseen /= np.maximum(np.linalg.norm(unseen * equations.root[:, None], axis=0), 1e-300)
        U, lengths, _ = np.linalg.svd(equations.of(unseen.__getitem__, everyone), False)
        if not (is_told := lengths > 1e-8).any():  # It is constant within the levels.
            break
        # Rounding must not make a row seem to tell something.
        U = U[:, is_told] * (np.abs(U[:, is_told]) > 1e-9)
        firsts = np.append(firsts, _subsets(U, 1, random)[0])
    basis = np.zeros((width, len(factor.kept)))
    basis[factor.kept] = factor.inverse_root()
    return rows, basis


def _subsets(A: Floats, count: int, random: np.random.Generator) -> Indices:
    """Sets of as many random rows as columns. Each adds something, as a factor's may not."""
    n, width = A.shape
    units = A / np.maximum(np.linalg.norm(A, axis=1), 1e-300)[:, None]
    chosen, taken = np.zeros((count, width), np.intp), np.zeros((width, width, count))

    def rest(vectors: Floats, basis: Floats) -> tuple[Floats, Floats]:
        """What each subset's rows leave of its vector, which is a column: direction and length."""
        for _ in range(2):
            vectors = vectors - np.einsum(
                "kjc,kc->jc", basis, np.einsum("kjc,jc->kc", basis, vectors)
            )
        lengths = np.sqrt(np.einsum("jc,jc->c", vectors, vectors))
        return vectors / np.maximum(lengths, 1e-300), lengths

    def sought(basis: Floats) -> Indices:
        """A row adds something just if it reaches along a random direction of those left."""
        free = rest(random.standard_normal(basis.shape[1:]), basis)[0].T
        rows, waiting = np.zeros(len(free), np.intp), np.arange(len(free))
        for pool in (random.integers(n, size=_POOL), slice(None)):
            reach = np.abs(free[waiting] @ units[pool].T)
            ranks = reach + (reach > 1e-6) * (1 + random.random(reach.shape) - reach)
            rows[waiting] = np.arange(n)[pool][ranks.argmax(axis=1)]
            if not len(waiting := waiting[ranks.max(axis=1) < 1]):
                break
        return rows

    for turn in range(width):
        chosen[:, turn] = rows = random.integers(n, size=count)
        taken[turn], lengths = rest(units[rows].T.copy(), taken[:turn])
        if len(idle := np.flatnonzero(lengths <= 1e-5)):
            basis = taken[:turn].take(idle, axis=2)
            chosen[idle, turn] = rows = sought(basis)
            taken[turn][:, idle] = rest(units[rows].T.copy(), basis)[0]
    return chosen
