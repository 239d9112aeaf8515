"""The entries of a saved online estimator. JSON keeps every bit of a double."""

from typing import Any

import numpy as np

from fitproof.errors import InputError
from fitproof.estimators.online_descent import SGDClassifier, SGDRegressor
from fitproof.estimators.online_least_squares import OnlineLinearRegression
from fitproof.models.online.descent import Descent
from fitproof.models.online.least_squares import RunningSquares
from fitproof.models.saving.kinds import (
    ARRAY,
    COUNT,
    NUMBER,
    TEXT,
    Kind,
    many,
    named,
    one_of,
    optional,
    part,
    record,
    require,
)
from fitproof.operators.summaries import Triangle
from fitproof.solvers.stochastic.learner import Learner
from fitproof.solvers.stochastic.moments import RunningMoments


def _plain(value: Any, place: str = "A parameter or label") -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, str | int | float | None):
        raise InputError(f"{place} must be text or a number to be saved, not {value!r}.")
    return value


_PLAIN = Kind(_plain, _plain)
_PAIRS = many(many(_PLAIN))
# JSON's keys are text, so class weights are kept as pairs.
_PARAMETER = Kind(
    lambda value: _PAIRS.write(value.items()) if isinstance(value, dict) else _plain(value),
    lambda saved, place: (
        dict(_PAIRS.read(saved, place)) if isinstance(saved, list) else _plain(saved, place)
    ),
)
_DESCENT = record(
    Descent,
    learners=many(
        record(
            Learner,
            pull=ARRAY,
            stiffness=ARRAY,
            total=ARRAY,
            centre=ARRAY,
            rows=NUMBER,
            intercept=NUMBER,
            intercept_total=NUMBER,
            typical=NUMBER,
            intercept_step=NUMBER,
        )
    ),
    moments=many(record(RunningMoments, rows=NUMBER, weight=NUMBER, mean=ARRAY, variance=ARRAY)),
    seed=COUNT,
    passes=NUMBER,
)
_SQUARES = record(
    RunningSquares, triangle=record(Triangle, R=ARRAY, shift=ARRAY), rows=NUMBER, updates=NUMBER
)
_STATES = {SGDRegressor: _DESCENT, SGDClassifier: _DESCENT, OnlineLinearRegression: _SQUARES}
_NAMES, _LABELS = optional(many(TEXT)), optional(many(_PLAIN))


def _write(model: Any) -> Any:
    kind = next(each for each in _STATES if isinstance(model, each))
    given = {name: getattr(model, name) for name in kind().get_params()}
    if isinstance(given.get("random_state"), np.random.RandomState):
        given["random_state"] = None  # The seed that it gave is in the state.
    return {
        "estimator": kind.__name__,
        "parameters": named(_PARAMETER).write(given),
        "columns": model.n_features_in_,
        "names": _NAMES.write(getattr(model, "feature_names_in_", None)),
        "classes": _LABELS.write(getattr(model, "classes_", None)),
        "n_iter": getattr(model, "n_iter_", None),
        "state": _STATES[kind].write(model._state),
    }


def _read(saved: Any, place: str) -> Any:
    kinds = {each.__name__: each for each in _STATES}
    kind = kinds[part(saved, "estimator", one_of(*kinds), place)]
    model = kind(**part(saved, "parameters", named(_PARAMETER), place))
    model.n_features_in_ = part(saved, "columns", COUNT, place)
    model._state = part(saved, "state", _STATES[kind], place)
    if (names := part(saved, "names", _NAMES, place)) is not None:
        model.feature_names_in_ = np.array(names, object)
    if kind is SGDClassifier:
        model.classes_ = np.array(part(saved, "classes", many(_PLAIN), place))
    if kind is not OnlineLinearRegression:
        model.n_iter_ = part(saved, "n_iter", COUNT, place)
        model.solution_ = None
    return model


MODEL = Kind(_write, _read)


def check_parts_agree(model: Any) -> None:
    """Refuse entries that do not make one model, and work out the coefficients of one that does."""
    size, state = model.n_features_in_, model._state
    require(
        len(getattr(model, "feature_names_in_", range(size))) == size,
        "the names are not the columns'",
    )
    if isinstance(state, Descent):
        _check_descent(state, size, getattr(model, "classes_", np.arange(2)))
    else:
        R, shift = state.triangle.R, state.triangle.shift
        require(
            (R.shape, shift.shape) == ((size + 2, size + 2), (size + 1,)),
            "the triangle is not the columns'",
        )
        require(np.isfinite(R).all() and np.isfinite(shift).all(), "the triangle is not finite")
        require(_are_counts(state.rows, state.updates), "a count is not one")
    model._publish()


def _are_counts(*values: Any) -> bool:
    return all(type(value) is int and value >= 0 for value in values)


def _check_descent(state: Descent, size: int, classes: Any) -> None:
    """The kernel trusts these sizes."""
    require(
        len(classes) > 1 and np.array_equal(classes, np.unique(classes)),
        "the classes are not in order",
    )
    scores = 1 if len(classes) == 2 else len(classes)
    require(len(state.learners) == len(state.moments) == scores, "the scores are not the classes'")
    require(_are_counts(state.passes, *(each.rows for each in state.moments)), "a count is not one")
    for each in (*state.learners, *state.moments):
        for name, value in vars(each).items():
            is_sized = isinstance(value, int | float) or value.shape == (size,)
            require(
                is_sized and np.isfinite(value).all(), f"{name} is not finite, or not the columns'"
            )
    for learner, moments in zip(state.learners, state.moments, strict=True):
        least = min(learner.rows, learner.typical, moments.weight, moments.variance.min())
        require(
            least >= 0 and min(learner.stiffness.min(), learner.intercept_step) > 0,
            "a size is negative",
        )
