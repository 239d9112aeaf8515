"""Test nested models against each other, whether regressions or curves."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression.comparison import compare_regressions
from fitproof.models.regression.fit import Fit

if TYPE_CHECKING:
    from fitproof.models.curves.fit import CurveFit


def compare(*fits: "Fit | CurveFit") -> pd.DataFrame:
    """Test each of some nested models against the next smaller one.

    A family with a dispersion uses F = (fall in deviance / df) / the largest model's dispersion.
    For least squares the deviance is the RSS, and the dispersion σ². Other families
    use χ² = 2·(gain in log-likelihood). Where the largest is a fit to overdispersed counts,
    χ² is Wald's, from that fit's robust errors. Curves use F with the σ² of the larger of each
    pair, as R does for nls.

    Absorbed levels count as coefficients, and smooths by their effective degrees of freedom. Random
    effects are tested by χ², after a refit by maximum likelihood unless all fits are by REML with
    the same fixed terms. One added variance is held against ½χ²(df - 1) + ½χ²(df).

    Parameters
    ----------
    *fits : Fit or CurveFit
        Two or more, in any order.

    Returns
    -------
    DataFrame
        A row for each formula, from the smallest model to the largest.

    Raises
    ------
    InputError
        For fits that are not nested, or that differ in family, rows, response or weights.
    """
    given: tuple[Any, ...] = fits
    if len(fits) > 1 and all(isinstance(fit, Fit) for fit in fits):
        if all(fit.groups is None for fit in given):
            return compare_regressions(given)
        from fitproof.models.regression.grouped_comparison import compare_grouped

        return compare_grouped(given)
    from fitproof.models.curves.comparison import compare_curves
    from fitproof.models.curves.fit import CurveFit

    if len(fits) > 1 and all(isinstance(fit, CurveFit) for fit in fits):
        return compare_curves(given)
    raise InputError(
        say(
            "compare takes two or more results of regress, or of fit_curve: compare(small, large).",
            "compare 需要两个或更多 regress 的结果，或 fit_curve 的结果：compare(small, large)。",
        )
    )
