"""Averages of a fit's predictions over rows in which some variables are set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.models.regression.effects.discovery import variables_of
from fitproof.models.regression.effects.quantities import Quantities
from fitproof.models.regression.effects.variables import (
    SetColumns,
    Settings,
    Variable,
    named,
)
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.groups.estimate import GroupedEstimate
from fitproof.operators.coded import CodedMatrix, by_code
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.grouped.design import Block
from fitproof.operators.matrix import Matrix
from fitproof.tables.columns.table import shown
from fitproof.tables.formula.bases import BASES
from fitproof.tables.formula.encoder import Encoder
from fitproof.tables.formula.expressions import parse, quote, tokenize
from fitproof.tables.formula.factors import Factor
from fitproof.tables.formula.variables import Columns

Values = dict[str, NDArray[Any]]
# Up to so many averages, a pass over the design for each is quicker than a sparse product.
_FEW_AVERAGES = 8


@dataclass(frozen=True, eq=False)
class Shares:
    """Each row counts, with its weight, in the one of `count` averages that its code names."""

    codes: Indices
    weights: Floats
    count: int

    @classmethod
    def within(cls, codes: Indices, weights: Floats, count: int) -> Self:
        return cls(codes, weights / np.bincount(codes, weights, count)[codes], count)

    def sums(self, matrix: Matrix, factors: Floats) -> Any:
        """Σ weight·factor·[1, row], as a sparse row for each average."""
        design = Design(matrix, True, np.zeros(matrix.shape[1]))
        if self.count == 1:
            return sparse.csr_array(design.adjoint(self.weights * factors)[None])
        adder = by_code(self.codes, self.weights * factors, self.count)
        if self.count <= _FEW_AVERAGES:
            return sparse.csr_array(design.adjoint(adder.toarray()))
        return sparse.csr_array(adder @ design.compressed())


@dataclass(frozen=True, eq=False)
class Margins:
    """A fit with its rows and its variables."""

    fit: FittedRegression

    @lazy
    def encoder(self) -> Encoder:
        """With a family's exposure as one more offset."""
        if self.fit.encoder is None or self.fit.kept_training is None:
            raise InputError(
                say(
                    "Effects and means are averages over the fitted rows, which neither a loaded "
                    "model, a fit in pieces nor an estimator's result_ keeps. Fit those rows again "
                    "by a formula, with stream=False.",
                    "边际效应和边际均值要对建模数据求平均，而载入的模型、分块拟合的模型和估计器的 "
                    "result_ 都不保留这些数据。请用公式并设 stream=False 重新拟合。",
                )
            )
        if (exposure := self.fit.family.roles().get("exposure")) is None:
            return self.fit.encoder
        offset = Factor.of(parse(tokenize(f"offset(log({quote(exposure)}))")))
        # Under a source of its own, as the formula may hold the same offset too.
        return self.fit.encoder.with_offset(replace(offset, source=f"exposure {offset.source}"))

    @lazy
    def columns(self) -> Columns:
        assert self.encoder
        return Columns(self.fit.training.as_read, self.fit.training.rows)

    @lazy
    def variables(self) -> dict[str, Variable]:
        return variables_of(self.encoder, self.columns)

    @property
    def listed(self) -> list[Variable]:
        return [each for each in self.variables.values() if each.is_listed]

    @lazy
    def absorbed(self) -> dict[Variable, str]:
        """The variables that never change within the levels of an absorbed factor, and that one."""
        found = {}
        for part in self.fit.training.parts:
            if part.role == "absorbed":
                block = Block(np.asarray(part.codes, np.intp), len(part.labels))
                for variable in self.variables.values():
                    if block.level_values(variable.values) is not None:
                        found[variable] = part.title
        return found

    @property
    def movable(self) -> list[Variable]:
        """Those that have an effect which the fit can tell."""
        return [each for each in self.listed if each not in self.absorbed]

    def require_movable(self, variables: Iterable[Variable]) -> None:
        for variable in variables:
            if variable in self.absorbed:
                name, factor = shown(variable.name), shown(self.absorbed[variable])
                raise InputError(
                    say(
                        f"{name} never changes within a level of {factor}, so its own effect is "
                        "part of the absorbed ones. Read an interaction with it from coef or "
                        "effects(by=), and the levels from absorbed.",
                        f"{name} 在 {factor} 的各水平内不变，其自身的效应已包含在固定效应中。"
                        "含它的交互作用请看 coef 或 effects(by=)，各水平的效应请看 absorbed。",
                    )
                )

    def variable(self, name: object) -> Variable:
        return named(self.variables, self.encoder, name)

    def coded(self, at: Any) -> dict[Variable, NDArray[Any]]:
        """The values that a user's `at` gives to each variable."""
        if at is not None and not isinstance(at, Mapping):
            raise InputError(
                say(
                    f'at= takes a dict such as {{"age": [30, 50]}}, not {shown(at)}.',
                    f'at= 应为形如 {{"age": [30, 50]}} 的字典，而不是 {shown(at)}。',
                )
            )
        return {(v := self.variable(name)): v.coded(given) for name, given in (at or {}).items()}

    def partners(self, variable: Variable) -> list[Variable]:
        """The other variables that share a term with it."""
        factors = {factor.name: factor for factor in self.encoder.factors.values()}
        terms = [[factors[name] for name in term.factors] for term in self.encoder.terms]
        shared = [f for term in terms if any(map(variable.is_in, term)) for f in term]
        return [v for v in self.listed if v is not variable and any(map(v.is_in, shared))]

    @lazy
    def copies(self) -> Floats:
        """How many cases each row stands for. A group stands for its trials."""
        family, sample = self.fit.family, self.fit.training.estimate.sample
        return sample.w if family.is_classifier and family.models_counts else family.copies(sample)

    @lazy
    def coefficients(self) -> Floats:
        """A row for each equation, over an intercept and all the columns, the redundant too."""
        fit = self.fit
        found = np.zeros((fit.family.equations, 1 + len(fit.columns)))
        own = fit.parameters[: len(fit.names)].reshape(len(found), len(fit.names) // len(found))
        found[:, 1 + np.array(fit.aliasing.kept, np.intp)] = fit.parameters[
            fit.structure.slope_places
        ]
        if own.shape[1] > len(fit.aliasing.kept):
            found[:, 0] = own[:, 0]
        return found

    @lazy
    def observed(self) -> "Scenario":
        """The rows as they were fitted."""
        columns = SetColumns(self.columns.table, self.columns.rows)
        values = {source: f.values(self.columns) for source, f in self.encoder.factors.items()}
        offset = self.fit.training.estimate.sample.offset
        rest = np.zeros(len(columns.rows)) if offset is None else offset.copy()
        rest -= sum(values[source][0] for source in self.encoder.offsets)
        if (state := self.fit.prediction_state) and (baseline := state.baseline):
            rest -= baseline.offset + baseline.centre @ self.fit.parameters
        return Scenario(self, columns, values, rest)

    def at(self, settings: Settings) -> "Scenario":
        """The fitted rows, with some variables set in all of them."""
        base = self.observed
        columns = SetColumns(base.columns.table, base.columns.rows, settings)
        changed = base.changed(settings, steps_follow=True)
        return Scenario(self, columns, base.values | changed, base.rest) if settings else base

    def grid(self, settings: Settings, size: int) -> "Scenario":
        """New rows, in which every variable is set.

        Absorbed effects are at their mean, and random ones at zero.
        """
        columns = SetColumns(self.columns.table, self.columns.rows[:1].repeat(size), settings)
        values = {s: _values(f, columns, settings) for s, f in self.encoder.factors.items()}
        rest, estimate = self.observed.rest, self.fit.training.estimate
        if isinstance(estimate, GroupedEstimate) and self.fit.groups and self.fit.groups.random:
            rest = rest - estimate.of_groups
        return Scenario(self, columns, values, np.full(size, np.average(rest, weights=self.copies)))


def _values(factor: Factor, columns: SetColumns, settings: Settings) -> NDArray[Any]:
    for variable, values in settings.items():
        if variable.factor == factor.source:
            values = np.broadcast_to(values, len(columns.rows))
            if factor.levels:
                return values
            return factor.expand(1.0 * values) if factor.wrapper in BASES else 1.0 * values[None]
    return factor.values(columns)


@dataclass(frozen=True, eq=False)
class Scenario:
    """Some rows, and the `values` of the formula's factors. `rest` is a fixed offset."""

    margins: Margins
    columns: SetColumns
    values: Values
    rest: Floats

    @lazy
    def matrix(self) -> Matrix:
        return self.margins.encoder.assemble(self.values, self.columns, as_codes=True)[0]

    @lazy
    def eta(self) -> Floats:
        """A row for each equation."""
        beta, offsets = self.margins.coefficients, self.margins.encoder.offsets
        offset = self.rest + sum(self.values[source][0] for source in offsets)
        return np.asarray(self.matrix.apply(beta[:, 1:]) + beta[:, :1] + offset)

    def of(self, variable: Variable) -> NDArray[Any]:
        """A numeric variable's value in each row."""
        if variable.within and not variable.factor and variable not in self.columns.settings:
            return variable.values
        if variable.factor is None:
            return self.columns.numbers(variable.name)
        if variable in self.columns.settings:
            return np.broadcast_to(self.columns.settings[variable], len(self.rest))
        return self.margins.encoder.factors[variable.factor].numbers(self.columns).astype(float)

    def with_columns(self, settings: Settings) -> SetColumns:
        return SetColumns(
            self.columns.table, self.columns.rows, {**self.columns.settings, **settings}
        )

    def factors_with(self, variables: Iterable[Variable], steps_follow: bool) -> list[Factor]:
        """Those that change with these variables."""
        variables, own = list(variables), {v.factor: v for v in self.margins.listed if v.factor}

        def changes(factor: Factor, variable: Variable) -> bool:
            step = own.get(factor.source)
            if step is None or step is variable or variable.factor:
                return variable.is_in(factor)
            is_followed = steps_follow and variable.name in step.follows
            return variable.is_in(factor) and bool(variable.levels or is_followed)

        factors = self.margins.encoder.factors.values()
        return [factor for factor in factors if any(changes(factor, v) for v in variables)]

    def changed(self, settings: Settings, steps_follow: bool = False) -> Values:
        columns, factors = self.with_columns(settings), self.factors_with(settings, steps_follow)
        return {factor.source: _values(factor, columns, settings) for factor in factors}

    def shifted(self, settings: Settings) -> "Shift":
        """Only the terms that the settings change are built again."""
        encoder, changed = self.margins.encoder, self.changed(settings)
        names = {encoder.factors[source].name for source in changed}
        terms = [term for term in encoder.terms if term.factors & names]
        places = 1 + np.array([j for term in terms for j in term.columns], np.intp)
        offset = sum(changed[s][0] - self.values[s][0] for s in encoder.offsets if s in changed)
        parts = []
        if terms:
            part = encoder.keep(term.name for term in terms)
            new, old = (
                part.assemble(values, self.columns, as_codes=True)[0]
                for values in (self.values | changed, self.values)
            )
            parts = _difference(new, old)
        beta = self.margins.coefficients[:, places]
        return Shift(
            self.eta + sum((s * each.apply(beta) for each, s in parts), offset), places, parts
        )

    def average(
        self, shares: Shares, on_link: bool, shifts: Sequence[tuple["Shift", Floats | float]] = ()
    ) -> Quantities:
        """Σ share·prediction, for each output in turn; or of Σ factor·prediction under `shifts`."""
        fit, count = self.margins.fit, len(self.eta)
        shifts = shifts or [(Shift(self.eta, np.empty(0, np.intp), []), 1.0)]
        ancillary, adder = (
            fit.parameters[len(fit.names) :],
            by_code(shares.codes, shares.weights, shares.count),
        )
        etas = [shift.eta[0] if count == 1 else shift.eta.T for shift, _ in shifts]
        factors = [np.reshape(factor, (-1, 1)) for _, factor in shifts]
        means = [eta if on_link else fit.family.mean(eta, ancillary) for eta in etas]
        total = sum(f * each.reshape(len(each), -1) for f, each in zip(factors, means, strict=True))

        def slopes_at(eta: Floats, output: int) -> Floats:
            if on_link:
                return np.tile(np.eye(count, count + len(ancillary))[output], (len(eta), 1))
            return fit.family.mean_slopes(eta, ancillary, output)

        outputs = []
        for output, values in enumerate((adder @ total).T):
            slopes = [f * slopes_at(eta, output) for f, eta in zip(factors, etas, strict=True)]
            # Added row by row, so that what the shifts share cancels before it meets the design.
            both, gradient, sizes = np.sum(slopes, axis=0), [], []
            for k in range(count):
                terms = [shares.sums(self.matrix, both[:, k])]
                for (shift, _), own in zip(shifts, slopes, strict=True):
                    spread = by_code(shift.places, None, terms[0].shape[1]).T
                    terms += [shares.sums(m, s * own[:, k])[:, 1:] @ spread for m, s in shift.parts]
                gradient.append(sum(terms[1:], terms[0]))
                sizes.append(sum(map(abs, terms[1:]), abs(terms[0])))
            rest = sparse.csr_array(adder @ both[:, count:])
            whole = (sparse.hstack([*each, rest], "csr") for each in (gradient, sizes))
            outputs.append(Quantities(values, *whole))
        return Quantities.stacked(outputs)


class Shift(NamedTuple):
    """The linear predictors under some settings. The columns at `places` move by `parts`."""

    eta: Floats
    places: Indices
    parts: list[tuple[Matrix, float]]


def _difference(new: Matrix, old: Matrix) -> list[tuple[Matrix, float]]:
    """As signed parts. Numbers are subtracted first, to keep the digits of a timestamp's step."""
    if not (isinstance(new, CodedMatrix) and isinstance(old, CodedMatrix)):
        return [(DenseMatrix(new.dense() - old.dense()), 1.0)]
    numbers = new.numbers.dense() - old.numbers.dense()
    return [(new.with_numbers(numbers), 1.0), (old.with_numbers(0 * numbers), -1.0)]
