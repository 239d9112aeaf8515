"""Robust PCA and completion recover planted matrices, and agree with CVXPY."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import fitproof as fp
from fitproof.certificate.entrywise import entrywise_bound
from fitproof.cli import main
from fitproof.program.entrywise import Entrywise


def planted(shape, rank, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1])), rng


def hidden(Y, share, rng):
    return np.where(rng.random(Y.shape) < share, np.nan, Y)


def error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("shape", [(100, 100), (400, 80), (80, 400)])
def test_robust_pca_recovers_both_parts(shape, missing, unit):
    L, rng = planted(shape, 3)
    S = (rng.random(shape) < 0.05) * rng.choice([-10, 10], shape)
    Y = unit * hidden(L + S, missing, rng)
    Y.setflags(write=False)
    found = fp.robust_pca(Y)
    assert (found.solution.status, found.solution.certificate.tol, found.rank) == (
        "optimal",
        1e-5,
        3,
    )
    assert error(found.low_rank / unit, L) < 1e-4
    np.testing.assert_allclose(found.sparse / unit, S * ~np.isnan(Y), atol=1e-2)
    assert np.count_nonzero(found.sparse) < 0.06 * Y.size


@pytest.mark.parametrize("offset", [0, 1e6])
def test_robust_pca_on_noise_matches_cvxpy_and_the_engine(offset):
    L, rng = planted((12, 9), 2)
    Y = L + 0.3 * rng.standard_t(2, L.shape) + offset
    found, engine = (
        fp.robust_pca(Y, 0.4),
        fp.minimize(fp.Nuclear() + 0.4 * fp.AbsoluteError(None, Y)),
    )
    W = cp.Variable(Y.shape)
    unit = np.abs(Y).max()
    best = unit * cp.Problem(cp.Minimize(cp.normNuc(W) + 0.4 * cp.sum(cp.abs(Y / unit - W)))).solve(
        "CLARABEL"
    )
    for solution in (found.solution, engine):
        own = np.linalg.norm(solution.x, "nuc") + 0.4 * np.abs(Y - solution.x).sum()
        assert solution.objective == pytest.approx(own, rel=1e-7)
        assert solution.certificate.lower_bound <= best * (1 + 1e-7)
        assert solution.objective <= best * (1 + solution.certificate.tol)
    assert error(found.low_rank - offset, L) < 0.6


def test_a_wrong_dual_or_span_never_gives_too_high_a_bound():
    L, rng = planted((10, 6), 2)
    form = Entrywise(hidden(L + rng.normal(size=L.shape), 0.2, rng), 1.0, 0.4)
    best = fp.robust_pca(form.target, 0.4, tol=1e-9).solution
    for size in (1e-3, 1, 1e3):
        span = rng.normal(size=(6, 2))
        bound = entrywise_bound(form, best.x, -size * np.nan_to_num(form.target, nan=1), span)
        assert bound.objective - bound.excess <= best.objective <= bound.objective


def test_the_time_limit_gives_the_true_gap():
    Y = np.random.default_rng(0).normal(size=(60, 40))
    with pytest.warns(fp.StoppedWarning, match="time limit"):
        found = fp.robust_pca(Y, time_limit=0)
    assert found.solution.certificate.lower_bound <= fp.robust_pca(Y).solution.objective
    assert "stopped" in found.summary()


@pytest.mark.parametrize("shape", [(60, 80), (150, 50)])
def test_exact_completion_keeps_known_entries_and_recovers_the_rest(shape):
    L, rng = planted(shape, 2)
    Y = hidden(L, 0.5, rng)
    found = fp.complete_matrix(Y, exact=True)
    assert np.array_equal(found.matrix[~np.isnan(Y)], L[~np.isnan(Y)])
    assert (found.solution.status, found.rank) == ("optimal", 2)
    assert error(found.matrix, L) < 1e-4
    assert error(fp.complete_matrix(Y).matrix, L) < 1e-3


def test_a_given_penalty_matches_cvxpy():
    L, rng = planted((12, 9), 2)
    Y, W = hidden(L + rng.normal(size=L.shape), 0.3, rng), cp.Variable(L.shape)
    misses = cp.multiply(~np.isnan(Y), W - np.nan_to_num(Y))
    cp.Problem(cp.Minimize(cp.sum_squares(misses) / 2 + 2 * cp.normNuc(W))).solve("CLARABEL")
    np.testing.assert_allclose(fp.complete_matrix(Y, 2, tol=1e-10).matrix, W.value, atol=1e-3)


@pytest.mark.parametrize(("offset", "spread"), [(0, 0), (1e7, 0), (100, 4)])
def test_the_chosen_penalty_is_near_the_best_whatever_the_columns_units(offset, spread):
    L, rng = planted((80, 40), 3)
    noisy = hidden(L + 0.5 * rng.normal(size=L.shape), 0.4, rng)
    best = min(error(fp.complete_matrix(noisy, each).matrix, L) for each in (1, 2, 3, 5, 8))
    units = 10 ** rng.uniform(-spread, spread, 40)
    found = fp.complete_matrix((noisy + offset) * units)
    assert error(found.matrix / units - offset, L) < 1.25 * best
    assert "held-out" in found.summary()
    assert len(found.plot().axes[3].lines[0].get_xdata()) == len(found.held_out)


def test_degenerate_matrices():
    for Y in (np.zeros((4, 3)), np.ones((4, 3), np.float32), np.arange(5)[None], np.ones((1, 1))):
        found = fp.robust_pca(Y)
        assert found.solution.status == "optimal"
        np.testing.assert_allclose(found.low_rank + found.sparse, Y, atol=1e-3)
        np.testing.assert_array_equal(fp.complete_matrix(Y, exact=True).matrix, Y)
        assert found.plot().axes
    Y = np.full((6, 6), 3.0)
    Y[2, 2] = np.nan
    np.testing.assert_allclose(fp.complete_matrix(Y).matrix, 3)


@pytest.mark.parametrize(
    ("Y", "options", "words"),
    [
        ([[1, 2], [np.nan, np.nan]], {}, "row 1"),
        ([[1, np.nan], [2, np.nan]], {}, "column 1"),
        ([[1, np.inf], [2, 3]], {}, "infinity at row 0, column 1"),
        ([[np.nan]], {}, "No entry"),
        ([1, 2], {}, "rows and columns"),
        ([[1, 2], [3, np.nan]], {}, "Too few"),
        ([[1, 2]], {"exact": True, "penalty": 1}, "no penalty"),
    ],
)
def test_refusals(Y, options, words):
    with pytest.raises(fp.InputError, match=words):
        fp.complete_matrix(Y, **options)


def test_the_commands_write_beside_the_table(tmp_path):
    L, rng = planted((60, 30), 1)
    table = (
        pd.DataFrame(hidden(L, 0.1, rng)).add_prefix("c").assign(name=[f"n{k}" for k in range(60)])
    )
    table.to_csv(file := tmp_path / "in.csv", index=False)
    for command, column in (("complete", "filled c0"), ("robust-pca", "low-rank c0")):
        assert main([command, str(file), "--output", str(tmp_path / "out.csv"), "--json"]) == 0
        written = pd.read_csv(tmp_path / "out.csv")
        assert written["name"].equals(table["name"])
        np.testing.assert_allclose(written[column], L[:, 0], atol=1e-2)


def test_followed_directions_give_the_optimum_as_the_rank_grows():
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(200, 18)) @ rng.normal(size=(18, 160))
    known = rng.random(Y.shape) < 0.6
    found = fp.complete_matrix(np.where(known, Y, np.nan), 8.0, tol=1e-9)
    left, sizes, right = np.linalg.svd(np.where(known, Y, found.matrix), full_matrices=False)
    assert found.solution.status == "optimal"
    assert found.matrix == pytest.approx(left * np.maximum(sizes - 8, 0) @ right, abs=1e-5)
    assert found.singular_values == pytest.approx(sizes[sizes > 8] - 8, rel=1e-6)
