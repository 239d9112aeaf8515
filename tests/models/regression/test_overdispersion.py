"""Poisson fits keep their level on counts that vary more than Poisson's."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import linalg, stats

import fitproof as fp
from fitproof.estimators import PoissonRegressor


def counts(rng, n, shape=lambda mean: 1.0, draw="normal", slope=0.7):
    """y depends on z and the exposure t, and not on x or g."""
    x, z, t = getattr(rng, draw)(size=n), rng.normal(size=n), rng.uniform(0.5, 2, n)
    mean = 6 * t * np.exp(slope * z)
    y = rng.poisson(mean if shape is None else rng.gamma(shape(mean), mean / shape(mean)))
    return pd.DataFrame({"x": x, "z": z, "t": t, "y": y, "g": np.resize(list("abc"), n)})


TABLE, FAMILY = counts(np.random.default_rng(0), 1500), fp.families.Poisson("t")


def test_the_errors_are_at_least_hc3_and_the_summary_says_why(tmp_path):
    fit = fp.regress("y ~ x + z", TABLE, FAMILY)
    model = smf.glm("y ~ x + z", TABLE, family=sm.families.Poisson(), exposure=TABLE.t)
    other = model.fit(tol=1e-13)
    scores = model.exog * (other.resid_response / (1 - other.get_hat_matrix_diag())).values[:, None]
    moves = scores @ other.cov_params().to_numpy()
    ratios = linalg.eigvalsh(fit.covariance, moves.T @ moves)
    assert 1 - 1e-6 < ratios.min() <= ratios.max() < 1.5
    assert fit.overdispersion.ratio == pytest.approx(other.pearson_chi2 / other.df_resid)
    assert "overdispersed" in fit.summary()
    assert "过度离散" in fit.summary(lang="zh")
    assert_allclose(fp.regress("y ~ x + z", TABLE, FAMILY, cov="classical").std_error, other.bse)
    fit.save(tmp_path / "m.json")
    loaded = fp.load(tmp_path / "m.json")
    assert loaded.predict(TABLE, "prediction").equals(fit.predict(TABLE, "prediction"))


@pytest.mark.parametrize(
    ("n", "shape", "draw"),
    [(40, lambda mean: 2.0, "normal"), (150, lambda mean: 2 * mean, "lognormal")],
)
def test_noise_is_seldom_significant(n, shape, draw):
    rng = np.random.default_rng(1)
    fits = (fp.regress("y ~ x + z", counts(rng, n, shape, draw), FAMILY) for _ in range(120))
    assert 0.005 < np.mean([fit.p_value["x"] < 0.05 for fit in fits]) < 0.1


def test_a_level_of_one_row_takes_the_variance_of_the_others():
    fit = fp.regress("y ~ z + one", TABLE.assign(one=TABLE.index == TABLE.y.idxmax()), FAMILY)
    assert fit.std_error.iloc[-1] == pytest.approx(1, rel=0.25)  # The gamma's own CV.


def test_poisson_counts_mostly_keep_classical_errors():
    rng = np.random.default_rng(2)
    fits = (fp.regress("y ~ x + z", counts(rng, 60, None), FAMILY) for _ in range(80))
    assert np.mean([fit.cov == "classical" for fit in fits]) > 0.85


@pytest.mark.parametrize("shape", [lambda mean: 2.0, lambda mean: mean / 4])
def test_prediction_intervals_cover_small_and_large_counts(shape):
    rng = np.random.default_rng(3)
    fit, new = fp.regress("y ~ z", counts(rng, 3000, shape), FAMILY), counts(rng, 4000, shape)
    found = fit.predict(new, "prediction", 0.9)
    shares = new.y.between(found.lower, found.upper).groupby(found.fit > 10).mean()
    assert shares.between(0.88, 0.98).all()


def test_nested_models_are_compared_by_the_robust_errors():
    formulas = ["y ~ offset(0.7 * z)", "y ~ z + x", "y ~ z + x + g"]
    fits = [fp.regress(formula, TABLE, FAMILY) for formula in formulas]
    b, V = fits[-1].coef.to_numpy() - [0, 0.7, 0, 0, 0], fits[-1].covariance.to_numpy()
    all_four, last_two = (b[j:] @ np.linalg.solve(V[j:, j:], b[j:]) for j in (1, 3))
    found = fp.compare(*fits)
    assert_allclose(found.statistic[1:], [all_four - last_two, last_two], rtol=1e-6)
    assert found.p_value.iloc[2] == pytest.approx(stats.chi2.sf(last_two, 2))
    assert fits[-1].term_tests().p_value["g"] == pytest.approx(found.p_value.iloc[2])


@pytest.mark.parametrize(("n", "noise"), [(300, 8), (30, 20)])
def test_selection_passes_over_noise(n, noise):
    rng = np.random.default_rng(4)
    table = counts(rng, n, lambda mean: mean / 9, slope=1.5)[["y", "z", "t"]]
    table = table.assign(**{f"x{j}": rng.normal(size=n) for j in range(noise)})
    rule = fp.Stepwise("forward", enter=0.02)
    found = fp.regress("y ~ .", table, FAMILY, select=rule).selection
    classical = fp.regress("y ~ .", table, FAMILY, cov="classical", select=rule).selection
    assert "z" in found.selected
    assert len(found.selected) <= 2 < len(classical.selected)


def test_streams_and_estimators_agree(tmp_path):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    fit = fp.regress("y ~ x + z", TABLE, "poisson")
    streamed = fp.regress("y ~ x + z", tmp_path / "t.csv", "poisson", stream=True)
    result = PoissonRegressor(alpha=0, tol=1e-12).fit(TABLE[["x", "z"]], TABLE.y).result_
    for other in (streamed, result):
        assert_allclose(other.table(), fit.table(), rtol=1e-4)
