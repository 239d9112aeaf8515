"""The one backtracking rule and the one L-BFGS, against closed forms."""

import math

import numpy as np
import pytest

from fitproof.solvers.steps.lbfgs import InverseHessian
from fitproof.solvers.steps.line_search import backtrack, towards


def searched(f, **options):
    """The length that is accepted, and every length that was tried."""
    tried = []
    found = backtrack(lambda length: tried.append(length) or length, f, f(0.0), **options)
    return (found and found.length), tried


@pytest.mark.parametrize(("share", "length"), [(1e-4, 1 / 8), (0.5, 1 / 16), (0.9, 1 / 128)])
def test_armijo_on_a_parabola(share, length):
    """For 7t² - t, the condition holds below t = (1 - share)/7."""
    for slope in (-1.0, lambda t: -t):
        assert searched(lambda t: 7 * t * t - t, slope=slope, share=share)[0] == length


def test_a_tie_passes_only_with_an_allowance():
    assert searched(lambda t: 1.0, tries=3) == (None, [1, 0.5, 0.25])
    assert searched(lambda t: 1.0, allowance=0.0)[0] == 1
    assert searched(lambda t: t, allowance=0.3)[0] == 0.25


def test_a_promised_rise_excuses_none():
    assert searched(lambda t: 1e-9 * t, slope=lambda t: t)[0] is None


@pytest.mark.parametrize("outside", [math.nan, math.inf])
@pytest.mark.parametrize("allowance", [None, 1.0])
def test_it_backs_out_of_where_there_is_no_value(outside, allowance):
    assert searched(lambda t: outside if t > 0.2 else -t, allowance=allowance)[0] == 1 / 8


def test_it_gives_up_where_rounding_hides_the_gain_or_the_move():
    length, tried = searched(lambda t: 1.0, slope=-(2.0**-50))
    assert (length, tried[-1]) == (None, 1 / 8)
    length, tried = searched(lambda t: 1.0, line=(np.array([1.0, 4.0]), np.full(2, 2.0**-48)))
    assert (length, tried[-1]) == (None, 1 / 16)


def test_the_lengths_can_follow_the_values():
    tried = searched(lambda t: t * (t - 1), first=9.0, shorten=lambda t, value: t / (1 + value))[1]
    assert tried == [9, 9 / 73]


def test_a_whole_step_lands_on_the_target_itself():
    between = towards(np.array([1e17, 1.0]), np.array([0.1, 3.0]))
    assert between(1.0).tolist() == [0.1, 3]
    assert between(0.5).tolist() == [5e16, 2]


def dense_bfgs(steps, changes):
    H = np.eye(steps.shape[1]) * (steps[-1] @ changes[-1]) / (changes[-1] @ changes[-1])
    for s, y in zip(steps, changes, strict=True):
        V = np.eye(len(s)) - np.outer(y, s) / (s @ y)
        H = V.T @ H @ V + np.outer(s, s) / (s @ y)
    return H


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("held", [0, 2])
def test_two_loops_give_the_dense_updates(kind, held):
    rng = np.random.default_rng(0)
    steps, gradient = rng.normal(size=(6, 8)), rng.normal(size=8)
    changes, is_free = steps * rng.uniform(1, 5, 8), np.arange(8) >= held
    gradient *= is_free
    memory = InverseHessian(4)
    for s, y in zip(steps, changes, strict=True):
        assert memory.update(s.view(kind), y.view(kind))
    free_part = (lambda v: (v.view(float) * is_free).view(kind)) if held else None
    way = memory.direction(gradient.view(kind), free_part).view(float)
    assert way == pytest.approx(-dense_bfgs(steps[2:] * is_free, changes[2:] * is_free) @ gradient)


def test_a_step_that_bent_downwards_is_not_used():
    memory, v = InverseHessian(4), np.array([1.0, 2.0])
    assert not memory.update(v, -v)
    assert memory.direction(v) is None
    memory.update(v, 2 * v)
    assert memory.direction(v) == pytest.approx(-v / 2)
