"""Fit a distribution to a sample, or rank several."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.certificate.certificate import by_closed_form, by_stationarity
from fitproof.certificate.verdict import shortcoming, verdict, warn_stopped
from fitproof.display.language import say, sentences
from fitproof.errors import FitproofError, InputError, UnboundedError
from fitproof.models.likelihood.averages import Averages
from fitproof.models.likelihood.candidates import as_rounded, favourite, usual
from fitproof.models.likelihood.closed_forms import CLOSED_FORMS, IRREGULAR
from fitproof.models.likelihood.estimate import Maximum, estimate, quietly
from fitproof.models.likelihood.family import DistributionFamily, family_of
from fitproof.models.likelihood.fit import DistributionFit
from fitproof.models.likelihood.information import HEIGHTS, KNOWN, known_root
from fitproof.models.likelihood.irregular import steepest_rise
from fitproof.models.likelihood.options import ParameterOptions
from fitproof.models.likelihood.outliers import estimate_past_outliers
from fitproof.models.likelihood.quantiles import cumulative
from fitproof.models.likelihood.ranking import DistributionRanking
from fitproof.models.likelihood.rounding import step_of
from fitproof.models.likelihood.sample import CountedSample, plain_sample, read_sample
from fitproof.solve.settings import DEFAULT_TOL
from fitproof.solve.solution import Solution

# A formula that is right leaves only rounding. More is a sign that plain averages lost digits.
_SURE = 1e-11
_NOTHING_ASKED = ParameterOptions({}, (), {}, {})


def maximum_likelihood(
    distribution: Any,
    sample: Any,
    fixed: Mapping[str, float] | None = None,
    *,
    free: str | Iterable[str] | None = None,
    start: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    weights: Any = None,
    data: Any = None,
    discrete: bool | None = None,
) -> Any:
    """Find the parameters θ that maximise Σ weight·log f(x; θ).

    Parameters
    ----------
    distribution
        A SciPy distribution, its name, or a log-density `f(x, a, b)` that gives a number for each
        x. A list of these is ranked by AIC, and None ranks the usual ones that suit the sample.
    sample : array_like or str
        The values, or their column in `data`. Missing ones are left out.
    fixed : dict
        Parameters to hold, such as {"df": 4}. Positive and discrete families hold loc at 0 anyway,
        and those on [0, 1], such as beta, hold scale at 1 too.
    free : str or list of str
        Which of those to estimate after all, such as "loc". A start or bounds frees one too.
    start, bounds : dict
        A first guess, and (lower, upper) with None for no bound, for any of the parameters.
    weights : array_like or str
        How many times each value was seen.
    data
        A frame, a dict of columns, or the path of a file.
    discrete : bool
        Whether a log-density is that of whole numbers, or which kind to rank. By default a
        function is continuous, and whole numbers are ranked under both kinds: a continuous law
        gives x the probability F(x + h/2) - F(x - h/2), where h is the step that they share.

    Returns
    -------
    DistributionFit, or DistributionRanking for a list or None.

    Raises
    ------
    UnboundedError
        Where the likelihood has no maximum. It names the parameter that runs away.
    InputError
        For a value outside the support, or parameters that the sample cannot tell apart.
    """
    if not (discrete is None or isinstance(discrete, bool | np.bool_)):
        raise InputError(
            say(
                f"discrete must be True, False or None, not {discrete!r}.",
                f"discrete 必须是 True、False 或 None，不能是 {discrete!r}。",
            )
        )
    is_ranking = distribution is None or isinstance(distribution, list | tuple)
    if not is_ranking and weights is None and data is None and (plain := plain_sample(sample)):
        family = family_of(distribution, discrete)
        asked = _NOTHING_ASKED
        if not (fixed is None and free is None and start is None and bounds is None):
            asked = ParameterOptions.of([family], fixed, free, start, bounds)
        options = asked.for_family(family)
        with np.errstate(all="ignore"):
            if (fit := _by_formula(family, *plain, options, sample)) is not None:
                return fit
    values = read_sample(sample, weights, data)
    if distribution is None and discrete is None:
        values = as_rounded(values)
    candidates = usual(values, discrete) if distribution is None else distribution
    families = [family_of(each, discrete) for each in (candidates if is_ranking else [candidates])]
    values = _on_one_scale(families, values)
    options = ParameterOptions.of(families, fixed, free, start, bounds)
    if is_ranking:
        fits, refused = _ranked(families, values, options)
        if distribution is None:
            first = favourite(fits, values)
            fits = {first: fits[first]} | fits
        return DistributionRanking(fits, refused)
    fit = _fitted(families[0], values, options)
    if fit.solution.status == "stopped":
        lack = shortcoming(fit.solution.certificate)
        warn_stopped(say(f"The fit of {fit.name}", f"{fit.name} 分布的拟合"), lack, _no_peak(fit))
    return fit


def _no_peak(fit: DistributionFit) -> str:
    assert fit.estimate is not None
    surface, theta = fit.estimate.surface, fit.estimate.theta
    free = [j for j, name in enumerate(fit.names) if name not in fit.fixed]
    with quietly():
        name = fit.names[max(free, key=lambda j: steepest_rise(surface, theta, [j]))]
    return say(
        f"the likelihood still rises as {name} changes, and is too rough there to climb. Check "
        f"the density's precision, or hold {name} with fixed=",
        f"似然仍随 {name} 的变化而上升，但该处不够光滑，无法继续。请检查密度函数的精度，或用 "
        f"fixed= 固定 {name}",
    )


def _on_one_scale(families: list[DistributionFamily], sample: CountedSample) -> CountedSample:
    """Beside a law of counts, a continuous law must give probabilities too."""
    if not families:
        raise InputError(
            say(
                "The list of distributions is empty. Give None to rank the usual ones.",
                "分布列表是空的。传入 None 可比较常用的分布。",
            )
        )
    if len({family.discrete for family in families}) == 1:
        return sample
    kinds = {family.discrete: family for family in sorted(families, key=lambda f: not f.scipy)}
    if not kinds[False].scipy or not (step := step_of(sample)):
        raise InputError(
            say(
                f"{kinds[True].name} is discrete and {kinds[False].name} is continuous. They "
                "compare only on whole numbers, and if the continuous one is SciPy's, so rank "
                "each kind apart. For a function of counts, give discrete=True.",
                f"{kinds[True].name} 是离散型分布，{kinds[False].name} 是连续型分布。"
                "只有样本全为整数且连续型分布来自 SciPy 时两者才可比，请分开比较。"
                "若函数针对的是计数，请指定 discrete=True。",
            )
        )
    return replace(sample, step=step)


def _ranked(
    families: list[DistributionFamily], sample: CountedSample, options: ParameterOptions
) -> tuple[dict[str, DistributionFit], dict[str, str]]:
    fits: dict[str, DistributionFit] = {}
    refusals: dict[str, FitproofError] = {}
    for place, family in enumerate(families, 1):
        is_taken = family.name in fits or family.name in refusals
        label = f"{family.name} ({place})" if is_taken else family.name
        try:
            fits[label] = _comparable(_fitted(family, sample, options))
        except (InputError, UnboundedError) as error:
            refusals[label] = error
    if not fits:
        are_unbounded = all(isinstance(error, UnboundedError) for error in refusals.values())
        reasons = sentences(*dict.fromkeys(map(str, refusals.values())))
        raise (UnboundedError if are_unbounded else InputError)(
            say(f"No candidate fits. {reasons}", f"没有一个候选分布能够拟合。{reasons}")
        )
    ranked = dict(sorted(fits.items(), key=lambda pair: pair[1].aic))
    return ranked, {label: str(error) for label, error in refusals.items()}


def _comparable(fit: DistributionFit) -> DistributionFit:
    if fit.solution.status == "stopped":
        raise InputError(
            say(
                f"The search found no peak of the likelihood of {fit.name}.",
                f"未能找到 {fit.name} 的似然峰值。",
            )
        )
    if not fit.is_normalised:
        raise InputError(
            say(
                f"The total probability of {fit.name} is about {fit.total_probability:.3g}, not "
                "1. Include its constant terms.",
                f"{fit.name} 的总概率约为 {fit.total_probability:.3g}，而不是 1。请补上常数项。",
            )
        )
    return fit


def _by_formula(
    family: DistributionFamily, x: Averages, name: str, options: ParameterOptions, given: Any
) -> DistributionFit | None:
    """A closed form, from averages alone. Values are counted only for a profile or a plot."""
    key, names, shift = family.key or "", family.names, options.fixed.get("loc", 0.0)
    free = [each for each in names if each not in options.fixed]
    if not (free and (key in KNOWN or key in HEIGHTS)) or (family.discrete and len(x.fractions)):
        return None
    held, moved = options.fixed | ({"loc": 0.0} if shift else {}), x.less(shift)
    if not (found := CLOSED_FORMS[key](moved, held)):
        return None
    values = {each: np.float64(held.get(each, found.get(each, 1.0))) for each in names}
    parameters = np.array([options.fixed.get(each, values[each]) for each in names])
    if not all(options.bounds[each][0] < values[each] < options.bounds[each][1] for each in free):
        return None
    irregular = {each: kind for each, kind in IRREGULAR.get(key, {}).items() if each in free}
    smooth = [each for each in free if each not in irregular]
    centred = moved.less(values.pop("loc"))
    if (known := known_root(key, centred, values, smooth)) is None or not known[1] <= _SURE:
        return None
    if key in HEIGHTS:
        height = HEIGHTS[key](centred, **values)
    else:
        (height,) = x.means(lambda block: (family.log_density(block, parameters),))
    if not math.isfinite(log_likelihood := float(x.n * height)):
        return None
    labels = given.index if isinstance(given, pd.Series) else None
    counted = partial(_counted, x.values, labels, name)
    return _described(
        family,
        options,
        _Tally(name, x.n),
        _solution(parameters, -log_likelihood, known[1], is_global=True),
        root=partial(_placed, known[0] / math.sqrt(x.n), smooth, names) if smooth else None,
        irregular=irregular,
        spikes_elsewhere=False,
        estimate=partial(_estimate_of, family, counted, options),
        sample=counted,
    )


def _placed(rows: Floats, labels: list[str], names: tuple[str, ...]) -> Floats:
    root = np.full((len(names), len(labels)), np.nan)
    root[[*map(names.index, labels)]] = rows
    return root


class _Tally(NamedTuple):
    """What a result tells of a plain sample, under the names of a counted one."""

    name: str
    n: float
    missing: int = 0
    weightless: int = 0
    step: float = 0.0
    notes: tuple[str, ...] = ()


def _counted(values: Floats, labels: Any, name: str) -> CountedSample:
    return read_sample(pd.Series(values, labels, name=name), None, None)


def _estimate_of(
    family: DistributionFamily, counted: Callable[[], CountedSample], options: ParameterOptions
) -> Maximum:
    with quietly():
        return estimate(family, counted(), options)


def _fitted(
    family: DistributionFamily, sample: CountedSample, options: ParameterOptions
) -> DistributionFit:
    options = options.for_family(family)
    sample = replace(sample, step=0.0) if family.discrete else sample
    with quietly():
        try:
            found = estimate_past_outliers(family, sample, options)
        except UnboundedError as error:  # The search's own kinds of it are no concern of the user.
            raise UnboundedError(str(error), error.columns) from None
        log_likelihood, root = found.log_likelihood, _root(found)
    lower, upper = np.transpose(list(options.bounds.values()))
    parameters = np.clip(found.theta + found.offsets, lower, upper)
    slope = float(found.slope / np.sqrt(found.surface.size))
    fit = _described(
        family,
        options,
        sample,
        _solution(parameters, -log_likelihood, slope, found.is_global),
        root=root,
        irregular={family.names[j]: kind for j, kind in sorted(found.kinds.items())},
        spikes_elsewhere=found.spikes_elsewhere,
        estimate=found,
        sample=sample,
    )
    if family.scipy is None:
        fit.statistics["total_probability"] = float(cumulative(found)[1][-1])
    return fit


def _described(
    family: DistributionFamily,
    options: ParameterOptions,
    tally: CountedSample | _Tally,
    solution: Solution,
    **rest: Any,
) -> DistributionFit:
    k, log_likelihood = len(family.names) - len(options.fixed), -solution.objective
    statistics = {
        "n": tally.n,
        "k": k,
        "log_likelihood": log_likelihood,
        "aic": 2 * k - 2 * log_likelihood,
        "bic": k * math.log(tally.n) - 2 * log_likelihood,
        "n_missing": tally.missing,
        "n_weightless": tally.weightless,
    }
    return DistributionFit(
        name=family.name,
        variable=tally.name,
        discrete=family.discrete,
        is_scipy=family.key is not None,
        names=family.names,
        parameters=solution.x.copy(),
        fixed=tuple(name for name in family.names if name in options.fixed),
        statistics=statistics | ({"step": tally.step} if tally.step else {}),
        notes=tally.notes,
        solution=solution,
        **rest,
    )


def _root(found: Maximum) -> Floats | None:
    if found.peak is None or not (chart := found.peak.chart).free:
        return None
    root = np.full((len(found.theta), len(chart.free)), np.nan)
    root[chart.free] = chart.stretch[:, None] * found.peak.basis * np.sqrt(found.surface.factor)
    return root


def _solution(parameters: Floats, objective: float, slope: float, is_global: bool) -> Solution:
    """The slope is the Newton step that is left, in standard errors of one observation."""
    proof = (by_closed_form if is_global else by_stationarity)(objective, slope, DEFAULT_TOL)
    solver = "closed_form" if is_global else "simplex_newton"
    return Solution(parameters, 0.0, verdict(proof), proof, solver)
