"""Columns that others already explain, and the coefficients that this leaves undetermined."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fitproof.arrays import Mask
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.models.regression.families.sample import Sample
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.matrix import Matrix
from fitproof.tables import Encoder
from fitproof.threads import own_threads

# Two entries of relations that agree this closely differ by their own rounding alone.
_CANCELLED = 1e-9


@dataclass(frozen=True, eq=False)
class Aliasing:
    """The redundant columns of X, and why: [1, X]·relation = 0 for each one's relation.

    Attributes
    ----------
    relations
        A sparse row for each redundant column, over the intercept and then all of X's columns.
    """

    columns: tuple[int, ...]
    relations: Any

    @staticmethod
    @lru_cache(maxsize=16)
    def none(width: int) -> "Aliasing":
        return Aliasing((), sparse.csr_array((0, width + 1)))

    @classmethod
    def of(
        cls, sample: Sample, hessian: Hessian | None = None, encoder: Encoder | None = None
    ) -> "Aliasing":
        """Judge on centred, scaled columns, against the rounding in the data.

        The later column goes. But in a formula a factor keeps its dummies, and a column that is
        constant within its levels goes. A dummy in its place would hide the cause.
        """
        hessian, first = hessian or sample.gram(sample.weights), int(sample.intercept)
        with own_threads():
            triangle = hessian.factor()
        if len(triangle.redundant) == 0:
            return cls.none(len(sample.names))
        null = triangle.relations()
        slopes = null[:, first:]
        constants = (null[:, :first].sum(axis=1) - slopes @ hessian.design.shift) * first
        # A constant that is only rounding would condemn a new row of zeros.
        entries = sample.matrix.compressed() if sample.matrix.is_sparse else sample.X
        constants[
            np.abs(constants) <= 1e-12 * abs(slopes) @ np.ravel(abs(entries).mean(axis=0))
        ] = 0
        relations = sparse.hstack([sparse.csr_array(constants[:, None]), slopes], "csr")
        relations.eliminate_zeros()
        found = cls(tuple((triangle.redundant - first).tolist()), relations)
        return found._in_order(
            range(len(sample.names)) if encoder is None else _dummies_first(encoder)
        )

    def _in_order(self, order: Sequence[int]) -> "Aliasing":
        """The same relations, each solved for the column that is last in this order."""
        columns, rank = np.array(self.columns), np.append(0, np.argsort(order) + 1)
        last = np.maximum.reduceat(rank[self.relations.indices], self.relations.indptr[:-1])
        if (is_settled := last == rank[columns + 1]).all():
            return self
        moved, settled = np.flatnonzero(~is_settled), np.flatnonzero(is_settled)
        rows, waiting = self.relations[moved].toarray(), list(range(len(moved)))
        counts = np.count_nonzero(rows, axis=0)  # Among the rows that are waiting.
        while waiting:
            column = int(np.argmax((counts > 0) * rank))
            having = np.flatnonzero(rows[:, column])
            able = np.intersect1d(having, waiting)
            pivot = able[np.argmax(np.abs(rows[able, column]) / np.abs(rows[able]).max(axis=1))]
            waiting.remove(pivot)
            counts -= np.count_nonzero(rows[able], axis=0)
            rows[pivot] /= rows[pivot, column]
            for other in having[having != pivot]:
                taken = rows[other, column] * rows[pivot]
                rows[other] -= taken
                rows[other] *= np.abs(rows[other]) > _CANCELLED * np.abs(taken)
            counts += np.count_nonzero(rows[able[able != pivot]], axis=0)
            columns[moved[pivot]] = column - 1
        solved, others = sparse.csr_array(rows), self.relations[settled]
        parts = others[:, columns[moved] + 1]
        others = others - parts @ solved
        others = others.multiply(abs(others) > _CANCELLED * (abs(parts) @ abs(solved)))
        columns = columns[np.append(moved, settled)]
        relations = sparse.vstack([solved, others], "csr")[np.argsort(columns)]
        return Aliasing(tuple(np.sort(columns).tolist()), relations)

    @property
    def undetermined(self) -> Mask:
        """For the intercept and then each kept column, whether some relation involves it.

        Such a coefficient changes with the choice of the columns to leave out.
        """
        found = np.zeros(self.relations.shape[1], bool)
        found[self.relations.indices] = True
        return np.delete(found, [j + 1 for j in self.columns])

    @lazy
    def kept(self) -> list[int]:
        every, left_out = range(self.relations.shape[1] - 1), set(self.columns)
        return [j for j in every if j not in left_out] if left_out else list(every)

    def broken(self, X: Matrix) -> Any:
        """A sparse matrix of whether each new row breaks each relation."""
        used = np.union1d(0, self.relations.indices)
        entries = Design(X, True, np.zeros(X.shape[1])).columns(used).compressed()
        relations = self.relations[:, used].T
        return (abs(entries @ relations) > 1e-8 * (abs(entries) @ abs(relations))).tocsc()

    def require_same(self, X: Matrix, names: tuple[str, ...], labels: pd.Index) -> None:
        """Refuse new rows that break a relation: the data say nothing about them."""
        if (broken := self.broken(X)).nnz:
            which = int(np.argmax(np.diff(broken.indptr) > 0))
            row = broken.indices[: broken.indptr[which + 1]].min()
            raise InputError(
                say(
                    f"Row {labels[row : row + 1].tolist()[0]!r} cannot be predicted. In the fitted "
                    f"data, {names[self.columns[which]]!r} followed from other columns and was "
                    "left out, but in this row it does not follow from them, so its effect is "
                    "unknown.",
                    f"无法预测标签为 {labels[row : row + 1].tolist()[0]!r} 的行。在拟合数据中，"
                    f"{names[self.columns[which]]!r} 可由其他列推出，因而被剔除；"
                    "但在这一行中该关系不成立，其效应未知。",
                )
            )


def _dummies_first(encoder: Encoder) -> list[int]:
    """The factors' columns, from the one of most levels down, and then the rest as written."""
    with_levels = {factor.name for factor in encoder.factors.values() if factor.levels}
    factors = [
        term
        for term in encoder.terms
        if term.factors <= with_levels
        and len(term.columns) > 1
        and not any(other.factors < term.factors for other in encoder.terms)
    ]
    factors.sort(key=lambda term: -len(term.columns))
    return list(dict.fromkeys(j for term in (*factors, *encoder.terms) for j in term.columns))
