"""Awkward data: each model gives the plain case's answer, or a clear refusal."""

from contextlib import suppress
from functools import cache

import numpy as np
import pytest
from hardening.cases import CASES, answer, assert_close
from numpy.testing import assert_allclose

import fitproof as fp

plain = cache(answer)
DECAY = CASES["curve squared"].data
CURVE = "y ~ a*exp(b*x) + c"
_RNG = np.random.default_rng(0)
LOW_RANK = _RNG.normal(size=(60, 2)) @ _RNG.normal(size=(2, 40))
IS_SPOILT = _RNG.random(LOW_RANK.shape) < 0.05


def frozen(data):
    """A write to the caller's array would raise."""
    data = data.view()
    data.flags.writeable = False
    return data


@pytest.mark.parametrize("name", CASES)
def test_units_do_not_matter(name):
    for unit in (1e-40, 1e40):
        found = answer(name, frozen(CASES[name].data * unit))
        assert_close(name, found / unit ** CASES[name].power, plain(name))


@pytest.mark.parametrize("name", CASES)
def test_storage_does_not_matter(name):
    data = CASES[name].data
    strided = np.repeat(data[::-1], 2, axis=1).astype(np.float32)[::-1, ::2]
    for stored in (np.asfortranarray(data, np.int16), strided):
        assert_close(name, answer(name, frozen(stored)), plain(name))


@pytest.mark.parametrize("name", CASES)
def test_one_row_two_rows_and_a_constant_give_numbers_or_a_refusal(name):
    data = CASES[name].data
    for odd in (data[:1], data[:2], np.full(data.shape, 0.1)):
        with suppress(fp.FitproofError):
            assert np.isfinite(answer(name, frozen(odd))).all()


@pytest.mark.parametrize(
    ("name", "moves"),
    [
        *[(name, 0) for name in ("likelihood norm", "likelihood logistic", "pca", "network")],
        *[(name, 0) for name in ("clusters", "multinomial")],
        *[(name, 1) for name in ("group lasso", "huber", "ratings")],
    ],
)
def test_the_origin_does_not_matter(name, moves):
    assert_close(name, answer(name, CASES[name].data + 1.7e9) - moves * 1.7e9, plain(name))


@pytest.mark.parametrize("loss", ["squared", "absolute", "minimax", "huber"])
def test_a_curve_ignores_rows_of_no_weight_and_the_responses_origin(loss):
    x, y = np.vstack([DECAY + np.array([0, 1.7e9]), [[5, -1e9], [1e5, 3]]]).T
    fit = fp.fit_curve(CURVE, {"x": x, "y": y}, loss=loss, weights=np.arange(32) < 30)
    assert_close(f"curve {loss}", fit.predict({"x": x[:30]}) - 1.7e9, plain(f"curve {loss}"))


def test_a_distribution_ignores_values_of_no_weight():
    sample = CASES["likelihood gamma"].data[:, 0]
    fit = fp.maximum_likelihood("gamma", [*sample, -5], weights=np.arange(41) < 40)
    assert fit.coef["scale"] == pytest.approx(plain("likelihood gamma")[0])


def test_a_matrix_without_entries_is_refused():
    with pytest.raises(fp.InputError, match="empty"):
        fp.SquaredError(None, np.empty((0, 3)))


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("origin", [1.7e9, 1.7e12])
def test_an_exponential_of_timestamps_is_refused_and_not_flattened(origin, loss):
    table = {"x": DECAY[:, 0] + origin, "y": DECAY[:, 1]}
    with pytest.raises(fp.InputError, match="Measure 'x' from an origin"):
        fp.fit_curve(CURVE, table, loss=loss)
    fit = fp.fit_curve(f"y ~ a*exp(b*(x - {origin})) + c", table, loss=loss)
    assert_close(f"curve {loss}", fit.fitted, plain(f"curve {loss}"))


@pytest.mark.parametrize("loss", ["absolute", "huber"])
@pytest.mark.parametrize("model", [CURVE, "y ~ a + b*x"])
def test_how_far_out_a_point_lies_does_not_move_a_robust_curve(model, loss):
    x, y = DECAY.T
    near, *wild = (
        fp.fit_curve(model, {"x": x, "y": np.where(x == 12, far, y)}, loss=loss)
        for far in (1e3, 1e12, 1e30)
    )
    for fit in wild:
        assert_allclose(fit.table().iloc[:, :2], near.table().iloc[:, :2], rtol=1e-5)
    assert wild[-1].solution.objective == pytest.approx(
        1e30 * (near.delta if loss == "huber" else 1)
    )


def test_a_robust_curve_follows_growth_over_many_powers_of_ten():
    x = np.arange(20.0)
    fit = fp.fit_curve("y ~ a*exp(b*x)", {"x": x, "y": 3 * np.exp(2 * x)}, loss="absolute")
    assert_allclose(fit.coef, [3, 2], rtol=1e-6)


@pytest.mark.parametrize("far", [1e4, 1e9, -1e30])
def test_how_far_out_entries_lie_does_not_move_robust_pca(far):
    Y = np.where(IS_SPOILT, far, LOW_RANK)
    found = fp.robust_pca(frozen(Y))
    stated = fp.minimize(fp.Nuclear() + found.weight * fp.AbsoluteError(None, Y))
    assert (found.rank, found.solution.status, stated.status) == (2, "optimal", "optimal")
    assert_allclose([found.low_rank, stated.x], [LOW_RANK] * 2, atol=2e-3)
    assert_allclose(found.sparse[IS_SPOILT], (Y - LOW_RANK)[IS_SPOILT], rtol=1e-6)


def test_robust_pca_keeps_large_entries_that_are_of_low_rank():
    Y = LOW_RANK * np.where(np.arange(40) < 15, 1e3, 1)
    assert_allclose(fp.robust_pca(Y).low_rank, Y, atol=0.02)


def test_a_large_mean_does_not_blur_robust_pca():
    found = fp.robust_pca(LOW_RANK + 10 * IS_SPOILT + 1e4)
    assert_allclose(found.low_rank - 1e4, LOW_RANK, atol=5e-3)
