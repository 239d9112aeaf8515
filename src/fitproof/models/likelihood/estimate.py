"""From a family and a sample to the estimate: by a closed form, or by a search."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import joined, say
from fitproof.errors import InputError, UnboundedError
from fitproof.models.likelihood import irregular, truncated
from fitproof.models.likelihood.closed_forms import CLOSED_FORMS, IRREGULAR, rounded_uniform
from fitproof.models.likelihood.family import DistributionFamily
from fitproof.models.likelihood.information import known_peak
from fitproof.models.likelihood.newton import Peak, climb
from fitproof.models.likelihood.options import ParameterOptions
from fitproof.models.likelihood.sample import CountedSample
from fitproof.models.likelihood.search import search, starts
from fitproof.models.likelihood.surface import Chart, Surface, changed
from fitproof.tables.columns.table import shown
from fitproof.threads import silenced

# In standard errors: a tenth of the tolerance that the verdict asks for.
_PRECISION = 1e-9
# The search for a peak sees this many values. The peak is then measured on all of them.
_SEARCHED = 600
# A whole parameter that still gains this far from its guess is taken to run away.
_FARTHEST_WHOLE = 2**22


@dataclass(frozen=True, eq=False)
class Maximum:
    """
    Attributes
    ----------
    surface, theta
        On a sample and a loc from which `shift` was taken, so that an offset costs no digits.
    peak
        Over the parameters that have standard errors.
    kinds
        Why each other estimated parameter has none: "bound", "edge", "kink" or "whole".
    slope
        How far from stationary it is, in standard errors of the surface.
    constant
        The part of the log-likelihood that the surface leaves out, as no parameter affects it.
    """

    surface: Surface
    theta: Floats
    peak: Peak | None
    kinds: dict[int, str] = field(default_factory=dict)
    slope: float = 0.0
    is_global: bool = False
    spikes_elsewhere: bool = False
    shift: float = 0.0
    constant: float = 0.0

    @property
    def offsets(self) -> Floats:
        """What turns `theta` into the user's parameters."""
        return np.array([self.shift * (name == "loc") for name in self.surface.family.names])

    @property
    def log_likelihood(self) -> float:
        chart = self.peak and self.peak.chart
        if chart and chart.origin is self.theta and chart.surface is self.surface:
            height = chart.height  # It has been measured already.
        else:
            height = self.surface(self.theta)
        return height / self.surface.factor + self.constant


@contextmanager
def quietly() -> Iterator[None]:
    """A search tries parameters at which densities overflow, and complain of it."""
    with np.errstate(all="ignore"), silenced():
        yield


def estimate(
    family: DistributionFamily, sample: CountedSample, options: ParameterOptions
) -> Maximum:
    """The maximum, under options that have been made for this family."""
    if family.discrete and len(sample.fractions):
        raise InputError(
            say(
                f"The sample holds {shown(sample.fractions[0])}, but {family.name} takes only "
                "whole numbers. Choose a continuous distribution.",
                f"样本中含有 {shown(sample.fractions[0])}，但 {family.name} 分布只取整数。"
                "请选择连续型分布。",
            )
        )
    shift = _shift(family, sample, options)
    offsets = {name: shift * (name == "loc") for name in family.names}
    lower, upper = (np.array([options.bounds[k][s] - offsets[k] for k in offsets]) for s in (0, 1))
    held = {name: value - offsets[name] for name, value in options.fixed.items()}
    free = [j for j, name in enumerate(family.names) if name not in held]
    surface = Surface(family, sample.less(shift), lower, upper)
    if found := (_rounded_form if sample.step else _closed_form)(surface, held, free):
        return replace(found, shift=shift)
    if whole := [name for name in family.whole if name not in held]:
        return _best_whole(family, sample, options, whole)
    given = {name: value - offsets[name] for name, value in options.start.items()} | held
    places = {family.names.index(name): value for name, value in given.items()}
    if not (cuts := truncated.cuts_of(surface, free)):
        return replace(_searched(surface, places, free, shift), shift=shift)
    # On this surface a cut's own value is idle, and need only be one that is allowed.
    idle, rest = dict.fromkeys(cuts, 2.0), [j for j in free if j not in cuts]
    found = _searched(truncated.following(surface, cuts), places | idle, rest, shift)
    theta, kinds = truncated.tightened(surface, cuts, found.theta), dict.fromkeys(cuts, "edge")
    return replace(found, theta=theta, kinds=found.kinds | kinds, shift=shift)


def _shift(family: DistributionFamily, sample: CountedSample, options: ParameterOptions) -> float:
    if family.scipy is None or "loc" in options.fixed:
        return 0.0 if family.scipy is None else options.fixed["loc"]
    return float(sample.values[0] if family.scipy.a >= 0 else sample.quantiles(0.5))


def _closed_form(surface: Surface, held: dict[str, float], free: list[int]) -> Maximum | None:
    family, names = surface.family, surface.family.names
    solve = CLOSED_FORMS.get(family.key or "")
    if solve is None or (values := solve(surface.sample, held)) is None:
        return None
    theta = np.array([(values | held).get(name, 1.0) for name in names], np.float64)
    if ((theta < surface.lower) | (theta > surface.upper)).any():
        return None
    known = IRREGULAR.get(family.key or "", {})
    kinds = {j: "bound" for j in free if theta[j] in (surface.lower[j], surface.upper[j])}
    kinds |= {j: known[names[j]] for j in free if names[j] in known}
    chart = Chart.at(surface, theta, [j for j in free if j not in kinds])
    if not np.isfinite(chart.height):
        ends = {names[j]: theta[j] for j in free if theta[j] in family.domains[names[j]]}
        if ends:
            raise irregular.no_maximum(surface, ends, is_infinite=not family.discrete)
        return None
    peak = known_peak(chart, 1e-8) or climb(chart, 1e-8, stay=True)
    return Maximum(surface, theta, peak, kinds, peak.slope if peak else 0.0, is_global=True)


def _rounded_form(surface: Surface, held: dict[str, float], free: list[int]) -> Maximum | None:
    """Rounding moves a peak only a little, so the formula for exact values starts the climb."""
    family, sample = surface.family, surface.sample
    if family.key == "uniform" and not held:
        theta = rounded_uniform(sample)
        is_allowed = np.isfinite(surface(theta))
        kinds = dict.fromkeys(free, "edge")
        return Maximum(surface, theta, None, kinds, is_global=True) if is_allowed else None
    solve = CLOSED_FORMS.get(family.key or "")
    # A zero stands for the positive half of its interval.
    middles = np.where((sample.values == 0) & (family.scipy.a == 0), sample.step / 4, sample.values)
    if solve is None or (values := solve(replace(sample, values=middles), held)) is None:
        return None
    theta = np.array([(values | held).get(name, 1.0) for name in family.names], np.float64)
    # An end of the support most often moves out to cover the whole of the first interval.
    known = IRREGULAR.get(family.key or "", {})
    edges = [j for j in free if known.get(family.names[j]) == "edge"]
    theta[edges] -= sample.step / 2
    peak = climb(Chart.at(surface, theta, [j for j in free if j not in edges]), _PRECISION)
    if peak is None or irregular.steepest_rise(surface, peak.chart.origin, edges) > 0:
        return None
    return Maximum(surface, peak.chart.origin, peak, dict.fromkeys(edges, "edge"), peak.slope)


def _searched(surface: Surface, given: dict[int, float], free: list[int], shift: float) -> Maximum:
    """The highest of several searches, short of any that ends in a spike."""
    family = surface.family
    leads_support = family.scipy is not None and family.scipy.a == 0
    if leads_support and (loc := family.names.index("loc")) in free:
        most = min(surface.upper[loc], surface.sample.step / 2)
        surface = replace(surface, upper=changed(surface.upper, loc, most))
    thin = surface.thinned(_SEARCHED)
    count = 3 if family.scipy is not None or len(free) < 3 else 10
    ends = [(search(thin, each, free), each) for each in starts(thin, given, free, shift, count)]
    spike = None
    for theta, start in sorted(ends, key=lambda end: -thin(end[0])):
        theta = _unsigned(thin, theta, free)
        if peak := climb(Chart.at(surface, theta, free), _PRECISION):
            theta, is_spiked = peak.chart.origin, spike is not None
            return Maximum(surface, theta, peak, {}, peak.slope, not free, is_spiked)
        if spike is not None:
            continue
        try:
            found = _irregular(surface, theta, free, start)
        except irregular.Spike as error:
            spike = error
            continue
        if leads_support and found.kinds.get(loc) == "bound" and found.theta[loc] == 0:
            found.kinds[loc] = "edge"
        return found
    assert spike is not None
    raise spike


def _unsigned(surface: Surface, theta: Floats, free: list[int]) -> Floats:
    """A parameter that enters only as its square is reported as positive."""
    for j in free:
        if theta[j] < 0 and surface(flipped := changed(theta, j, -theta[j])) == surface(theta):
            theta = flipped
    return theta


def _irregular(surface: Surface, theta: Floats, free: list[int], start: Floats) -> Maximum:
    """Set aside the parameters on a bound, an edge or a kink, and find the peak in the rest."""
    if not np.isfinite(surface(theta)):
        raise InputError(
            say(
                f"{surface.family.name} is not finite at some of the sample's values. Check it "
                "for gaps in its support.",
                f"{surface.family.name} 在样本的某些值处不是有限值。请检查其支撑集是否有空缺。",
            )
        )
    theta, kinds = irregular.pin(surface, search(surface, theta, free, 1e-7), free)
    inner = [j for j in free if j not in kinds]
    peak = climb(Chart.at(surface, theta, inner), _PRECISION)
    if peak is None and (bound := irregular.peak_on_bound(surface, theta, inner)):
        peak, kinds = bound[0], kinds | {bound[1]: "bound"}
    if peak is None:
        irregular.refuse_runaway(surface, theta, inner, start)
        theta, kinked = irregular.kinks(surface, search(surface, theta, inner, 1e-11), inner)
        kinds |= dict.fromkeys(kinked, "kink")
        peak = climb(Chart.at(surface, theta, [j for j in inner if j not in kinds]), _PRECISION)
    if peak is None:
        # No curvature can be measured, as where it jumps. One-sided slopes still can.
        kinds |= dict.fromkeys(inner, "kink")
        return Maximum(surface, theta, None, kinds, irregular.steepest_rise(surface, theta, free))
    theta = peak.chart.origin
    slope = max(peak.slope, irregular.steepest_rise(surface, theta, list(kinds)))
    # A kinked parameter is as uncertain as the rest, so errors that hold it still would be short.
    return Maximum(surface, theta, None if "kink" in kinds.values() else peak, kinds, slope)


def _best_whole(
    family: DistributionFamily, sample: CountedSample, options: ParameterOptions, whole: list[str]
) -> Maximum:
    """Over one whole-number parameter: double the stride uphill, and then halve it."""
    if len(whole) > 1:
        raise InputError(
            say(
                f"{' and '.join(whole)} of {family.name} are whole numbers, and only one such "
                "parameter can be estimated. Hold the others with fixed=.",
                f"{family.name} 的参数 {joined(whole)} 都是整数，而整数参数只能估计一个。请用 "
                "fixed= 固定其余的。",
            )
        )
    name, (low, high), refusals = whole[0], options.bounds[whole[0]], []

    @cache
    def at(value: float) -> Maximum | None:
        try:
            is_allowed = low <= value <= high
            return estimate(family, sample, options.holding(name, value)) if is_allowed else None
        except (InputError, UnboundedError) as error:
            refusals.append(error)
            return None

    def height(value: float) -> float:
        return found.log_likelihood if (found := at(value)) else -np.inf

    least, most = np.round(sample.values[[0, -1]])
    guesses = [least, least - 1] if name == "loc" else [most, 1, 2 * most]
    guesses = np.clip([options.start.get(name, guesses[0]), *guesses], np.ceil(low), np.floor(high))
    first = best = max(map(float, guesses), key=height)
    if (found := at(best)) is None:
        raise (
            refusals[0]
            if refusals
            else InputError(
                say(f"{name}'s bounds hold no whole number.", f"{name} 的取值范围内没有整数。")
            )
        )
    stride = 1.0
    while stride >= 1:
        better = max(best, best + stride, best - stride, key=height)
        best, stride = better, stride / 2 if better == best else stride * 2
        if abs(best - first) > _FARTHEST_WHOLE:
            raise irregular.no_maximum(found.surface, {name: (best - first) * np.inf}, False)
    found = at(best) or found
    kinds = found.kinds | {family.names.index(name): "whole"}
    return replace(found, peak=None, kinds=kinds, is_global=False)
