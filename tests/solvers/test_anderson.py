"""Anderson's mixing, against the fixed points of linear maps."""

import numpy as np

from fitproof.solvers.steps.anderson import Anderson


def slow_map(size, seed=0):
    """x ↦ Ax + b, which gains a digit in 230 steps, and its fixed point."""
    random = np.random.default_rng(seed)
    basis = np.linalg.qr(random.normal(size=(size, size)))[0]
    A, b = basis * np.linspace(-0.5, 0.99, size) @ basis.T, random.normal(size=size)
    return (lambda x: A @ x + b), np.linalg.solve(np.eye(size) - A, b)


def iterate(mixer, update, x, count):
    for _ in range(count):
        target = update(x)
        x = mixer.mix(target - x, target)
    return x


def test_a_linear_map_is_solved_in_one_more_step_than_it_has_dimensions():
    update, answer = slow_map(4)
    np.testing.assert_allclose(iterate(Anderson(5), update, np.zeros(4), 5), answer, rtol=1e-6)


def test_a_short_memory_is_reused_and_still_converges():
    update, answer = slow_map(30)
    np.testing.assert_allclose(iterate(Anderson(6), update, np.zeros(30), 200), answer, atol=1e-8)


def test_steps_that_are_forgotten_do_not_spoil_another_map():
    mixer, (update, answer) = Anderson(5), slow_map(4, seed=1)
    iterate(mixer, slow_map(4)[0], np.zeros(4), 3)
    mixer.forget()
    np.testing.assert_allclose(iterate(mixer, update, np.zeros(4), 5), answer, rtol=1e-6)


def test_entries_beside_the_step_are_mixed_alike_and_constant_ones_stay_exact():
    mixer, update, x = Anderson(3), slow_map(4)[0], np.zeros(4)
    for _ in range(6):
        target = update(x)
        mixed = mixer.mix(target - x, np.append(target, [target.sum(), 0.0, 0.1]))
        x = mixed[:4]
        np.testing.assert_allclose(mixed[4], x.sum(), rtol=1e-10)
        assert mixed[5:].tolist() == [0.0, 0.1]


def test_equal_steps_give_the_target_itself():
    mixer = Anderson(3)
    for k in range(1, 5):
        assert mixer.mix(np.ones(2), np.full(2, float(k))).tolist() == [k, k]
