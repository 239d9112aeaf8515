"""All that `regress` does with the coded rows, kept so that it can be done again on some."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import changed
from fitproof.models.regression.families.family import Estimate, Family
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.families.small import SmallEstimate
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.fitting.penalised import (
    PenaltyChoice,
    fit_penalised,
    folds_in_kept_rows,
)
from fitproof.models.regression.fitting.specification import Specification
from fitproof.models.regression.selection.record import Selection
from fitproof.models.regression.selection.select import select_terms
from fitproof.solve.cross_validation import CrossValidation
from fitproof.solve.solution import Start
from fitproof.tables.formula.encoder import Encoder

if TYPE_CHECKING:
    from fitproof.models.regression.groups.estimate import Outcome
    from fitproof.tables.formula.coded_parts import CodedPart


class Part(NamedTuple):
    """Some rows, and where a weight counts a row's copies, how many of each."""

    rows: Indices
    copies: Floats | None = None

    def of(self, sample: Sample) -> Sample:
        taken = sample.rows(self.rows)
        return taken if self.copies is None else taken.with_copies(self.copies)


@dataclass(eq=False)
class Recipe:
    """Choose the terms, and then estimate, with any penalty tuned.

    Attributes
    ----------
    asked
        With any folds of its `cv` numbered by the sample's rows.
    family, sample, encoder
        As they were read: with every candidate term, and nothing yet estimated.
    parts, fit_grouped
        For a formula with a bar or a smooth: its coded parts, and what fits such a model.
    """

    asked: Specification
    family: Family
    sample: Sample
    encoder: Encoder
    parts: Sequence["CodedPart"] = ()
    fit_grouped: Callable[..., "Outcome"] | None = None

    def on(self, part: Part) -> "Recipe":
        """For some of the rows. Tuning keeps what is left there of any folds that were listed."""
        cv = folds_in_kept_rows(self.asked.cv, part.rows, self.sample.n)
        if isinstance(cv, list):
            cv = [fold for fold in cv if all(map(len, fold))] or 10
        parts = [each.on(part.rows) for each in self.parts]
        return replace(
            self, asked=changed(self.asked, cv=cv), sample=part.of(self.sample), parts=parts
        )

    def outcome(self) -> "Outcome":
        """With groups or smooths: the estimate, at variances of these rows' own."""
        assert self.fit_grouped is not None
        return self.fit_grouped(self.asked, self.family, self.sample, self.encoder, self.parts)

    def with_classes_seen(self) -> tuple["Recipe", Indices]:
        """Without the classes that have too few rows to be learnt; and the codes of the others."""
        family, penalty = self.family, self.asked.penalty
        if not family.is_classifier:
            return self, np.empty(0, np.intp)
        codes = family.outcomes(self.sample)[1].astype(np.intp)
        least = 2 if penalty is not None and penalty.is_tuned else 1
        if len(seen := np.flatnonzero(np.bincount(codes) >= least)) == len(family.classes):
            return self, seen
        if len(seen) < 2:
            raise InputError(
                say("Its rows hold too few of a second class.", "其中第二个类别的观测过少。")
            )
        own = self.on(Part(np.flatnonzero(np.isin(codes, seen))))
        sample = replace(own.sample, y=np.searchsorted(seen, own.sample.y).astype(np.float64))
        return replace(own, family=family.among(seen), sample=sample), seen

    def select(self, is_lenient: bool = False) -> Selection | None:
        if (rule := self.asked.select) is None:
            return None
        terms, is_classical = self.encoder.terms, self.asked.cov == "classical"
        return select_terms(self.family, self.sample, terms, rule, is_classical, is_lenient)

    def narrowed(self, selection: Selection | None) -> tuple[Encoder, Sample]:
        """To the terms that were selected."""
        if selection is None:
            return self.encoder, self.sample
        return self.encoder.keep(selection.selected), self.sample.columns(self.columns(selection))

    def columns(self, selection: Selection | None) -> list[int]:
        """The places of the selected terms' columns."""
        if selection is None:
            return list(range(len(self.sample.names)))
        return [j for t in self.encoder.terms if t.name in selection.selected for j in t.columns]

    def estimate(
        self, encoder: Encoder, sample: Sample, start: Start | None = None
    ) -> tuple[Estimate, Aliasing, PenaltyChoice | None, CrossValidation | None]:
        if (asked := self.asked).penalty is None:
            return *fit_independent(self.family, sample, encoder, start), None, None
        estimate, penalty, search = fit_penalised(
            self.family, sample, encoder.terms, asked.penalty, asked.cv, asked.seed
        )
        return estimate, Aliasing.none(len(sample.names)), penalty, search


def fit_independent(
    family: Family, sample: Sample, encoder: Encoder | None = None, start: Start | None = None
) -> tuple[Estimate, Aliasing]:
    """Fit the columns that are not redundant."""
    if family.has_prior:
        return family.fit(sample), Aliasing.none(len(sample.names))
    if (small := SmallEstimate.of(family, sample)) is not None:
        return small, Aliasing.none(len(sample.names))
    # The problem's own design serves the search for redundant columns, and for least squares so
    # does its one factorisation.
    problem = family.problem(sample) if family.is_one_solve else None
    loss = None if problem is None else problem.form.loss
    hessian = None if loss is None else loss.whole_hessian
    aliasing = Aliasing.of(sample, hessian, encoder)
    if family.reference == "t":
        _require_enough_rows(sample, aliasing)
    if start is not None and family.outputs and not aliasing.columns:
        return family.solve(sample, start=start), aliasing
    if problem is None or hessian is None or aliasing.columns:
        return family.fit(sample.columns(aliasing.kept) if aliasing.columns else sample), aliasing
    start = start or family.first_guess(sample, hessian)
    return Estimate.solving(family, sample, problem, start), aliasing


def _require_enough_rows(sample: Sample, aliasing: Aliasing) -> None:
    """With too few rows, which columns count as redundant is an accident of their order."""
    if aliasing.columns and len(aliasing.kept) + sample.intercept >= sample.n:
        raise InputError(
            say(
                f"The model has {len(sample.names) + sample.intercept} coefficients but only "
                f"{sample.n} complete rows. Use fewer columns, or a penalty such as "
                'penalty="lasso".',
                f"模型有 {len(sample.names) + sample.intercept} 个系数，但完整的行只有 {sample.n} "
                '行。请减少列数，或加上惩罚，如 penalty="lasso"。',
            )
        )
