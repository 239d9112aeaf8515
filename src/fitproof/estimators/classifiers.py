"""Logistic regression and the linear support vector machine."""

import math
import warnings
from dataclasses import KW_ONLY
from typing import Any

from fitproof.arrays import Floats, number
from fitproof.errors import InputError
from fitproof.estimators.base import elastic_net, parameters
from fitproof.estimators.checks import one_of, share
from fitproof.estimators.classification import LinearClassifier
from fitproof.terms.class_losses import Multinomial
from fitproof.terms.loss import Loss
from fitproof.terms.losses import Logistic
from fitproof.terms.piecewise_losses import Hinge, SquaredHinge
from fitproof.terms.term import Objective

_L1_RATIOS = {"l1": 1.0, "l2": 0.0}
_HINGES = {"hinge": Hinge, "squared_hinge": SquaredHinge}


@parameters
class LogisticRegression(LinearClassifier):
    """Minimise C·Σ weight·(-log chance of the row's class) + ρ‖w‖₁ + ½(1 - ρ)‖w‖².

    Three classes or more share one multinomial model.

    Parameters
    ----------
    alpha, C : float
        Give one of them: alpha = 1/C, and the default is 1. At alpha = 0 there is no penalty, and
        `result_` holds the standard errors and tests.
    l1_ratio : float
        ρ.
    penalty : "l1", "l2", "elasticnet" or None, optional
        The older spelling: ρ = 1, ρ = 0, ρ = `l1_ratio`, and no penalty.
    class_weight : dict or "balanced", optional
        It multiplies `sample_weight`.
    fit_intercept, tol
        As for `Ridge`.
    dual, intercept_scaling, random_state, solver, max_iter, verbose, warm_start, n_jobs
        Without effect on the answer. The intercept is never penalised.

    Raises
    ------
    UnboundedError
        From `fit`, if there is no penalty and the classes are separated.
    """

    penalty: str | None = "deprecated"
    _: KW_ONLY
    alpha: float = 1.0
    C: float = 1.0
    l1_ratio: float | None = 0.0
    dual: bool = False
    tol: float = 1e-4
    fit_intercept: bool = True
    intercept_scaling: float = 1
    class_weight: Any = None
    random_state: Any = None
    solver: str = "lbfgs"
    max_iter: int = 100
    verbose: int = 0
    warm_start: bool = False
    n_jobs: int | None = None

    def _is_joint(self) -> bool:
        return len(self.classes_) > 2

    def _gives_chances(self) -> bool:
        return True

    def _loss(self, X: Any, y: Any, weights: Floats | None) -> Loss:
        return (Multinomial if self._is_joint() else Logistic)(X, y, weights=weights)

    def _objective(self, loss: Loss) -> Objective:
        one_of(self.penalty, "penalty", (*_L1_RATIOS, "elasticnet", None, "none", "deprecated"))
        alpha = number(self.alpha, "alpha")
        if alpha != 1 and self.C != 1:
            raise InputError("Give alpha or C, which is 1/alpha, but not both.")
        if math.inf == self.C or alpha == 0:
            return loss
        if self.penalty in (None, "none"):
            self._warn_if_overruled(alpha != self.C or bool(self.l1_ratio), "C and l1_ratio")
            return loss
        return number(self.C, "C", positive=True) / alpha * loss + elastic_net(self._ratio())

    def _ratio(self) -> float:
        if self.penalty in _L1_RATIOS:
            ratio = _L1_RATIOS[self.penalty]
            self._warn_if_overruled(self.l1_ratio not in (None, 0, ratio), "l1_ratio")
            return ratio
        is_unset = self.l1_ratio is None and self.penalty == "deprecated"
        return 0.0 if is_unset else share(self.l1_ratio, "l1_ratio")

    def _warn_if_overruled(self, is_overruled: bool, names: str) -> None:
        # Not a refusal, as older grid searches cross every penalty with every C and l1_ratio.
        if is_overruled:
            warnings.warn(f"penalty={self.penalty!r} overrules {names}.", UserWarning, 2)


@parameters
class LinearSVC(LinearClassifier):
    """Minimise C·Σ weight·max(0, 1 - s·(Xw + b))² + ½‖w‖², with s the label's sign.

    With three classes or more, each is fitted against the rest, and `solution_` is a list.

    Parameters
    ----------
    penalty : {"l2", "l1"}
        ½‖w‖² or ‖w‖₁.
    loss : {"squared_hinge", "hinge"}
        Either goes with either penalty.
    C : float
    multi_class : {"ovr"}
    class_weight, fit_intercept, tol
        As for `LogisticRegression`.
    dual, intercept_scaling, verbose, random_state, max_iter
        Without effect on the answer. The intercept is never penalised.
    """

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    dual: bool | str = "auto"
    tol: float = 1e-4
    C: float = 1.0
    multi_class: str = "ovr"
    fit_intercept: bool = True
    intercept_scaling: float = 1
    class_weight: Any = None
    verbose: int = 0
    random_state: Any = None
    max_iter: int = 1000

    def _loss(self, X: Any, y: Any, weights: Floats | None) -> Loss:
        one_of(self.multi_class, "multi_class", ("ovr",))
        return _HINGES[one_of(self.loss, "loss", _HINGES)](X, y, weights=weights)

    def _objective(self, loss: Loss) -> Objective:
        ratio = _L1_RATIOS[one_of(self.penalty, "penalty", _L1_RATIOS)]
        return number(self.C, "C", positive=True) * loss + elastic_net(ratio)
