"""Two-stage least squares: β = (X̂ᵀWX̂)⁻¹X̂ᵀWy, for the regressors' fits X̂ on the instruments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.certificate.blocks import block_bound
from fitproof.certificate.bound import Bound
from fitproof.certificate.verdict import verdict
from fitproof.display.language import say
from fitproof.display.phrases import few, spaced
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.models.regression.families.family import Estimate, Statistics
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.fitting.errors import Errors, errors_of
from fitproof.models.regression.fitting.structure import Structure
from fitproof.models.regression.groups.absorbed import WithinEstimate, explained_notes
from fitproof.models.regression.groups.estimate import (
    TOLERANCE,
    GroupedEstimate,
    Outcome,
    explained,
    solution_at,
)
from fitproof.models.regression.groups.instruments_columns import Roles, Stack
from fitproof.models.regression.groups.instruments_record import (
    FIRST_STAGE,
    TWO_STAGE,
    Instruments,
    least_strength,
)
from fitproof.models.regression.groups.instruments_tests import InstrumentTests
from fitproof.models.regression.groups.record import Groups
from fitproof.operators.curvature import Diagonal
from fitproof.operators.dense import DenseMatrix
from fitproof.solve.solution import Solution
from fitproof.tables.formula.coded_parts import CodedPart
from fitproof.tables.formula.encoder import Encoder, FormulaTerm
from fitproof.threads import own_threads


class InstrumentedEstimate(GroupedEstimate):
    """It maximises no likelihood. Its leverages are the second stage's."""

    @property
    def log_likelihood(self) -> float:
        return math.nan

    def statistics(self) -> Statistics:
        found = super().statistics()
        return {name: found[name] for name in found if name not in ("log_likelihood", "aic", "bic")}


def fit_instrumented(
    family: GLM, sample: Sample, encoder: Encoder, parts: Sequence[CodedPart], cov: str | None
) -> Outcome:
    stack = Stack.of(family, sample, encoder, parts)
    roles = Roles.of(stack)
    stages = _Stages(family, stack, roles, cov or "classical")
    notes, rows = roles.notes(stack), None
    if stack.absorption is not None:
        pruning = stack.absorption.pruning
        notes, rows = (
            [*pruning.notes, *explained_notes(sample, roles.aliasing), *notes],
            pruning.rows,
        )
    groups = partial(stages.groups, *_written(encoder, parts))
    return Outcome(stages.estimate.served_by(stages), roles.aliasing, groups, rows, notes)


def _written(encoder: Encoder, parts: Sequence[CodedPart]) -> tuple[str, str]:
    inner, outer = (next(p for p in parts if p.role == r) for r in ("endogenous", "instruments"))
    assert outer.encoder is not None
    left = " + ".join(encoder.spelled[name] for name in inner.terms)
    right = " + ".join(outer.encoder.spelled[name] for name in outer.terms)
    return encoder.formula_without(inner.terms), f"{left} ~ {right}"


@dataclass(frozen=True, eq=False)
class _Stages:
    """Columns are mixes of the stack's rows."""

    family: GLM
    stack: Stack
    roles: Roles
    cov: str

    @lazy
    def basis(self) -> Floats:
        return self.stack.orthonormal(self.stack.mixes(self.roles.instruments))

    @lazy
    def fits(self) -> Floats:
        """X̂."""
        stack, places = self.stack, self.roles.regressors
        found, is_inner = stack.mixes(places), np.isin(places, self.roles.endogenous)
        found[is_inner] = stack.along(found[is_inner], self.basis)
        return found

    @lazy
    def parameters(self) -> Floats:
        """Of the centred columns."""
        stack = self.stack
        # A fit is judged against its own column, since a fit of nothing is all rounding.
        if len((factor := stack.factor(self.fits, stack.mixes(self.roles.regressors))).redundant):
            names = few([stack.names[j] for j in self.roles.endogenous])
            raise InputError(
                say(
                    f"The instruments do not identify {names}: beside the other terms, they have "
                    "no relation to some endogenous column.",
                    spaced("工具变量无法识别", names, "的效应：")
                    + "控制其他各项后，它们与某个内生变量毫无关联。",
                )
            )
        inverse = factor.inverse_root()
        return np.asarray(inverse @ stack.inner(inverse.T @ self.fits, stack.mixes([-1])[0]))

    @lazy
    def residual(self) -> Floats:
        found = self.stack.mixes([-1])[0]
        found[self.roles.regressors] = -self.parameters
        return np.asarray(found)

    def _bound(self, basis: Floats, residual: Floats) -> Bound:
        """Of one stage's least squares on the levels and an orthonormal basis, from the rows."""
        stack, weights = self.stack, Diagonal(self.stack.sample.weights)
        columns, eta = basis @ stack.rows, residual @ stack.rows
        move, norms = -(columns @ weights.times(eta)) @ columns, np.ones(len(basis))
        absorber = None if stack.absorption is None else stack.absorption.absorber
        if absorber is not None:
            move -= absorber.design.whole.apply(absorber.effects(eta[None])[:, 0])
            norms = np.append(absorber.solver.lengths, norms)

        def adjoint(u: Floats) -> Floats:
            return np.append(
                [] if absorber is None else absorber.design.whole.adjoint(u), columns @ u
            )

        size = float(np.abs(residual) @ stack.sizes)
        function, zeros = self.family.function(stack.sample.y, stack.sample.weights), 0 * norms
        return block_bound(function, eta, size, zeros, zeros > 0, adjoint, norms, (weights, move))

    @lazy
    def solution(self) -> Solution:
        """The second stage's bound, unless a first stage falls short."""
        stack, endogenous = self.stack, self.stack.mixes(self.roles.endogenous)
        left = stack.mixes([-1])[0] - self.parameters @ self.fits
        firsts = (
            self._bound(self.basis, e) for e in endogenous - stack.along(endogenous, self.basis)
        )
        bound = next((each for each in firsts if each.gap > TOLERANCE), None)
        proof = (bound or self._bound(stack.orthonormal(self.fits), left)).certificate(TOLERANCE)
        status = verdict(proof, "The fit")
        parameters = self.parameters.copy()
        parameters[: stack.sample.intercept] += stack.centre @ self.residual
        return solution_at(stack.sample, parameters, status, proof, TWO_STAGE)

    @lazy
    def estimate(self) -> InstrumentedEstimate:
        stack = self.stack
        return InstrumentedEstimate.of(
            self.family,
            stack.sample.columns(self.roles.aliasing.kept),
            self.solution,
            stack.sample.y - self.residual @ stack.rows,
            spent=len(self.parameters) + stack.absorbed,
        )

    def _regression(self, columns: Floats, names: tuple[str, ...]) -> Estimate:
        """Least squares on these, as if it had left the fit's own residuals."""
        stack, first = self.stack, int(self.stack.sample.intercept)
        matrix, y = DenseMatrix((columns[first:] @ stack.rows).T), self.residual @ stack.rows
        sample = replace(stack.sample, matrix=matrix, names=names, y=y, offset=None)
        nothing = replace(self.solution, x=np.zeros(len(names)), intercept=0.0)
        parts = self.family, sample, nothing, self.family.problem(sample).form
        if stack.absorption is None:
            return Estimate(*parts)
        return WithinEstimate(*parts, absorption=stack.absorption)

    @lazy
    def second(self) -> Estimate:
        fits = self.fits.copy()
        if self.stack.sample.intercept:  # Its error is that of the columns as they were given.
            fits[:, 0] += self.stack.centre[self.roles.regressors]
        return self._regression(fits, self.estimate.sample.names)

    def leverages(self) -> Floats:
        absorption = self.stack.absorption
        of_levels = 0 if absorption is None else absorption.absorber.leverage()
        return np.asarray(np.minimum(self.second.leverage() + of_levels, 1))

    def errors(self, structure: Structure, cov: str | None) -> Errors:
        found = errors_of(self.second, structure, cov)
        if cov == "HAC" and found.root is not None:
            factor = self.second.small_sample_factor("HC1", None, True)
            found = replace(found, root=found.root.scaled(math.sqrt(factor)))
        # Wald's test of all the terms fails with the t test of any one.
        return replace(found, tests_all=not len(self.weak))

    @lazy
    def tests(self) -> InstrumentTests:
        return InstrumentTests(self.stack, self.roles, self.basis, self.residual, self.cov)

    @lazy
    def is_exact(self) -> bool:
        return bool(
            len(self.stack.factor(self.stack.mixes([*self.roles.regressors, -1])).redundant)
        )

    @lazy
    def weak(self) -> Indices:
        strength = self.tests.first_stage[:, FIRST_STAGE.index("effective_f")]
        is_weak = ~(strength >= least_strength(len(self.roles.excluded)))
        return np.flatnonzero(is_weak & (not self.is_exact))

    def _reference(self) -> tuple[float, float]:
        """That of the joint test of the excluded instruments, which depends on the design alone."""
        first, places = int(self.stack.sample.intercept), self.roles.instruments
        names = tuple(self.stack.names[j] for j in places[first:])
        own = tuple(range(len(names) - len(self.roles.excluded), len(names)))
        terms = [FormulaTerm("", own, frozenset())]
        structure = Structure(self.family, terms, Aliasing.none(len(names)), len(places))
        support = errors_of(self._regression(self.basis, names), structure, self.cov).support
        if support is None:
            return math.inf, 1.0
        return float(support.terms.df[0]), float(support.terms.widening[0])

    def statistics(self) -> Statistics:
        stack, estimate = self.stack, self.estimate
        sample = replace(estimate.sample, offset=stack.sample.offset)
        found = explained(self.family, sample, estimate.loss_value, estimate.df_residual)
        if stack.absorption is not None:
            total = float(np.square(stack.triangle[:, -1]).sum())
            found["within_r_squared"] = 1 - 2 * estimate.loss_value / total if total else math.nan
            found |= stack.absorption.pruning.statistics | {"absorbed_df": stack.absorbed}
        found["first_stage_f"] = float(self.tests.first_stage[:, 0].min())
        return found if self.is_exact else found | self.tests.agreement() | self.tests.endogeneity()

    def groups(self, exogenous: str, written: str) -> Groups:
        stack, roles = self.stack, self.roles
        with own_threads():
            test = self.tests.anderson_rubin(self._reference) if len(self.weak) else None
        excluded = [stack.names[j] for j in roles.excluded]
        places, stage = roles.regressors.searchsorted(roles.endogenous), self.tests.first_stage
        own = Instruments(exogenous, written, excluded, places, stage, self.weak, test)
        if stack.absorption is None:
            return Groups(instruments=own)
        assert stack.means is not None
        design, sample = stack.absorption.absorber.design, self.estimate.sample
        effects, start = stack.means @ self.residual, design.starts[0]
        effects[start : start + design.given[0].count] += stack.centre @ self.residual
        total = sample.w.sum()
        return Groups(
            stack.absorption.effects(effects),
            centre=sample.matrix.adjoint(sample.w) / total,
            level_error=math.sqrt(self.estimate.dispersion / total),
            instruments=own,
        )
