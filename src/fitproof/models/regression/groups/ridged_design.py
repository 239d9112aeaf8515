"""A formula's random terms and smooths as one block design, on columns of even scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.covariance import triangle_of
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.groups.variances import Component
from fitproof.operators.coded import CodedMatrix, require_room
from fitproof.operators.curved import CurvedMatrix, by_codes
from fitproof.operators.grouped.design import Block, BlockDesign
from fitproof.operators.matrix import Matrix
from fitproof.operators.triangular import ranked_qr
from fitproof.tables.columns.table import shown
from fitproof.tables.formula.coded_parts import CodedPart, variance_entries

# A first guess: the groups' effects are half as wide as the noise, and a smooth has five bends.
_FIRST_SPREAD, _FIRST_SMOOTH = 0.5, 25.0


@dataclass(frozen=True, eq=False)
class RidgedDesign:
    """The ordinary columns are the smooths' ridged ones, and then the `free` ones.

    Attributes
    ----------
    components
        One for each random term, and then for each smooth.
    to_user
        Takes the ordinary columns' coefficients to the fit's parameters.
    bases
        For each random term, takes a group's effects to the user's columns.
    log_volume
        log |det| of the free columns' part of `to_user`.
    """

    design: BlockDesign
    components: list[Component]
    free: int
    to_user: Floats
    bases: list[Floats]
    log_volume: float

    @classmethod
    def of(
        cls, sample: Sample, terms: Sequence[CodedPart], smooths: Sequence[Indices], weights: Floats
    ) -> "RidgedDesign":
        """`smooths` are each one's ridged columns. `weights` are the rows' in a first fit."""
        what = say("This model", "该模型")
        require_room(1, _least_entries(sample, terms), what)
        pairs = [_block(term, weights) for term in terms]
        blocks = [block for block, _ in pairs]
        _refuse_twins(terms, blocks)
        ridged = np.concatenate([np.empty(0, np.intp), *smooths])
        ordinary, to_user, log_volume = _ordinary(sample, ridged)
        design, total = BlockDesign(blocks, ordinary), float(weights.sum())
        side, border = design.dense_size, design.border.shape[1]
        require_room(1, 6 * side * side + 6 * design.ends[-1] * border, what)
        components = []
        for block, start in zip(blocks, design.starts, strict=False):
            first = max(_FIRST_SPREAD * (sample.n / block.count) ** 0.5, 1)
            unit = (block.count / total) ** 0.5
            components.append(Component(start, block.count, block.depth, unit, first))
        start = design.starts[-1]
        for columns in smooths:
            components.append(_smooth(sample, columns, weights, start))
            start += len(columns)
        free = ordinary.shape[1] - len(ridged)
        return cls(design, components, free, to_user, [basis for _, basis in pairs], log_volume)


def _least_entries(sample: Sample, terms: Sequence[CodedPart]) -> int:
    """What the ordinary columns and the variances' parameters need, known before any is formed."""
    shapes = [(len(term.labels), len(term.columns)) for term in terms]
    return 6 * len(sample.names) ** 2 + variance_entries(shapes)


def _smooth(sample: Sample, columns: Indices, weights: Floats, start: int) -> Component:
    """Its columns get shorter in turn. The looser spreads free five of them, and then half."""
    count = len(columns)
    chosen, places = np.unique([0, min(4, count - 1), count // 2], return_inverse=True)
    squares = weights @ np.square(sample.columns(columns[chosen]).X)
    first, *others = (each or 1.0 for each in squares[places].tolist())
    looser = tuple((first / each) ** 0.5 for each in others)
    return Component(start, count, 1, first**-0.5, _FIRST_SMOOTH, looser)


def _ordinary(sample: Sample, ridged: Indices) -> tuple[Matrix, Floats, float]:
    """Free numbers are made orthonormal, so that wild scales cost no digits. Factors stay codes."""
    matrix, first = by_codes(sample.matrix), int(sample.intercept)
    width, numbers = matrix.shape[1], _plain(matrix).places
    order = np.append(ridged, np.setdiff1d(np.arange(width), np.append(ridged, numbers)))
    free = replace(
        sample, matrix=_plain(matrix).numbers, names=tuple(sample.names[j] for j in numbers)
    )
    has_numbers = len(numbers) + first > 0
    root = free.inverse_gram_root(sample.weights).whole() if has_numbers else np.empty((0, 0))
    to_user = np.zeros((first + width,) * 2)
    to_user[first + order, np.arange(len(order))] = 1
    to_user[np.append(np.arange(first), first + numbers), len(order) :] = root
    places = np.full(width + 1, -1)
    places[order] = np.arange(len(order))
    others, log_volume = matrix.renumbered(places, len(order)), float(np.linalg.slogdet(root)[1])
    found = _plain(others).with_numbers(np.asfortranarray(free.times(root)))
    if isinstance(others, CurvedMatrix):
        return others.with_plain(found), to_user, log_volume
    return found if found.factors else found.numbers, to_user, log_volume


def _plain(matrix: CodedMatrix | CurvedMatrix) -> CodedMatrix:
    return matrix.plain if isinstance(matrix, CurvedMatrix) else matrix


def _block(term: CodedPart, weights: Floats) -> tuple[Block, Floats]:
    """With columns that have the mean square one and are orthogonal, over all the rows."""
    codes, count, name = (
        np.asarray(term.codes, np.intp),
        len(term.labels),
        shown(term.title),
    )
    if count < 2:
        raise InputError(
            say(
                f"{name} has one group only, so it has no variance to estimate.",
                f"{name} 只有一个组，无法估计组间方差。",
            )
        )
    if (values := term.values) is None:
        return Block(codes, count), np.eye(1)
    triangle = triangle_of((values * np.sqrt(weights / weights.sum())).T)
    factor = ranked_qr(triangle, np.linalg.norm(triangle, axis=0))
    if len(factor.redundant):
        raise InputError(
            say(
                f"The random effects of {name} repeat each other: one column follows from the "
                "rest.",
                f"{name} 的随机效应之间完全共线，其中一列可由其余各列推出。",
            )
        )
    basis = factor.inverse_root()
    return Block(codes, count, basis.T @ values), basis


def _refuse_twins(terms: Sequence[CodedPart], blocks: Sequence[Block]) -> None:
    for (a, first), (b, second) in combinations(zip(terms, blocks, strict=True), 2):
        if (
            a.columns & b.columns
            and first.count == second.count
            and first.parents_in(second) is not None
        ):
            names = shown(a.title), shown(b.title)
            raise InputError(
                say(
                    f"Two random terms, of {names[0]} and of {names[1]}, give the same groups the "
                    "same effect, so their variances cannot be told apart. Keep one.",
                    f"{names[0]} 与 {names[1]} 的两个随机项对相同的分组给出了同一效应，"
                    "二者的方差无法区分。请只保留一个。",
                )
            )
