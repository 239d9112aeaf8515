"""Functions with no gradient, under equalities and vectors of limits.

The numbered problems are Hock and Schittkowski's (1981), with their starts and optima.
"""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import fitproof as fp

S = fp.Smooth
PROBLEMS = {
    6: (lambda w: (1 - w[0]) ** 2, [S(lambda w: 10 * (w[1] - w[0] ** 2)) == 0], [-1.2, 1], 0),
    7: (
        lambda w: math.log(1 + w[0] ** 2) - w[1],
        [S(lambda w: (1 + w[0] ** 2) ** 2 + w[1] ** 2) == 4],
        [2, 2],
        -math.sqrt(3),
    ),
    10: (
        lambda w: w[0] - w[1],
        [S(lambda w: 3 * w[0] ** 2 - 2 * w[0] * w[1] + w[1] ** 2) <= 1],
        [-10, 10],
        -1,
    ),
    15: (
        optimize.rosen,
        [S(lambda w: [w[0] * w[1], w[0] + w[1] ** 2]) >= [1, 0], fp.Box(upper=[0.5, np.inf])],
        [-2, 1],
        306.5,
    ),
    27: (
        lambda w: 0.01 * (w[0] - 1) ** 2 + (w[1] - w[0] ** 2) ** 2,
        [S(lambda w: w[0] + w[2] ** 2) == -1],
        [2, 2, 2],
        0.04,
    ),
    36: (lambda w: -w.prod(), [fp.AtMost([1, 2, 2], 72), fp.Box(0, [20, 11, 42])], [10] * 3, -3300),
    39: (
        lambda w: -w[0],
        [S(lambda w: [w[1] - w[0] ** 3 - w[2] ** 2, w[0] ** 2 - w[1] - w[3] ** 2]) == 0],
        [2] * 4,
        -1,
    ),
    40: (
        lambda w: -w.prod(),
        [
            S(lambda w: [w[0] ** 3 + w[1] ** 2, w[0] ** 2 * w[3] - w[2], w[3] ** 2 - w[1]])
            == [1, 0, 0]
        ],
        [0.8] * 4,
        -0.25,
    ),
    46: (
        lambda w: (w[0] - w[1]) ** 2 + (w[2] - 1) ** 2 + (w[3] - 1) ** 4 + (w[4] - 1) ** 6,
        [
            S(lambda w: [w[0] ** 2 * w[3] + np.sin(w[3] - w[4]), w[1] + w[2] ** 4 * w[3] ** 2])
            == [1, 2]
        ],
        [0.5**0.5, 1.75, 0.5, 2, 2],
        0,
    ),
    56: (
        lambda w: -w[:3].prod(),
        [
            S(lambda w: np.r_[w[:3], w[:3] @ [1, 2, 2]] - [4.2, 4.2, 4.2, 7.2] * np.sin(w[3:]) ** 2)
            == 0
        ],
        [1, 1, 1, 0.5097, 0.5097, 0.5097, 0.985],
        -3.456,
    ),
    62: (
        lambda w: (
            -32.174
            * (
                255 * math.log((w.sum() + 0.03) / (0.09 * w[0] + w[1] + w[2] + 0.03))
                + 280 * math.log((w[1] + w[2] + 0.03) / (0.07 * w[1] + w[2] + 0.03))
                + 290 * math.log((w[2] + 0.03) / (0.13 * w[2] + 0.03))
            )
        ),
        [fp.Equal([1, 1, 1], 1), fp.Box(0, 1)],
        [0.7, 0.2, 0.1],
        -26272.51448,
    ),
    63: (
        lambda w: 1000 - w @ w - w[1] ** 2 - w[0] * (w[1] + w[2]),
        [fp.Linear([8, 14, 7]) == 56, fp.SquaredL2() == 25, fp.NonNegative()],
        [2, 2, 2],
        961.7151721,
    ),
    64: (
        lambda w: [5, 20, 10] @ w + [5e4, 72e3, 144e3] @ (1 / w),
        [S(lambda w: [4, 32, 120] @ (1 / w)) <= 1, fp.Box(1e-5)],
        [1, 1, 1],
        6299.842428,
    ),
    106: (
        lambda w: w[:3].sum(),
        [
            S(
                lambda w: [
                    0.0025 * (w[3] + w[5]),
                    0.0025 * (w[4] + w[6] - w[3]),
                    0.01 * (w[7] - w[4]),
                ]
            )
            <= 1,
            S(lambda w: w[0] * w[5] - 833.33252 * w[3] - 100 * w[0]) >= -83333.333,
            S(lambda w: w[1] * w[6] - 1250 * w[4] - w[1] * w[3] + 1250 * w[3]) >= 0,
            S(lambda w: w[2] * w[7] - w[2] * w[4] + 2500 * w[4]) >= 1250000,
            fp.Box([100, 1000, 1000, *[10] * 5], [*[10000] * 3, *[1000] * 5]),
        ],
        [5000, 5000, 5000, 200, 350, 150, 225, 425],
        7049.248,  # The book's 7049.331 has since been bettered.
    ),
}


@pytest.mark.parametrize("number", PROBLEMS)
def test_the_published_optimum_is_reached_and_is_stationary(number):
    value, rules, start, best = PROBLEMS[number]
    found = fp.minimize(S(value), rules, start=start)
    assert found.status == "local"
    assert found.objective == pytest.approx(best, rel=1e-8 if number != 106 else 1e-7, abs=1e-10)


@pytest.mark.parametrize("level", [0, 1e4])
@pytest.mark.parametrize("start", [[1.0, 1.0], [0.0, 0.0]])
def test_differences_find_a_zero_beside_a_constant(start, level):
    found = fp.minimize(S(lambda w: level + np.cosh(w[0]) + (w[1] - 2) ** 2), start=start)
    assert found.status == "local"
    assert_allclose(found.x, [0, 2], atol=1e-5)


def bowl(w):
    return ((w - [1, 2]) ** 2).sum()


@pytest.mark.parametrize(
    ("level", "least", "start"), [(0, 1e-15, [0, 0]), (1e5, 1e-9, [0, 0]), (100, 1e-12, [1e-12, 1])]
)
def test_a_tiny_start_does_not_hide_the_slope(level, least, start):
    problem = fp.Problem(S(lambda w: bowl(w) + level), [fp.Box(least)])
    assert_allclose(problem.solve(start=start).x, [1, 2], rtol=1e-5)
    assert not problem.certify([1e-10, 2]).stationary


@pytest.mark.filterwarnings("ignore::fitproof.StoppedWarning")
@pytest.mark.parametrize(
    "rough", [lambda v: np.float32(v + 100), lambda v: round(v, 4), lambda v: int(1000 * v)]
)
def test_a_function_of_few_digits_is_local_only_near_its_minimum(rough):
    found = fp.minimize(S(lambda w: rough(bowl(w))), start=[0, 0])
    assert found.status == "stopped" or bowl(found.x) < 0.01
    assert bowl(found.x) < 1


def test_a_short_scale_far_from_zero_gets_short_steps():
    found = fp.minimize(S(lambda w: np.exp(w[0] - 1e5) - 2 * (w[0] - 1e5)), start=[1e5])
    assert found.x[0] - 1e5 == pytest.approx(math.log(2), abs=1e-6)


def test_an_error_outside_the_domain_counts_as_nan():
    assert fp.minimize(S(lambda w: w[0] - math.log(w[0])), start=[50]).x[0] == pytest.approx(1)
    with pytest.raises(ValueError, match=r"domain|positive"):
        fp.minimize(S(lambda w: math.log(w[0])), start=[-1])


def test_differences_stay_within_the_bounds():
    value = S(lambda w: math.sqrt(w[0]) ** 2 + (math.sqrt(1 - w[1]) - 0.5) ** 2)
    found = fp.minimize(value, [fp.Box(0, 1)], start=[0.0, 0.5])
    assert found.status == "local"
    assert found.x.tolist() == [0, pytest.approx(0.75)]


@pytest.mark.parametrize("jacobian", [None, lambda w: [2 * w, [0, 0, 1]]])
def test_a_vector_of_equalities_has_signed_multipliers(jacobian):
    rules = [S(lambda w: [w @ w, w[2]], jacobian) == [3, 1]]
    found = fp.maximize(fp.Linear([1, 1, -2]), rules, start=[1, 0, 0])
    assert_allclose(found.x, 1)
    assert_allclose(found.multipliers[0], [0.5, -3])


def test_a_wrong_row_of_a_jacobian_is_refused():
    rules = [S(lambda w: [w @ w, w[1]], lambda w: [2 * w, [0, 2]]) <= 1]
    with pytest.raises(fp.InputError, match="does not match"):
        fp.minimize(fp.Linear([1, 1]), rules, start=[0.5, 0.5])


def test_an_equality_beside_a_lasso_keeps_exact_zeros():
    cost = fp.SquaredError(None, [3.0, 0.1]) + fp.L1()
    found = fp.minimize(cost, [S(lambda w: w @ w) == 1], start=[0.6, 0.8])
    assert found.status == "local"
    assert found.x.tolist() == [pytest.approx(1), 0]


def test_a_users_function_may_be_one_term_of_a_limit():
    rules = [S(lambda w: np.exp(w[0])) + fp.Linear([0, 1]) <= 0]
    found = fp.maximize(fp.Linear([1, 1]), rules, start=[1.0, -5.0])
    assert_allclose(found.x, [0, -1], atol=1e-7)


@pytest.mark.filterwarnings("ignore::fitproof.StoppedWarning")
@pytest.mark.parametrize(
    "level",
    [
        lambda w: np.floor(10 * w).sum() - 10,
        lambda w: abs(w[0] - w[1]) ** 0.3,
        lambda w: ((w - 0.5) ** 2).sum(),
    ],
)
def test_a_feasible_start_always_gives_a_feasible_answer(level):
    found = fp.minimize(fp.Linear([1, 2]), [S(level) == 0, fp.Box(0, 1)], start=[0.5, 0.5])
    assert found.certificate.feasible
    assert found.objective <= 1.5 + 1e-6


def test_a_function_may_return_the_same_array_each_time():
    kept = np.zeros(2)
    rule = S(lambda w: np.square(w, out=kept)) <= [4, 9]
    assert_allclose(fp.maximize(fp.Linear([1, 1]), [rule], start=[1, 1]).x, [2, 3])


def test_a_vector_is_no_objective():
    with pytest.raises(fp.InputError, match="one number"):
        fp.minimize(S(lambda w: w), start=[1.0, 2.0])
