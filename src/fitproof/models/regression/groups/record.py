"""What a fit knows of its groups and its smooths. All of it is saved."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices
from fitproof.lazy import deferred
from fitproof.models.regression.groups.instruments_record import Instruments
from fitproof.tables.formula.encoder import Encoder
from fitproof.tables.formula.roles import Grouping


@dataclass(frozen=True, eq=False)
class ByGroup:
    """A value, or a row of them, for each group."""

    grouping: Grouping
    labels: Sequence[str]
    values: Floats


@dataclass(frozen=True, eq=False)
class Absorbed(ByGroup):
    """One factor's effects.

    Attributes
    ----------
    parts
        Where its levels and those of the factor at `anchor` fall into several connected parts: the
        part of each level of that factor, and then of its own. Effects of two parts do not add up.
    """

    anchor: int = 0
    parts: Indices | None = None


def absorbed_sum(terms: Sequence[Absorbed], places: Sequence[Indices]) -> Floats:
    """For rows at these levels, or -1 for none. NaN where the fit does not determine it."""
    found = np.zeros(len(places[0]))
    for term, own in zip(terms, places, strict=True):
        found += np.append(term.values, np.nan)[own]
        if term.parts is not None:
            theirs, mine = np.split(term.parts, [len(term.parts) - len(term.values)])
            found[theirs[places[term.anchor]] != mine[own]] = np.nan
    return found


@dataclass(frozen=True, eq=False)
class Doubt:
    """The errors of a random term's effects, with a row for each effect of each group.

    Attributes
    ----------
    shared, own
        Columns of a root: those that go with the columns of the coefficients' root, and the
        group's own.
    """

    shared: Floats
    own: Floats


@dataclass(frozen=True, eq=False)
class RandomTerm(ByGroup):
    """Effects that are normal about zero, with the covariance root·rootᵀ: a row a group."""

    encoder: Encoder
    root: Floats
    doubt: Doubt = deferred()

    @property
    def names(self) -> list[str]:
        return ["Intercept"] * self.encoder.intercept + list(self.encoder.names)

    @property
    def sd(self) -> Floats:
        return np.asarray(np.hypot.reduce(self.root, axis=1, initial=0.0))

    @property
    def errors(self) -> Floats:
        both = np.hstack([self.doubt.shared, self.doubt.own])
        return np.asarray(np.linalg.norm(both, axis=1).reshape(self.values.shape))


@dataclass(frozen=True, eq=False)
class Smooth:
    """One curve: its coefficients' places, its effective degrees of freedom, and its test."""

    name: str
    places: Indices
    edf: float
    rank: float
    statistic: float
    p_value: float


@dataclass(frozen=True, eq=False)
class Groups:
    """The part of a fit that its coefficients do not tell.

    Attributes
    ----------
    reml
        Whether variances maximise the restricted likelihood.
    residual_sd
        Beside random effects, where the family has one.
    centre, level_error
        Beside absorbed effects: the columns' means, at which the level of the linear predictor is
        independent of the coefficients, and that level's error.
    wobbles
        Matrices J, one below the other, for Satterthwaite's rule. The estimated variance of
        g·coefficients has the variance Σ (aᵀJa)², for a = rootᵀg.
    """

    absorbed: tuple[Absorbed, ...] = ()
    random: tuple[RandomTerm, ...] = ()
    smooths: tuple[Smooth, ...] = ()
    reml: bool = False
    residual_sd: float | None = None
    centre: Floats | None = None
    level_error: float = 0.0
    wobbles: Floats | None = deferred(None)
    instruments: Instruments | None = None

    def df_along(self, moves: Floats) -> Floats:
        """Satterthwaite's degrees of freedom for each row of gradient·root."""
        assert self.wobbles is not None
        unit = moves / np.maximum(np.linalg.norm(moves, axis=1, keepdims=True), 1e-300)
        matrices = self.wobbles.reshape(-1, moves.shape[1], moves.shape[1])
        squares = sum(np.einsum("ij,ij->i", unit @ each, unit) ** 2 for each in matrices)
        return np.asarray(2 / np.maximum(squares, 1e-15))

    def joint_df(self, moves: Floats) -> float:
        """For the F test of several rows, by Fai and Cornelius's rule."""
        if not len(moves):
            return np.inf
        each = self.df_along(np.linalg.svd(moves, full_matrices=False)[2])
        if each.min() <= 2:
            return float(each.min())
        mean = float((each / (each - 2)).sum())
        return 2 * mean / max(mean - len(each), 1e-15)

    def written(self) -> str:
        """As they follow a formula's terms."""
        random = [f" + ({_right(each.encoder)} | {each.grouping.source})" for each in self.random]
        absorbed = " + ".join(each.grouping.source.replace(":", "^") for each in self.absorbed)
        last = "" if self.instruments is None else f" | {self.instruments.written}"
        return "".join(random) + f" | {absorbed}" * bool(absorbed) + last

    def by_group(self, of_errors: bool = False) -> dict[str, pd.DataFrame]:
        """Each grouping's random effects, or their errors, with a column for each."""
        found: dict[str, list[pd.DataFrame]] = {}
        for term in self.random:
            index = pd.Index(term.labels, name=term.grouping.title)
            values = term.errors if of_errors else term.values
            found.setdefault(term.grouping.title, []).append(
                pd.DataFrame(values, index, term.names)
            )
        return {name: pd.concat(frames, axis=1).copy() for name, frames in found.items()}

    def variance_components(self) -> pd.DataFrame:
        rows: list[tuple[object, ...]] = []
        for term in self.random:
            sd = term.sd
            with np.errstate(invalid="ignore"):
                correlations = term.root @ term.root[0] / (sd * sd[0])
            correlations[0] = np.nan
            groups = [term.grouping.title] * len(sd)
            rows += zip(groups, term.names, sd, sd**2, correlations.clip(-1, 1), strict=True)
        if (sd_left := self.residual_sd) is not None:
            rows.append(("Residual", "", sd_left, sd_left**2, np.nan))
        return pd.DataFrame(rows, columns=["group", "term", "sd", "variance", "correlation"])


def _right(encoder: Encoder) -> str:
    return encoder.formula.rpartition(" ~ ")[2]
