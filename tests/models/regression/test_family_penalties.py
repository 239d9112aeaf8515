"""Penalised fits of each smooth family, judged by optimality conditions written out here."""

import numpy as np
import pytest
from family_oracle import FAMILIES, derivative, efron, row_losses, simulate
from numpy.testing import assert_allclose
from scipy.special import softmax

import fitproof as fp

SMOOTH = ["binomial", "ordinal", "poisson", "negative_binomial", "cox", "weibull", "huber"]
SMOOTH += ["probit", "cloglog", "quasi_binomial", "inverse_gamma", "tweedie"]
FORMULA, COLUMNS = "y ~ a + b + o + g", ["a", "b", "o", "g"]
RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5}


def spread(data):
    return np.sqrt(np.cov(data[COLUMNS].T, aweights=data.w, ddof=0).diagonal())


def assert_subgradient(gradient, coef, alpha, ratio):
    """In standardised units."""
    rest = gradient + alpha * (1 - ratio) * coef
    assert_allclose(rest[coef != 0], -alpha * ratio * np.sign(coef[coef != 0]), atol=1e-7)
    assert (np.abs(rest[coef == 0]) <= alpha * ratio + 1e-7).all()


def total_loss(fit, data):
    """The loss in the penalty's own parameters, their fitted values, and the slopes' places."""
    name, X, w = fit.family.name, data[COLUMNS].to_numpy(), data.w.to_numpy()
    if name == "cox":
        y, event = data.y.to_numpy(), data.event.to_numpy()
        return lambda b: efron(X @ b, y, event, w), fit.parameters, slice(0, 4)
    if name == "ordinal":
        return lambda b: w @ row_losses(fit, data, X)(b), fit.parameters, slice(0, 4)
    losses = row_losses(fit, data, np.column_stack([np.ones(len(X)), X]))
    if name == "weibull":
        at = np.append(fit.coef / fit.scale, np.log(fit.scale))
        return lambda b: w @ losses(np.append(b[:-1] * np.exp(b[-1]), b[-1])), at, slice(1, 5)
    return lambda b: w @ losses(b), fit.parameters, slice(1, 5)


def folds(alpha):
    return {"cv": 3} if alpha == "cv" else {}


def rows_for(name):
    data = simulate(name, 80)
    return data.assign(w=1.0) if name == "huber" else data


@pytest.mark.parametrize(
    ("penalty", "alpha"), [("ridge", 0.2), ("lasso", 0.05), ("elastic_net", 0.1), ("lasso", "cv")]
)
@pytest.mark.parametrize("name", SMOOTH)
def test_the_fit_is_optimal(name, penalty, alpha):
    data = rows_for(name)
    fit = fp.regress(
        FORMULA, data, FAMILIES[name], "w", penalty=penalty, alpha=alpha, **folds(alpha)
    )
    loss, at, slopes = total_loss(fit, data)
    gradient = derivative(loss, at) / data.w.sum()
    assert fit.solution.status == "optimal"
    assert fit.std_error.isna().all()
    assert_allclose(np.delete(gradient, slopes), 0, atol=1e-7)
    sd = spread(data)
    assert_subgradient(gradient[slopes] / sd, at[slopes] * sd, fit.alpha, RATIOS[penalty])


@pytest.mark.parametrize(("penalty", "alpha"), [("ridge", 0.2), ("lasso", 0.03), ("lasso", "cv")])
def test_a_multinomial_penalty_acts_on_every_class(penalty, alpha):
    data = rows_for("multinomial")
    fit = fp.regress(
        FORMULA, data, "multinomial", "w", penalty=penalty, alpha=alpha, **folds(alpha)
    )
    X, W, sd = data[COLUMNS].to_numpy(), fit.solution.x, spread(data)[:, None]
    chances = softmax(X @ W + fit.solution.intercept, axis=1)
    misses = (chances - np.eye(3)[data.y.astype(int)]) * (data.w / data.w.sum()).to_numpy()[:, None]
    assert_allclose(misses.sum(axis=0), 0, atol=1e-8)
    assert_subgradient(X.T @ misses / sd, W * sd, fit.alpha, RATIOS[penalty])
    assert_allclose(fit.predict(data), chances)


@pytest.mark.parametrize("name", ["ordinal", "poisson", "cox"])
def test_the_held_out_error_is_that_of_refitting(name):
    data, family = rows_for(name), FAMILIES[name]
    train, test = np.arange(55), np.arange(55, 80)
    search = fp.regress(
        FORMULA, data, family, "w", penalty="lasso", cv=[(train, test)]
    ).cross_validation
    added = []
    for alpha in search.strengths[[5, 30]]:
        fit = fp.regress(FORMULA, data[:55], family, "w", penalty="lasso", alpha=alpha)
        both, known = (total_loss(fit, rows)[0](fit.parameters) for rows in (data, data[:55]))
        added.append((both - known) / data.w[test].sum())
    assert search.error[5] - search.error[30] == pytest.approx(added[0] - added[1], rel=1e-5)


@pytest.mark.parametrize("name", ["binomial", "multinomial", "ordinal"])
def test_a_class_of_one_row_cannot_be_cross_validated(name):
    data = simulate(name, 40).assign(y=lambda d: d.y * (name != "binomial"))
    data.loc[0, "y"] = 1 if name == "binomial" else 7
    with pytest.raises(fp.InputError, match=r"class '[17]' has one row.*give alpha"):
        fp.regress("y ~ a", data, name, penalty="ridge")
    assert fp.regress("y ~ a", data, name, penalty="ridge", alpha=1).solution.status == "optimal"


def test_a_fold_without_events_is_named():
    data = simulate("weibull", 30).assign(event=np.eye(30)[0])
    with pytest.raises(fp.InputError, match=r"Fold \d"):
        fp.regress("y ~ a", data, FAMILIES["weibull"], penalty="ridge", cv=3)


@pytest.mark.parametrize("name", ["firth", "mm", "bayesian"])
def test_families_that_take_no_penalty_say_so(name):
    with pytest.raises(fp.InputError, match="takes no penalty"):
        fp.regress("y ~ a", simulate(name), FAMILIES[name], penalty="lasso", alpha=0.1)
