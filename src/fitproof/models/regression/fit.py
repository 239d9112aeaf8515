"""The results of a regression: its numbers, with the methods that users call on them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from fitproof.display.document import Block, Document, Heading, Section
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import changed
from fitproof.models.regression.diagnostics import classification, term_tests
from fitproof.models.regression.diagnostics.checks import Checks
from fitproof.models.regression.diagnostics.term_tests import drift_tests
from fitproof.models.regression.effects.marginal_means import marginal_means
from fitproof.models.regression.effects.restrictions import restrictions
from fitproof.models.regression.effects.scenarios import Margins
from fitproof.models.regression.effects.slopes import average_effects
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.prediction.predict import predict, with_classes
from fitproof.models.regression.prediction.survival_curves import survival_curves
from fitproof.models.regression.presentation.diagnostic_plots import (
    plot_diagnostics,
    residual_picture,
)
from fitproof.models.regression.presentation.effect_results import Effects
from fitproof.models.regression.presentation.findings import findings
from fitproof.models.regression.presentation.labels import coefficient_labels, coefficient_names
from fitproof.models.regression.presentation.mean_results import Means
from fitproof.models.regression.presentation.plots import plot_fit
from fitproof.models.regression.presentation.ratios import column_steps
from fitproof.models.regression.presentation.report import document_of
from fitproof.models.regression.presentation.summary import summarise
from fitproof.models.regression.presentation.validation import Validation, validate
from fitproof.models.regression.presentation.wald_result import WaldTest
from fitproof.models.regression.presentation.wording import heading_of
from fitproof.models.results.result import Result
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Checks, Result):
    """Print it to read the checks in words. One that has no meaning for the fit is None.

    Attributes
    ----------
    vif, gvif : Series
        How many times overlap with the others inflates the variance of each column, and each term.
    leverage, studentized_residual, cooks_distance : Series
        By row label. The last two are NaN for a row of leverage 1.
    outlier_limit : float
        The size that any studentised residual of a linear model passes by chance in 5% of samples.
        Huber and MM fits measure residuals in robust scales.
    normality, unequal_variance, autocorrelation : Check
        Each has a `name`, a `statistic` and a `p_value`.
    overdispersion : float
        Pearson's χ² over its degrees of freedom, which is about 1 if the counts vary as modelled.
    overdispersion_test : Check
        Dean and Lawless's one-sided score test of a Poisson or grouped binomial fit.
    proportional_hazards, proportional_odds : DataFrame
        Score tests of a Cox or an ordinal model, for each term and for all (`GLOBAL`).
    random_effects, outlying_groups : DataFrame
        For each random effect, its number of groups and a test of normality; and the groups that
        lie further out than chance allows. `standardized_effects` has the values behind both.
    smooths : DataFrame
        Each curve's `edf` and `knots`, and whether its basis `is_too_small`.
    has_rough_leverage : bool
        Whether so many absorbed levels cross that leverages are approximate.
    """

    @property
    def solution(self) -> Solution:
        return self.fit.solution

    def blocks(self) -> list[Block]:
        heading = heading_of(self.fit)
        return [Heading(say(f"Diagnostics. {heading}", f"模型诊断：{heading}")), *findings(self)]

    def document(self) -> Document:
        title = heading_of(self.fit)
        blocks = [*findings(self), residual_picture(self.fit)]
        return Document(title, [Section(say("Diagnostics", "模型诊断"), blocks)])

    def plot(self) -> "Figure":
        """Residuals against the fit, their distribution and spread, and each row's influence."""
        return plot_diagnostics(self.fit)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FittedRegression, Result):
    """A fitted regression. Print it, or call `summary`, to read it.

    Each entry of `statistics` is an attribute too: `n`, `log_likelihood`, `aic`, `r_squared` and so
    on.

    Attributes
    ----------
    coef, std_error, p_value : Series
        Errors and p-values are NaN under a penalty, where the usual ones would be too small. So are
        those that would rest on one or two rows or clusters, and an undetermined one's p-value.
    aliased : tuple of str
        The columns left out as redundant.
    solution : Solution
        The engine's answer, with its certificate.
    cov : str
        The kind of standard errors: as asked for, or by default "classical" or "overdispersed".
    overdispersion : Overdispersion or None
        Without classical errors, how far Poisson or binomial counts vary beyond their law.
    df : float or None
        The degrees of freedom of tests and intervals; None where they use the normal distribution.
    notes : tuple of str
        What was skipped, dropped or read as missing.
    """

    def term_tests(self) -> pd.DataFrame:
        """Test each term whole, given all others but the interactions that contain it (type II).

        By F for least squares and by likelihood ratio for other likelihoods. Under robust errors,
        for Firth's fit and without a likelihood, by Wald's test. So too with groups or smooths: a
        Gaussian mixed fit has Satterthwaite's `df_denominator`, and each smooth its own test.
        """
        return term_tests.term_tests(self)

    def effects(
        self, of: Any = None, *, at: Any = None, by: Any = None, scale: str = "response"
    ) -> Effects:
        """Average marginal effects, with errors by the delta method from the fit's own covariance.

        For a number x that is mean(∂prediction/∂x) over the fitted rows, through every term that
        holds x. For a factor, or a column of 0 and 1, it is the mean change in the prediction from
        the first level to each other.

        Parameters
        ----------
        of : str or list of str, optional
            The variables. By default all, but for factors of over 60 levels.
        at : dict, optional
            Values to set in every row, as ``{"age": [30, 50]}``. Each combination gets its effects.
        by : str or list of str, optional
            Columns within whose groups to average.
        scale : {"response", "link"}
            That of `predict`, or of the linear predictor.
        """
        return Effects(self, average_effects(Margins(self), of, at, by, scale))

    def means(
        self, factor: Any, by: Any = None, *, at: Any = None, weights: str = "equal"
    ) -> Means:
        """Estimated marginal means, as in emmeans. `.pairs()` gives Tukey's comparisons.

        Each is the linear predictor at one level, averaged over the levels of the other factors,
        with numbers at their means. For several classes, the chances are averaged.

        Parameters
        ----------
        factor : str or list of str
            The variables whose levels get a mean.
        by : str or list of str, optional
            Variables at each of whose levels the means are given, and compared, apart.
        at : dict, optional
            Other values for any variable, as ``{"age": 50}``.
        weights : {"equal", "proportional"}
            Whether the other factors' levels count alike, or as often as they occur.
        """
        return Means(self, marginal_means(Margins(self), factor, by, at, weights))

    def test(self, hypothesis: Any) -> WaldTest:
        """Wald's test of the linear restrictions Rβ = r: (Rβ - r)ᵀ(RVRᵀ)⁻¹(Rβ - r).

        V is the fit's own covariance. Where the fit has t tests, this is divided by the number of
        restrictions and held against F.

        Parameters
        ----------
        hypothesis : str or list of str
            In the coefficients' names, such as ``"a = 2*b"``, ``"a = b = 0"`` or
            ``"a = 1, b = 0"``. A factor's name stands for each of its coefficients.
        """
        shown = [*coefficient_labels(self), *coefficient_names(self)]
        aliases = dict(zip(shown, self.names * 2, strict=True))
        return WaldTest(self, restrictions(self, hypothesis, aliases))

    def confusion(self, threshold: float | None = None) -> pd.DataFrame:
        """The weight of each observed class (rows) that is predicted as each class (columns).

        The likeliest class is predicted, or a binomial's success from a chance of `threshold` up.
        """
        return classification.confusion(self.training.estimate, threshold)

    def roc(self, level: object = None) -> pd.DataFrame:
        """The ROC curve of one class against the rest. Of two, the later is the default."""
        return classification.roc(self.training.estimate, level)

    def proportional_hazards(self) -> pd.DataFrame:
        """For a Cox fit, a score test that each term's effect, and all, stay the same over time."""
        if (tests := drift_tests(self)) is None:
            raise InputError(
                say(
                    "The test of proportional hazards needs a Cox fit without a penalty, and with "
                    "an error for every coefficient.",
                    "比例风险检验要求 Cox 拟合不带惩罚，且每个系数都有标准误。",
                )
            )
        return tests

    def diagnostics(self) -> Diagnostics:
        """Checks of the model's assumptions and of single rows. Print it to read them in words."""
        return Diagnostics.of(self)

    def validate(
        self, cv: Any = 10, seed: int | None = 0, *, new_groups: bool | str | None = None
    ) -> Validation:
        """Measure the fit on rows that it has not seen, beside a baseline that has no skill.

        Each fold is predicted by a fit to the others, with any selection and tuning done again.

        Parameters
        ----------
        cv : int, "time" or splitter
            As for `regress`. Random folds keep clusters whole, and share each class evenly.
        seed : int, optional
            Fixes the random folds.
        new_groups : bool or str, optional
            With random effects, True holds out whole groups of the grouping that has the fewest,
            and a name those of that grouping. False deals single rows, even of clusters.
        """
        return validate(self, cv, seed, new_groups=new_groups)

    def predict(
        self, new: Any, interval: str | None = None, level: float = 0.95, *, classes: bool = False
    ) -> Any:
        """Predict new rows on the response's scale: one output row for each, NaN where incomplete.

        Parameters
        ----------
        new : DataFrame, dict or path
        interval : {None, "confidence", "prediction"}
            For the mean, or for a new observation.
        classes : bool
            For a classifier: give a DataFrame with the likeliest `class` after the chances. Those
            of several classes are then named ``P(level)``.

        Returns
        -------
        Series, or with an interval a DataFrame of `fit`, `lower` and `upper`.
            For several classes, a DataFrame with a column for each. ``attrs["incomplete"]``
            counts the rows that are NaN.

        Raises
        ------
        InputError
            For a level that the fitted data did not hold.
        """
        found = predict(self, new, interval, level)
        return with_classes(self.family, found, interval is not None) if classes else found

    def survival(
        self, new: Any, times: Any = None, interval: str | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """For a Cox or Weibull fit, P(T > t): a row for each time, a column for each new row.

        Parameters
        ----------
        interval : {None, "confidence", "log", "log-log", "plain"}
            Adds pointwise bands, so that the columns stand under `fit`, `lower` and `upper`. They
            are symmetric in log S, log(-log S) or S. "confidence" is log for Cox, as in R, and
            log-log for Weibull.
        """
        return survival_curves(self, new, times, interval, level)

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """Draw the fit, and give the matplotlib figure.

        Parameters
        ----------
        kind : str, optional
            "diagnostics", "coefficients", "forest", "effects", "path", "roc", "survival",
            "random_effects", "absorbed" or "smooths". By default, the one that suits the fit.
        **options
            `level` for the coefficients, the forest plot and the ROC curve; `new`, `times`, `level`
            and `bands` for survival. For the effects, `of` names the variables, and `by` one that
            gets a line for each value. For random or absorbed effects, `of` names the groupings.
        """
        return plot_fit(self, kind, **options)

    def save(self, path: Any, bands: bool = False) -> None:
        """Write the model as JSON, without its data. `fitproof.load` reads it back.

        The bands of a Cox fit's curves need the mean of each risk set, from which single rows can
        be worked out. So the file holds them only with ``bands=True``.
        """
        from fitproof.models.saving.file import save

        if self.encoder is None:
            raise InputError(
                say(
                    "Only a fit from a formula can be saved. Fit the model with fp.regress.",
                    "只有由公式得到的拟合才能保存。请用 fp.regress 拟合。",
                )
            )
        state = self.prediction_state
        if not bands and state is not None and state.baseline is not None:
            state = changed(state, baseline=changed(state.baseline, errors=None))
        steps = None if self.family.ratio is None else column_steps(self)
        save(changed(self, prediction_state=state, steps=steps), "regression", path)

    def blocks(self) -> list[Block]:
        return summarise(self)

    def document(self) -> Document:
        """The content of the report. A loaded model's lacks the parts that need its rows."""
        return document_of(self)
