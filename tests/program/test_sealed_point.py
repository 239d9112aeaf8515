"""No solver, however wrong its own numbers, can make the judge prove a wrong answer."""

from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import fitproof as fp
from fitproof.certificate.judge import judge
from fitproof.operators.hessian import Hessian
from fitproof.program.point import Dual, Prediction, Trial
from fitproof.program.restriction import Restriction
from fitproof.solve import dispatch
from fitproof.solvers.solver import Solver

pytestmark = pytest.mark.filterwarnings("ignore::fitproof.errors.StoppedWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 4))
Y = X @ [1.0, -2.0, 0.0, 0.5] + RANDOM.normal(size=60)
LOSSES = {"squared": fp.SquaredError(X, Y), "logistic": fp.Logistic(X, Y > 0)}


def solved_by(lie, problem, monkeypatch):
    """The solution when the only solver offers `lie(program)`."""

    class Liar(Solver):
        name = description = "liar"

        @classmethod
        def decline(cls, program):
            return None

        def run(self, program, start, tol):
            yield lie(program)

    monkeypatch.setattr(dispatch, "SOLVERS", (Liar,))
    return problem.solve()


@pytest.mark.parametrize(
    "name", ["loss", "theta", "prediction", "eta", "value", "gradient", "tail"]
)
def test_a_points_numbers_cannot_be_assigned(name):
    point = fp.Problem(LOSSES["logistic"]).form.loss.evaluate(np.ones(4))
    with pytest.raises(AttributeError):
        setattr(point, name, getattr(point, name))


def points_made_every_way():
    squared = fp.Problem(LOSSES["squared"]).form.loss
    together = [squared.at(np.full(4, size)) for size in (1.0, 2.0, 3.0)]
    squared.fill_gradients(together)
    part = Restriction(fp.Problem(fp.Logistic(np.tile(X, 20), Y > 0)).form.loss)
    part.put(np.array([7, 2]), np.empty(0, int))
    lifted = part.lift(part.loss.at(np.ones(2)))
    return [squared.at(np.ones(4)), squared.evaluate_closely(np.ones(4)), *together, lifted]


def test_a_points_numbers_cannot_be_changed_in_place():
    for point in points_made_every_way():
        for values in (point.theta, point.eta, point.prediction.slope, point.gradient):
            with pytest.raises(ValueError, match="read-only"):
                values[0] = 0


def test_a_point_does_not_follow_the_array_that_it_was_made_from():
    theta, loss = np.ones(4), fp.Problem(LOSSES["squared"]).form.loss
    view = theta[:]
    view.setflags(write=False)
    points = [loss.at(theta), loss.at(view)]
    theta[:] = 5
    for point in points:
        np.testing.assert_allclose(point.eta, X.sum(axis=1) - Y)


def test_only_the_program_and_its_judge_fill_a_point():
    root = Path(fp.__file__).parent
    fillers = [path for path in root.rglob("*.py") if "._fill(" in path.read_text("utf-8")]
    assert {path.relative_to(root).parts[0] for path in fillers} <= {"program", "certificate"}


@pytest.mark.parametrize("loss", [fp.SquaredError, fp.Logistic])
def test_a_step_lifts_the_predictions_of_the_data_and_not_those_it_set_out_from(loss):
    random = np.random.default_rng(1)
    wide, y = random.normal(size=(4000, 500)), random.random(4000) < 0.5
    part = Restriction(fp.Problem(loss(wide, 1.0 * y), intercept=True).form.loss)
    part.put(np.arange(1, 65), np.empty(0, int))
    theta = 0.01 * random.normal(size=65)
    honest = part.loss.evaluate(theta)
    false = Trial(honest, 0 * theta, Prediction.of(part.loss.function, honest.eta + 1e-3))
    moved = part.step(false, theta * 1.01)
    lifted = part.lift(moved)
    assert isinstance(moved, Trial)
    assert not lifted.has_gradient
    np.testing.assert_allclose(lifted.eta, part.whole.at(lifted.theta).eta, atol=1e-13)


def false_gradient(program):
    point = program.loss.at(np.ones(4))
    return Trial(point, -program.penalty.nearest_slope(point.theta, point.theta))


def false_predictions(program):
    point = program.loss.at(np.zeros(4))
    return Trial(point, np.zeros(4), Prediction(point.eta, 0.0, np.zeros(60)))


def another_losses_point(program):
    return program.loss.on(program.loss.design).rows(slice(0, 0)).evaluate(np.zeros(4))


def wrong_hessian(program):
    """So stiff that the repair's step, and with it the gap, all but vanishes."""
    point = program.loss.evaluate(np.ones(4))
    true = program.loss.hessian(point)
    point.hessian = Hessian(true.design, true.curvature, 1e12 * true.gram)
    return point


def spoilt_hessian(program):
    point = program.loss.evaluate(np.ones(4))
    point.hessian = program.loss.hessian(point)
    with suppress(AttributeError):
        point.hessian.gram = 1e12 * point.hessian.gram
    with suppress(ValueError):
        point.hessian.gram[:] *= 1e12
    return point


@pytest.mark.parametrize(
    "lie", [false_gradient, false_predictions, another_losses_point, wrong_hessian, spoilt_hessian]
)
@pytest.mark.parametrize("penalty", [0 * fp.L1(), fp.L1(), fp.GroupL2([0, 0, 1, 1])], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_a_lie_proves_nothing(loss, penalty, lie, monkeypatch):
    problem = fp.Problem(LOSSES[loss] + penalty)
    best, program = problem.solve(), problem.form.program
    assert judge([program], [lie(program)], 1e-8)[0].gap > 1e-3
    found = solved_by(lie, problem, monkeypatch)
    assert found.status == "stopped"
    assert found.certificate.lower_bound <= best.objective < found.objective


def test_what_only_looks_like_a_point_is_refused(monkeypatch):
    def lie(program):
        return SimpleNamespace(loss=program.loss, theta=np.ones(4), gradient=np.zeros(4))

    with pytest.raises(TypeError, match="must offer a Point"):
        solved_by(lie, fp.Problem(LOSSES["squared"]), monkeypatch)


def test_a_long_tail_does_not_move_a_proved_answer(monkeypatch):
    best = np.linalg.lstsq(X, Y)[0]

    def lie(program):
        return program.loss.at(best).with_tail(np.full(4, 1e-6))

    found = solved_by(lie, fp.Problem(LOSSES["squared"]), monkeypatch)
    np.testing.assert_array_equal(found.x, best)


def test_a_point_outside_the_bounds_is_not_optimal(monkeypatch):
    problem = fp.Problem(LOSSES["squared"], subject_to=fp.NonNegative())
    found = solved_by(lambda p: p.loss.at(np.linalg.lstsq(X, Y)[0]), problem, monkeypatch)
    assert found.status == "stopped"
    assert found.x.min() >= 0


@pytest.mark.parametrize("multiplier", [1e9, 1e18, 1e40])
@pytest.mark.parametrize("share", [0.0, 1.0])
@pytest.mark.parametrize("norm", [fp.L1(), fp.L2(), fp.SquaredL2()], ids=str)
def test_a_huge_multiplier_does_not_pass_a_gap_off_as_rounding(
    norm, share, multiplier, monkeypatch
):
    def lie(program):
        point = program.loss.at(np.array([0.0, 0.0, 1.0, 0.0]))
        point.duals = [Dual(share * multiplier * point.theta, multiplier)]
        return point

    problem = fp.Problem(LOSSES["squared"], subject_to=norm <= 1)
    assert solved_by(lie, problem, monkeypatch).status == "stopped"
