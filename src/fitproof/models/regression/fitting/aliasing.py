"""Columns that others already explain, and the coefficients that this leaves undetermined."""

from dataclasses import dataclass
from functools import cached_property as lazy

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.errors import InputError
from fitproof.models.regression.families.sample import Sample
from fitproof.operators.hessian import Hessian
from fitproof.program.layout import Layout
from fitproof.tables import Encoder
from fitproof.threads import own_threads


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
        return cls(tuple((triangle.redundant - sample.intercept).tolist()), relations)

    @classmethod
    def of_formula(cls, sample: Sample, encoder: Encoder) -> "Aliasing":
        """A factor keeps its dummies, and a column that is constant within its levels goes.

        A dummy in that column's place would be an arbitrary one, and hide the cause.
        """
        found = cls.of(sample)
        if not found.columns:
            return found
        order = np.array(_dummies_first(encoder))
        if (np.diff(order) > 0).all():
            return found
        found = cls.of(sample.columns(order))
        columns = order[list(found.columns)]
        relations = found.relations[np.argsort(columns)][:, np.append(0, 1 + np.argsort(order))]
        return cls(tuple(np.sort(columns).tolist()), relations)

    @property
    def undetermined(self) -> Mask:
        """For the intercept and then each kept column, whether some relation involves it.

        Such a coefficient changes with the choice of the columns to leave out.
        """
        return np.asarray(np.delete(self.relations.any(axis=0), [j + 1 for j in self.columns]))

    @lazy
    def kept(self) -> list[int]:
        left_out = set(self.columns)
        return [j for j in range(self.relations.shape[1] - 1) if j not in left_out]

    def require_same(self, X: Floats, names: tuple[str, ...], labels: list[object]) -> None:
        """Refuse new rows that break a relation: the data say nothing about them."""
        for column, relation in zip(self.columns, self.relations, strict=True):
            size = np.abs(X) @ np.abs(relation[1:]) + abs(relation[0])
            broken = np.abs(X @ relation[1:] + relation[0]) > 1e-8 * size
            if broken.any():
                raise InputError(
                    f"Row {labels[int(np.argmax(broken))]!r} cannot be predicted. In the fitted "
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
