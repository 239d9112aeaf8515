"""Standard errors that allow for unequal variance or for clusters."""

from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.covariance import clustered, heteroscedastic, lengths, score_size
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.term_tests import overall_wald
from fitproof.tables.table import listed

_ONE_UNIT = say(
    "Robust errors take each row as one sampled unit, whatever its weight. If a weight counts "
    "separate cases, give each case its own row.",
    "稳健标准误把每一行当作一个抽样单位，而不论其权重。若权重表示例数，请让每例各占一行。",
)


def with_robust_errors(fit: Fit, cov: str) -> Fit:
    """The fit with sandwich errors. With G clusters, Student's t has G - 1 degrees of freedom."""
    estimate, clusters = fit.training.estimate, fit.training.clusters
    if estimate.sample.n <= len(fit.parameters):
        raise InputError(
            f"Robust errors are estimated from residuals, and {len(fit.parameters)} parameters "
            f'leave none in {estimate.sample.n} rows. Use fewer columns, or cov="classical".'
        )
    scores, count = fit.family.scores(estimate), None
    if clusters is None:
        leverage = estimate.leverage if cov in ("HC2", "HC3") else None
        root = heteroscedastic(cov, estimate.bread, scores, leverage)
    else:
        root = clustered(estimate.bread, scores, clusters, small_sample=fit.family.uses_t)
        count = int(clusters.max()) + 1
    return with_sandwich(fit, cov, root, score_size(estimate.bread, scores) * estimate.bread, count)


def with_sandwich(fit: Fit, cov: str, root: Floats, typical: Floats, clusters: int | None) -> Fit:
    """`typical` is the root that scores of their usual size would give."""
    # A likelihood ratio assumes the very variance that these errors doubt.
    statistics, df = {k: v for k, v in fit.statistics.items() if not k.startswith("lr_")}, fit.df
    if clusters is not None:
        statistics["n_clusters"], df = clusters, None if df is None else clusters - 1
    _refuse_vanished(fit, root, typical)
    if "log_scale_std_error" in statistics:
        statistics["log_scale_std_error"] = float(lengths(root[-1]))
    fit = replace(fit, cov=cov, root=root, df=df)
    are_counts = (
        clusters is None and df is None and fit.outlook is not None and fit.outlook.weighted
    )
    notes = fit.notes + (_ONE_UNIT,) * are_counts
    return replace(fit, statistics=statistics | overall_wald(fit), notes=notes)


def _refuse_vanished(fit: Fit, root: Floats, typical: Floats) -> None:
    """An error that is zero by construction would pass for certainty."""
    vanished = lengths(root) < 1e-9 * lengths(typical)
    if vanished.any():
        names = np.array([*fit.names, *fit.family.ancillary()])[vanished].tolist()
        raise InputError(
            f"The robust error of {listed(names)} would be zero, because it rests on single "
            "clusters, or on rows that the model fits exactly. Leave out the term that singles "
            'them out, or use cov="classical" without cluster.'
        )
