"""Where a weight counts rows, every statistic is that of the repeated rows."""

import numpy as np
import pandas as pd
import pytest
from family_oracle import FAMILIES, simulate
from numpy.testing import assert_allclose

import fitproof as fp

COUNTED = ["binomial", "firth", "multinomial", "ordinal", "poisson", "negative_binomial", "weibull"]
FORMULA = "y ~ a + b + h"


def tables(name, seed):
    data = simulate(name, 90, seed).assign(h=np.where(np.arange(90) % 9 == 0, "few", "many"))
    data["w"] = np.random.default_rng(seed).integers(0, 6, 90)
    return data, data.loc[data.index.repeat(data.w)]


def assert_same(counted, repeated, data):
    assert counted.cov == repeated.cov
    pd.testing.assert_frame_equal(counted.table(), repeated.table(), rtol=1e-5)
    assert counted.weight_sum == repeated.n
    for name in repeated.statistics.keys() - {"n"}:
        assert counted.statistics[name] == pytest.approx(repeated.statistics[name], rel=1e-5), name
    found, expected = (fit.predict(data, "confidence") for fit in (counted, repeated))
    assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cov": "HC3"}, {"cluster": "g"}], ids=str)
@pytest.mark.parametrize(("seed", "name"), list(enumerate(COUNTED)))
def test_every_statistic(seed, name, options):
    family, (data, rows) = FAMILIES[name], tables(name, seed)
    if options and options.get("cov", "cluster") not in family.covariances:
        with pytest.raises(fp.InputError, match="kinds"):
            fp.regress(FORMULA, data, family, "w", **options)
        return
    counted = fp.regress(FORMULA, data, family, "w", **options)
    repeated = fp.regress(FORMULA, rows, family, **options)
    assert_same(counted, repeated, data)
    pd.testing.assert_frame_equal(counted.term_tests(), repeated.term_tests(), rtol=1e-5)
    assert_allclose(counted.standardized_coef, repeated.standardized_coef, rtol=1e-5)
    found, expected = counted.diagnostics(), repeated.diagnostics()
    for each in ("vif", "leverage", "studentized_residual", "cooks_distance"):
        if (values := getattr(expected, each)) is not None:
            assert_allclose(getattr(found, each), values[~values.index.duplicated()], rtol=1e-4)
    assert found.overdispersion == pytest.approx(expected.overdispersion)
    assert found.overdispersion_test == pytest.approx(expected.overdispersion_test)


@pytest.mark.parametrize("stream", [False, True])
def test_overdispersed_counts(stream, tmp_path):
    data, rows = tables("negative_binomial", 7)
    data.to_csv(tmp_path / "t.csv", index=False)
    counted = fp.regress(FORMULA, tmp_path / "t.csv", "poisson", "w", stream=stream)
    repeated = fp.regress(FORMULA, rows, "poisson")
    assert counted.cov == "overdispersed"
    assert_same(counted, repeated, data)
    assert_allclose(counted.predict(data, "prediction"), repeated.predict(data, "prediction"))


@pytest.mark.parametrize(
    ("name", "family"), [("ordinal", "ordinal"), ("negative_binomial", "poisson")]
)
def test_selection_by_bic(name, family):
    (data, rows), rule = tables(name, 8), fp.Stepwise("forward", "bic")
    counted = fp.regress(FORMULA, data, family, "w", select=rule).selection
    repeated = fp.regress(FORMULA, rows, family, select=rule).selection
    assert counted.selected == repeated.selected
    assert_allclose([s.value for s in counted.steps], [s.value for s in repeated.steps])


def test_weights_with_fractions_leave_each_row_one_unit():
    data = simulate("binomial")
    one, other = (
        fp.regress("y ~ a", data, "binomial", data.w * scale, "HC1") for scale in (0.37, 1e-3)
    )
    assert_allclose(one.std_error, other.std_error, rtol=1e-6)
    assert one.df_residual == len(data) - 2


def test_a_rate_weighted_by_its_exposure_is_the_count():
    data = simulate("negative_binomial")
    rate = fp.regress("I(y / w) ~ a + b", data, "poisson", "w")
    count = fp.regress("y ~ a + b", data, fp.families.Poisson("w"))
    assert rate.overdispersion.ratio == pytest.approx(count.overdispersion.ratio)
    assert_allclose(rate.table(), count.table(), rtol=1e-6)
