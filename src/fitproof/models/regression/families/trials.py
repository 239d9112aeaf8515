"""Groups of trials. A row's response is its share of successes, and its weight its trials."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln, xlogy

from fitproof.arrays import Floats, Indices, Mask, every, some
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression.families.responses import is_whole, numeric_response, refuse_rows
from fitproof.models.regression.families.sample import Sample
from fitproof.tables import ModelData
from fitproof.tables.columns.table import shown


def outside_shares(y: Floats) -> tuple[Mask, str]:
    return (y < 0) | (y > 1), say("a share from 0 to 1", "介于 0 与 1 之间的比例")


def outside_counts(counts: Floats, has_dispersion: bool) -> tuple[Mask, str]:
    """Fractions would mostly be two measurements, which R's lm() also joins by cbind()."""
    is_whole_enough = has_dispersion | (np.abs(counts - np.rint(counts)) <= 1e-9 * counts)
    if some(is_negative := counts < 0) or every(is_whole_enough):
        return is_negative, say("a count, which is not negative", "不小于零的计数")
    return ~is_whole_enough, say(
        'a whole number of trials (for fractions, use family="quasi_binomial")',
        '整数的试验次数（若含小数，请用 family="quasi_binomial"）',
    )


def read_groups(data: ModelData, has_dispersion: bool) -> Sample:
    """Only a family with a dispersion of its own can do without the numbers of trials."""
    y = numeric_response(data.response, "binomial") if data.y is None else data.y
    name, sample = shown(data.response_name), Sample.of(data, y)
    if "failures" in data.extras:
        sample = _of_counts(data, sample, has_dispersion)
    else:
        if some((outside := outside_shares(y))[0]):
            refuse_rows(data.response, *outside)
        if sample.weights is None and not has_dispersion:
            raise InputError(
                say(
                    f"The response {name} holds shares, but not how many trials each is of. Give "
                    "those as weights=, or write cbind(successes, failures). For shares that are "
                    'not of trials, use family="quasi_binomial".',
                    f"因变量 {name} 是比例，但缺少各组的试验次数。请用 weights= 给出，或写成 "
                    'cbind(阳性数, 阴性数)；若比例并非来自计数，请用 family="quasi_binomial"。',
                )
            )
    if not some(sample.y) or every(sample.y == 1):
        raise InputError(
            say(
                f"The response {name} has one class only: every trial has the same outcome.",
                f"因变量 {name} 只有一类：所有试验的结局都相同。",
            )
        )
    return sample


def _of_counts(data: ModelData, sample: Sample, has_dispersion: bool) -> Sample:
    failures = numeric_response(data.extras["failures"], "binomial")
    if some(outside_counts(np.concatenate([sample.y, failures]), has_dispersion)[0]):
        for column, values in (data.response, sample.y), (data.extras["failures"], failures):
            refuse_rows(column, *outside_counts(values, has_dispersion))
    trials, given = sample.y + failures, sample.weights
    repeats = given if given is not None and not has_dispersion and is_whole(given) else None
    weights = trials if given is None else trials * given
    return replace(sample, y=sample.y / trials, weights=weights, repeats=repeats)


def outcomes_of(sample: Sample) -> tuple[Indices, Floats, Floats]:
    """Each row's failures, and then each row's successes, where it has any."""
    counts = np.append(sample.w - (successes := sample.w * sample.y), successes)
    # Whole counts come back from their shares only to within rounding.
    counts = np.where(np.abs(counts - np.rint(counts)) < 1e-9 * counts, np.rint(counts), counts)
    codes, rows = np.divmod(seen := np.flatnonzero(counts), sample.n)
    return rows, codes.astype(float), counts[seen]


def saturated_groups(sample: Sample) -> float:
    """The log-likelihood, with its binomial coefficients, if each chance were the row's share."""
    repeats = np.ones(sample.n) if sample.repeats is None else sample.repeats
    trials = sample.w / repeats
    counts = np.array([trials * sample.y, trials * (1 - sample.y), trials])
    each = xlogy(counts, counts) - gammaln(counts + 1)
    return float(repeats @ (each[0] + each[1] - each[2]))
