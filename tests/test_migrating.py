"""Each row of the manual's tables for those who move is run, and gives the other tool's answer."""

import re
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

import fitproof as fp

PAGE = (Path(__file__).parent.parent / "docs" / "migrating.md").read_text("utf-8")


def rows_of(tool):
    """By the first code of a row's left cell: the code in that cell, and that in the right one."""
    section = PAGE.split(f"## From {tool}\n")[1].split("\n## ")[0]
    lines = [line.replace(r"\|", "\0") for line in section.splitlines() if line.startswith("| ")]
    cells = [[cell.replace("\0", "|") for cell in line.split(" | ")] for line in lines[1:]]
    spans = [[re.findall("`([^`]+)`", cell) for cell in row] for row in cells]
    return {left[0]: (left, right) for left, right in spans}


def table():
    rng, n = np.random.RandomState(0), 120  # Its stream is frozen, and R's answers rest on it.
    x, z, noise = rng.normal(size=(3, n))
    d = pd.DataFrame({"x": x, "z": z, "y": 2 + x + z / 2 + noise, "w": rng.uniform(1, 2, n)})
    d["t"] = rng.gamma(3, np.exp(x / 4))
    d["k"] = rng.binomial(9, 1 / (1 + np.exp(noise - x)))
    d["count"] = rng.poisson(d["t"])
    d["g"], d["s"] = rng.choice(list("abc"), n), rng.choice(list("uv"), n)
    d["firm"], d["year"] = np.divmod(np.arange(n), 10)
    e, o = rng.binomial(1, 0.7, n), np.digitize(d["y"], [1, 3])
    return d.assign(e=e, o=o, high=(d["y"] > 2) * 1, n=9, start=d["t"] * rng.uniform(0, 0.5, n))


D = table()
NEW, THREE = D.iloc[:2], D[["x", "z", "y"]]


def run(spans, formula, **names):
    """Each span's value: that of a call, an option of `regress`, or a part of the last result."""
    names = {
        "fp": fp,
        "f": formula,
        "d": D,
        "data": D,
        "new": NEW,
        "q": 0.3,
        "g": D["firm"],
    } | names
    names |= {"w": D["w"], "t": D["t"], "levels": [0, 1, 2], "path": "model.json"}
    names |= {"S": THREE.cov().to_numpy(), "rho": 0.3, "fit": fp.regress(formula, D)}
    names |= {"small": fp.regress("y ~ x", D), "large": fp.regress("y ~ x + z", D)}
    if "fp.compare(flat, curve)" in spans:
        names |= {"flat": fp.fit_curve("y ~ a + 0*x", D), "curve": eval(spans[0], names)}
    found, last = [], names["fit"]
    for span in spans:
        if re.match(r'\w+=|"|fp\.families', span):
            code = f"fp.regress(f, d, {span if re.match(r'[a-z]+=', span) else f'family={span}'})"
        else:
            code = span if re.match(r"fp\.|fit\.|print", span) else f"last.{span}"
        found.append(eval(code, names | {"last": last}))
        last = last if code.startswith("last.") else found[-1]
    return found


def slopes(*fits):
    return [fit.coef.iloc[-1] for fit in fits]


def errors(*fits):
    return [fit.std_error["x"] for fit in fits]


def ols(**options):
    return smf.ols("y ~ x + z", D).fit(**options)


def theirs(*models, **options):
    return [np.ravel(model.fit(**options).params.T)[-1] for model in models]


def glm(family):
    return smf.glm("t ~ x", D, family=family)


# For each row: a formula, what to read from the values of its code, and the other tool's answer.
STATSMODELS = {
    "smf.ols(f, data).fit()": (
        "y ~ x",
        slopes,
        lambda: theirs(smf.ols("y ~ x", D), smf.wls("y ~ x", D, weights=D["w"])),
    ),
    "smf.logit": (
        "high ~ x",
        slopes,
        lambda: theirs(smf.logit("high ~ x", D), smf.probit("high ~ x", D)),
    ),
    "smf.mnlogit": (
        "o ~ x",
        slopes,
        lambda: [
            *theirs(smf.mnlogit("o ~ x", D)),
            OrderedModel(D["o"], D[["x"]], distr="logit").fit(method="newton").params["x"],
        ],
    ),
    "smf.poisson": (
        "count ~ x",
        lambda poisson, wider: [*slopes(poisson), 1 / wider.theta],
        lambda: (
            theirs(smf.poisson("count ~ x", D))
            + theirs(smf.negativebinomial("count ~ x", D), gtol=1e-8)
        ),
    ),
    "smf.glm": (
        "t ~ x",
        slopes,
        lambda: theirs(
            glm(sm.families.Gamma(sm.families.links.Log())),
            glm(sm.families.Tweedie(var_power=1.5)),
            tol=1e-12,
        ),
    ),
    "smf.rlm": (
        "y ~ x",
        slopes,
        lambda: theirs(smf.rlm("y ~ x", D)) + theirs(smf.quantreg("y ~ x", D), q=0.3, p_tol=1e-9),
    ),
    'smf.phreg(..., status=e, ties="efron")': (
        "y ~ x",
        slopes,
        lambda: theirs(smf.phreg("t ~ x", D, status=D["e"], ties="efron")),
    ),
    '.fit(cov_type="cluster", cov_kwds={"groups": g})': (
        "y ~ x + z",
        errors,
        lambda: ols(cov_type="cluster", cov_kwds={"groups": D["firm"]}).bse["x"],
    ),
    '.fit(cov_type="HAC", cov_kwds={"maxlags": 4})': (
        "y ~ x + z",
        errors,
        lambda: ols(cov_type="HAC", cov_kwds={"maxlags": 4}).bse["x"],
    ),
    "params": (
        "y ~ x + z",
        lambda *parts: np.column_stack(parts),
        lambda: np.column_stack([(fit := ols()).params, fit.bse, fit.pvalues, fit.conf_int()]),
    ),
    "rsquared": (
        "y ~ x + z",
        lambda *parts: np.hstack(parts),
        lambda: np.hstack(
            [(fit := ols()).rsquared, fit.llf, fit.nobs, fit.fittedvalues, fit.resid]
        ),
    ),
    "get_prediction(new).summary_frame()": (
        "y ~ x + z",
        lambda mean, one: np.hstack([mean, one.iloc[:, 1:]]),
        lambda: ols().get_prediction(NEW).summary_frame().drop(columns="mean_se"),
    ),
    "anova_lm(fit, typ=2)": (
        "y ~ x + z",
        lambda terms, pair: [*terms["statistic"], pair["statistic"].iloc[1]],
        lambda: sm.stats.anova_lm(ols(), typ=2)["F"][["x", "z", "z"]],
    ),
    "get_margeff()": (
        "y ~ x + z",
        lambda effects, test: [*effects.table()["estimate"], test.statistic],
        lambda: [*ols().params[1:], ols().f_test("x = 2*z").fvalue],
    ),
    "get_influence()": (
        "y ~ x + z",
        lambda checks: checks.cooks_distance,
        lambda: ols().get_influence().cooks_distance[0],
    ),
}

R = {
    "lm(y ~ x, d)": ("y ~ x", lambda fit, _: slopes(fit), [1.029662]),
    "lm(y ~ x, d, subset = z > 0)": ("y ~ x", slopes, [0.7407818]),
    "lm(y ~ ns(x, 3) + cut(z, 3), d)": ("y ~ x", slopes, [1.206246]),
    "glm(..., binomial)": ("high ~ x", slopes, [1.524139, 0.9197993, 0.9958981]),
    "glm(cbind(k, n - k) ~ x, binomial, d)": ("y ~ x", slopes, [0.8767853]),
    "glm(..., poisson)": ("count ~ x", slopes, [0.1438421, 0.1457263]),
    "glm(..., quasipoisson)": ("high ~ x", errors, [0.08267911, 0.2788694]),
    'glm(..., Gamma("log"))': ("t ~ x", slopes, [0.1916918, -0.06271519, 0.1901404]),
    "nnet::multinom": ("o ~ x", slopes, [2.987842, 1.637852]),
    "MASS::rlm": ("y ~ x", slopes, [1.045229, 1.037938, 1.081742]),
    "coxph(Surv(t, e) ~ x + strata(s))": ("y ~ x", slopes, [-0.3848527]),
    "coxph(Surv(start, t, e) ~ x)": ("y ~ x", slopes, [-0.3082491]),
    "survfit(Surv(t, e) ~ g)": (
        "y ~ x",
        lambda curves, test: [*curves.median, test.statistic],
        [3.55398, 3.428407, 2.586774, 5.77561],
    ),
    "survfit(cox, newdata)": (
        "Surv(t, e) ~ x",
        lambda curves: curves.loc[:3].iloc[-1, ::2],
        [0.7189674, 0.6026819, 0.8576898],
    ),
    "survreg(Surv(t, e) ~ x)": ("y ~ x", slopes, [0.213141]),
    "step(fit)": ("y ~ x + z + w + s", slopes, [-0.4207221, -0.4207221]),
    'p.adjust(..., "holm")': (
        "y ~ x + z + w + s",
        lambda _, adjusted: adjusted["z"],
        [4.444804e-05],
    ),
    "boot::cv.glm(d, fit)": ("y ~ x", lambda found: found.rmse**2, [1.171749]),
    # The folds differ, but near the best penalty glmnet's coefficient is linear in it.
    "cv.glmnet": ("y ~ x + z", lambda fit: fit.coef["z"] + fit.alpha * 0.951515, [0.467554]),
    "sandwich::vcovHC(fit)": ("y ~ x", errors, [0.09070323, 0.08780171]),
    "fixest::feols(y ~ x, d, cluster = ~firm + year)": ("y ~ x", errors, [0.09321237]),
    "feols(y ~ x | firm + year, d)": ("y ~ x", errors, [0.10191637, 0.17545189]),
    "lme4::lmer(y ~ x + (1 | o), d)": (
        "y ~ x",
        lambda fit, sds, own: [*errors(fit), *sds["sd"], *own["o"]["Intercept"]],
        [0.06781427, 1.628269, 0.5881834, -1.693852, 0.1497867, 1.544065],
    ),
    "glmer(count ~ x + (1 | k), d, poisson)": ("y ~ x", slopes, [0.1303173]),
    # With a cubic spline's knot at each of the ten values.
    'mgcv::gam(y ~ s(k), data = d, method = "REML")': (
        "y ~ x",
        lambda _, smooths: smooths["edf"],
        [1.900341],
    ),
    "car::Anova(fit)": (
        "y ~ x + z",
        lambda terms, pair: [*terms["statistic"], pair["statistic"].iloc[1]],
        [128.2248, 23.61184, 23.61184],
    ),
    'car::linearHypothesis(fit, "x = 2*z")': (
        "y ~ x + z",
        lambda test: test.statistic,
        [0.04176727],
    ),
    "marginaleffects::avg_slopes(fit)": (
        "y ~ x * z",
        lambda effects, _: effects.table()["std_error"],
        [0.08466477, 0.09407345],
    ),
    'emmeans(fit, "g")': (
        "y ~ g + x",
        lambda means, pairs: [*means.table()["estimate"], *pairs.table()["p_value"]],
        [1.855998, 1.949115, 2.077684, 0.9226823, 0.6435416, 0.8520751],
    ),
    "nls(y ~ a*exp(b*x), d, start)": (
        "y ~ x",
        lambda curve, pair: [*curve.coef, pair["statistic"].iloc[1]],
        [1.705281, 0.4364965, 92.54306],
    ),
    'MASS::fitdistr(t, "gamma")': ("y ~ x", lambda fit: fit.coef["a"], [2.661474]),
    "prcomp(d, scale. = TRUE)": (
        "y ~ x",
        lambda found: found.explained_variance,
        [1.853551, 0.9041499, 0.2422991],
    ),
    "glasso(S, rho)": (
        "y ~ x",
        lambda found: np.diag(found.precision),
        [0.8809647, 0.8540812, 0.4793824],
    ),
    "saveRDS": ("y ~ x", lambda _, fit: fit.predict(NEW), [3.644164, 2.239813]),
}


@pytest.mark.parametrize("row", rows_of("statsmodels"))
def test_a_row_gives_statsmodels_answer(row):
    formula, read, expected = STATSMODELS[row]
    assert_allclose(read(*run(rows_of("statsmodels")[row][1], formula)), expected(), rtol=1e-4)


@pytest.mark.parametrize("row", rows_of("R"))
def test_a_row_gives_rs_answer(row, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (formula, read, expected), names = R[row], {"d": THREE} if row.startswith("prcomp") else {}
    assert_allclose(read(*run(rows_of("R")[row][1], formula, **names)), expected, rtol=1e-4)


RNG = np.random.default_rng(0)
ARRAYS = {
    "X": RNG.normal(size=(12, 4)),
    "y": RNG.normal(size=12),
    "c": RNG.normal(size=4),
    "M": 0.5,
}
ARRAYS |= {"A": RNG.normal(size=(2, 4)), "b": -np.ones(2), "D": RNG.normal(size=(3, 4))}
ARRAYS |= {"Q": np.diag([1.0, 2, 3, 4]), "fp": fp, "cp": cp}
TARGET = np.array([3.0, -2, 1, 2])
CVXPY = rows_of("CVXPY")
OF_SOLVING = ("X @ w + b", "cp.Maximize(f)", "w.value", '"infeasible"')


@pytest.mark.parametrize(
    ("left", "right"),
    [pair for row in CVXPY if row not in OF_SOLVING for pair in zip(*CVXPY[row], strict=True)],
)
def test_a_term_or_a_constraint_gives_cvxpys_answer(left, right):
    target = TARGET.reshape(2, 2) if "W" in left else TARGET
    w = cp.Variable(target.shape)
    other, own = eval(left, ARRAYS | {"w": w, "W": w}), eval(right, dict(ARRAYS))
    squares, near = cp.sum_squares(w - target) / 2, fp.SquaredError(None, target)
    if isinstance(other, cp.Constraint):
        problem, found = cp.Problem(cp.Minimize(squares), [other]), fp.minimize(near, [own])
    else:
        problem, found = cp.Problem(cp.Minimize(squares + other)), fp.minimize(near + own)
    assert_allclose(found.objective, problem.solve("CLARABEL"), rtol=1e-5)


def test_the_rows_on_solving_give_cvxpys_answer():
    (option,), (maximum,), parts, failures = (CVXPY[row][1] for row in OF_SOLVING)
    X, y, A, b = (ARRAYS[name] for name in "XyAb")
    w, constant = cp.Variable(4), cp.Variable()
    limit, gain = A @ w <= b, -cp.sum_squares(X @ w + constant - y) / 2
    best = cp.Problem(cp.Maximize(gain), [limit]).solve("CLARABEL")
    names = ARRAYS | {"f": -1 * fp.SquaredError(X, y)}
    solution = eval(f"{maximum[:-1]}, [fp.AtMost(A, b)], {option})", names)
    x, objective, multipliers = (eval(part, {"solution": solution}) for part in parts)
    assert_allclose([*x, objective], [*w.value, best], atol=1e-5)
    assert_allclose(multipliers[0], limit.dual_value, atol=1e-5)
    for failure, limits in zip(
        failures, ([fp.AtMost(np.eye(2), b), fp.NonNegative()], []), strict=True
    ):
        with pytest.raises(eval(failure)):
            fp.minimize(fp.Linear(b), limits)
