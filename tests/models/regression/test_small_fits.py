"""A small, plain fit has a direct way of its own, which must agree with the usual one."""

import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import pytest

import fitproof as fp
from fitproof.certificate.small import judge_likelihood, judge_squares
from fitproof.models.regression.families.small import SmallEstimate
from fitproof.operators.small import SmallDesign

FAMILIES = {
    "gaussian": ("amount", "gaussian"),
    "logit": ("yes", "binomial"),
    "probit": ("yes", fp.families.Binomial(link="probit")),
    "cloglog": ("cbind(count, 12 - count)", fp.families.Binomial(link="cloglog")),
    "poisson": ("count", "poisson"),
    "quasi": ("count", "quasi_poisson"),
    "gamma": ("amount", "gamma"),
    "tweedie": ("count", "tweedie"),
}


def table(seed, n=80):
    random = np.random.default_rng(seed)
    x, group = random.normal(size=n), random.choice(list("abc"), n)
    chance = 1 / (1 + np.exp(1 - 0.7 * x - 0.5 * (group == "b")))
    return pd.DataFrame(
        {
            "x": x,
            "year": random.integers(1990, 2020, n),
            "group": group,
            "yes": random.binomial(1, chance),
            "count": random.binomial(12, chance),
            "amount": random.gamma(4, chance),
            "w": random.integers(1, 5, n),
            "known": random.uniform(-0.3, 0.3, n),
        }
    )


def is_direct(fit):
    return isinstance(fit.training.estimate, SmallEstimate)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("x + year + group", {}),
        ("x * group + offset(known)", {"weights": "w"}),
        ("0 + group + x", {"cov": "HC3"}),
        ("1", {}),
    ],
)
def test_it_agrees_with_the_usual_way(name, right, options, monkeypatch):
    left, family = FAMILIES[name]
    data = table(len(name) + len(right))
    direct = fp.regress(f"{left} ~ {right}", data, family, **options)
    monkeypatch.setattr(SmallDesign, "suits", lambda *_: False)
    usual = fp.regress(f"{left} ~ {right}", data, family, **options)
    assert is_direct(direct)
    assert not is_direct(usual)
    assert direct.solution.status == "optimal"
    assert direct.solution.objective == pytest.approx(usual.solution.objective, rel=1e-13)
    assert np.abs((direct.coef - usual.coef) / usual.std_error).max() < 1e-7
    np.testing.assert_allclose(direct.std_error, usual.std_error, rtol=1e-7)
    assert direct.statistics == pytest.approx(usual.statistics, rel=1e-6)
    checks = direct.diagnostics(), usual.diagnostics()
    for measure in ("leverage", "studentized_residual", "cooks_distance"):
        np.testing.assert_allclose(*(getattr(c, measure) for c in checks), rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("seed", range(5))
def test_least_squares_is_right_to_the_last_bit(seed, weights):
    data = table(seed, 30)
    fit = fp.regress("amount ~ x + year", data, weights=weights)
    with mpmath.workdps(50):
        Z = mpmath.matrix([[1, x, int(year)] for x, year in zip(data.x, data.year, strict=True)])
        W = mpmath.diag(data.w.tolist() if weights else [1] * 30)
        exact = mpmath.lu_solve(Z.T * W * Z, Z.T * W * mpmath.matrix(data.amount.tolist()))
    assert is_direct(fit)
    assert fit.coef.tolist() == [float(each) for each in exact]


@pytest.mark.parametrize("name", ["logit", "probit", "poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("miss", [1e-6, 1e-3, 0.03, 1.0])
def test_a_poor_answer_gets_a_true_bound_or_none(name, miss):
    left, family = FAMILIES[name]
    best = fp.regress(f"{left} ~ x + group", table(3), family).training.estimate
    design, function = best.solved.design, best.family.loss(best.sample).function()
    theta = best.parameters.copy()
    theta[0] += design.shift @ theta
    theta += miss * np.random.default_rng(0).normal(size=len(theta))
    with np.errstate(all="ignore"):
        judged = judge_likelihood(function, design, None, theta)
    assert judged is not None or miss >= 0.03
    if judged is not None:
        assert judged.bound.lower <= best.loss_value < judged.bound.objective


def test_the_bound_on_squares_is_their_excess():
    X, y = np.array([[0.0], [1], [2], [5]]), np.array([1.0, 0, 4, 6])
    design = SmallDesign(X, True)
    judged = judge_squares(design, -y, None, np.zeros(2), *design.factor(None))
    least = (Fraction(91, 4) - Fraction(16**2, 14)) / 2  # Syy - Sxy²/Sxx.
    assert judged.bound.objective == 26.5
    assert least - 1e-10 < judged.bound.lower <= least


@pytest.mark.parametrize(
    "change",
    [
        {"amount": lambda d: 2 * d.x + 1},
        {"year": lambda d: 3 * d.x},
        {"year": lambda d: d.year + 1e13},
        {"amount": lambda d: d.amount.mask(d.index == 7, 1e9)},
    ],
    ids=["exact", "redundant", "far from zero", "wild"],
)
def test_what_needs_care_goes_the_usual_way(change):
    assert not is_direct(fp.regress("amount ~ x + year", table(0).assign(**change)))


def test_a_separated_level_is_refused():
    data = table(0).assign(count=lambda d: d["count"] * (d.group != "c"))
    with pytest.raises(fp.UnboundedError, match="separated"):
        fp.regress("count ~ x + group", data, "poisson")


def test_it_is_pickled_before_its_problem_is_stated():
    fit = fp.regress("count ~ x", table(1), "poisson")
    again = pickle.loads(pickle.dumps(fit))
    assert str(again.diagnostics()) == str(fit.diagnostics())
    assert again.solution.history.objective.tolist() == [fit.solution.objective]
