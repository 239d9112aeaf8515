"""The named models ignore a row that nothing explains, and how far an outlier lies."""

import zlib

import numpy as np
import pandas as pd
import pytest

import fitproof as fp
from fitproof import estimators
from fitproof.models.denoising.signals import denoise_signal

FILL = 9.96921e36


def table(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(61, 4))
    y = X @ [2, -1, 0, 0.5] + rng.normal(size=61)
    return pd.DataFrame(X, columns=list("abcd")).assign(y=y, count=rng.poisson(np.exp(y / 4)) * 1.0)


def with_value(frame, value):
    return frame.assign(y=frame.y.mask(frame.index == 5, value))


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("huber", {}),
        ("mm", {}),
        ("lad", {}),
        (fp.families.Quantile(0.25), {}),
        ("huber", {"penalty": "lasso", "alpha": 0.05}),
        ("huber", {"penalty": "ridge", "cv": 3}),
        ("lad", {"penalty": "group_lasso", "alpha": 0.05}),
        ("lad", {"penalty": "lasso", "alpha": 0.05}),
    ],
)
def test_a_robust_regression_does_not_mind_how_far_an_outlier_is(family, options):
    seed = zlib.crc32(f"{family} {options}".encode())
    near, *far = (
        fp.regress(
            "y ~ a + b + c + d", with_value(table(seed), (-1) ** seed * v), family, **options
        )
        for v in (1e3, *[1e9] * ("cv" not in options), FILL)
    )
    for fit in far:
        wanted = "local" if family == "mm" else "optimal"
        assert fit.solution.status == near.solution.status == wanted
        np.testing.assert_allclose(fit.coef, near.coef, atol=1e-6)
        if not options:
            np.testing.assert_allclose(fit.std_error, near.std_error, rtol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        estimators.QuantileRegressor(alpha=0.01),
        estimators.SGDRegressor("huber"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_robust_estimator_does_not_either(model):
    X = table(0)[list("abcd")]
    near, far = (model.fit(X, with_value(table(0), v).y).coef_.copy() for v in (1e3, FILL))
    np.testing.assert_allclose(far, near, atol=1e-4)


@pytest.mark.parametrize("huge", [1e9, 1e30])
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {}),
        ("gaussian", {"penalty": "lasso", "alpha": 0}),
        ("poisson", {}),
        ("minimax", {"weights": "weight"}),
    ],
)
def test_a_row_of_zeros_changes_no_fit_through_the_origin(family, options, huge):
    frame, response = table(0).assign(weight=1.0), "count" if family == "poisson" else "y"
    row = dict.fromkeys(frame, 0.0) | {response: huge, "weight": 0.1 / huge}
    plain, longer = (
        fp.regress(f"{response} ~ a + b + c + d - 1", each, family, **options)
        for each in (frame, pd.concat([frame, pd.DataFrame([row])], ignore_index=True))
    )
    assert longer.solution.status == "optimal"
    np.testing.assert_allclose(longer.coef, plain.coef, atol=1e-7)


@pytest.mark.parametrize("kind", [estimators.Lasso, estimators.ElasticNet])
def test_a_row_of_zeros_changes_no_penalised_estimate(kind):
    X, y = table(0)[list("abcd")].to_numpy(), table(0).y.to_numpy()
    plain = kind(alpha=0.1, fit_intercept=False).fit(X, y)
    # The loss is a mean, so one more row weakens it in proportion.
    longer = kind(alpha=0.1 * 61 / 62, fit_intercept=False)
    longer.fit(np.vstack([X, np.zeros(4)]), np.append(y, 1e20))
    np.testing.assert_allclose(longer.coef_, plain.coef_, atol=1e-7)


@pytest.mark.parametrize("method", ["tv", "linear", "auto"])
def test_a_spike_does_not_change_how_the_rest_is_denoised(method):
    y = np.repeat([0.0, 3.0, 1.0], 60) + np.random.default_rng(0).normal(0, 0.5, 180)
    is_spike = np.arange(180) == 30
    near, far = (denoise_signal(np.where(is_spike, v, y), method=method) for v in (1e3, 1e12))
    np.testing.assert_allclose(far.values[~is_spike], near.values[~is_spike], atol=1e-4)
