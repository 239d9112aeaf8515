"""Columns that others already explain, and the coefficients that this leaves undetermined."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Mask
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.models.regression.families.sample import Sample
from fitproof.operators.hessian import Hessian
from fitproof.operators.matrix import Matrix
from fitproof.program.layout import Layout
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
        One row for each redundant column, over the intercept and then all of X's columns.
    """

    columns: tuple[int, ...]
    relations: Floats

    @classmethod
    def none(cls, width: int) -> "Aliasing":
        return cls((), np.empty((0, width + 1)))

    @classmethod
    def of(cls, sample: Sample, hessian: Hessian | None = None) -> "Aliasing":
        """Judge on centred, scaled columns, against the rounding in the data.

        The later column goes.
        """
        hessian = hessian or sample.gram(sample.weights)
        with own_threads():
            triangle = hessian.factor()
        if len(triangle.redundant) == 0:
            return cls.none(len(sample.names))
        relations = Layout.of(hessian.design).changes_to_user(triangle.null_space()).T
        relations = np.pad(relations, ((0, 0), (int(not sample.intercept), 0)))
        # A constant that is only rounding would condemn a new row of zeros.
        entries = sample.matrix.compressed() if sample.matrix.is_sparse else sample.X
        reach = np.abs(relations[:, 1:]) @ np.ravel(abs(entries).mean(axis=0))
        relations[np.abs(relations[:, 0]) <= 1e-12 * reach, 0] = 0
        found = cls(tuple((triangle.redundant - sample.intercept).tolist()), relations)
        return found if hessian.split is None else found._in_order(range(len(sample.names)))

    def _in_order(self, order: Sequence[int]) -> "Aliasing":
        """The same relations, each solved for the column that is last in this order."""
        relations, columns, rank = self.relations.copy(), list(self.columns), np.argsort(order) + 1
        # An empty column is a relation by itself, and a part of no other.
        shared = np.flatnonzero(np.count_nonzero(relations, axis=1) > 1)
        rows, waiting = relations[shared], list(range(len(shared)))
        while waiting:
            column = int(np.argmax(rows[waiting, 1:].any(axis=0) * rank))
            sizes = np.abs(rows[waiting, 1 + column]) / np.abs(rows[waiting]).max(axis=1)
            pivot = waiting.pop(int(np.argmax(sizes)))
            rows[pivot] /= rows[pivot, 1 + column]
            for other in np.flatnonzero(rows[:, 1 + column]):
                if other != pivot:
                    taken = rows[other, 1 + column] * rows[pivot]
                    rows[other] -= taken
                    rows[other] *= np.abs(rows[other]) > _CANCELLED * np.abs(taken)
            columns[shared[pivot]] = column
        relations[shared] = rows
        return Aliasing(tuple(sorted(columns)), relations[np.argsort(columns)])

    @classmethod
    def of_formula(
        cls, sample: Sample, encoder: Encoder, hessian: Hessian | None = None
    ) -> "Aliasing":
        """A factor keeps its dummies, and a column that is constant within its levels goes.

        A dummy in that column's place would be an arbitrary one, and hide the cause.
        """
        found = cls.of(sample, hessian)
        return found._in_order(_dummies_first(encoder)) if found.columns else found

    @property
    def undetermined(self) -> Mask:
        """For the intercept and then each kept column, whether some relation involves it.

        Such a coefficient changes with the choice of the columns to leave out.
        """
        return np.asarray(np.delete(self.relations.any(axis=0), [j + 1 for j in self.columns]))

    @lazy
    def kept(self) -> list[int]:
        every, left_out = range(self.relations.shape[1] - 1), set(self.columns)
        return [j for j in every if j not in left_out] if left_out else list(every)

    def require_same(self, X: Matrix, names: tuple[str, ...], labels: pd.Index) -> None:
        """Refuse new rows that break a relation: the data say nothing about them."""
        for column, relation in zip(self.columns, self.relations, strict=True):
            size = X.absolute_apply(np.abs(relation[1:])) + abs(relation[0])
            broken = np.abs(X.apply(relation[1:]) + relation[0]) > 1e-8 * size
            if broken.any():
                raise InputError(
                    f"Row {labels[broken][:1].tolist()[0]!r} cannot be predicted. In the fitted "
                    f"data, {names[column]!r} followed from other columns and was left out, but in "
                    "this row it does not follow from them, so its effect is unknown."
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
