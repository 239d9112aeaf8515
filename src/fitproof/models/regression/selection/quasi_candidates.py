"""Score models by a quasi-likelihood, where a likelihood is lacking or makes noise look strong."""

import math
from dataclasses import replace

from scipy.special import fdtrc

from fitproof.errors import FitproofError
from fitproof.models.regression.families import Family
from fitproof.models.regression.families.family import Estimate
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.fitting.errors import overdispersion_of
from fitproof.models.regression.selection.candidates import LikelihoodCandidates, Score

# With fewer cases than this for each coefficient, a model leaves too little to show the variance.
_CASES_EACH = 2


class QuasiCandidates(LikelihoodCandidates):
    """Each row's log-likelihood is divided by its dispersion, which is the same in every model.

    For one dispersion in all rows, that makes AIC the quasi-likelihood's QAIC.
    """

    def __init__(self, family: Family, sample: Sample, df: float, cases: int) -> None:
        super().__init__(family, sample)
        self._df, self._cases = df, cases

    @classmethod
    def judged_by(cls, family: Family, sample: Sample, model: Estimate) -> "QuasiCandidates | None":
        """With the variance that one model of the sample shows; None if that is the law's own."""
        if family.has_dispersion:  # An exact fit shows none, and any tiny one then orders the rest.
            weights = sample.w / max(model.dispersion, 1e-20 * model.null_loss() / sample.n, 1e-60)
        elif (found := overdispersion_of(model)) is not None:
            weights = sample.w / (1 + found.excess(model.counts.sizes))
        else:
            return None
        return cls(
            family, replace(sample, weights=weights), model.df_residual, family.size(sample).cases
        )

    def cost(self, criterion: str) -> float:
        return math.log(self._cases) if criterion == "bic" else super().cost(criterion)

    def _tail(self, gain: float, df: int, large: Score) -> float:
        """F, because the variance is estimated."""
        return float(fdtrc(df, self._df, gain / df))


def roomy_fit(family: Family, sample: Sample) -> Estimate | None:
    """The fit to all of a sample's columns; None if it does not exist, or has few rows to spare."""
    cases = family.size(sample).cases
    if _CASES_EACH * len(sample.names) > cases or len(sample.names) + sample.intercept >= cases:
        return None
    try:
        return family.fit(sample.columns(Aliasing.of(sample).kept if sample.names else []))
    except FitproofError:
        return None
