"""Fit a distribution to a sample, or rank several."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.certificate.certificate import by_closed_form, by_stationarity
from fitproof.certificate.verdict import shortcoming, verdict, warn_stopped
from fitproof.errors import FitproofError, InputError, UnboundedError
from fitproof.models.likelihood.candidates import as_rounded, favourite, usual
from fitproof.models.likelihood.estimate import Maximum, quietly
from fitproof.models.likelihood.family import DistributionFamily, family_of
from fitproof.models.likelihood.fit import DistributionFit
from fitproof.models.likelihood.irregular import steepest_rise
from fitproof.models.likelihood.options import ParameterOptions
from fitproof.models.likelihood.outliers import estimate_past_outliers
from fitproof.models.likelihood.quantiles import cumulative
from fitproof.models.likelihood.ranking import DistributionRanking
from fitproof.models.likelihood.rounding import step_of
from fitproof.models.likelihood.sample import CountedSample, read_sample
from fitproof.solve.settings import DEFAULT_TOL
from fitproof.solve.solution import Solution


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
        raise InputError(f"discrete must be True, False or None, not {discrete!r}.")
    values = read_sample(sample, weights, data)
    is_ranking = distribution is None or isinstance(distribution, list | tuple)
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
        warn_stopped(f"The fit of {fit.name}", lack, _no_peak(fit))
    return fit


def _no_peak(fit: DistributionFit) -> str:
    assert fit.estimate is not None
    surface, theta = fit.estimate.surface, fit.estimate.theta
    free = [j for j, name in enumerate(fit.names) if name not in fit.fixed]
    with quietly():
        name = fit.names[max(free, key=lambda j: steepest_rise(surface, theta, [j]))]
    return (
        f"the likelihood still rises as {name} changes, and is too rough there to climb. Check "
        f"the density's precision, or hold {name} with fixed="
    )


def _on_one_scale(families: list[DistributionFamily], sample: CountedSample) -> CountedSample:
    """Beside a law of counts, a continuous law must give probabilities too."""
    if not families:
        raise InputError("The list of distributions is empty. Give None to rank the usual ones.")
    if len({family.discrete for family in families}) == 1:
        return sample
    kinds = {family.discrete: family for family in sorted(families, key=lambda f: not f.scipy)}
    if not kinds[False].scipy or not (step := step_of(sample)):
        raise InputError(
            f"{kinds[True].name} is discrete and {kinds[False].name} is continuous. They compare "
            "only on whole numbers, and if the continuous one is SciPy's, so rank each kind apart. "
            "For a function of counts, give discrete=True."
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
        reasons = " ".join(dict.fromkeys(map(str, refusals.values())))
        raise (UnboundedError if are_unbounded else InputError)(f"No candidate fits. {reasons}")
    ranked = dict(sorted(fits.items(), key=lambda pair: pair[1].aic))
    return ranked, {label: str(error) for label, error in refusals.items()}


def _comparable(fit: DistributionFit) -> DistributionFit:
    if fit.solution.status == "stopped":
        raise InputError(f"The search found no peak of the likelihood of {fit.name}.")
    if not fit.is_normalised:
        raise InputError(
            f"The total probability of {fit.name} is about {fit.total_probability:.3g}, not 1. "
            "Include its constant terms."
        )
    return fit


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
    k = len(family.names) - len(options.fixed)
    statistics = {
        "n": sample.n,
        "k": k,
        "log_likelihood": log_likelihood,
        "aic": 2 * k - 2 * log_likelihood,
        "bic": k * float(np.log(sample.n)) - 2 * log_likelihood,
        "n_missing": sample.missing,
        "n_weightless": sample.weightless,
    }
    if sample.step:
        statistics["step"] = sample.step
    if family.scipy is None:
        statistics["total_probability"] = float(cumulative(found)[1][-1])
    return DistributionFit(
        name=family.name,
        variable=sample.name,
        discrete=family.discrete,
        is_scipy=family.key is not None,
        names=family.names,
        parameters=parameters,
        root=root,
        fixed=tuple(name for name in family.names if name in options.fixed),
        irregular={family.names[j]: kind for j, kind in sorted(found.kinds.items())},
        spikes_elsewhere=found.spikes_elsewhere,
        statistics=statistics,
        notes=sample.notes,
        solution=_solution(found, parameters, -log_likelihood),
        estimate=found,
        sample=sample,
    )


def _root(found: Maximum) -> Floats | None:
    if found.peak is None or not (chart := found.peak.chart).free:
        return None
    root = np.full((len(found.theta), len(chart.free)), np.nan)
    root[chart.free] = chart.stretch[:, None] * found.peak.basis * np.sqrt(found.surface.factor)
    return root


def _solution(found: Maximum, parameters: Floats, objective: float) -> Solution:
    """Stationarity is the Newton step that is left, in standard errors of one observation."""
    left = float(found.slope / np.sqrt(found.surface.size))
    proof = (by_closed_form if found.is_global else by_stationarity)(objective, left, DEFAULT_TOL)
    solver = "closed_form" if found.is_global else "simplex_newton"
    return Solution(parameters.copy(), 0.0, verdict(proof), proof, solver)
