"""Newey-West errors and crossed clusters, against statsmodels and the sums written out."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.sandwich_covariance import cov_hac

import fitproof as fp

RNG = np.random.default_rng(3)
D = pd.DataFrame(RNG.normal(size=(600, 9)), columns=[*"abcdefgh", "y"])
D = D.assign(firm=np.arange(600) // 10, year=np.arange(600) % 10, count=RNG.poisson(3, 600))
D["y"] += D["y"].shift(fill_value=0) + D["a"]


@pytest.mark.parametrize("lags", [None, 0, 12])
def test_hac_errors_are_statsmodels(lags):
    fit = fp.regress("y ~ a + C(year)", D, cov="HAC", lags=lags)
    expected = cov_hac(smf.ols("y ~ a + C(year)", D).fit(), lags, use_correction=False)
    assert_allclose(np.sort(fit.std_error), np.sort(np.sqrt(expected.diagonal())), rtol=1e-10)
    counts = fp.regress("count ~ a + b", D, "poisson", cov="HAC", lags=lags)
    expected = cov_hac(smf.poisson("count ~ a + b", D).fit(disp=0), lags, use_correction=False)
    assert_allclose(counts.covariance, expected, rtol=1e-6)


@pytest.mark.parametrize(("columns", "is_mended"), [("a", False), ("abcdefgh", True)])
def test_two_way_errors_count_each_pair_that_shares_a_cluster(columns, is_mended, tmp_path):
    fit = fp.regress(f"y ~ {' + '.join(columns)}", D, cluster=["firm", "year"])
    X = np.column_stack([np.ones(600), D[list(columns)]])
    pulls = np.linalg.pinv(X) * fit.residuals.to_numpy()
    firm, year = D["firm"].to_numpy(), D["year"].to_numpy()
    shares = (firm == firm[:, None]) | (year == year[:, None])
    values, vectors = np.linalg.eigh(pulls @ shares @ pulls.T * 10 / 9 * 599 / (600 - len(pulls)))
    assert (values.min() < 0) == is_mended == ("negative eigenvalues" in fit.summary())
    assert_allclose(fit.covariance, vectors * np.maximum(values, 0) @ vectors.T, rtol=1e-8)
    assert fit.df == 9
    fit.save(tmp_path / "model.json")
    assert fp.load(tmp_path / "model.json").summary() == fit.summary()


def test_a_clusters_own_coefficient_gets_no_test_under_either_kind():
    fit = fp.regress("y ~ a + I(firm == 3) + I(year == 3)", D, cluster=D[["firm", "year"]])
    assert fit.p_value.isna().tolist() == [False, False, True, True]


@pytest.mark.parametrize(("family", "kind"), [("gaussian", "HC3"), ("huber", "HC1")])
def test_robust_is_the_best_kind_that_a_family_has(family, kind):
    assert fp.regress("y ~ a", D, family, cov="robust").cov == kind


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lags": 3}, "only with"),
        ({"cov": "HAC", "lags": 1.5}, "whole number"),
        ({"cov": "HAC", "lags": 600}, "too many"),
        ({"cov": "HAC", "cluster": "firm"}, "Clustered errors"),
        ({"cov": "HAC", "stream": True}, "HAC"),
        ({"cluster": ["firm", "year"], "stream": True}, "cluster"),
    ],
)
def test_misuse_is_refused(options, cause, tmp_path):
    D.to_csv(tmp_path / "d.csv", index=False)
    with pytest.raises(fp.InputError, match=cause):
        fp.regress("y ~ a", tmp_path / "d.csv", **options)
