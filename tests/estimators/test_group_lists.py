"""Every way of naming groups gives the same answer, or a refusal that names the column."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.estimators import Classifier, GroupLasso

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(40, 6)), columns=list("abcdef"))
Y = X.a + X.d + 0.4 * X.b + RNG.normal(size=40)
PAIRS, RAGGED = [[0, 3], [1, 2], [5, 4]], [[0, 3, 4], [1], [2, 5]]


def minimum(lists):
    w, b = cp.Variable(6), cp.Variable()
    penalty = sum(np.sqrt(len(each)) * cp.norm(w[each]) for each in lists)
    loss = cp.sum_squares(X.to_numpy() @ w + b - Y.to_numpy()) / 80
    cp.Problem(cp.Minimize(loss + 0.2 * penalty)).solve("SCS", eps=1e-10)
    return w.value


@pytest.mark.parametrize(
    ("groups", "lists"),
    [
        (PAIRS, PAIRS),
        (np.array(PAIRS), PAIRS),
        ([range(6)], [list(range(6))]),
        (RAGGED, RAGGED),
        ([{0, 3, 4}, 1, [], np.array([2, 5])], RAGGED),
        ({"u": [0, 3], "v": [1, 2], "w": [4, 5]}, PAIRS),
        (list("uvvuww"), PAIRS),
        ([[0], [1], [1], [0], [2], [2]], PAIRS),
    ],
)
def test_positions_and_labels(groups, lists):
    expected = minimum(lists)
    stated = fp.minimize(fp.SquaredError(X, Y) / 40 + 0.2 * fp.GroupL2(groups), intercept=True)
    for found in (GroupLasso(0.2, groups=groups).fit(X, Y).coef_, stated.x):
        assert found.shape == (6,)
        assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "groups",
    [
        [["a", "d"], ["b", "c"], ["f", "e"]],
        dict(zip("adbcef", "uuvvww", strict=True)),
        pd.Series(list("uuvvww"), list("adbcef")),
    ],
)
def test_names(groups):
    assert_allclose(GroupLasso(0.2, groups=groups).fit(X, Y).coef_, minimum(PAIRS), atol=1e-5)


def test_a_list_takes_in_every_class():
    labels = np.repeat([[0], [1], [1], [0], [2], [2]], 3, axis=1)
    listed, labelled = (
        Classifier("multinomial", fp.GroupL2(groups), alpha=2).fit(X, np.digitize(Y, [-1, 1]))
        for groups in (PAIRS, labels)
    )
    assert listed.coef_.any()
    assert_allclose(listed.coef_, labelled.coef_)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([[0, 1], [1, 2], [3, 4]], "column '?[b1]'? twice"),
        ([[0, 1], [2, 3]], "leaves out column '?[e4]"),
        ([[1, 2], [3, 4], [5, 6]], "lists 6, but the columns are numbered 0 to 5"),
        ([["z", "b"], ["c", "d"], ["e", "f"]], "names the column 'z'"),
        ([2, 2, 2], "3 entries, but there are 6 columns"),
        (2, "a label for each column"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(fp.InputError, match=message):
        GroupLasso(groups=groups).fit(X, Y)
    with pytest.raises(fp.InputError, match=message):
        fp.minimize(fp.SquaredError(X, Y) + fp.GroupL2(groups))
