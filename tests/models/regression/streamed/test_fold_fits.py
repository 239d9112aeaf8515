"""Streamed cross-validation chooses as exact fits to the same folds do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.models.regression.fitting.streamed import fold_fits


@pytest.mark.parametrize(
    ("family", "penalty", "alpha"), [("binomial", "lasso", "cv"), ("poisson", "ridge", "cv_1se")]
)
def test_the_choice_is_that_of_the_true_held_out_loss(
    family, penalty, alpha, tmp_path, monkeypatch
):
    rng, n = np.random.default_rng(0), 150
    X, years = rng.normal(size=(n, 10)), rng.uniform(1, 3, n)
    eta = X[:, 0] - X[:, 1] / 2
    y = 3 * eta + rng.logistic(size=n) > 0 if family == "binomial" else rng.poisson(np.exp(eta))
    data = pd.DataFrame(X).add_prefix("x").assign(y=y * 1, o=np.log(years), w=np.arange(n) % 3 + 1)
    data.to_parquet(tmp_path / "rows.parquet")
    tests, deal = {}, fold_fits.dealt

    def watched(*arguments):
        parts = deal(*arguments)
        tests.update((k, np.isin(X[:, 0], part.X[:, 0])) for k, part in enumerate(parts))
        return parts

    monkeypatch.setattr(fold_fits, "dealt", watched)
    formula = " + ".join(["y ~ offset(o)", *data.columns[:10]])
    options = {"family": family, "weights": "w", "penalty": penalty, "alpha": alpha}
    fit = fp.regress(formula, tmp_path / "rows.parquet", cv=3, stream=True, **options)
    folds = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests.values()]
    found = fit.cross_validation
    loss = (fp.Logistic if family == "binomial" else fp.Poisson)(
        X, y, weights=data.w, offset=data.o
    )
    term = fp.L1() if penalty == "lasso" else fp.SquaredL2() / 2
    exact = fp.cross_validate(
        loss / data.w.sum(), term, found.strengths, cv=folds, intercept=True, standardize=True
    )
    assert (found.best_index, found.one_se_index) == (exact.best_index, exact.one_se_index)
    assert fit.alpha == (exact.best if alpha == "cv" else exact.one_se)
    assert found.error.min() == pytest.approx(exact.error.min(), rel=3e-4)
    stronger = slice(exact.best_index)
    assert_allclose(found.error[stronger], exact.error[stronger], rtol=0.02)
