"""An estimate's standard errors, and the tests that they can bear."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices, Mask, largest
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.covariance import (
    Root,
    WhitenedGram,
    inflation,
    times_shared,
)
from fitproof.inference.dependence import multiway, newey_west, usual_lags
from fitproof.inference.dispersion import Counts, Excess, Overdispersion
from fitproof.inference.moments import moments_of
from fitproof.inference.probe import Probe, Restrictions
from fitproof.inference.sandwich import Scatter, ScoredRows
from fitproof.inference.support import LONE, Blindness, References, is_untested, joint_test
from fitproof.lazy import Abstract, deferred
from fitproof.models.regression.families.family import Estimate, Family, Statistics
from fitproof.models.regression.fitting.structure import Structure
from fitproof.operators.coded import require_room
from fitproof.operators.design import Design
from fitproof.operators.levels import squares_of
from fitproof.threads import own_threads

# The kind of errors that a fit to overdispersed counts has by default.
OVERDISPERSED = "overdispersed"
# Up to this many parameters, work on their whole covariance takes milliseconds.
_FEW_PARAMETERS = 300

Judgement = tuple[References, Blindness | None]


@dataclass(frozen=True, eq=False)
class Support:
    """What the rows or clusters behind a sandwich can bear.

    Attributes
    ----------
    parameters, terms
        The tests of each parameter; and of each term, followed by that of all terms at once.
    blindness
        Over the design's columns, with the intercept that thresholds or a baseline stand for.
    """

    parameters: References
    terms: References
    blindness: Blindness | None

    def stricter(self, other: "Support") -> "Support":
        parameters = self.parameters.stricter(other.parameters)
        return Support(
            parameters, self.terms.stricter(other.terms), self.blindness or other.blindness
        )

    def hides(self, design: Design, centre: Floats | None) -> Mask:
        """For each new row, whether its prediction rests on one or two rows or clusters.

        A row less a `centre` is a contrast, in which the intercept has no part.
        """
        if self.blindness is None:
            return np.zeros(design.shape[0], bool)
        lacking = len(self.blindness.root) - design.shape[1]
        beside = np.zeros(design.shape[1]) if centre is None else -centre
        return self.blindness.hides(design, np.append([centre is None] * lacking, beside))


@dataclass(frozen=True, eq=False)
class Errors:
    """`root` is that of the covariance, and `support` is None where every usual test holds.

    With `has_every_error`, it is known without `support` that no error rests on a row or two.
    Without `tests_all`, there is no test of all the terms at once.
    """

    cov: str
    root: Root | None
    df: float | None
    support: Support | None = deferred(None)
    overdispersion: Overdispersion | None = None
    clusters: int | None = None
    has_every_error: bool = False
    tests_all: bool = True
    statistics: Statistics = field(default_factory=dict)


class OwnErrors(Estimate, Abstract):
    """An estimate whose errors are not those of its own sample and family."""

    @abstractmethod
    def errors(self, structure: Structure, cov: str | None) -> Errors: ...


def errors_of(estimate: Estimate, structure: Structure, cov: str | None) -> Errors:
    """The errors that were asked for; for None, errors that hold."""
    if isinstance(estimate, OwnErrors):
        return estimate.errors(structure, cov)
    family = estimate.family
    df = estimate.df_residual if family.reference == "t" else None
    if cov == "HAC":
        return _serial(estimate, structure, df)
    if cov == "cluster" and estimate.sample.crossed is not None:
        return _crossed(estimate, structure, df)
    if cov is not None and cov != "classical":
        return _robust(estimate, structure, cov, df)
    has_errors = not estimate.penalised and (df is None or df > 0)
    if not has_errors or (root := family.covariance(estimate)) is None:
        return Errors("classical", None, df)
    if cov is None and (found := _overdispersed(estimate)) is not None:
        return found
    is_judged = family.has_sandwich and structure.parameters
    root = root if has_many_levels(root) or is_judged else Root(root.whole())
    if not is_judged:
        return Errors("classical", root, df)
    rows = estimate.rows()
    support: Any = partial(_own_support, estimate, structure, df)
    is_even = rows.root.own is None and largest(rows.leverage) < LONE
    return Errors("classical", root, df, support, has_every_error=is_even)


def has_many_levels(root: Root) -> bool:
    return root.own is not None and root.own.size > _FEW_PARAMETERS


def statistics_with(estimate: Estimate, structure: Structure, errors: Errors) -> Statistics:
    """The measures of fit, with the test of all the terms at once."""
    family, found, count = estimate.family, estimate.statistics(), structure.slope_places.size
    if errors.root is None:
        return found
    found |= family.error_statistics(errors.root.shared) | errors.statistics
    if errors.clusters is not None:
        found["n_clusters"] = errors.clusters
    # A likelihood ratio assumes the very variance that robust errors doubt.
    if not errors.tests_all:
        return found
    if count and (errors.cov != "classical" or isinstance(estimate, OwnErrors)):
        kind = "wald" if errors.df is None else "f"
        own, value = None if errors.support is None else errors.support.terms, np.nan
        if not is_untested(own, -1):
            value = structure.wald(estimate.parameters, errors.root, structure.hypotheses[-1])
        test = joint_test(value, count, errors.df, own)
    elif count and errors.df is None and family.maximises_likelihood:
        kind, test = "lr", joint_test(family.likelihood_ratio(estimate, found), count, None)
    else:
        return found
    return found | {f"{kind}_statistic": test[0], f"{kind}_p_value": test[1]}


def overdispersion_of(estimate: Estimate) -> Overdispersion | None:
    """How far the counts vary beyond their family's law, where that is clear."""
    if not _might_be_overdispersed(estimate):
        return None
    excess: Excess = estimate.row_totals()(partial(_excess, estimate.family))
    return excess.overdispersion(estimate.df_residual)


def _might_be_overdispersed(estimate: Estimate) -> bool:
    """In memory leverages are most of the cost. They weigh most if the greatest count has all."""
    family, sample = estimate.family, estimate.sample
    if not (family.may_be_overdispersed and estimate.in_memory):
        return family.may_be_overdispersed
    counts, utmost = estimate.counts, np.zeros(sample.n)
    utmost[counts.sizes.argmax()] = len(estimate.parameters)
    excess = Excess.of(counts, family.copies(sample), utmost)
    return excess.overdispersion(estimate.df_residual) is not None


def _counts(family: Family, rows: ScoredRows) -> Counts:
    assert rows.eta is not None
    return family.counts(rows.y, rows.eta(), rows.prior_weights / rows.copies)


def _excess(family: Family, rows: ScoredRows) -> Excess:
    return Excess.of(_counts(family, rows), rows.copies, rows.leverage)


def _of_counts(
    family: Family, known: Counts | None, rows: ScoredRows
) -> tuple[Excess, WhitenedGram, WhitenedGram]:
    """With HC3's meat, and the information with each count's part multiplied by its size."""
    squares = (rows.score() * inflation("HC3", rows.leverage / rows.copies)) ** 2 / rows.copies
    counts = known or _counts(family, rows)
    excess = Excess.of(counts, rows.copies, rows.leverage)
    return excess, rows.gram(squares), rows.gram(rows.weights * counts.sizes)


def _overdispersed(estimate: Estimate) -> Errors | None:
    """HC3's errors, or those of the fitted variance where they are larger."""
    if not _might_be_overdispersed(estimate):
        return None
    counts = estimate.counts if estimate.in_memory else None
    excess, meat, by_size = estimate.row_totals()(partial(_of_counts, estimate.family, counts))
    if (found := excess.overdispersion(estimate.df_residual)) is None:
        return None
    bread = estimate.working_root
    if (own := bread.own) is None or not has_many_levels(bread):
        root = Root(bread.whole() @ found.floored(meat.whole(own), by_size.whole(own)))
        return Errors(OVERDISPERSED, root, None, overdispersion=found)
    # Each level's scores are split into what moves with the shared ones, and the rest. That keeps
    # every coefficient's and every prediction's variance, since a row has one level.
    floored = found.floored(meat.shared, by_size.shared)
    along = times_shared(meat.cross, np.linalg.inv(floored).T)
    rest = bread.own_beside(squares_of(found.floored(meat.own, by_size.own)), along)
    root = Root(bread.shared @ floored + own.times(along), rest)
    return Errors(OVERDISPERSED, root, None, overdispersion=found)


def _scatter(
    cov: str, depth: int, family: Family, rows: ScoredRows
) -> tuple[Scatter, Excess | None]:
    return Scatter.of(cov, depth, rows), _excess(
        family, rows
    ) if family.may_be_overdispersed else None


def _robust(
    estimate: Estimate,
    structure: Structure,
    cov: str,
    df: float | None,
    codes: Indices | None = None,
) -> Errors:
    """With G clusters, Student's t has G - 1 degrees of freedom. `codes` replace the sample's."""
    family, cases, count = estimate.family, estimate.size.cases, len(estimate.parameters)
    if cases <= count:
        raise InputError(
            say(
                f"Robust errors are estimated from residuals, and {count} parameters leave none "
                f'in {cases} rows. Use fewer columns, or cov="classical".',
                f"稳健标准误要由残差估计，而 {cases} 行数据拟合 {count} 个参数后已没有残差。"
                '请减少列数，或用 cov="classical"。',
            )
        )
    add_up, bread = estimate.row_totals(), estimate.bread
    if codes is not None:
        add_up = partial(_summarised, replace(estimate.rows(), clusters=codes))
    if bread.own is not None and bread.own.is_unknown:
        raise InputError(
            say(
                f'Among {count:,} coupled coefficients errors can only be "classical".',
                f'有 {count:,} 个相互耦合的系数时，标准误只能是 "classical"。',
            )
        )
    scatter, excess = add_up(partial(_scatter, cov, bread.own.depth if bread.own else 0, family))
    clusters, typical = scatter.clusters, scatter.length / math.sqrt(count)
    factor = estimate.small_sample_factor(cov, clusters, df is not None)
    root = bread.around(scatter.meat(typical)).scaled(math.sqrt(factor))
    df = df if df is None or clusters is None else clusters - 1
    # An error that is zero, as in a level whose rows are all alike, would pass for certainty.
    vanished = root.lengths() < 1e-9 * typical * bread.lengths()

    def judge(probe: Probe) -> Judgement:
        units = clusters or estimate.size.rows
        moments = moments_of(probe, cov, add_up, units, clusters is not None)
        return probe.references(moments, factor, df), moments.blindness(probe.root)

    overdispersion = None if excess is None else excess.overdispersion(estimate.df_residual)
    support = _support(estimate, structure, None if scatter.is_ample else judge, vanished, clusters)
    return Errors(cov, root, df, support, overdispersion, clusters)


def _summarised(rows: ScoredRows, summarise: Callable[[ScoredRows], Any]) -> Any:
    return summarise(rows)


def _scores(estimate: Estimate) -> tuple[Floats, Floats]:
    """The bread written out, and each row's score along its columns."""
    bread = estimate.bread.whole()
    require_room(4 * estimate.sample.n, bread.shape[1], say("The rows' scores", "各观测的得分"))
    return bread, estimate.family.scores(estimate, bread)


def _serial(estimate: Estimate, structure: Structure, df: float | None) -> Errors:
    """With no lags they are HC0's errors, whose rows must bear each test here too."""
    count, lags = estimate.sample.n, estimate.sample.lags
    lags = usual_lags(count) if lags is None else lags
    plain = _robust(estimate, structure, "HC0", df)
    if lags >= count - 1:
        raise InputError(
            say(
                f"{lags} lags are too many for {count} rows. Try {usual_lags(count)}.",
                f"{count} 个观测不足以使用 {lags} 阶滞后，通常取 {usual_lags(count)} 阶。",
            )
        )
    root = Root(newey_west(*_scores(estimate), lags))
    return replace(plain, cov="HAC", root=root, statistics={"lags": lags})


def _crossed(estimate: Estimate, structure: Structure, df: float | None) -> Errors:
    """Scaled as in fixest, by the kind with the fewest clusters. Each kind must bear each test."""
    sample = estimate.sample
    assert sample.crossed is not None
    kinds = [pd.factorize(codes)[0] for codes in (sample.clusters, *sample.crossed.T)]
    each = [_robust(estimate, structure, "cluster", df, c) for c in sorted(kinds, key=np.max)]
    shared, mended = multiway(*_scores(estimate), kinds)
    root = Root(shared * math.sqrt(estimate.small_sample_factor("cluster", each[0].clusters, True)))
    assert each[0].root is not None
    vanished = root.lengths() < 1e-6 * each[0].root.lengths()
    supports = [*(errors.support for errors in each), _support(estimate, structure, None, vanished)]
    support = reduce(Support.stricter, found) if (found := [*filter(None, supports)]) else None
    if support is not None and (most := each[0].df) is not None:
        support = replace(
            support, parameters=support.parameters.within(most), terms=support.terms.within(most)
        )
    statistics: Statistics = {"cluster_ways": len(kinds), "mended_eigenvalues": mended}
    return replace(
        each[0], root=root, support=support, has_every_error=False, statistics=statistics
    )


def own_references(estimate: Estimate, probe: Probe, df: float | None) -> Judgement:
    """For the classical errors of an MM or quantile fit, which are a sandwich.

    The usual test stays for a coefficient that draws on all the rows.
    """
    moments = moments_of(probe, "HC0", estimate.row_totals(), estimate.size.rows, False)
    moments = moments.thinned(estimate.family.telling_share)
    found = probe.references(moments, 1.0, df)
    stays = moments.draws_on_all(estimate.size.rows) & (probe.sizes == 1)
    found = References(np.where(stays, np.inf, found.df), np.where(stays, 1.0, found.widening))
    return found, moments.blindness(probe.root)


def _own_support(estimate: Estimate, structure: Structure, df: float | None) -> Support | None:
    judge = partial(own_references, estimate, df=df)
    with own_threads():
        return _support(estimate, structure, judge, np.zeros(structure.parameters, bool))


def _support(
    estimate: Estimate,
    structure: Structure,
    judge: Callable[[Probe], Judgement] | None,
    vanished: Mask,
    clusters: int | None = None,
) -> Support | None:
    """Of each parameter, of each term, and of all terms at once. With no judge all tests hold."""
    hypotheses, equations = structure.hypotheses, structure.family.equations
    sizes = np.array([len(each.containing) + each.size for each in hypotheses]) * equations
    # The clusters' scores sum to zero, so they span one direction fewer than there are of them.
    is_too_wide = sizes >= (clusters or np.inf)
    parameters, terms = References.usual(structure.parameters), References.usual(len(hypotheses))
    blindness = None
    if judge is not None:
        root = estimate.working_root
        width, first = len(root.shared), len(root.shared) - len(structure.aliasing.kept)
        joint, tests = list[Restrictions](), {}
        for k, (own, containing, _) in enumerate(hypotheses):
            if len(own) * equations == 1 and not containing:
                tests[k] = first + own[0]
            elif own and not is_too_wide[k]:
                tests[k] = width + len(joint)
                joint.append((first + np.array(containing + own), len(containing)))
        found, blindness = judge(Probe.of(root, joint, equations))
        places = structure.design_places - (not first)
        parameters = found.at(places).placed(np.arange(len(places)), structure.parameters)
        terms = found.at(np.fromiter(tests.values(), np.intp))
        terms = terms.placed(np.fromiter(tests, np.intp), len(hypotheses))
    parameters = parameters.without(vanished)
    lacking = np.asarray(np.isnan(parameters.df[structure.slope_places]).any(axis=0))
    terms = terms.without(is_too_wide | [lacking[h.containing + h.own].any() for h in hypotheses])
    is_usual = np.isinf(parameters.df).all() and np.isinf(terms.df).all() and blindness is None
    return None if is_usual else Support(parameters, terms, blindness)
