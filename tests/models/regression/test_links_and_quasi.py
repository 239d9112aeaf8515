"""The further links, Tweedie, the quasi families and groups of trials, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from family_oracle import FAMILIES, F, simulate
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

import fitproof as fp
from fitproof.functions.row_losses import InverseGammaLoss, TweedieLoss
from fitproof.functions.share_losses import CloglogLoss, LogitLoss, ProbitLoss

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
LINKS = sm.families.links
BINOMIAL = {"logit": LINKS.Logit(), "probit": LINKS.Probit(), "cloglog": LINKS.CLogLog()}
PEERS = {
    "probit": sm.families.Binomial(LINKS.Probit()),
    "cloglog": sm.families.Binomial(LINKS.CLogLog()),
    "quasi_binomial": sm.families.Binomial(),
    "quasi_poisson": sm.families.Poisson(),
    "inverse_gamma": sm.families.Gamma(),
    "tweedie": sm.families.Tweedie(var_power=1.4),
}
SCALED = [name for name in PEERS if FAMILIES[name].has_dispersion]
COUNTS = "cbind(s, n - s) ~ a + b"


def theirs(name, formula, data, **options):
    """Its deviance is never divided by the scale, which is worked out here."""
    found = smf.glm(formula, data, family=PEERS[name], **options).fit(tol=1e-14)
    return found, found.pearson_chi2 / found.df_resid if name in SCALED else 1.0


def groups(rows=60, spread=0.0, seed=0, most=30):
    random = np.random.default_rng(seed)
    a, b, noise = random.normal(size=(3, rows))
    n = random.integers(1, most, rows)
    s = random.binomial(n, expit(0.8 * a + spread * noise))
    return pd.DataFrame({"s": s, "n": n, "a": a, "b": b, "w": random.integers(1, 4, rows)})


def single_trials(data):
    rows = data.loc[data.index.repeat(data.n)]
    return rows.assign(y=1 * (rows.groupby(level=0).cumcount() < rows.s)).reset_index()


@pytest.mark.parametrize("name", PEERS)
def test_estimates_errors_and_diagnostics(name):
    data, weights = simulate(name), "w" if name in SCALED else None
    fit = fp.regress("y ~ a + b + offset(o)", data, FAMILIES[name], weights)
    other, scale = theirs(name, "y ~ a + b", data, offset=data.o, var_weights=data.get(weights))
    errors = other.bse * np.sqrt(scale / other.scale)
    law = stats.t(other.df_resid) if name in SCALED else stats.norm
    assert fit.solution.status == "optimal"
    assert_allclose(fit.coef, other.params, rtol=1e-6)
    assert_allclose(fit.std_error, errors, rtol=1e-6)
    assert_allclose(fit.p_value, 2 * law.sf(abs(other.params / errors)), rtol=1e-4)
    assert_allclose([fit.deviance, fit.null_deviance], [other.deviance, other.null_deviance])
    assert ("aic" in fit.statistics) == (name in ("probit", "cloglog", "inverse_gamma"))
    found, leverage = fit.diagnostics(), other.get_hat_matrix_diag(observed=False)
    cooks = (other.resid_pearson / (1 - leverage)) ** 2 * leverage / scale / 3
    assert_allclose(found.leverage, leverage, rtol=1e-5)
    assert_allclose(found.cooks_distance, cooks, rtol=1e-4, atol=1e-12)
    assert (np.sign(found.studentized_residual) == np.sign(fit.residuals)).all()


@pytest.mark.parametrize("name", SCALED)
def test_terms_are_tested_and_chosen_by_f(name):
    data = simulate(name, 300)
    (whole, scale), (small, _) = (
        theirs(name, "y ~ a + b + o", data),
        theirs(name, "y ~ a + b", data),
    )
    f = (small.deviance - whole.deviance) / scale
    fits = [fp.regress(each, data, FAMILIES[name]) for each in ("y ~ a + b", "y ~ a + b + o")]
    for found in fits[1].term_tests().loc["o"], fp.compare(*fits).iloc[-1]:
        assert_allclose([found.statistic, found.p_value], [f, stats.f.sf(f, 1, 296)], rtol=1e-5)
    chosen = fp.regress("y ~ a + b + o", data, FAMILIES[name], select=fp.Stepwise("both", "bic"))
    assert chosen.selection.selected == ("a", "b")
    if name != "inverse_gamma":  # QAIC falls by the parameter's price, less F.
        fall = chosen.selection.start_value - chosen.selection.steps[0].value
        assert fall == pytest.approx(np.log(300) - f)


@pytest.mark.parametrize("name", ["cloglog", "tweedie"])
@pytest.mark.parametrize("formula", ["y ~ a + b + o + w", "y ~ a + b + C(g) + C(w)"])
def test_many_copies_of_a_table_give_its_fit(name, formula):
    data = simulate(name, 1000).astype({"g": int, "w": int})
    few, scale = theirs(name, formula, data)
    many = fp.regress(formula, pd.concat([data] * 140), FAMILIES[name])
    shrink = 140 if scale == 1 else many.df_residual / few.df_resid
    assert many.solution.status == "optimal"
    assert_allclose(many.coef[few.params.index], few.params, atol=1e-7)
    assert_allclose(many.std_error[few.params.index], few.bse / np.sqrt(shrink), rtol=1e-6)


@pytest.mark.parametrize("name", ["quasi_poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("first", [50, 2000, 100_000])
def test_an_exact_fit_beside_a_far_column_is_proved(name, first):
    x = np.arange(9)
    fit = fp.regress("y ~ x", {"x": first + x, "y": np.exp(1 + x / 9)}, FAMILIES[name])
    assert fit.solution.status == "optimal"
    assert_allclose(fit.coef, [1 - first / 9, 1 / 9], rtol=1e-12)


LOSSES = [
    *((kind(), y) for kind in (LogitLoss, ProbitLoss, CloglogLoss) for y in (0.0, 0.3, 1.0)),
    *((TweedieLoss(1.3), y) for y in (0.0, 2.0)),
    (InverseGammaLoss(1.0, 0.1), 2.0),
]


@pytest.mark.parametrize(("loss", "target"), LOSSES)
def test_a_losss_derivatives_and_its_gap(loss, target):
    eta = np.linspace(-6, 3.5, 39)
    y, h = np.full(39, target), 1e-6
    (values, slopes), bends = loss.evaluate(eta, y), loss.curvature(eta, y)
    above, below = loss.evaluate(eta + h, y), loss.evaluate(eta - h, y)
    assert_allclose(slopes, (above[0] - below[0]) / (2 * h), rtol=1e-6, atol=1e-8)
    assert_allclose(bends, (above[1] - below[1]) / (2 * h), rtol=1e-6, atol=1e-8)
    assert_allclose([loss.slope(eta, y), *loss.steering(eta, y)], [slopes, slopes, bends])
    for move in (-2.0, -0.01, 0.01, 2.0):  # The conjugate is known at another point's slope.
        there, u = loss.evaluate(eta + move, y)
        gap, bound = values - there + u * move, loss.fenchel_gap(eta, y, u)
        assert (bound >= gap - 1e-12 * (1 + values)).all()
        assert abs(move) > 1 or (bound <= 5 * gap + 1e-12).all()
    if (pace := loss.pace(eta)) is not None:
        for share in (-1 / 3, -0.01, 0.01, 1 / 3):
            assert (
                abs(np.log(loss.curvature(eta + share / pace, y) / bends)) <= 1.001 * abs(share)
            ).all()


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_far_rows_keep_the_proof(link):
    data = simulate(link, 2000)
    data.loc[:2, ["a", "y"]] = [[1e4, 1], [-1e4, 0], [-15, 1]]
    fit = fp.regress("y ~ a + b", data, F.Binomial(link=link))
    law, X = stats.norm if link == "probit" else stats.gumbel_l, data[["event", "a", "b"]][2:]

    def loss(coef):
        return -np.where(data.y[2:], law.logcdf(X @ coef), law.logsf(X @ coef)).sum()

    assert fit.solution.status == "optimal"
    assert fit.log_likelihood == pytest.approx(-optimize.minimize(loss, fit.coef).fun, rel=1e-10)


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_inverse_link_in_any_unit_and_without_an_intercept(unit):
    data = simulate("inverse_gamma").assign(y=lambda d: d.y * unit, g=lambda d: d.g % 3)
    fit = fp.regress("y ~ 0 + C(g)", data, FAMILIES["inverse_gamma"])
    assert fit.solution.status == "optimal"
    assert_allclose(fit.coef, 1 / data.groupby("g").y.mean(), rtol=1e-8)
    assert fit.diagnostics().cooks_distance.notna().all()


@pytest.mark.parametrize("name", ["tweedie", "inverse_gamma"])
def test_prediction_intervals_hold_new_amounts(name):
    data = simulate(name, 4000)
    ends = fp.regress("y ~ a + b", data[:1000], FAMILIES[name]).predict(data, "prediction", 0.9)
    assert (data.y > ends.upper).mean() == pytest.approx(0.05, abs=0.015)
    assert (data.y < ends.lower).mean() < 0.065


def test_only_the_logit_has_odds_ratios():
    data = simulate("probit")
    logit, probit, cloglog = (fp.regress("y ~ a", data, F.Binomial(link=k)) for k in BINOMIAL)
    assert logit.summary() == fp.regress("y ~ a", data, "logistic").summary()
    assert "odds" not in probit.summary() + cloglog.summary() + repr(probit.document())
    assert_allclose(cloglog.ratios().hazard_ratio, np.exp(cloglog.coef["a"]))
    with pytest.raises(fp.InputError, match="differ in their family's options"):
        fp.compare(logit, fp.regress("y ~ a + b", data, FAMILIES["probit"]))


@pytest.mark.parametrize("link", BINOMIAL)
def test_groups_of_trials(link):
    data = groups()
    family = sm.families.Binomial(BINOMIAL[link])
    other = smf.glm("s + I(n - s) ~ a + b", data, family=family).fit(tol=1e-14)
    leverage = other.get_hat_matrix_diag(observed=False)
    empty = pd.concat([data, data[:1].assign(s=0, n=0)], ignore_index=True)
    for formula, weights in (COUNTS, None), ("s / n ~ a + b", "n"):
        fit = fp.regress(formula, empty, F.Binomial(link=link), weights, "classical")
        found = fit.diagnostics()
        assert (fit.solution.status, fit.df_residual, fit.n_trials) == ("optimal", 57, data.n.sum())
        assert_allclose([fit.coef, fit.std_error], [other.params, other.bse], rtol=1e-6)
        assert_allclose(
            [fit.deviance, fit.null_deviance, fit.aic, found.overdispersion],
            [other.deviance, other.null_deviance, other.aic, other.pearson_chi2 / 57],
        )
        assert_allclose(fit.residuals, data.s / data.n - other.mu, atol=1e-7)
        cooks = (other.resid_pearson / (1 - leverage)) ** 2 * leverage / 3
        assert_allclose([found.leverage, found.cooks_distance], [leverage, cooks], rtol=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"penalty": "lasso", "alpha": 0.02}, {"family": F.Binomial(firth=True)}]
)
def test_groups_are_their_trials(options):
    data = groups()
    fit = fp.regress(COUNTS, data, **options)
    single = fp.regress("y ~ a + b", single_trials(data), **{"family": "binomial"} | options)
    assert_allclose(fit.table(), single.table(), rtol=1e-6)
    assert fit.auc == pytest.approx(single.auc)
    assert_allclose(fit.roc(), single.roc(), rtol=1e-6)
    assert (fit.confusion().to_numpy() == single.confusion().to_numpy()).all()


def test_weights_beside_cbind_count_groups():
    data = groups(spread=1)
    fit, repeated = (
        fp.regress(COUNTS, data, weights="w"),
        fp.regress(COUNTS, data.loc[data.index.repeat(data.w)]),
    )
    assert_allclose(fit.table(), repeated.table(), rtol=1e-7)
    for name in ("aic", "bic", "df_residual", "n_trials"):
        assert fit.statistics[name] == pytest.approx(repeated.statistics[name])


def test_a_saturated_table_is_proved():
    table = {"s": [3e6, 5], "n": [7e6, 11], "x": [0, 1]}
    for link in BINOMIAL:
        fit = fp.regress("cbind(s, n - s) ~ x", table, F.Binomial(link=link))
        assert (fit.solution.status, fit.cov) == ("optimal", "classical")
        assert_allclose(fit.fitted, [3 / 7, 5 / 11], rtol=1e-8)


@pytest.mark.parametrize("spread", [0, 1])
def test_default_errors_hold_for_groups(spread):
    fits = [fp.regress(COUNTS, groups(spread=spread, seed=seed)) for seed in range(150)]
    flagged = np.mean([fit.cov == "overdispersed" for fit in fits])
    assert flagged > 0.95 if spread else flagged < 0.12
    assert np.mean([fit.p_value["b"] < 0.05 for fit in fits]) < 0.09


def test_single_trials_show_no_overdispersion():
    fit = fp.regress(COUNTS, groups(200, spread=3, most=2))
    assert (fit.cov, fit.diagnostics().overdispersion_test) == ("classical", None)


@pytest.mark.parametrize(
    ("formula", "data", "options"),
    [
        (COUNTS, groups(150, spread=1), {}),
        (COUNTS, groups(150), {"family": "quasi_binomial"}),
        ("s / n ~ a + b", groups(150), {"family": "binomial", "weights": "n", "cov": "HC3"}),
        ("y ~ a + b", simulate("tweedie", 150), {"family": FAMILIES["tweedie"], "weights": "w"}),
        ("y ~ a + b", simulate("quasi_poisson", 150), {"family": F.QuasiPoisson("w")}),
    ],
)
def test_a_table_in_pieces(formula, data, options, tmp_path):
    for k in range(3):
        data.iloc[50 * k : 50 * k + 50].to_parquet(tmp_path / f"{k}.parquet")
    streamed, whole = fp.regress(formula, tmp_path, **options), fp.regress(formula, data, **options)
    assert streamed.passes
    assert_allclose(streamed.table(), whole.table(), rtol=1e-5)
    assert streamed.statistics == pytest.approx(
        {k: whole.statistics[k] for k in streamed.statistics}
    )
    streamed.save(tmp_path / "model.json")
    assert_allclose(fp.load(tmp_path / "model.json").predict(data), whole.fitted, rtol=1e-6)


def test_shares_in_pieces_are_no_levels(tmp_path):
    data = simulate("quasi_binomial", 101_000)
    data.to_parquet(file := tmp_path / "shares.parquet")
    streamed, whole = (fp.regress("y ~ a", file, "quasi_binomial", stream=k) for k in (True, False))
    assert_allclose(streamed.table(), whole.table(), rtol=1e-6)


def test_what_cannot_stream_is_named(tmp_path):
    groups().to_parquet(file := tmp_path / "groups.parquet")
    with pytest.raises(fp.InputError, match="probit"):
        fp.regress(COUNTS, file, FAMILIES["probit"], stream=True)
    with pytest.raises(fp.InputError, match="with weights"):
        fp.regress(COUNTS, file, weights="w", stream=True)


REFUSED = {
    "Name the link": lambda: F.Binomial("probit"),
    "link is one of": lambda: F.Binomial(link="log"),
    "Firth's penalty is for": lambda: F.Binomial(True, "probit"),
    "between 1 and 2": lambda: F.Tweedie(2),
    "zero or more": lambda: fp.regress("a ~ b", groups(), "tweedie"),
    "how many trials": lambda: fp.regress("s / n ~ a", groups(), "binomial"),
    "share from 0 to 1": lambda: fp.regress("s / 20 ~ a", groups(), "binomial", "n"),
    "not negative": lambda: fp.regress("cbind(s, 5 - s) ~ a", groups()),
    "whole number of trials": lambda: fp.regress("cbind(s / 7, n) ~ a", groups()),
    "one class only": lambda: fp.regress("cbind(0 * s, n) ~ a", groups()),
    "positive mean": lambda: fp.regress("n ~ 0 + a", groups(), F.Gamma("inverse")),
    "no law": lambda: fp.regress("s ~ a", groups(), "quasi_poisson").predict(
        groups(), "prediction"
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals(cause):
    with pytest.raises(fp.InputError, match=cause):
        REFUSED[cause]()


@pytest.mark.parametrize("link", BINOMIAL)
def test_separated_groups_are_refused(link):
    table = {"s": [0, 0, 3, 10, 10], "n": [10] * 5, "dose": [1, 2, 3, 4, 5]}
    with pytest.raises(fp.UnboundedError, match="dose"):
        fp.regress("cbind(s, n - s) ~ dose", table, F.Binomial(link=link))


def test_a_link_given_as_a_family_is_told_its_spelling():
    with pytest.raises(fp.InputError, match=r'Binomial\(link="probit"\)'):
        fp.regress("y ~ x", {"x": [1, 2, 3, 4], "y": [0, 1, 0, 1]}, "probit")
