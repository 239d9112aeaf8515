"""What a family supplies, and its estimate. The fitting, tests and prediction are shared."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.display.language import local, say
from fitproof.display.phrases import spaced
from fitproof.errors import InputError
from fitproof.inference.covariance import Root, small_sample_factor
from fitproof.inference.delta import Ends
from fitproof.inference.dispersion import Counts
from fitproof.inference.sandwich import ScoredRows
from fitproof.lazy import deferred, lazy
from fitproof.models.regression.families.forecast import Forecast, PredictionState
from fitproof.models.regression.families.responses import is_whole, numeric_response
from fitproof.models.regression.families.sample import Sample, Size, inverse_root, linear_predictor
from fitproof.operators.coded import require_room
from fitproof.operators.curvature import Diagonal
from fitproof.operators.hessian import Hessian
from fitproof.program.point import Point
from fitproof.solve.normal_form import NormalForm
from fitproof.solve.problem import Problem
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Solution, Start
from fitproof.tables.formula.design import ModelData
from fitproof.terms.loss import Loss
from fitproof.terms.term import Objective
from fitproof.threads import own_threads

Statistics = dict[str, float]
T = TypeVar("T")


class Ratio(NamedTuple):
    """What exp(coefficient) is called: as a column, and in words."""

    name: str
    title: str


class Remedies(NamedTuple):
    """What diagnostics advise against each thing that they find."""

    outliers: str = say(
        'family="mm" gives a fit that outliers cannot pull.',
        '也可改用不受异常值左右的 MM 稳健回归（family="mm"）。',
    )
    spread: str = say('use cov="HC3" for robust errors.', '宜改用稳健标准误（cov="HC3"）。')
    runs: str = say(
        'add the missing trend, or use cov="HAC" for a time series and cluster= for groups.',
        '可加入遗漏的趋势项；时间序列可改用 cov="HAC"，分组数据可改用 cluster=。',
    )
    overdispersion: str = say(
        'family="negative_binomial"', '负二项回归（family="negative_binomial"）'
    )


@dataclass(frozen=True)
class Family(ABC):
    """A kind of regression. Its fields are its options, and what it learns beside the coefficients.

    Its fields are saved with a model, by name. The keyword-only ones are learnt, and not options.
    A model's *parameters* are its coefficients, followed by any `ancillary` ones.
    """

    name: ClassVar[str]
    # What tests are held against: the normal law, or Student's on the residual degrees of freedom.
    reference: ClassVar[Literal["normal", "t"]] = "normal"
    # Whether the noise has a scale to estimate. Weights are then precisions, and count no rows.
    has_dispersion: ClassVar[bool] = False
    # Whether the estimate is linear in the response, so that one triangle holds every submodel.
    is_least_squares: ClassVar[bool] = False
    has_likelihood: ClassVar[bool] = True
    has_tests: ClassVar[bool] = True
    # Under a prior no column is redundant, and intervals are credible ones.
    has_prior: ClassVar[bool] = False
    # Whether each row has a leverage in a weighted least-squares form of the fit.
    has_hat_matrix: ClassVar[bool] = False
    # Whether even the classical errors are built row by row, and so may rest on a few.
    has_sandwich: ClassVar[bool] = False
    # Whether its errors rest on estimated densities, which a test by `rank_scores` does without.
    has_rank_scores: ClassVar[bool] = False
    # Whether thresholds or a baseline do the intercept's work, so that none is reported.
    absorbs_intercept: ClassVar[bool] = False
    is_classifier: ClassVar[bool] = False
    # False where it predicts a quantile or the middle of a range, which a logarithm carries over.
    predicts_mean: ClassVar[bool] = True
    # +1 or -1 for a model of times, as a higher predictor brings the event sooner or later.
    risk_sign: ClassVar[int] = 0
    # For such a model, the scale on which the usual bands of its curves are symmetric.
    band_scale: ClassVar[str] = "log"
    # None where a row has a residual for each class.
    residual_name: ClassVar[str | None] = say("residual", "残差")
    remedies: ClassVar[Remedies] = Remedies()

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    def ratio(self) -> Ratio | None:
        return None

    @property
    def is_measured(self) -> bool:
        """Whether the linear predictor is in the response's own units."""
        return self.ratio is None

    @property
    def has_log_link(self) -> bool:
        """Whether the mean is exp(η), so that an offset scales it."""
        return False

    @property
    def law(self) -> str:
        """The options that two fits must share for one to be a special case of the other."""
        options = ((name, getattr(self, name, None)) for name in ("link", "power"))
        return ", ".join(f"{name}={value!r}" for name, value in options if value is not None)

    @property
    def direction(self) -> int:
        """+1 or -1, as the prediction rises or falls with the linear predictor."""
        return 1

    @property
    def models_counts(self) -> bool:
        return False

    @property
    def may_be_overdispersed(self) -> bool:
        """Whether the mean is taken to fix the variance, which the counts may belie."""
        return False

    @property
    def covariances(self) -> tuple[str, ...]:
        """The kinds of standard errors that it has."""
        return ("classical", "HC0", "HC1", *("HC2", "HC3") * self.has_hat_matrix, "HAC", "cluster")

    @property
    def takes_random_effects(self) -> bool:
        """Whether it has a marginal likelihood for random effects and smooths."""
        return False

    @property
    def takes_penalty(self) -> bool:
        return not self.has_prior

    @property
    def is_one_solve(self) -> bool:
        """Whether a fit is one solve of `problem`, with no `_fit` of its own."""
        return False

    @property
    def streams(self) -> bool:
        """Whether a table in pieces can be fitted. Such a family is a `GLM`."""
        return False

    @property
    def maximises_likelihood(self) -> bool:
        """Or a quasi-likelihood. Either way, a fall in deviance tests a term."""
        return self.has_likelihood

    # The data.

    # Of the roles that a formula can fill, as by cbind() or Surv(), those that `read` looks at.
    formula_roles: ClassVar[tuple[str, ...]] = ()

    def roles(self) -> dict[str, str]:
        """The further columns that the family needs, by role."""
        return {}

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        """Code the response. Gives the family with any levels that it has learnt."""
        y = numeric_response(data.response, self.name) if data.y is None else data.y
        return self, Sample.of(data, y)

    @property
    def classes(self) -> tuple[str, ...]:
        """A classifier's levels, in the order of their codes."""
        return ()

    @property
    def strata_names(self) -> tuple[str, ...]:
        return ()

    def counts_rows(self, y: Floats, weights: Floats | None) -> bool:
        """Whether each weight is a number of like rows. A fraction cannot be, nor a precision."""
        can_count = self.has_likelihood and not self.has_dispersion
        return weights is not None and can_count and is_whole(weights)

    def copies(self, sample: Sample) -> Floats:
        """How many independent cases each row stands for."""
        if sample.repeats is not None:
            return sample.repeats
        is_own = sample.weights is None or self.counts_rows(sample.y, sample.weights)
        return sample.w if is_own else np.ones(sample.n)

    def size(self, sample: Sample) -> Size:
        if sample.repeats is not None:
            return Size(sample.n, float(sample.repeats.sum()), True)
        weight = sample.n if sample.weights is None else sample.weights.sum()
        return Size(sample.n, float(weight), self.counts_rows(sample.y, sample.weights))

    def outcomes(self, sample: Sample) -> tuple[Indices | slice, Floats, Floats | None]:
        """For a classifier: the row, the class and the weight of each outcome that was seen."""
        return slice(None), sample.y, sample.weights

    # The fit.

    @abstractmethod
    def loss(self, sample: Sample) -> Loss:
        """The engine's term for these rows."""

    def penalised_loss(self, sample: Sample) -> Loss:
        """The term to put under a penalty."""
        return self.loss(sample)

    def fit(self, sample: Sample, penalty: Objective | None = None) -> "Estimate":
        """A penalty is added to the mean loss. Without one, no column may be redundant."""
        with own_threads():
            return self._fit(sample, penalty)

    def _fit(self, sample: Sample, penalty: Objective | None) -> "Estimate":
        """The estimate's family holds anything that was learnt beside the coefficients."""
        return self.solve(sample, penalty)

    def problem(
        self, sample: Sample, penalty: Objective | None = None, prior: Objective | None = None
    ) -> Problem:
        """For the coefficients, at this family's own scale or shape. It is convex."""
        loss = self.loss(sample) if penalty is None else self.penalised_loss(sample)
        loss.names = sample.names
        objective = loss if penalty is None else loss / loss.total_weight + penalty
        return Problem(objective if prior is None else objective + prior, (), sample.intercept)

    def solve(
        self,
        sample: Sample,
        penalty: Objective | None = None,
        start: "Estimate | Start | None" = None,
        prior: Objective | None = None,
    ) -> "Estimate":
        problem = self.problem(sample, penalty, prior)
        given = start.solution if isinstance(start, Estimate) else start
        if penalty is None:
            return Estimate.solving(self, sample, problem, given)
        return Estimate(self, sample, problem.solve(start=given), problem.form, True)

    def first_guess(self, sample: Sample, gram: Hessian) -> Start | None:
        """A start that is cheap, given the factored Gram matrix of the centred design."""
        return None

    def at(self, sample: Sample, solution: Solution) -> "Estimate":
        """The plain loss at coefficients that were found some other way."""
        return Estimate(self, sample, solution, self.problem(sample).form)

    def parameters(self, sample: Sample, solution: Solution) -> Floats:
        intercepts = [solution.intercept] * sample.intercept
        return np.concatenate([intercepts, solution.x], axis=None)

    def coefficient_names(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        """The coefficients' names, given the design's columns with any intercept."""
        return columns

    @property
    def equation_classes(self) -> tuple[str, ...]:
        """Where there are several equations, the class that each sets against the first."""
        return tuple(self.classes[1:]) if self.equations > 1 else ()

    def ancillary(self) -> tuple[str, ...]:
        """The names of the parameters that follow the coefficients."""
        return ()

    def thresholds(self) -> tuple[str, ...]:
        """The ancillary parameters that share the intercept's work."""
        return ()

    @property
    def equations(self) -> int:
        return 1

    # Its measures.

    @abstractmethod
    def statistics(self, estimate: "Estimate") -> Statistics:
        """The family's own measures of fit."""

    def null_prediction(self, sample: Sample) -> tuple[float, Floats] | None:
        """By an intercept alone: the linear predictor and the mean, where no solve is needed."""
        return None

    def own_losses(self, sample: Sample, eta: Floats) -> Statistics:
        """Totals over any rows that judge their predictions, beside the squared errors."""
        return {}

    def concordance(self, sample: Sample, eta: Floats) -> float:
        """For a model of times: how well these linear predictors rank them, within strata."""
        raise NotImplementedError

    def among(self, codes: Indices) -> Self:
        """For a family with `outputs`: the same, of only these classes."""
        raise NotImplementedError

    def error_statistics(self, root: Floats) -> Statistics:
        """Those that depend on the kind of errors."""
        return {}

    def log_likelihood(self, estimate: "Estimate") -> float:
        return estimate.saturated - estimate.loss_value

    def saturated(self, sample: Sample) -> float:
        """The part of the log-likelihood that no parameter touches. It adds up over rows."""
        return 0.0

    def null_loss(self, sample: Sample) -> float:
        """The loss of the model with no columns, at this family's own scale or shape."""
        return self.solve(sample.columns([])).loss_value

    def likelihood_ratio(self, estimate: "Estimate", statistics: Statistics) -> float:
        """Twice the gain in log-likelihood over the model with no columns."""
        return statistics["null_deviance"] - statistics["deviance"]

    def parameter_count(self, estimate: "Estimate") -> int:
        """The number of estimated parameters, for AIC and BIC."""
        return len(estimate.parameters) + self.has_dispersion

    def degrees_of_freedom(self, estimate: "Estimate") -> float:
        return estimate.size.cases - len(estimate.parameters)

    def dispersion(self, estimate: "Estimate") -> float:
        """What a difference of deviances is divided by, in a test."""
        return 1.0

    # Its errors and its rows.

    def rank_scores(self, estimate: "Estimate") -> Floats:
        """Each row's pull on its prediction, whose law does not depend on that of the noise."""
        raise NotImplementedError

    def bread(self, estimate: "Estimate") -> Root:
        """A root of the inverse of the information, over the parameters."""
        return estimate.inverse_hessian_root()

    def covariance(self, estimate: "Estimate") -> Root | None:
        """The classical one; None where the family has none."""
        return estimate.bread

    @property
    def telling_share(self) -> float:
        """The share of the rows that tell the family's own sandwich anything."""
        return 1.0

    def working_weights(self, estimate: "Estimate") -> Floats:
        """Each row's weight in the fit."""
        return estimate.sample.w

    def working_root(self, estimate: "Estimate") -> Root:
        """A root of (ZᵀWZ)⁻¹, for the design Z and the working weights W."""
        return estimate.inverse_gram_root()

    def slopes(self, estimate: "Estimate") -> Floats:
        """The loss's derivative by each row's linear predictor."""
        return estimate.loss_slopes()

    def scores(self, estimate: "Estimate", columns: Floats) -> Floats:
        """Each row's gradient of the loss by the parameters, times some columns of the bread."""
        return estimate.sample.times(columns) * self.slopes(estimate)[:, None]

    def fitted(self, estimate: "Estimate") -> Floats:
        return self.mean(estimate.eta, estimate.parameters[len(estimate.names) :])

    def residuals(self, estimate: "Estimate") -> Floats:
        return estimate.sample.y - estimate.fitted

    def scaled_residuals(self, estimate: "Estimate") -> Floats | None:
        """The residuals in units of a robust scale, where the family has one."""
        return None

    def robustness_weights(self, estimate: "Estimate") -> Floats:
        """How much each row counts, from 1 for an ordinary row down to 0."""
        raise InputError(
            say(
                'Only the "huber" and "mm" families have robustness weights.',
                '只有 "huber" 和 "mm" 模型才有稳健权重。',
            )
        )

    def counts(self, y: Floats, eta: Floats, exposure: Floats) -> Counts:
        """Where it `may_be_overdispersed`. The exposure is a row's weight over its copies."""
        raise NotImplementedError

    def drift(self, estimate: "Estimate") -> tuple[Floats, Floats] | None:
        """Where effects might change over time: the score and information of such a change."""
        return None

    def parted_slopes(self, estimate: "Estimate", columns: Floats) -> tuple[Floats, Floats] | None:
        """Where thresholds share their slopes: the score and information of letting them part."""
        return None

    # Prediction.

    @property
    def outputs(self) -> tuple[str, ...]:
        """The labels of a prediction's columns, where it has several."""
        return ()

    def mean(self, eta: Floats, ancillary: Floats) -> Floats:
        """The prediction for each linear predictor."""
        return eta

    def mean_slopes(self, eta: Floats, ancillary: Floats, output: int) -> Floats:
        """One output's slopes in each row: by the linear predictors, then the ancillary ones."""
        return np.tile(np.eye(1, 1 + len(ancillary)), (len(eta), 1))

    def likeliest(self, chances: Floats) -> Indices:
        """For a classifier, the code of each row's class. At even odds it is the success."""
        return chances.argmax(axis=1) if self.outputs else (chances >= 0.5).astype(np.intp)

    def prediction_state(self, estimate: "Estimate") -> PredictionState:
        return PredictionState()

    def require_whole(self, state: PredictionState, parameters: int) -> None:
        """Refuse a saved family and state that do not make one model."""
        if state.baseline is not None:
            raise InputError(
                say(
                    "a baseline belongs to a Cox model, and to no other",
                    "只有 Cox 模型才有基线风险",
                )
            )

    def mean_interval(self, rows: Forecast) -> Ends:
        """The linear predictor's interval, carried to the response's scale."""
        lower, upper = rows.around(rows.eta, rows.moves())[:: self.direction]
        return self.mean(lower, rows.ancillary), self.mean(upper, rows.ancillary)

    def prediction_interval(self, rows: Forecast) -> Ends:
        """An interval that holds a new response with the chance `level`."""
        raise InputError(
            say(
                f"The {self.name} family has no prediction interval. {self._instead()}.",
                f"{self.name} 模型没有预测区间。{self._instead()}。",
            )
        )

    def _instead(self) -> str:
        """What to use in place of a prediction interval."""
        return say(
            'A new row is one class or another. For the chances, use interval="confidence"',
            '新观测只会属于某一类别。若要概率的区间，请用 interval="confidence"',
        )

    def log_cumulative_hazard(
        self, state: PredictionState, ancillary: Floats, eta: Floats, strata: Indices, times: Floats
    ) -> Floats:
        """For a model of times: a row for each linear predictor, and a column for each time."""
        raise NotImplementedError

    def log_hazard_errors(self, rows: Forecast, strata: Indices, times: Floats) -> Floats:
        """The standard errors of `log_cumulative_hazard`."""
        raise NotImplementedError

    # Words.

    def modelled(self, response: str) -> str:
        """What a heading says that the regression is of."""
        return response

    def heading(self, response: str) -> str:
        response = self.modelled(response)
        return say(f"{local(self.title)} of {response}", spaced(response, "的", local(self.title)))

    def left_side(self, response: str) -> list[str]:
        """What the linear predictor equals, for each equation of the model."""
        return [response]

    def quantities(self, response: str) -> list[str]:
        """For each equation, in words, what a coefficient adds to or its ratio multiplies."""
        return [mean_of(response)]

    def predicted(self, response: str) -> str:
        """What a prediction is, in a few words."""
        return response

    def describe(self) -> list[str]:
        """Sentences on how to read the fit."""
        return []

    def describe_roles(self) -> list[str]:
        """For a report: sentences on what the equation alone does not show."""
        return []


@dataclass(frozen=True, eq=False)
class Estimate:
    """A family at the solution of its problem. All else is computed on first use.

    What must hold for a table in pieces too reaches the rows through `size`, `total` and
    `row_totals` alone.

    Attributes
    ----------
    form
        The convex problem that the solution minimises; for a non-convex fit, the plain loss.
    """

    family: Family
    sample: Sample
    solution: Solution
    form: NormalForm = deferred()
    penalised: bool = False

    in_memory: ClassVar[bool] = True

    @classmethod
    def solving(cls, family: Family, sample: Sample, problem: Problem, start: Any) -> Self:
        """For a problem that has no penalty. It keeps the predictions that were judged."""
        form = problem.form
        solution, point = problem._solved_at(form, Settings.of(None, None, None), start)
        estimate = cls(family, sample, solution, form)
        if point.loss is form.loss and not form.loss.is_quadratic:
            point.hessian, vars(estimate)["point"] = None, point
        return estimate

    @lazy
    def parameters(self) -> Floats:
        return self.family.parameters(self.sample, self.solution)

    @property
    def reports_intercept(self) -> bool:
        return self.sample.intercept and not self.family.absorbs_intercept

    @property
    def names(self) -> tuple[str, ...]:
        """The coefficients' names."""
        columns = ("Intercept",) * self.reports_intercept + self.sample.names
        return self.family.coefficient_names(columns)

    @lazy
    def size(self) -> Size:
        return self.family.size(self.sample)

    @property
    def df_residual(self) -> float:
        return self.family.degrees_of_freedom(self)

    @lazy
    def point(self) -> Point:
        """The answer as the engine sees it, with each row's slope and curvature to hand."""
        form, solution = self.form, self.solution
        return form.loss.at(form.layout.from_user(solution.x.ravel(), solution.intercept))

    @lazy
    def arguments(self) -> Floats:
        """The point's η, without the cost of its loss. For least squares, the residuals."""
        point = self.point
        return point.eta if point.has_prediction else self.form.loss.predictors(point.theta)

    def loss_slopes(self) -> Floats:
        if self.point.has_prediction or not self.family.has_hat_matrix:
            return self.point.prediction.slope
        return self.form.loss.function.slope(self.arguments)

    @lazy
    def loss_value(self) -> float:
        """The loss without any penalty, measured from the saturated model."""
        if (
            self.form.loss.is_quadratic
            and self.solution.solver == "least_squares"
            and not self.form.penalty.has_l2
        ):
            return self.solution.objective / self.form.weight  # Its residuals were the more exact.
        assert self.form.bound_loss is not None
        return (
            self.point.value
            if self.form.bound_loss is self.form.loss
            else self.form.bound_loss.value_at(self.point.theta)
        )

    @lazy
    def eta(self) -> Floats:
        """The linear predictor, with the offset."""
        coef = self.parameters[: len(self.names)]
        return linear_predictor(
            self.sample.matrix, coef, self.reports_intercept, self.sample.offset
        )

    @lazy
    def fitted(self) -> Floats:
        return self.family.fitted(self)

    @lazy
    def log_likelihood(self) -> float:
        return self.family.log_likelihood(self)

    def small_sample_factor(self, cov: str, clusters: int | None, has_t: bool) -> float:
        return small_sample_factor(cov, self.size.cases, len(self.parameters), clusters, has_t)

    def criterion(self, cost: float) -> float:
        """-2·log-likelihood + cost·parameters: AIC for a cost of 2, and BIC for log n."""
        return -2 * self.log_likelihood + cost * self.family.parameter_count(self)

    @lazy
    def bread(self) -> Root:
        return self.family.bread(self)

    @lazy
    def saturated(self) -> float:
        return self.family.saturated(self.sample)

    @lazy
    def dispersion(self) -> float:
        return self.family.dispersion(self)

    def null_loss(self) -> float:
        return self.family.null_loss(self.sample)

    def inverse_hessian_root(self) -> Root:
        """A root of the inverse of the objective's Hessian, over intercepts and coefficients."""
        form, loss = self.form, self.form.loss
        hessian = loss.whole_hessian if loss.is_quadratic else loss.hessian(self.point)
        return inverse_root(hessian, form.penalty.l2, form.layout, form.names)

    def inverse_gram_root(self) -> Root:
        form, weights = self.form, self.working_weights
        if not self.family.has_hat_matrix:
            return self.sample.inverse_gram_root(weights)
        # The problem has the same centred design, and has mostly factored its plain Gram matrix.
        is_plain = weights is self.sample.w
        gram = form.loss.whole_hessian if is_plain else Hessian(form.loss.design, Diagonal(weights))
        return inverse_root(gram, None, form.layout, form.names)

    @lazy
    def working_weights(self) -> Floats:
        return self.family.working_weights(self)

    @lazy
    def working_root(self) -> Root:
        return self.family.working_root(self)

    @property
    def whitened(self) -> Floats:
        """The design in coordinates where its weighted Gram matrix is the identity."""
        return self.sample.times(self.working_root.whole())

    def leverage(self) -> Floats:
        return self.rows().leverage

    def rows(self) -> ScoredRows:
        return self.rows_under(self.working_weights, self.working_root)

    def rows_under(self, weights: Floats, root: Root) -> ScoredRows:
        family, sample = self.family, self.sample

        def score() -> Floats:
            if family.has_hat_matrix:
                return family.slopes(self)
            columns = self.bread.folded
            require_room(4 * sample.n, columns.shape[1], say("The rows' scores", "各行的得分"))
            return family.scores(self, columns)

        copies, design = family.copies(sample), sample.plain_design
        parts = sample.y, sample.w, copies, weights, design, root, score, sample.clusters
        return ScoredRows(*parts, lambda: self.arguments)

    @lazy
    def counts(self) -> Counts:
        sample = self.sample
        return self.family.counts(sample.y, self.arguments, sample.w / self.family.copies(sample))

    def total(self, summarise: Callable[[Sample, Floats], T]) -> T:
        """Add up a summary of the rows and their fitted values."""
        if self.family.is_measured:
            return summarise(self.sample, self.fitted)
        return summarise(self.sample, self.family.mean(self.arguments, np.empty(0)))

    def row_totals(self) -> Callable[[Callable[[ScoredRows], Any]], Any]:
        """What adds up summaries of the rows as the errors see them. They share any leverages."""
        rows = self.rows()
        return lambda summarise: summarise(rows)

    def deviances(self) -> Statistics:
        return {"deviance": 2 * self.loss_value, "null_deviance": 2 * self.null_loss()}

    def statistics(self) -> Statistics:
        found: Statistics = {"n": self.size.rows}
        if self.size.counts_rows:
            found["weight_sum"] = self.size.weight
        if not self.penalised:
            found["df_residual"] = self.df_residual
        found |= self.family.statistics(self)
        if self.family.has_likelihood:
            found["log_likelihood"] = self.log_likelihood
            if not self.penalised:
                found |= {"aic": self.criterion(2), "bic": self.criterion(self.size.bic_cost)}
        return found


def mean_of(response: str) -> str:
    return say(f"the mean of {response}", spaced(response, "的均值"))


def form_of(family: Family, sample: Sample) -> NormalForm:
    """For an estimate that states its problem only when asked."""
    return family.problem(sample).form
