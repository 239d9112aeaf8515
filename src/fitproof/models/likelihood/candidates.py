"""Which distributions to rank, and which to put first where counts and measurements tie."""

from collections.abc import Mapping
from dataclasses import replace

from fitproof.models.likelihood.fit import DistributionFit
from fitproof.models.likelihood.rounding import step_of
from fitproof.models.likelihood.sample import CountedSample

# The lead in AIC that is usually read as leaving the other model no support. The best of a dozen
# continuous laws often gains a few points on the true law of counts by chance.
_CLEAR_LEAD = 10.0
# Real samples have too many or too few zeros for any of these laws, which costs each row a little.
_LEAD_PER_ROW = 0.2
# Counts mostly start near zero and stay small. Heights, scores and incomes do not.
_LOWEST_TENTH, _MIDDLE = 10, 30


def as_rounded(sample: CountedSample) -> CountedSample:
    """With its step, if it has one.

    A continuous law can split its mass between two intervals in any way. So a sample of two values
    is taken as counts, or else as exact.
    """
    step = step_of(sample)
    is_usable = len(sample.values) > 2 or (step == 1 and sample.values[0] >= 0)
    return replace(sample, step=step) if is_usable else sample


def usual(sample: CountedSample, discrete: bool | None) -> list[str]:
    """The laws whose support can hold the sample."""
    least, most = sample.values[[0, -1]]
    counts = ["poisson", "nbinom"] + ["geom"] * bool(least >= 1) + ["bernoulli"] * bool(most <= 1)
    may_count = discrete is None and bool(sample.step) and least >= 0
    if discrete or (may_count and len(sample.values) < 3):
        return counts
    is_positive = least + sample.step / 2 > 0
    names = ["norm", "logistic", "t", "laplace", "gumbel_r", "uniform"]
    names += ["expon"] * bool(least >= 0) + ["beta"] * bool(least > 0 and most < 1)
    names += ["lognorm", "gamma", "weibull_min", "invgauss"] * bool(is_positive)
    return counts * bool(may_count) + names + ["pareto"] * bool(least > 0)


def favourite(fits: Mapping[str, DistributionFit], sample: CountedSample) -> str:
    """The least AIC, once the less plausible kind of law has given up a clear lead.

    A rounded gamma is all but a negative binomial, and a rounded exponential a geometric, so AIC
    alone would choose between them by chance. The Poisson has no such twin.
    """
    lead = max(_CLEAR_LEAD, _LEAD_PER_ROW * sample.n * (sample.values[0] == 0))
    if _looks_counted(sample):
        return min(fits, key=lambda name: fits[name].aic + lead * (not fits[name].discrete))
    return min(fits, key=lambda name: fits[name].aic + lead * (name in ("nbinom", "geom")))


def _looks_counted(sample: CountedSample) -> bool:
    above = sample.values > 0
    if sample.step != 1 or not above.any():
        return False
    positive = replace(sample, values=sample.values[above], counts=sample.counts[above])
    return bool(sample.quantiles(0.1) <= _LOWEST_TENTH and positive.median <= _MIDDLE)
