"""A generalised linear model with absorbed effects, and its errors as in fixest."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, Mask
from fitproof.certificate.verdict import verdict
from fitproof.display.language import say
from fitproof.display.phrases import few, spaced
from fitproof.errors import InputError, UnboundedError
from fitproof.inference.covariance import Root, small_sample_factor
from fitproof.inference.dispersion import Excess
from fitproof.inference.sandwich import ScoredRows
from fitproof.lazy import deferred, lazy
from fitproof.models.regression.families.family import Estimate, Statistics, form_of
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.fitting.errors import OVERDISPERSED, Errors, errors_of
from fitproof.models.regression.fitting.structure import Structure
from fitproof.models.regression.groups.estimate import (
    TOLERANCE,
    GroupedEstimate,
    Outcome,
    explained,
    row_function,
    solution_at,
)
from fitproof.models.regression.groups.pruning import Pruned, finest, pruned
from fitproof.models.regression.groups.record import Absorbed, Groups
from fitproof.models.regression.groups.within import AbsorbedNewton, Absorber, Optimum
from fitproof.operators.coded import require_room
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.grouped.absorbed import connected_parts
from fitproof.operators.grouped.design import Block
from fitproof.operators.triangular import CholeskyFactor
from fitproof.solve.normal_form import NormalForm
from fitproof.solve.solution import Solution
from fitproof.tables.formula.coded_parts import CodedPart


@dataclass(frozen=True, eq=False)
class Absorption:
    """The factors in the rows that are kept, and what they take of the degrees of freedom."""

    parts: Sequence[CodedPart]
    pruning: Pruned
    sample: Sample
    weights: Floats | None

    @classmethod
    def of(
        cls, family: GLM, sample: Sample, parts: Sequence[CodedPart], separated: Mask | None = None
    ) -> "Absorption":
        require_room(6 * sample.n, len(sample.names) + len(parts), say("The fit", "拟合"))
        function = row_function(family, sample)[0]
        falls = function.loss.falls_towards(function.y) if function.can_escape else None
        blocks = [Block(np.asarray(part.codes, np.intp), len(part.labels)) for part in parts]
        found = pruned(blocks, falls, separated)
        kept = sample if found.rows is None else _in_rows(sample, found.rows)
        weights = kept.weights
        if not family.is_least_squares:
            bends = row_function(family, kept)[0].curvature(family.rough_predictors(kept))
            weights = bends.diagonal(kept.n)
        return cls(parts, found, kept, weights)

    @lazy
    def active(self) -> list[int]:
        return finest(self.pruning.blocks)

    @lazy
    def absorber(self) -> Absorber:
        return Absorber.of([self.pruning.blocks[k] for k in self.active], self.weights)

    @lazy
    def connected(self) -> list[tuple[Indices, Indices]]:
        return connected_parts(self.absorber.design, self.absorber.solver.products)

    @lazy
    def rank(self) -> int:
        """Past what a dense factor can tell, only the ties to the largest factor are counted."""
        if (exact := self.absorber.solver.rank) is not None:
            return exact
        return self.absorber.design.size - sum(int(own.max()) + 1 for _, own in self.connected)

    @lazy
    def charged(self) -> int:
        """What a sandwich is charged for. Levels within a cluster take nothing from its scores."""
        sample = self.sample
        if sample.clusters is None:
            return self.rank
        kinds = [sample.clusters, *(() if sample.crossed is None else sample.crossed.T)]
        clusters = [Block(codes, int(codes.max()) + 1) for codes in kinds]
        nested = [
            block
            for block in self.pruning.blocks
            if any(block.parents_in(each) is not None for each in clusters)
        ]
        nested = [nested[k] for k in finest(nested)]
        if len(nested) < 2:
            return self.rank - sum(block.count - 1 for block in nested)
        own = replace(self, pruning=replace(self.pruning, blocks=nested))
        return self.rank - own.rank + 1

    def effects(self, values: Floats) -> tuple[Absorbed, ...]:
        """The largest factor has the level. Each other has a zero, in each connected part."""
        design, blocks, first = self.absorber.design, self.pruning.blocks, self.active[0]
        found = [np.zeros(block.count) for block in blocks]
        ties: dict[int, tuple[int, Indices]] = {}
        for k, start in zip(self.active, design.starts, strict=False):
            found[k] += values[start : start + blocks[k].count]
        for k, (firsts, own) in zip(self.active[1:], self.connected, strict=True):
            shifts = found[k][np.unique(own, return_index=True)[1]]
            found[k] -= shifts[own]
            found[first] += shifts[firsts]
            ties |= {k: (first, np.append(firsts, own))} if len(shifts) > 1 else {}
        for k, finer in product(set(range(len(blocks))) - set(self.active), self.active):
            if (parents := blocks[finer].parents_in(blocks[k])) is not None:
                ties[k] = finer, np.append(parents, np.arange(blocks[k].count))
        absorbed = []
        for k, (part, kept) in enumerate(zip(self.parts, self.pruning.levels, strict=True)):
            assert part.grouping is not None
            labels = (
                part.labels if len(kept) == len(part.labels) else [part.labels[j] for j in kept]
            )
            absorbed.append(Absorbed(part.grouping, labels, found[k], *ties.get(k, ())))
        return tuple(absorbed)


def _in_rows(sample: Sample, rows: Indices) -> Sample:
    """With the clusters that are left numbered from zero."""
    found = sample.rows(rows)
    if found.clusters is None:
        return found
    kinds = [found.clusters, *(() if found.crossed is None else found.crossed.T)]
    first, *others = ((np.cumsum(np.bincount(each) > 0) - 1)[each] for each in kinds)
    return replace(found, clusters=first, crossed=np.column_stack(others) if others else None)


@dataclass(frozen=True, eq=False)
class WithinEstimate(Estimate):
    """On the columns within the levels, whose scores and information are the coefficients' own."""

    absorption: Absorption = field(kw_only=True)

    @property
    def df_residual(self) -> float:
        return super().df_residual - self.absorption.rank

    def small_sample_factor(self, cov: str, clusters: int | None, has_t: bool) -> float:
        charged = len(self.parameters) + self.absorption.charged
        return small_sample_factor(cov, self.size.cases, charged, clusters, True)


@dataclass(frozen=True, eq=False)
class _OfWhole(WithinEstimate):
    """Takes its rows' predictors from the `whole` fit, and so seldom needs a problem of its own."""

    form: NormalForm = deferred()
    whole: GroupedEstimate = field(kw_only=True)

    @lazy
    def working_weights(self) -> Floats:
        return self.sample.w if self.family.is_least_squares else self.whole.information

    @lazy
    def working_root(self) -> Root:
        is_plain = self.family.is_least_squares
        return self.sample.inverse_gram_root(
            self.sample.weights if is_plain else self.working_weights
        )

    @property
    def loss_value(self) -> float:
        return self.whole.loss_value

    @property
    def eta(self) -> Floats:
        return self.whole.eta

    def rows(self) -> ScoredRows:
        family, sample = self.family, self.sample
        assert isinstance(family, GLM)
        score = partial(family.slopes_at, sample.y, sample.weights, self.eta)
        return replace(super().rows(), score=score, eta=lambda: self.eta)


def fit_absorbed(family: GLM, whole: Sample, parts: Sequence[CodedPart]) -> Outcome:
    separated, first_kept = None, None
    while True:
        absorption = Absorption.of(family, whole, parts, separated)
        sample, rows = absorption.sample, absorption.pruning.rows
        function, X = (
            family.function(sample.y, sample.weights),
            np.array(sample.matrix.dense().T, order="C"),
        )
        X -= (centre := X.mean(axis=1))[:, None]
        offset = -sample.y if family.is_least_squares else np.zeros(sample.n)
        offset += 0 if sample.offset is None else sample.offset
        newton = AbsorbedNewton(function, X, offset, absorption.absorber, family.is_least_squares)
        kept = newton.factor.kept
        _refuse_separation(whole, kept, first_kept := kept if first_kept is None else first_kept)
        found = newton.run(offset if family.is_least_squares else family.rough_predictors(sample))
        if found.running is None:
            break
        separated = np.zeros(whole.n, bool) if separated is None else separated
        separated[found.running if rows is None else rows[found.running]] = True
        if (
            separated.sum() + absorption.pruning.singletons + absorption.pruning.unvarying
            >= whole.n
        ):
            _refuse_separation(whole, kept[:0], first_kept)
    found = found._replace(eta=found.eta + sample.y) if family.is_least_squares else found
    aliasing, sample = aliasing_of(newton.factor), sample.columns(kept)
    del newton, X, offset  # They are as long as the data, and the errors are still to come.
    proof = found.bound.certificate(TOLERANCE)
    solution = solution_at(sample, found.slopes, verdict(proof, "The fit"), proof, "absorbed")
    inference = _Inference(family, absorption, sample, solution, found)
    first = absorption.absorber.design.starts[0]
    found.effects[first : first + absorption.absorber.design.given[0].count] -= (
        centre[kept] @ found.slopes
    )
    notes = [*absorption.pruning.notes, *explained_notes(whole, aliasing)]
    groups = partial(inference.groups, found.effects)
    return Outcome(inference.estimate.served_by(inference), aliasing, groups, rows, notes)


def aliasing_of(factor: CholeskyFactor) -> Aliasing:
    """These relations hold within the levels."""
    if not len(factor.redundant):
        return Aliasing.none(factor.size)
    relations = sparse.csr_array(np.pad(factor.null_space().T, ((0, 0), (1, 0))))
    return Aliasing(tuple(factor.redundant.tolist()), relations)


def explained_notes(sample: Sample, aliasing: Aliasing) -> list[str]:
    is_alone = np.diff(aliasing.relations.indptr) == 1
    if not (names := few([sample.names[j] for j in np.array(aliasing.columns, int)[is_alone]])):
        return []
    return [
        say(
            f"The absorbed effects explain {names} wholly, so the data say nothing of its own "
            "effect.",
            spaced(names, "可由所吸收的固定效应完全解释，无法估计其自身的效应。"),
        )
    ]


def _refuse_separation(sample: Sample, kept: Indices, before: Indices) -> None:
    if lost := [sample.names[j] for j in np.setdiff1d(before, kept)]:
        raise UnboundedError(
            say(
                f"No finite estimate exists: with the absorbed effects, {few(lost)} separates some "
                "outcomes from the rest. Leave it out, or merge its rare levels.",
                spaced(
                    "不存在有限的估计值：",
                    few(lost),
                    "与所吸收的固定效应一起，把部分结局完全分离了出来。",
                )
                + "请去掉该变量，或合并其中少见的水平。",
            ),
            lost,
        )


def _form_within(family: GLM, sample: Sample, found: Optimum, columns: Floats) -> NormalForm:
    return form_of(family, replace(sample, offset=found.eta - found.slopes @ columns))


@dataclass(frozen=True, eq=False)
class _Inference:
    family: GLM
    absorption: Absorption
    sample: Sample
    solution: Solution
    found: Optimum

    @lazy
    def estimate(self) -> GroupedEstimate:
        return GroupedEstimate.of(
            self.family,
            self.sample,
            self.solution,
            self.found.eta,
            spent=len(self.sample.names) + self.absorption.rank,
        )

    @lazy
    def _expected(self) -> tuple[Absorber, Floats]:
        """Errors come from the expected information, which is not every link's curvature."""
        if self.family.is_canonical:
            return self.found.absorber, self.found.within
        weights = self.estimate.information
        absorber = Absorber(self.found.absorber.design, weights)
        return absorber, absorber.within(self.found.within)

    @lazy
    def within(self) -> WithinEstimate:
        columns = self._expected[1]
        sample = replace(self.sample, matrix=DenseMatrix(columns.T), offset=None)
        form = partial(_form_within, self.family, sample, self.found, columns)
        own: Any = self.family, sample, self.solution, form
        return _OfWhole(*own, absorption=self.absorption, whole=self.estimate)

    def leverages(self) -> Floats:
        own = self.within.leverage() if self.sample.names else 0
        return np.asarray(np.minimum(self._expected[0].leverage() + own, 1))

    def errors(self, structure: Structure, cov: str | None) -> Errors:
        family, estimate = self.family, self.estimate
        df = estimate.df_residual if family.reference == "t" else None
        if estimate.df_residual <= 0:
            raise InputError(
                say(
                    f"The coefficients and the absorbed effects use up all {self.sample.n} rows.",
                    f"系数与所吸收的固定效应已用尽全部 {self.sample.n} 个观测的自由度。",
                )
            )
        if not self.sample.names:
            return Errors("classical", Root(np.empty((0, 0))), df)
        excess = None
        if cov is None and family.may_be_overdispersed:
            copies = family.copies(self.sample)
            counts = family.counts(self.sample.y, self.found.eta, self.sample.w / copies)
            excess = Excess.of(counts, copies, self.leverages()).overdispersion(
                estimate.df_residual
            )
        found = errors_of(self.within, structure, "HC1" if excess else cov or "classical")
        if excess is not None:
            return replace(found, cov=OVERDISPERSED, overdispersion=excess)
        if found.cov != "classical" or family.has_dispersion or found.root is None:
            return found
        # fixest charges a likelihood's own errors for the effects too.
        charge = (estimate.size.cases - 1) / estimate.df_residual
        return replace(found, root=found.root.scaled(charge**0.5))

    def statistics(self) -> Statistics:
        family, estimate, found = self.family, self.estimate, self.absorption.pruning.statistics
        loss = estimate.loss_value
        found |= explained(family, self.sample, loss, estimate.df_residual)
        if family.is_least_squares:
            gain = float(np.square(self.found.slopes @ self.found.within) @ self.sample.w) / 2
            found["within_r_squared"] = gain / (gain + loss) if gain + loss else np.nan
        elif family.has_dispersion:
            found["dispersion"] = estimate.dispersion
        return found | {"absorbed_df": self.absorption.rank}

    def groups(self, effects: Floats) -> Groups:
        weights = self.estimate.information
        centre = self.sample.matrix.adjoint(weights) / weights.sum()
        error = (self.estimate.dispersion / weights.sum()) ** 0.5
        return Groups(self.absorption.effects(effects), centre=centre, level_error=float(error))
