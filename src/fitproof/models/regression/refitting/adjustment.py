"""P-values that allow for selection: of all the candidate terms, against any false finding."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import local, say, with_cause
from fitproof.errors import FitproofError, InputError, StoppedWarning, UnboundedError
from fitproof.inference.multiplicity import holm, over_splits
from fitproof.inference.support import is_untested, joint_test
from fitproof.inference.wald import SIGNIFICANT, joint_p
from fitproof.models.regression.families.family import Estimate
from fitproof.models.regression.fitting.errors import errors_of
from fitproof.models.regression.fitting.structure import Structure
from fitproof.models.regression.refitting.effort import each_fold, effort_of_fit
from fitproof.models.regression.refitting.parts import halves
from fitproof.models.regression.refitting.recipe import Recipe, fit_independent
from fitproof.models.regression.refitting.screening import screened
from fitproof.models.regression.selection.candidates import (
    LikelihoodCandidates,
    SeparatedCandidates,
)
from fitproof.solve.folds import random_source
from fitproof.tables.formula.encoder import FormulaTerm
from fitproof.threads import own_threads, silenced

# Each half takes its turn at screening, so this makes twice as many splits.
_HALVINGS = 20
# With fewer telling cases than this, Wald's test of a classifier's strong effect is weak.
_FEW_CASES = 100
# A second's work.
_QUICK = 1e6
NOT_SAVED = say(
    "The model was saved without adjusted p-values, which need its rows. To keep them, fit it "
    "again and read adjusted_p_value before saving, or give --adjust.",
    "保存模型时没有包含校正 P 值，而计算它需要原始数据。如需保留，请重新拟合，"
    "并在保存前读取 adjusted_p_value，或加上 --adjust。",
)


@dataclass(frozen=True, eq=False)
class Adjusted:
    """A p-value for each term. `splits` is 0 for Holm's correction of the full model's tests."""

    terms: Sequence[str]
    p_values: Floats
    splits: int


@dataclass(eq=False)
class Adjustment:
    """What is `found` from a `recipe` when it is first asked for. A loaded model has no recipe."""

    recipe: Recipe | None = None
    found: Adjusted | None = None
    refusal: str | None = None

    def at_hand(self, patience: float = 1) -> Adjusted | None:
        """If it is known already, or takes about so many seconds to find."""
        recipe = self.recipe
        if recipe is not None and self._is_open and _effort(recipe) <= patience * _QUICK:
            self._work_out(recipe)
        return self.found

    def demand(self, fetch: Callable[[], Recipe | None]) -> Adjusted:
        """However long it takes. A fit in pieces must `fetch` its rows again."""
        if self._is_open and (recipe := self.recipe or fetch()) is not None:
            self._work_out(recipe)
        if self.found is None:
            raise InputError(local(self.refusal or NOT_SAVED))
        return self.found

    @property
    def _is_open(self) -> bool:
        return self.found is None and self.refusal is None

    def _work_out(self, recipe: Recipe) -> None:
        if not recipe.family.has_tests:
            self.refusal = say(
                f"A {recipe.family.name} fit has no standard errors, and so no adjusted p-values.",
                f"{recipe.family.name} 模型没有标准误，因此也没有校正 P 值。",
            )
            return
        try:
            with own_threads():
                self.found = _by_full_model(recipe) or _by_splitting(recipe)
        except InputError as error:
            self.refusal = error.args[0]


def _effort(recipe: Recipe) -> float:
    """In microseconds, roughly."""
    one = effort_of_fit(recipe.family, recipe.sample) * recipe.family.has_tests
    fits = 2 + recipe.family.has_rank_scores * len(recipe.encoder.terms) / 4
    return (
        fits * one if _has_room(recipe) else 2 * _HALVINGS * (5000 + one) * recipe.family.equations
    )


def _telling_cases(recipe: Recipe) -> float:
    """For each equation: the events, the cases outside the commonest class, or else all."""
    family, sample = recipe.family, recipe.sample
    size = family.size(sample)
    if family.is_classifier:
        _, y, weights = family.outcomes(sample)
        totals = np.bincount(y.astype(np.intp), weights)
        cases = totals.sum() if family.models_counts else size.cases  # Groups count their trials.
        return float(cases * (1 - totals.max() / totals.sum())) / family.equations
    if family.models_counts:
        return float(family.copies(sample) @ (sample.y > 0))
    if sample.event is not None:
        return float(family.copies(sample) @ sample.event)
    # Errors that rest on each row's estimated density need several times the rows.
    return size.cases * family.telling_share / (4 if family.has_sandwich else 1)


def _is_exact(recipe: Recipe) -> bool:
    return recipe.family.is_least_squares and recipe.asked.cov in (None, "classical")


def _has_room(recipe: Recipe) -> bool:
    """Whether the full model's tests hold, and lose less than splitting would."""
    width, cases = len(recipe.sample.names), _telling_cases(recipe)
    if _is_exact(recipe):
        return cases > 2 * width or 40 > cases > width + 3
    # A likelihood's estimate is itself biased among many columns, which least squares' is not.
    return cases >= width * (4 if recipe.family.is_least_squares else min(max(width / 3, 4), 25))


def _trust(recipe: Recipe) -> float:
    """The share of the full model's χ² that counts.

    Large-sample tests grow bold with the columns, and most so in the far tail that Holm reads. A
    classifier's do not at these widths.
    """
    if _is_exact(recipe) or recipe.family.is_classifier:
        return 1.0
    return min(1.02 - len(recipe.sample.names) / _telling_cases(recipe), 1)


def _by_full_model(recipe: Recipe) -> Adjusted | None:
    if not (terms := recipe.encoder.terms):
        return Adjusted([], np.empty(0), 0)
    if not _has_room(recipe):
        return None
    try:
        tests = _tests(recipe, terms, _trust(recipe), recipe.family.has_rank_scores)
        return Adjusted([term.name for term in terms], holm(tests), 0)
    except FitproofError:  # Fewer terms at a time may yet be tested.
        return None


def _by_splitting(recipe: Recipe) -> Adjusted:
    """Meinshausen, Meier and Bühlmann's: screen on one half, and test on the other."""
    cases = _telling_cases(recipe) / 2 ** max(len(recipe.sample.cluster_kinds), 1)
    room = max(
        int(min(cases / 4, 2 * math.sqrt(cases), recipe.family.size(recipe.sample).cases / 8)), 2
    )
    found = _with_room(recipe, cases, room)
    # So many effects crowd each other out of the screening, and their neighbours stand in for them.
    if np.count_nonzero(found.p_values < SIGNIFICANT) > max(room / 3, 2):
        return _with_room(recipe, cases, room * 3 // 2)
    return found


def _with_room(recipe: Recipe, cases: float, room: int) -> Adjusted:
    """A half has so many telling `cases`, and tests about `room` columns."""
    terms, failures = recipe.encoder.terms, []
    seeds = random_source(recipe.asked.seed).integers(2**32, size=_HALVINGS).tolist()

    refits = recipe.family.is_classifier and cases < _FEW_CASES

    def of_split(first: Recipe, second: Recipe) -> Floats:
        found = np.ones(len(terms))
        try:
            with silenced(StoppedWarning):  # Any screening is valid, proved or not.
                chosen = screened(first.with_classes_seen()[0], room, max(0.75 * cases, room))
            if chosen:
                own = [terms[k] for k in chosen]
                tests = _tests(second.with_classes_seen()[0], own, 1.0, refits)
                found[chosen] = np.fmin(tests * len(chosen), 1)
        except FitproofError as error:  # It counts against every term.
            failures.append(error)
        return found

    def of_halving(place: int) -> Floats:
        parts = halves(recipe, seeds[place])
        if not all(len(part.rows) for part in parts):
            return np.ones((2, len(terms)))
        first, second = map(recipe.on, parts)
        return np.array([of_split(first, second), of_split(second, first)])

    found = np.concatenate(each_fold(of_halving, _HALVINGS, recipe.sample, "Splitting"))
    if 2 * len(failures) > len(found):
        raise InputError(
            with_cause(
                "There are no adjusted p-values, since half of the rows give no tests.",
                "用一半的观测无法完成检验，因此没有校正 P 值。",
                min(failures, key=str),  # Threads fail in no fixed order.
            )
        )
    return Adjusted([term.name for term in terms], over_splits(found), len(found))


def _tests(recipe: Recipe, terms: Sequence[FormulaTerm], trust: float, refits: bool) -> Floats:
    """Of each term in the model of these, given all but the interactions that contain it.

    By Wald's test with the fit's own errors. With classical ones the likelihood ratio stands in
    under separation, where it has a limit. With `refits`, a term that may be a finding is judged
    from the fit without it: by the likelihood ratio, or by that fit's rank scores.
    """
    family, cov = recipe.family, recipe.asked.cov
    sample = recipe.sample.columns([j for term in terms for j in term.columns])
    ends = np.cumsum([len(term.columns) for term in terms]).tolist()
    terms = [
        replace(term, columns=tuple(range(end - len(term.columns), end)))
        for term, end in zip(terms, ends, strict=True)
    ]
    is_classical = cov == "classical" or (cov is None and not family.may_be_overdispersed)
    has_ratio = is_classical and family.maximises_likelihood and not family.has_dispersion
    try:
        estimate, aliasing = fit_independent(family, sample)
    except UnboundedError:
        if not has_ratio:
            raise
        return _likelihood_ratios(SeparatedCandidates(family, sample), terms, range(len(terms)))
    structure = Structure(estimate.family, terms, aliasing, len(estimate.names))
    errors = errors_of(estimate, structure, cov)
    if (root := errors.root) is None:
        raise InputError(
            say("No rows are left to estimate errors.", "没有剩余的自由度可用于估计标准误。")
        )
    own = None if errors.support is None else errors.support.terms

    def test(place: int, parameters: Floats, trust: float) -> float:
        each, is_idle = structure.hypotheses[place], is_untested(own, place)
        value = np.nan if is_idle else trust * structure.wald(parameters, root, each)
        return joint_test(value, each.size * family.equations, errors.df, own, place)[1]

    tests = np.array([test(place, estimate.parameters, trust) for place in range(len(terms))])
    # Each costs a fit, so only where it tells.
    near = np.flatnonzero(tests <= np.fmax(np.fmin.reduce(tests), SIGNIFICANT)).tolist()
    if refits and has_ratio:
        tests[near] = _likelihood_ratios(LikelihoodCandidates(family, sample), terms, near)
    elif refits and family.has_rank_scores and root.shared.any():
        for place in near:
            if not (each := structure.hypotheses[place]).free.size:
                tests[place] = test(place, _one_step(estimate, each.own + each.containing), 1.0)
    return tests


def _one_step(estimate: Estimate, dropped: Sequence[int]) -> Floats:
    """Newton's step from the fit without some columns. Wald's test of it is the score test.

    The step and its error both carry the bread, so estimated densities cancel from their ratio. In
    the estimate's own test they do not, and their noise thickens the far tail that Holm reads.
    """
    family, sample, bread = estimate.family, estimate.sample, estimate.bread
    kept = np.setdiff1d(np.arange(len(sample.names)), dropped).tolist()
    scores = family.rank_scores(family.fit(sample.columns(kept)))
    pull = sample.plain_design.adjoint(scores)[:, None]
    step = bread.shared @ (bread.shared.T @ pull)
    if bread.own is not None:
        step += bread.own.times(bread.own.adjoint(pull))
    return np.asarray(step[:, 0])


def _likelihood_ratios(
    candidates: LikelihoodCandidates, terms: Sequence[FormulaTerm], places: Sequence[int]
) -> Floats:
    def test(term: FormulaTerm) -> float:
        rest = frozenset(j for t in terms if not t.factors >= term.factors for j in t.columns)
        small, large = candidates.score(rest), candidates.score(rest | set(term.columns))
        if not (small and large and (count := large.parameters - small.parameters) > 0):
            return math.nan
        return joint_p(large.gain_over(small), count, None)

    return np.array([test(terms[place]) for place in places])
