"""The numbers that a family is fitted on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices
from fitproof.display.language import local, say
from fitproof.errors import InputError
from fitproof.inference.covariance import Root
from fitproof.lazy import lazy
from fitproof.operators.coded import CodedMatrix, with_zero
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.matrix import Matrix
from fitproof.program.layout import Layout
from fitproof.solve.solution import Solution
from fitproof.tables.formula.design import ModelData
from fitproof.tables.formula.response import CLUSTERS
from fitproof.terms.losses import SquaredError
from fitproof.threads import map_threads, own_threads

# A matrix of this side takes 1 GB, several are needed, and each factorisation takes a minute.
MOST_COUPLED = 12_000


@dataclass(frozen=True)
class Size:
    """How much data there is. It adds up over the pieces of a table.

    Attributes
    ----------
    counts_rows
        Whether each weight is a number of like rows.
    informative
        The n of BIC, where only some cases tell anything.
    """

    rows: int
    weight: float
    counts_rows: bool
    informative: float | None = None

    def __add__(self, other: "Size") -> "Size":
        counts_rows = all(each.counts_rows for each in (self, other) if each.rows)
        return Size(self.rows + other.rows, self.weight + other.weight, counts_rows)

    @property
    def cases(self) -> int:
        return round(self.weight) if self.counts_rows else self.rows

    @property
    def bic_cost(self) -> float:
        return math.log(self.cases if self.informative is None else self.informative)


@dataclass(frozen=True, eq=False)
class Sample:
    """Complete rows of positive weight. The *design* is the matrix after any column of ones.

    Attributes
    ----------
    matrix
        The predictors, as an operator.
    y
        The response, as the family codes it.
    event, strata, entry
        For survival times: whether each ended in the event, its stratum's number, and its start.
    clusters
        A label for each row, where errors are clustered.
    crossed, lags
        A column of codes for each further kind of cluster; and how far HAC errors look, if given.
    repeats
        How many like rows each stands for, where its weight is that times a number of trials.
    """

    matrix: Matrix
    names: tuple[str, ...]
    intercept: bool
    y: Floats
    weights: Floats | None = None
    offset: Floats | None = None
    event: Floats | None = None
    strata: Indices | None = None
    clusters: Any = None
    repeats: Floats | None = None
    entry: Floats | None = None
    crossed: Indices | None = None
    lags: int | None = None

    @classmethod
    def of(cls, data: ModelData, y: Floats) -> "Sample":
        data.matrix.require_finite()
        weights = data.extras["weights"].to_numpy(float) if "weights" in data.extras else None
        codes = [pd.factorize(data.extras[role])[0] for role in CLUSTERS if role in data.extras]
        clusters = codes[0] if codes else None
        crossed = np.column_stack(codes[1:]) if codes[1:] else None
        parts = data.matrix, data.names, data.intercept, y, weights, data.offset
        return cls(*parts, clusters=clusters, crossed=crossed)

    @property
    def n(self) -> int:
        return len(self.y)

    @lazy
    def w(self) -> Floats:
        """The weights, as ones where there are none."""
        return np.ones(self.n) if self.weights is None else self.weights

    @lazy
    def X(self) -> Floats:
        """The matrix's entries, for the methods that products will not serve."""
        return self.matrix.dense()

    @lazy
    def design(self) -> Design:
        """Centred, for solving."""
        return Design.of(self.matrix, self.intercept, self.weights)

    @lazy
    def plain_design(self) -> Design:
        """As the user gave it, and as the coefficients refer to it."""
        return Design(self.matrix, self.intercept, np.zeros(self.matrix.shape[1]))

    def spread(self) -> Floats:
        """Each column's weighted standard deviation, with divisor n."""
        return SquaredError(self.matrix, np.zeros(self.n), weights=self.weights).spread()

    def times(self, coefficients: Floats) -> Floats:
        """design·coefficients, for one vector or for columns of them."""
        return self.plain_design.apply(coefficients.T).T

    def predictor(self, solution: Solution) -> Floats:
        """Xw + intercept + offset, for a solution with one equation."""
        eta = self.matrix.apply(solution.x) + solution.intercept
        return np.asarray(eta if self.offset is None else eta + self.offset)

    def gram(self, weights: Floats | None) -> Hessian:
        """XᵀWX, on the centred design."""
        is_plain = weights is self.weights or weights is self.w
        return self._plain_gram if is_plain else self._gram(weights)

    def _gram(self, weights: Floats | None) -> Hessian:
        return Hessian(self.design, Diagonal(weights))

    @lazy
    def _plain_gram(self) -> Hessian:
        """The search for redundant columns, a first fit and some errors all factor this one."""
        return self._gram(self.weights)

    def spans(self, weights: Floats | None) -> bool:
        """Whether the rows that have weight determine every coefficient."""
        return not len(self.gram(weights).factor().redundant)

    def inverse_gram_root(self, weights: Floats | None) -> Root:
        """A root of (ZᵀWZ)⁻¹, for the design Z."""
        gram, names = (
            self.gram(weights),
            (say("the intercept", "截距"),) * self.intercept + self.names,
        )
        return inverse_root(gram, None, Layout.of(gram.design), lambda at: [names[j] for j in at])

    def columns(self, columns: Any) -> "Sample":
        columns = np.asarray(columns, np.intp)
        if np.array_equal(columns, np.arange(len(self.names))):
            return self
        names = tuple(self.names[j] for j in columns)
        return replace(self, matrix=self.matrix.columns(columns), names=names)

    @property
    def cluster_kinds(self) -> list[Indices]:
        """Each row's cluster, of each kind."""
        crossed = () if self.crossed is None else self.crossed.T
        return [] if self.clusters is None else [self.clusters, *crossed]

    def with_copies(self, copies: Floats) -> "Sample":
        """Where weights count like rows: with so many of each instead."""
        if self.repeats is None:
            return replace(self, weights=copies)
        return replace(self, weights=self.w / self.repeats * copies, repeats=copies)

    def rows(self, rows: Indices | slice) -> "Sample":
        fields: tuple[str, ...] = ("y", "weights", "offset", "event", "strata", "repeats", "entry")
        fields += ("clusters", "crossed")
        taken = {name: each[rows] for name in fields if (each := getattr(self, name)) is not None}
        return replace(self, matrix=self.matrix.rows(rows), **taken)


def inverse_root(
    hessian: Hessian,
    ridge: Floats | None,
    layout: Layout,
    names: Callable[[Indices], Sequence[str]],
) -> Root:
    """A root of the inverse of the Hessian, over the user's intercepts and coefficients."""
    with own_threads():
        triangle = hessian.factor(ridge)
    if len(triangle.redundant):
        lacking = ", ".join(names(triangle.redundant))
        raise InputError(
            say(
                f"The data hold no information on {lacking}. Leave it out of the model.",
                f"数据中没有关于 {lacking} 的信息。请将其从模型中去掉。",
            )
        )
    shared, own = triangle.split_inverse_root()
    shared[: layout.count] -= layout.shift @ shared[layout.count :]
    return Root(shared, own)  # A factor's columns are never centred.


_PENALISE = say('use a penalty such as penalty="ridge"', '加上惩罚，如 penalty="ridge"')


def require_square(count: int, family: str, instead: str = _PENALISE) -> None:
    """Refuse at once a model whose coefficients' covariance must be whole, and would not fit."""
    if count > MOST_COUPLED:
        raise InputError(
            say(
                f"This {family} model has {count:,} coefficients, and each pair of them is "
                f"coupled. The limit is {MOST_COUPLED:,}. Merge some levels of its widest factor, "
                f"or {instead}.",
                f"该 {family} 模型有 {count:,} 个两两耦合的系数，上限为 {MOST_COUPLED:,} 个。"
                f"请合并水平最多的因子的部分水平，或{local(instead)}。",
            )
        )


def linear_predictor(X: Matrix, coef: Floats, intercept: bool, offset: Floats | None) -> Floats:
    """Xβ + offset; a column for each equation where there are several.

    Each row is summed in the order of its columns, so a row always gets the same bits, whatever
    stands beside it and however its factors are held.
    """
    equations = coef.reshape(-1, X.shape[1] + intercept) if len(coef) else np.empty((1, 0))
    slopes, factors = with_zero(equations[:, int(intercept) :]), []
    numbers: Matrix
    if isinstance(X, CodedMatrix):
        numbers, places, factors = X.numbers, X.places, list(X.factors)
    else:
        numbers, places = X, np.arange(X.shape[1])
    order = np.argsort([*places, *(each.places[each.places >= 0].min() for each in factors)])
    eta = np.zeros((len(equations), X.shape[0]))

    def add(rows: slice) -> None:
        block = numbers.rows(rows).dense().T
        for own, weights in zip(eta[:, rows], slopes, strict=True):
            terms = np.multiply(block, weights[places, None], order="C")
            for k in order.tolist():
                if k < len(places):
                    own += terms[k]
                else:
                    own += factors[k - len(places)].rows(rows).picked(weights[None])[0]

    map_threads(add, numbers.row_blocks(least=4096))  # Each stays in the cache for all its columns.
    eta += equations[:, :1] if intercept else 0.0
    eta += 0.0 if offset is None else offset
    return eta[0] if len(eta) == 1 else eta.T
