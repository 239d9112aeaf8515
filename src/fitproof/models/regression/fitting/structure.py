"""Which of a model's parameters belong to which column and term, and what a test of one asks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space, orth

from fitproof.arrays import Floats, Indices, Mask
from fitproof.inference.covariance import Root, lengths
from fitproof.inference.wald import joint_chi_squared, split_chi_squared
from fitproof.lazy import lazy
from fitproof.models.regression.families.family import Family
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.tables.formula.encoder import Encoder, FormulaTerm


class Hypothesis(NamedTuple):
    """That a term has no effect.

    Attributes
    ----------
    own, containing
        Its kept columns, and those of the interactions that contain it.
    free
        As columns, the changes of its coefficients that other terms' redundant columns could make.
        The data say nothing of those, so the test leaves them open.
    """

    own: list[int]
    containing: list[int]
    free: Floats

    @property
    def size(self) -> int:
        return len(self.own) - len(self.free.T)


@dataclass(frozen=True, eq=False)
class Structure:
    """A family's parameters, against a formula's terms.

    Attributes
    ----------
    terms
        With their columns numbered among all, the redundant ones included.
    coefficients
        How many there are, in all the equations.
    """

    family: Family
    terms: Sequence[FormulaTerm]
    aliasing: Aliasing
    coefficients: int

    @classmethod
    def of(
        cls,
        family: Family,
        columns: Sequence[str],
        encoder: Encoder | None,
        aliasing: Aliasing,
        coefficients: int,
    ) -> "Structure":
        """Without a formula, each column is a term."""
        if encoder is not None:
            return cls(family, encoder.terms, aliasing, coefficients)
        terms = [FormulaTerm(name, (j,), frozenset([name])) for j, name in enumerate(columns)]
        return cls(family, terms, aliasing, coefficients)

    @property
    def parameters(self) -> int:
        return self.coefficients + len(self.family.ancillary())

    @lazy
    def slope_places(self) -> Indices:
        """Where each kept column's coefficient is among the parameters: a row for each equation."""
        places = np.arange(self.coefficients).reshape(self.family.equations, -1)
        return places[:, places.shape[1] - len(self.aliasing.kept) :]

    @lazy
    def design_places(self) -> Indices:
        """Each coefficient's and threshold's column, among an intercept and the kept columns."""
        places = np.zeros(self.coefficients + len(self.family.thresholds()), np.intp)
        places[self.slope_places] = 1 + np.arange(len(self.aliasing.kept))
        return places

    @lazy
    def undetermined(self) -> Mask:
        """For each parameter, whether it depends on which redundant columns were left out."""
        found = self.aliasing.undetermined[self.design_places]
        return np.pad(found, (0, self.parameters - len(found)))

    @lazy
    def kept_terms(self) -> list[FormulaTerm]:
        """The terms, with their columns numbered among those that were not redundant."""
        if not self.aliasing.columns:
            return list(self.terms)
        places = {column: place for place, column in enumerate(self.aliasing.kept)}
        return [
            replace(term, columns=tuple(places[j] for j in term.columns if j in places))
            for term in self.terms
        ]

    @lazy
    def hypotheses(self) -> list[Hypothesis]:
        """One for each term, and then that of all terms at once."""
        terms, kept = self.kept_terms, self.aliasing.kept
        relations = self.aliasing.relations[:, 1:][:, kept] if self.aliasing.columns else None
        found = []
        ends = np.cumsum([len(term.columns) for term in self.terms])
        owners = [self.terms[k].factors for k in ends.searchsorted(self.aliasing.columns, "right")]
        for term in terms:
            own = list(term.columns)
            containing = [j for t in terms if t.factors > term.factors for j in t.columns]
            rivals = np.empty((0, len(kept)))
            if relations is not None:
                is_rival = abs(relations[:, own]).sum(axis=1) > 0
                is_rival &= [not owner >= term.factors for owner in owners]
                rivals = relations[np.flatnonzero(is_rival)].toarray()
            if not len(rivals):
                free = np.empty((len(own), 0))
            elif rivals[:, containing].any():
                free = np.eye(len(own))
            else:
                free = orth(rivals[:, own].T / lengths(rivals[:, own]), 1e-8)
            found.append(Hypothesis(own, containing, free))
        return [*found, Hypothesis(list(range(len(kept))), [], np.empty((len(kept), 0)))]

    def wald(self, parameters: Floats, root: Root, hypothesis: Hypothesis) -> float:
        """Wald's χ². For least squares this is exactly the fall in the sum of squares, over σ²."""
        if not hypothesis.size:
            return 0.0
        if root.own is not None and root.own.is_level[self._places(hypothesis)].any():
            return self._split_wald(parameters, root, hypothesis)
        places, both = self.slope_places, np.column_stack([parameters, root.shared])
        given, own = both[places[:, hypothesis.containing]], both[places[:, hypothesis.own]]
        if hypothesis.free.size:
            own = null_space(hypothesis.free.T).T @ own
        rows = np.vstack([*given, *own])
        return joint_chi_squared(rows[:, 0], rows[:, 1:], len(hypothesis.containing) * len(places))

    def _places(self, hypothesis: Hypothesis) -> Indices:
        places = self.slope_places
        return np.append(places[:, hypothesis.containing], places[:, hypothesis.own])

    def _split_wald(self, parameters: Floats, root: Root, hypothesis: Hypothesis) -> float:
        """Where a factor of many levels takes part."""
        both, equations = self._places(hypothesis), len(self.slope_places)
        count, free = (
            len(hypothesis.containing) * equations,
            np.kron(np.eye(equations), hypothesis.free),
        )
        whole = split_chi_squared(parameters, root, both, np.pad(free, ((count, 0), (0, 0))))
        if not count:
            return whole
        return whole - split_chi_squared(parameters, root, both[:count], np.empty((count, 0)))
