"""Marginal effects, means, pairs and tests, against closed forms, statsmodels and SciPy."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats
from statsmodels.stats.multicomp import pairwise_tukeyhsd

import fitproof as fp
from fitproof.cli import main
from fitproof.inference.tukey import tukey_p, tukey_reach


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 400
    d = pd.DataFrame({"x": rng.normal(size=n), "z": rng.lognormal(size=n)})
    d["g"], d["h"] = rng.choice(list("abc"), n, p=[0.5, 0.3, 0.2]), rng.choice(["u", "v"], n)
    d["flag"], d["w"] = rng.integers(2, size=n), rng.integers(1, 4, n)
    eta = 0.5 * d.x - 0.2 * d.x**2 + 0.3 * np.log(d.z) + (d.g == "b") * (0.5 + 0.6 * d.x)
    d["y"], d["count"] = eta + rng.normal(size=n), rng.poisson(np.exp(eta))
    d["yes"], d["grade"] = 1 * (d.y > 0), np.digitize(d.y, [-0.7, 0.7])
    d["time"], d["event"] = rng.weibull(1.5, n) * np.exp(eta), 1 * (rng.random(n) < 0.8)
    return d


def by_differences(fit, function):
    """A function of the predictions, and its error from moving each parameter in turn."""

    def at(parameters):
        other = object.__new__(type(fit))
        other.__dict__.update(vars(fit), parameters=parameters)
        return np.ravel(function(other))

    steps = 1e-5 * np.eye(len(fit.parameters))
    slopes = np.array([at(fit.parameters + h) - at(fit.parameters - h) for h in steps]) / 2e-5
    return at(fit.parameters), np.sqrt(np.diag(slopes.T @ fit.covariance.to_numpy() @ slopes))


@pytest.mark.parametrize(
    ("response", "family", "options"),
    [
        ("y", "gaussian", {"cov": "HC3"}),
        ("y", "huber", {}),
        ("y", "quantile", {}),
        ("y", "bayesian", {}),
        ("yes", "binomial", {}),
        ("count", fp.families.Poisson("w"), {}),
        ("count", "negative_binomial", {}),
        ("time", "gamma", {}),
        ("grade", "ordinal", {}),
        ("grade", "multinomial", {}),
        ("time", fp.families.Cox("event"), {}),
        ("time", fp.families.Weibull("event"), {}),
    ],
)
def test_every_family_s_effects_are_differences_of_its_predictions(data, response, family, options):
    fit = fp.regress(f"{response} ~ x * g + I(x^2) + log(z)", data, family, **options)
    table = fit.effects().table()
    changes = {
        "x": (data.assign(x=data.x + 1e-4), data.assign(x=data.x - 1e-4), 2e-4),
        "z": (data.assign(z=data.z * 1.0001), data.assign(z=data.z * 0.9999), 2e-4 * data.z),
        "g: c - a": (data.assign(g="c"), data.assign(g="a"), 1),
    }
    for name, (high, low, step) in changes.items():
        value, error = by_differences(
            fit,
            lambda f, high=high, low=low, step=step: (
                (f.predict(high) - f.predict(low)).div(step, axis=0).mean()
            ),
        )
        assert np.ravel(table.loc[name, "estimate"]) == pytest.approx(value, rel=2e-5, abs=1e-8)
        assert np.ravel(table.loc[name, "std_error"]) == pytest.approx(error, rel=2e-5)


def test_a_logistic_fit_s_effects_are_statsmodels_s(data):
    ours = fp.regress("yes ~ x + z + flag", data, "binomial").effects().table()
    theirs = smf.logit("yes ~ x + z + flag", data).fit(disp=0).get_margeff(dummy=True)
    assert ours.index.tolist() == ["x", "z", "flag"]
    assert np.allclose(ours["estimate"], theirs.margeff, rtol=1e-7)
    assert np.allclose(ours["std_error"], theirs.margeff_se, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cluster": "unit"}])
def test_a_sum_s_effects_are_its_coefficients_with_their_own_tests(data, options):
    d = data.assign(when=1.7e9 + 50 * data.x, unit=np.arange(400) % 6)
    fit = fp.regress("y ~ when + g + flag", d, **options)
    assert np.allclose(fit.effects().table(), fit.table().iloc[1:], rtol=1e-6, atol=0)


def test_effects_at_values_and_within_groups(data):
    fit = fp.regress("y ~ x * g + I(x^2)", data)
    b, table = fit.coef, fit.effects("x", at={"x": [-1, 5]}, by="g").table()["estimate"]
    assert table["x", 5, "b"] == pytest.approx(b["x"] + 10 * b["I(x ** 2)"] + b["x:g[T.b]"])
    assert table["x", -1, "a"] == pytest.approx(b["x"] - 2 * b["I(x ** 2)"])
    within = fit.effects("x", by="h").table()["estimate"]["x", "v"]
    rows = data[data.h == "v"]
    alone = fp.regress("y ~ x * g + I(x^2)", data).effects("x", by=["h", "g"]).table()["estimate"]
    assert within == pytest.approx(rows.g.map(alone["x", "v"]).mean())


def test_counted_rows_average_as_their_copies_do(data):
    counted = fp.regress("yes ~ x * h", data, "binomial", weights="w")
    copied = fp.regress("yes ~ x * h", data.loc[data.index.repeat(data.w)], "binomial")
    assert np.allclose(counted.effects().table(), copied.effects().table(), rtol=1e-6)
    assert np.allclose(counted.means("h").table(), copied.means("h").table(), rtol=1e-6)


def test_steps_kinks_roots_and_poles(data):
    d = data.assign(k=np.arange(400) % 9, wide=10.0 ** np.linspace(-9, 6, 400))
    fit = fp.regress("y ~ k + I(k > 4) + log(wide)", d)
    table = fit.effects().table()["estimate"]
    assert table[["k", "I(k > 4)"]].tolist() == pytest.approx(fit.coef.iloc[1:3].tolist())
    assert table["wide"] == pytest.approx(fit.coef["log(wide)"] * (1 / d.wide).mean(), rel=1e-6)
    jump = fp.regress("y ~ I(k * (k > 4))", d)
    slope = jump.effects().table()["estimate"]["k"]
    assert slope == pytest.approx(jump.coef.iloc[1] * (d.k > 4).mean(), rel=1e-6)
    root = fp.regress("y ~ sqrt(k)", d)
    assert root.effects().table().isna().all(axis=None)
    assert "infinite" in str(root.effects())
    at_four = root.effects(at={"k": 4}).table()["estimate"].item()
    assert at_four == pytest.approx(root.coef.iloc[1] / 4, rel=1e-6)


def test_a_spline_s_effect_is_its_polynomial_s(data):
    spline = fp.regress("y ~ bs(x, df=3)", data).effects().table()
    assert np.allclose(spline, fp.regress("y ~ x + I(x^2) + I(x^3)", data).effects().table(), 1e-5)


def test_text_that_is_compared_and_dates(data):
    d = data.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(400), "D"))
    fit = fp.regress("y ~ I(g == 'b') + day", d)
    table = fit.effects().table()["estimate"]
    assert table.tolist() == pytest.approx([fit.coef.iloc[1], 0, fit.coef["day"]], abs=1e-9)
    mean = fit.means("g", at={"day": "2020-03-01"}).table()["estimate"]["b"]
    assert mean == pytest.approx(fit.predict({"g": ["b"], "day": [d.day[60]]}).item())
    assert len(fit.plot("effects").axes) == 2


def test_lags_gaps_and_cuts_are_variables_of_their_own(data):
    d = data.assign(z=data.z.mask(data.w == 1))
    right = "x + lag(x) + ifelse(is.na(z), 0, z) + cut(time, c(0, 1, 1000)) + ns(w, df=1)"
    fit = fp.regress(f"y ~ {right}", d)
    assert np.allclose(fit.effects().table().iloc[:4], fit.table().iloc[1:5], rtol=1e-6)
    assert len(fit.plot("effects").axes) == 5


def test_grouped_trials_have_the_effects_of_single_ones(data):
    single = fp.regress("yes ~ g * h", data, "binomial")
    cells = data.groupby(["g", "h"], as_index=False).yes.agg(["sum", "size"])
    grouped = fp.regress("cbind(sum, size - sum) ~ g * h", cells, "binomial")
    assert np.allclose(grouped.effects().table(), single.effects().table(), rtol=1e-6)
    assert "P(sum)" in str(grouped.effects())


def test_one_factor_s_pairs_are_tukey_s(data):
    table = fp.regress("y ~ g", data).means("g").pairs().table()
    theirs = pairwise_tukeyhsd(data.y, data.g)
    assert table.index.tolist() == ["a - b", "a - c", "b - c"]
    assert np.allclose(table["p_value"], theirs.pvalues, atol=1e-8)
    assert np.allclose(table[["upper", "lower"]], -theirs.confint, atol=1e-7)


@pytest.mark.parametrize("count", [3, 7, 60])
@pytest.mark.parametrize("df", [1, 2.5, 30, 5000, np.inf])
def test_the_studentised_range(count, df):
    t = np.array([0.3, 2, 4, 9])
    theirs = stats.studentized_range.sf(t * 2**0.5, count, df)
    assert np.allclose(tukey_p(t, count, np.full(4, df)), theirs, rtol=1e-5, atol=1e-9)
    reach = tukey_reach(0.95, count, np.array([df]))
    assert stats.studentized_range.sf(reach * 2**0.5, count, df) == pytest.approx(0.05, rel=1e-5)


def test_a_far_tail_is_bonferroni_s():
    assert tukey_p(np.array([20.0]), 4, np.array([np.inf])) == pytest.approx(12 * special.ndtr(-20))


@pytest.mark.parametrize("weights", ["equal", "proportional"])
def test_means_average_a_grid_of_linear_predictors(data, weights):
    fit = fp.regress("count ~ g * h + flag * x + C(w) + log(z)", data, "poisson")
    names = ["g", "h", "flag", "w"]
    grid = pd.MultiIndex.from_product([np.unique(data[n]) for n in names], names=names).to_frame()
    grid = grid.reset_index(drop=True).assign(x=data.x.mean(), z=data.z.mean())
    counts = data.groupby(names[1:]).size().rename("cases")
    share = grid.join(counts, on=names[1:]).cases.to_numpy() ** (weights != "equal")
    total = pd.Series(share).groupby(grid.g).sum()
    value, error = by_differences(
        fit, lambda f: (np.log(f.predict(grid)) * share).groupby(grid.g).sum() / total
    )
    table = fit.means("g", weights=weights).table()
    assert np.allclose(table[["estimate", "std_error"]].T, [value, error], rtol=1e-6)
    assert np.allclose(table["response_upper"], np.exp(table["upper"]))
    pairs = fit.means("g", "h").pairs().table()
    assert pairs.loc[("a - b", "u"), "rate_ratio"] == pytest.approx(np.exp(-fit.coef["g[T.b]"]))


def test_means_of_classes_are_chances(data):
    fit = fp.regress("grade ~ g + h", data, "multinomial")
    table = fit.means("g").table()
    expected = fit.predict({"g": ["b", "b"], "h": ["u", "v"]}).mean()
    assert np.allclose(table.xs("b")["estimate"], expected)
    assert table["lower"].gt(0).all()


def test_an_empty_cell_leaves_only_what_it_bears_on_undetermined(data):
    fit = fp.regress("y ~ g * h + x", data[(data.g != "c") | (data.h != "v")])
    means = fit.means("g")
    assert means.table()["estimate"].isna().tolist() == [False, False, True]
    pair = means.pairs().table().loc["a - b"]
    assert pair["p_value"] == pytest.approx(2 * stats.t.sf(abs(pair["t"]), fit.df))
    assert fit.effects().table()["estimate"].isna().tolist() == [False, True, True, False]
    assert "do not have" in str(means)


@pytest.mark.parametrize("options", [{}, {"cluster": "unit"}])
def test_a_wide_factor_s_errors_come_from_its_whole_covariance(options):
    rng = np.random.default_rng(1)
    d = pd.DataFrame({"level": np.arange(8000) % 400, "unit": rng.integers(900, size=8000)})
    d["x"], d["y"] = rng.normal(size=(2, 8000))
    fit = fp.regress("y ~ x + C(level)", d, **options)
    assert fit.effects().table().index.tolist() == ["x"]
    row = np.zeros(401)
    row[[fit.names.index("C(level)[T.3]"), fit.names.index("C(level)[T.7]")]] = 1, -1
    error = np.sqrt(row @ fit.covariance.to_numpy() @ row)
    pair = fit.means("level", at={"level": [3, 7]}).pairs().table()
    assert pair["std_error"].item() == pytest.approx(error)
    assert fit.test("C(level)[T.3] = C(level)[T.7]").table()["std_error"].item() == pytest.approx(
        error
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("x = 2*log(z)", "x = 2*np.log(z)"),
        ("x:g[T.b] = x:g[T.c] = 0", "x:g[T.b] = 0, x:g[T.c] = 0"),
        ("x:g", "x:g[T.b] = 0, x:g[T.c] = 0"),
        (["(x + `g[T.b]`)/2 == 1", "x + g[T.b] = 2", "-x = 3"], "x + g[T.b] = 2, x = -3"),
    ],
)
def test_wald_tests_are_statsmodels_s(data, ours, theirs, tmp_path):
    fit = fp.regress("y ~ x * g + log(z)", data)
    expected = smf.ols("y ~ x * g + np.log(z)", data).fit().f_test(theirs)
    fit.save(tmp_path / "model.json")
    for found in (fit.test(ours), fp.load(tmp_path / "model.json").test(ours)):
        assert (found.df, found.df_residual) == (expected.df_num, expected.df_denom)
        assert (found.statistic, found.p_value) == pytest.approx((expected.fvalue, expected.pvalue))


def test_a_likelihood_s_test_is_chi_squared(data):
    found = fp.regress("yes ~ x + g", data, "binomial").test("g = 0")
    theirs = smf.logit("yes ~ x + g", data).fit(disp=0).wald_test("g[T.b], g[T.c]", scalar=True)
    assert (found.statistic, found.p_value) == pytest.approx((theirs.statistic, theirs.pvalue))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.test("x * z = 0"), "linear"),
        (lambda fit: fit.test("x = 1, x = 2"), "contradict"),
        (lambda fit: fit.test("x = x"), "no coefficient"),
        (lambda fit: fit.test("x / 0 = 1"), "no coefficient"),
        (lambda fit: fit.test("age = 0"), "'age'"),
        (lambda fit: fit.test("g = x"), "one by one"),
        (lambda fit: fit.test("x > 0"), "linear"),
        (lambda fit: fit.test(3), "linear"),
        (lambda fit: fit.effects(at={"g": "q"}), "levels"),
        (lambda fit: fit.effects(at={"x": "q"}), "a number"),
        (lambda fit: fit.effects(at=3), "dict"),
        (lambda fit: fit.effects(by="nothing"), "no column"),
        (lambda fit: fit.effects(scale="odds"), "link"),
        (lambda fit: fit.means("x"), "at="),
        (lambda fit: fit.means("h"), "no variable"),
        (lambda fit: fit.means("g", by="g"), "twice"),
    ],
)
def test_refusals_name_the_cause(data, call, words):
    with pytest.raises(fp.InputError, match=words):
        call(fp.regress("y ~ x + z + g", data))


def test_a_penalised_fit_has_effects_without_errors(data):
    fit = fp.regress("y ~ x + g", data, penalty="lasso", alpha=0.01)
    table = fit.effects().table()
    assert np.allclose(table["estimate"], fit.coef.iloc[1:])
    assert table["std_error"].isna().all()


def test_one_predictor_s_plot_is_the_scatter_with_its_line_and_band(data):
    fit = fp.regress("y ~ x", data)
    (panel,) = fit.plot("effects").axes
    points, line = panel.lines
    assert np.array_equal(points.get_xydata(), data[["x", "y"]])
    band = fit.predict({"x": line.get_xdata()}, "confidence")
    assert np.allclose(line.get_ydata(), band["fit"])
    assert panel.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        band.upper.max()
    )


def test_a_report_reads_logarithms_curves_and_interactions(data, tmp_path):
    fit = fp.regress("log(time) ~ x * g + I(x^2) + log(z)", data)
    fit.report(tmp_path / "fit.md", also=[fit.means("g").pairs()])
    words = " ".join((tmp_path / "fit.md").read_text().replace("\\", "").split())
    share = 100 * (1.1 ** fit.coef["log(z)"] - 1)
    assert f"z is 10% higher, the typical time is higher by {share:#.3g}%" in words
    for part in ("is curved", "at g = b", "interaction of x and g is clear", "Tukey"):
        assert part in words


def test_a_report_survives_a_formula_that_is_undefined_between_its_rows(data, tmp_path):
    d = data.assign(top=data.x + data.z)
    fp.regress("y ~ log(top - x) + x", d).report(tmp_path / "fit.md")
    assert "Certificate" in (tmp_path / "fit.md").read_text()


def test_the_command_gives_the_same_tables(data, tmp_path, capsys):
    data.to_csv(tmp_path / "d.csv", index=False)
    words = ["regress", str(tmp_path / "d.csv"), "y ~ x * g", "--effects", "--at", "x=-1:2"]
    words += ["--means", "g", "--pairs", "--test", "x = 1"]
    assert main([*words, "--json"]) == 0
    record, fit = json.loads(capsys.readouterr().out), fp.regress("y ~ x * g", data)
    expected = fit.effects(at={"x": [-1, 2]}).table()
    assert [row["std_error"] for row in record["effects"]] == pytest.approx(
        list(expected.std_error)
    )
    assert record["effects"][1]["at"] == {"effect": "x", "x": 2}
    assert record["test"]["p_value"] == pytest.approx(fit.test("x = 1").p_value)
    assert main([*words, "--lang", "zh"]) == 0
    assert "两两比较" in capsys.readouterr().out
