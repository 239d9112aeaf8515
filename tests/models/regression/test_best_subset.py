"""Branch and bound, against trying every subset."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard

import fitproof as fp
from fitproof.models.regression.selection import best_subset
from fitproof.models.regression.selection.select import Stepwise
from fitproof.tables import model_data, read_table


def brute_force(formula, data):
    """The least weighted RSS of each size that beats all smaller ones."""
    rows, root = model_data(formula, read_table(data)), np.sqrt(data.w.to_numpy())
    y, best = root * data.y.to_numpy(), {}
    for keep in itertools.product([False, True], repeat=len(rows.terms)):
        model = list(itertools.compress(rows.terms, keep))
        if any(t.factors < m.factors and t not in model for m in model for t in rows.terms):
            continue
        columns = [j for term in model for j in term.columns]
        X = root[:, None] * np.column_stack(
            [np.ones((len(y), int(rows.intercept))), rows.X[:, columns]]
        )
        rss = np.sum((y - X @ np.linalg.lstsq(X, y)[0]) ** 2)
        best[len(columns)] = min(rss, best.get(len(columns), np.inf))
    return {s: rss for s, rss in best.items() if all(rss < best[t] for t in best if t < s)}


def random_table(seed, n, p):
    """By turns: noise or equal effects, on independent or correlated columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    X += [0, 1, 3][seed % 3] * rng.normal(size=(n, 2)) @ rng.normal(size=(2, p))
    return (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(
            y=seed % 2 * X.sum(axis=1) + rng.normal(size=n),
            w=rng.uniform(0.5, 2, n),
            g=rng.permutation(np.arange(n) % 4).astype(str),
            h=rng.permutation(np.arange(n) % 3).astype(str),
        )
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "right",
    [
        " + ".join(f"x{j}" for j in range(10)),
        "0 + x0 + x1 + x2 + x3 + x4 + x5",
        "x0 * x1 * x2 + x3 * C(g) + C(h)",
        "poly(x0, 3) + C(g) * C(h) + poly(x1, 2) + x2 + x3",
    ],
)
def test_every_size_matches_brute_force(seed, right, monkeypatch):
    monkeypatch.setattr(best_subset, "_NODES_AT_A_TIME", 7)
    data, formula = random_table(seed, 120, 10), f"y ~ {right}"
    data.y += 2 * data.x4
    expected = brute_force(formula, data)
    fit = fp.regress(formula, data, weights="w", select="best")
    assert {each.size: each.rss for each in fit.selection.subsets} == pytest.approx(expected)
    size = min(expected, key=lambda s: 120 * np.log(expected[s]) + 2 * s)
    assert fit.rss == pytest.approx(expected[size])
    assert fit.aic == pytest.approx(min(each.value for each in fit.selection.subsets))


def test_thirty_orthogonal_columns_enter_by_the_size_of_their_effects():
    H, effects = hadamard(64), np.random.default_rng(0).permutation(np.geomspace(0.01, 3, 30))
    data = pd.DataFrame(H[:, 1:31]).add_prefix("x").assign(y=H[:, 1:31] @ effects + H[:, 40])
    selection = fp.regress("y ~ .", data, select=Stepwise("best", "bic")).selection
    rss = 64 * (1 + np.append(0, np.cumsum(np.sort(effects) ** 2))[::-1])
    assert [each.rss for each in selection.subsets] == pytest.approx(rss)
    size = np.argmin(64 * np.log(rss) + np.log(64) * np.arange(31))
    assert set(selection.selected) == {f"x{j}" for j in np.argsort(-effects)[:size]}


def test_a_pair_that_helps_only_together_is_found():
    data = random_table(0, 200, 30).drop(columns=["w", "g", "h"])
    data["x1"] = data.x0 + 0.01 * data.y + 1e-4 * data.x1
    assert fp.regress("y ~ .", data, select="best").selection.subsets[2].terms == ("x0", "x1")


@pytest.mark.parametrize(
    ("formula", "n", "message"),
    [
        ("y ~ .", 100, "limited to"),
        ("y ~ x0 + x1 + x2", 4, "more rows"),
        ("y ~ x0 + x1 + I(x0 + x1)", 50, r"explain 'I\(x0 \+ x1\)'"),
    ],
)
def test_refusals(formula, n, message):
    with pytest.raises(fp.InputError, match=message):
        fp.regress(formula, random_table(0, n, best_subset.MAX_COLUMNS), select="best")
