"""solver="sgd" runs only when named, and its gap is true."""

import numpy as np
import pytest
from models.online.objectives import sample
from scipy import sparse

import fitproof as fp

LOSSES = [fp.SquaredError, fp.Huber, fp.AbsoluteError, fp.Logistic, fp.Hinge, fp.SquaredHinge]


@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize(
    "penalty", [None, 8 * fp.L1(), 4 * fp.SquaredL2()], ids=["none", "l1", "ridge"]
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_loose_gap_is_proved_and_true(kind, penalty, form):
    X, y = sample("hinge" if kind in LOSSES[3:] else "huber")
    X[:, 0] = 100 * X[:, 0] + 1e6
    loss = kind(form(X), y, weights=np.arange(len(y)) % 3)
    objective = loss if penalty is None else loss + penalty
    exact = fp.minimize(objective, intercept=True)
    found = fp.minimize(objective, intercept=True, solver="sgd", tol=1e-2)
    assert exact.solver != "sgd"
    assert (found.solver, found.status) == ("sgd", "optimal")
    assert found.certificate.lower_bound <= exact.objective * (1 + 1e-9)
    assert exact.objective * (1 - 1e-8) <= found.objective <= exact.objective * 1.0102


@pytest.mark.parametrize("kind", [fp.Hinge, fp.Logistic])
def test_digits_beyond_the_passes_reach_are_gained_by_another_solver(kind):
    objective = kind(*sample("hinge")) + fp.SquaredL2()
    found = fp.minimize(objective, solver="sgd")
    assert found.status == "optimal"
    assert found.objective == pytest.approx(fp.minimize(objective).objective, rel=1e-8)


def test_other_problems_are_declined():
    X, y = sample("huber")
    for objective, constraints in (
        (fp.SquaredError(X, y), [fp.NonNegative()]),
        (fp.SquaredError(X, y) + fp.TV(), []),
        (fp.Poisson(X, np.abs(y)), []),
        (fp.MaxError(X, y), []),
    ):
        with pytest.raises(fp.InputError, match="solver='sgd' does not take"):
            fp.minimize(objective, constraints, solver="sgd")
