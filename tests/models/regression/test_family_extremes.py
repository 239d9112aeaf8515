"""Awkward data: each family gives the right answer or a clear refusal."""

import numpy as np
import pytest
from family_oracle import FAMILIES, F, simulate
from numpy.testing import assert_allclose

import fitproof as fp

MEASURED = ["huber", "mm", "quantile", "lad", "minimax", "bayesian"]


def slopes(name, data, formula="y ~ a + b", **options):
    """The estimates and errors of a and b."""
    fit = fp.regress(formula, data, FAMILIES[name], **options)
    assert fit.solution.status in ("optimal", "local")
    return fit.table().filter(regex=r"\b[ab]$", axis=0)[["estimate", "std_error"]].to_numpy()


def on_a_grid(name):
    """Values that a large shift leaves exact."""
    data = simulate(name)
    return data.assign(a=np.round(data.a * 1024) / 1024, y=np.ceil(data.y * 1024) / 1024)


@pytest.mark.parametrize("name", FAMILIES)
def test_units_and_origins_do_not_matter(name):
    data = on_a_grid(name)
    plain = slopes(name, data)
    assert_allclose(slopes(name, data.assign(a=data.a + 1.7e9)), plain, rtol=1e-6)
    assert_allclose(slopes(name, data.assign(a=data.a + 1.7e12)), plain, rtol=1e-3)
    tiny = data.assign(a=data.a * 1e-12, b=data.b * 1e-12)
    assert_allclose(slopes(name, tiny), plain * 1e12, rtol=1e-6)
    if name in MEASURED:
        assert_allclose(slopes(name, data.assign(y=data.y + 1.7e9)), plain, rtol=1e-6)
        assert_allclose(slopes(name, data.assign(y=data.y * 1e-9)), plain * 1e-9, rtol=1e-6)
    if name in ("cox", "weibull"):
        assert_allclose(slopes(name, data.assign(y=data.y * 1e-9)), plain, rtol=1e-6)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "firth"])
def test_tiny_weights_give_the_same_estimates(name):
    data = simulate(name)
    plain, tiny = (slopes(name, data, weights=data.w * size) for size in (1, 1e-12))
    counts_rows = name not in MEASURED and FAMILIES[name].reference != "t"
    assert_allclose(tiny, plain * [1, 1e6 if counts_rows else 1], rtol=1e-6)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "bayesian"])
def test_redundant_and_constant_columns_are_left_out(name):
    data = simulate(name).assign(total=lambda d: d.a + d.b, same=0.1)
    fit = fp.regress("y ~ a + b + total + same", data, FAMILIES[name])
    assert fit.aliased == ("total", "same")
    assert_allclose(fit.coef, fp.regress("y ~ a + b", data, FAMILIES[name]).coef)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("binomial", {"y": 1}),
        ("probit", {"y": 1}),
        ("cloglog", {"y": 1}),
        ("cloglog", {"y": 0}),
        ("quasi_binomial", {"y": 1}),
        ("quasi_poisson", {"y": 0}),
        ("tweedie", {"y": 0}),
        ("multinomial", {"y": 2}),
        ("ordinal", {"y": 3}),
        ("poisson", {"y": 0}),
        ("negative_binomial", {"y": 0}),
        ("cox", {"event": 0}),
        ("weibull", {"event": 0}),
    ],
)
def test_separation_is_refused_by_name(name, changes):
    data = simulate(name).assign(ward=["rare"] * 4 + ["common"] * 116)
    data.loc[:3, list(changes)] = list(changes.values())
    with pytest.raises(fp.UnboundedError, match=r"by ward\[T.rare\]"):
        fp.regress("y ~ a + ward", data, FAMILIES[name])


def test_a_false_peak_at_poissons_fit_is_passed_over():
    random = np.random.default_rng(14)
    a = random.normal(size=8)
    y = random.poisson(np.exp(2 * a + 2 * random.normal(size=8)))
    fit, poisson = (
        fp.regress("y ~ a", {"y": y, "a": a}, n) for n in ("negative_binomial", "poisson")
    )
    assert ((y - poisson.fitted) ** 2 - y).sum() < 0  # So a little overdispersion fits worse.
    assert fit.log_likelihood > poisson.log_likelihood + 1


def test_without_overdispersion_the_fit_is_poissons():
    data = simulate("binomial")
    fit, poisson = (fp.regress("y ~ a", data, name) for name in ("negative_binomial", "poisson"))
    assert fit.theta == np.inf
    assert_allclose(fit.table(), poisson.table())
    assert fit.aic == pytest.approx(poisson.aic + 2)


@pytest.mark.parametrize("name", ["huber", "mm"])
@pytest.mark.parametrize("exact", ["0 * a", "1 + 0 * a", "1 + 2 * a"])
@pytest.mark.parametrize("rows", [95, 120])
def test_a_mostly_exact_fit_leaves_no_scale(name, exact, rows):
    data = simulate(name)
    data["y"] = data.eval(exact).where(data.index < rows, data.y)
    with pytest.raises(fp.InputError, match="fitted exactly"):
        fp.regress("y ~ a", data, name)


def test_mm_refuses_a_response_that_is_half_ties():
    data = simulate("mm").assign(y=lambda d: np.ceil(d.y / 2), a=lambda d: np.sign(d.a))
    with pytest.raises(fp.InputError, match="fitted exactly"):
        fp.regress("y ~ a", data, "mm")


@pytest.mark.parametrize("name", ["quantile", "lad", "minimax", "bayesian"])
def test_an_exact_fit_is_found(name):
    fit = fp.regress("y ~ a", simulate(name).eval("y = 1 + 2 * a"), FAMILIES[name])
    assert_allclose(fit.coef, [1, 2])
    assert not (fit.std_error > 1e-8).any()


@pytest.mark.parametrize("far", [1e12, 1e30])
@pytest.mark.parametrize("name", ["huber", "mm", "lad"])
def test_how_far_out_an_outlier_lies_does_not_matter(name, far):
    data = simulate(name)
    near, wild = (slopes(name, data.assign(y=data.y.mask(data.index == 0, y))) for y in (1e3, far))
    assert_allclose(wild, near, rtol=1e-6)


def test_mm_gives_a_level_of_one_row_no_error():
    data = simulate("mm").assign(ward=["rare"] + ["common"] * 119)
    fit = fp.regress("y ~ a + ward", data, "mm")
    assert list(fit.std_error.isna()) == [False, False, True]


def test_tied_responses_leave_a_median_its_errors():
    data = simulate("lad").assign(y=lambda d: np.ceil(d.y / 2), a=lambda d: np.sign(d.a))
    assert fp.regress("y ~ a", data, "lad").std_error.between(0.01, 1).all()


@pytest.mark.parametrize(
    ("name", "family", "changes", "message"),
    [
        ("cox", F.Cox("event", "g"), {"b": lambda d: d.g / 10}, "no information on b"),
        ("cox", F.Cox("event", "g"), {"b": lambda d: d.a + d.g}, "no information on b"),
        ("cox", F.Cox("event"), {"event": 0}, "no events"),
        ("cox", F.Cox("event"), {"event": 2}, "'event' must be 1 for an event"),
        ("cox", F.Cox("event"), {"y": -1}, "not negative"),
        ("cox", "cox", {}, "needs to know which"),
        ("weibull", F.Weibull("event"), {"y": 0}, "above zero"),
        ("poisson", F.Poisson("w"), {"w": 0}, "as an exposure"),
        ("poisson", "negative_binomial", {"y": -1}, "a count"),
        ("ordinal", F.Ordinal([0, 1]), {}, "one of the levels"),
        ("ordinal", F.Ordinal(3), {}, "list of different levels"),
        ("ordinal", "ordinal", {"y": ["low", "high"] * 60}, "no known order"),
        ("ordinal", "multinomial", {"y": 1}, "one class only"),
        ("gaussian", "multinomial", {}, "at most 100 classes"),
        ("ordinal", "binomial", {}, "two classes"),
        ("bayesian", "bayesian", {"b": 0.1}, "'b', which is constant"),
        ("bayesian", "bayesian", {"y": 1}, "response that varies"),
    ],
)
def test_bad_input_is_refused_by_name(name, family, changes, message):
    with pytest.raises(fp.InputError, match=message):
        fp.regress("y ~ a + b", simulate(name).assign(**changes), family)


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [("mm", 4, "more than two rows"), ("huber", 2, "fitted exactly"), ("bayesian", 1, "noise")],
)
def test_too_few_rows_are_refused(name, rows, message):
    with pytest.raises(fp.InputError, match=message):
        fp.regress("y ~ a", simulate(name)[:rows], name)


def test_firth_refuses_a_sandwich():
    with pytest.raises(fp.InputError, match="classical"):
        fp.regress("y ~ a", simulate("firth"), FAMILIES["firth"], cov="HC0")


def test_ordinal_levels_set_the_direction():
    data = simulate("ordinal")
    words = data.assign(y=np.array(["差", "中", "良", "优"])[data.y.astype(int)])
    falling = fp.regress("y ~ a", words, F.Ordinal(["优", "良", "中", "差", "unused"]))
    rising = fp.regress("y ~ a", data, "ordinal")
    assert_allclose(falling.coef, -rising.coef)
    assert_allclose(falling.thresholds, -rising.thresholds[::-1])
