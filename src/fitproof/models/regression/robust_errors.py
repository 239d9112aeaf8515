"""Standard errors that allow for unequal variance or for clusters."""

from dataclasses import replace

from fitproof.inference.covariance import clustered, heteroscedastic
from fitproof.models.regression.fit import Fit


def with_robust_errors(fit: Fit, cov: str) -> Fit:
    """The fit with sandwich errors. With G clusters, Student's t has G - 1 degrees of freedom."""
    estimate, clusters = fit.training.estimate, fit.training.clusters
    scores = fit.family.scores(estimate)
    if clusters is None:
        return replace(
            fit, cov=cov, root=heteroscedastic(cov, estimate.bread, scores, estimate.leverage)
        )
    root = clustered(estimate.bread, scores, clusters, small_sample=fit.family.uses_t)
    return replace(fit, cov=cov, root=root, df=int(clusters.max()) if fit.family.uses_t else None)
