"""The textbook solvers, the history and its plot."""

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

import fitproof as fp
from fitproof.display.figures import new_figure

NAMES = ["gradient_descent", "cg", "bfgs", "lbfgs"]
_rng = np.random.default_rng(0)
X, y = _rng.normal(size=(60, 4)) + 0.5, _rng.normal(size=60)
OBJECTIVES = {
    "squares": fp.SquaredError(X, 1e-9 * y),
    "logistic": 3 * fp.Logistic(X, y > 0) + fp.SquaredL2(),
    "sum": fp.Huber(X, y, 1.0) + fp.Quadratic(np.eye(4)) + fp.Linear(np.ones(4)),
}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", OBJECTIVES)
def test_each_reaches_the_certified_optimum(name, kind):
    problem = fp.Problem(OBJECTIVES[kind], intercept=True)
    found, best = problem.solve(solver=name), problem.solve()
    assert (found.status, found.solver) == ("optimal", name)
    assert best.solver not in NAMES
    assert found.x == pytest.approx(best.x, rel=1e-5, abs=0)
    assert found.history.objective.iloc[-1] == pytest.approx(found.objective, rel=1e-9, abs=0)


@pytest.mark.parametrize("name", NAMES[1:])
def test_rosenbrock_above_a_constant(name):
    found = fp.minimize(fp.Smooth(lambda w: rosen(w) + 9, rosen_der), start=[-1.2, 1], solver=name)
    assert found.status == "local"
    assert found.x == pytest.approx([1, 1], rel=1e-5)


@pytest.mark.parametrize("decay", [0.0, 0.5])
def test_the_steps_are_the_textbooks(decay):
    w, values = np.full(4, 9.0), []
    for k in range(6):
        values.append(np.sum((X @ w - y) ** 2))
        w = w - 0.002 / (1 + decay * k) * 2 * X.T @ (X @ w - y)
    method = fp.GradientDescent(step=0.002, decay=decay, iterations=5)
    with pytest.warns(fp.StoppedWarning, match="5 iterations"):
        found = fp.minimize(2 * fp.SquaredError(X, y), solver=method, start=np.full(4, 9.0))
    assert found.status == "stopped"
    assert list(found.history.objective) == pytest.approx(values)


def test_a_step_that_diverges_gives_the_best_point_and_its_true_gap():
    with pytest.warns(fp.StoppedWarning, match="diverged"):
        found = fp.minimize(fp.SquaredError(X, y), solver=fp.GradientDescent(step=1.0))
    assert found.status == "stopped"
    assert found.objective == pytest.approx(y @ y / 2)
    assert found.certificate.lower_bound <= fp.minimize(fp.SquaredError(X, y)).objective
    assert found.history.objective.is_monotonic_increasing


@pytest.mark.parametrize("name", NAMES)
def test_verdicts_are_those_of_any_solver(name):
    with pytest.raises(fp.UnboundedError):
        fp.minimize(fp.Logistic(X, X[:, 0] > 0), solver=name)
    with pytest.raises(fp.UnboundedError):
        fp.minimize(fp.Linear([1, 1]), solver=name)
    with pytest.raises(fp.InputError, match="L1"):
        fp.minimize(fp.SquaredError(X, y) + fp.L1(), solver=name)


@pytest.mark.parametrize("options", [{"step": 0}, {"step": "big"}, {"decay": 1}, {"iterations": 0}])
def test_bad_options(options):
    with pytest.raises(fp.InputError, match=next(iter(options))):
        fp.GradientDescent(**options)


@pytest.mark.parametrize(
    "objective",
    [
        *OBJECTIVES.values(),
        fp.Poisson(X, y**2) + fp.L1(),
        fp.AbsoluteError(X, y),
        fp.SquaredError(X, y) + fp.L0(),
    ],
)
def test_every_solver_keeps_a_history(objective):
    found = fp.minimize(objective)
    history = found.history
    assert history.seconds.is_monotonic_increasing
    assert history.objective.iloc[-1] == pytest.approx(found.objective, rel=1e-9, abs=0)
    assert history.above_bound.iloc[-1] <= 1e-8 * abs(found.objective)


def test_the_plot_compares_solvers():
    first, second = (fp.minimize(OBJECTIVES["logistic"], solver=name) for name in NAMES[:2])
    both = first.plot(second)
    assert [text.get_text()[:2] for text in both.legends[0].texts] == ["gr", "cg"]
    assert len(both.axes[1].lines[1].get_xdata()) == len(second.history)
    figure, (ax,) = new_figure()
    assert first.plot(ax=ax) is second.plot(ax=ax) is figure
    assert (len(ax.lines), ax.get_yscale()) == (2, "log")
