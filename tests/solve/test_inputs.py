"""Bad input is refused by name, and good input is left as it was."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import LOSSES, assert_optimal, assert_same, draw
from scipy import sparse

import fitproof as fp

CASE = draw("logistic", 30, 3)
X, y, LOSS = CASE.X, CASE.y, CASE.loss()


def spoiled(array, place, value):
    result = np.array(array, float)
    result[place] = value
    return result


BAD_DATA = {
    "NaN in X": ({"X": spoiled(X, (4, 2), np.nan)}, "X holds NaN at row 4, column 2"),
    "infinity in X": ({"X": spoiled(X, (4, 2), -np.inf)}, "X holds infinity at row 4, column 2"),
    "NaN in sparse X": ({"X": sparse.csr_array(spoiled(X, (4, 2), np.nan))}, "row 4, column 2"),
    "gap in a frame": ({"X": pd.DataFrame(spoiled(X, (4, 2), np.nan)).astype("Float64")}, "row 4"),
    "huge X": ({"X": X * 1e200}, "Rescale"),
    "faint X": ({"X": X * 1e-200}, "Rescale"),
    "flat X": ({"X": X[:, 0]}, "reshape"),
    "no rows": ({"X": X[:0], "y": y[:0]}, "no rows"),
    "text in X": ({"X": np.full((30, 3), "a")}, "X .*text"),
    "text in a frame": ({"X": pd.DataFrame(X).assign(city="Oslo")}, "city"),
    "complex X": ({"X": X + 1j}, "complex"),
    "complex sparse X": ({"X": sparse.csr_array(X + 1j)}, "complex"),
    "masked X": ({"X": np.ma.masked_greater(X, 1)}, "masked"),
    "ragged X": ({"X": [[1, 2], [3]]}, "X"),
    "NaN in y": ({"y": spoiled(y, 5, np.nan)}, "y holds NaN at row 5"),
    "short y": ({"y": y[1:]}, "y has 29 .* 30 rows"),
    "three axes of y": ({"y": X[:, :2, None]}, "y must be one-dimensional"),
    "no y": ({"y": None}, "y"),
    "negative weight": ({"weights": spoiled(np.ones(30), 6, -1)}, "weights .*negative.* row 6"),
    "NaN weight": ({"weights": spoiled(np.ones(30), 6, np.nan)}, "weights holds NaN at row 6"),
    "no weight": ({"weights": np.zeros(30)}, "weights are all zero"),
    "short weights": ({"weights": np.ones(3)}, "weights has 3"),
    "infinite offset": ({"offset": spoiled(y, 7, np.inf)}, "offset holds infinity at row 7"),
    "short offset": ({"offset": np.ones(3)}, "offset has 3"),
}


@pytest.mark.parametrize("name", BAD_DATA)
def test_bad_data(name):
    changes, message = BAD_DATA[name]
    for kind in LOSSES:
        with pytest.raises(fp.InputError, match=message):
            CASE.but(kind=kind, **changes).solve()


BAD_CALLS = {
    "one class": (lambda: fp.Logistic(X, np.ones(30)), "one class"),
    "one class with weight": (lambda: fp.Logistic(X, y, weights=y), "one class"),
    "other labels": (lambda: fp.Logistic(X, y + 1), "labels 0 and 1"),
    "three labels": (lambda: fp.Logistic(X, spoiled(y, 0, -1)), "labels 0 and 1"),
    "negative count": (lambda: fp.Poisson(X, spoiled(y, 2, -1)), "negative.* row 2"),
    "negative strength": (lambda: fp.minimize(LOSS + -1 * fp.L1()), "wrong sign"),
    "NaN strength": (lambda: np.nan * fp.L1(), "finite"),
    "negative factor": (lambda: fp.L1([1, -1, 1]), "factors.*negative"),
    "short factors": (lambda: fp.minimize(LOSS + fp.L1([1, 1])), "factors has 2"),
    "NaN bound": (lambda: fp.Box(np.nan, 1), "NaN"),
    "short bounds": (lambda: fp.minimize(LOSS, [fp.Box([0, 0])]), "2 bounds"),
    "no loss": (lambda: fp.minimize(fp.L1()), "Add a loss"),
    "uncalled term": (lambda: LOSS + fp.L1, r"L1\("),
    "constraint added": (lambda: LOSS + fp.NonNegative(), "subject_to"),
    "penalty as constraint": (lambda: fp.minimize(LOSS, [fp.L1()]), "subject_to"),
    "number as intercept": (lambda: fp.minimize(LOSS, intercept=2.5), "intercept"),
    "word as intercept": (lambda: fp.minimize(LOSS, intercept="False"), "intercept"),
    "zero tol": (lambda: fp.minimize(LOSS, tol=0), "tol"),
    "negative time": (lambda: fp.minimize(LOSS, time_limit=-1), "time_limit"),
    "unknown solver": (lambda: fp.minimize(LOSS, solver="simplex"), "simplex.*newton"),
    "short start": (lambda: fp.minimize(LOSS, start=[0, 0]), "start has 2"),
    "NaN start": (lambda: fp.minimize(LOSS, start=[0, np.nan, 0]), "start holds NaN"),
    "wrong shape": (lambda: fp.minimize(LOSS, shape=(2, 2)), "shape"),
    "short answer": (lambda: fp.Problem(LOSS).certify([0, 0]), "x has 2"),
    "missing intercept": (lambda: CASE.problem().certify([0, 0, 0]), "intercept"),
    "spare intercept": (lambda: fp.Problem(LOSS).certify([0, 0, 0], 1.0), "no intercept"),
    "swapped terms": (lambda: fp.path(fp.L1(), LOSS), "first"),
    "no strengths": (lambda: fp.path(LOSS, fp.L1(), []), "empty"),
    "negative strengths": (lambda: fp.path(LOSS, fp.L1(), [1, -1]), "strengths.*negative"),
    "ragged strengths": (lambda: fp.path(LOSS, fp.L1(), [[1, 2], [3]]), "strengths"),
    "negative shape": (lambda: fp.minimize(LOSS, shape=(-1, -3)), "shape"),
    "strength as factors": (lambda: fp.L1(0.5), r"0\.5 \* "),
    "one fold": (lambda: fp.cross_validate(LOSS, fp.L1(), cv=1), "at least 2"),
    "unknown folds": (lambda: fp.cross_validate(LOSS, fp.L1(), cv="loo"), "cv must"),
    "fold past the end": (lambda: fp.cross_validate(LOSS, fp.L1(), cv=[([0], [99])]), "cv"),
    "negative seed": (lambda: fp.cross_validate(LOSS, fp.L1(), seed=-1), "seed"),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_bad_calls(name):
    call, message = BAD_CALLS[name]
    with pytest.raises(fp.InputError, match=message):
        call()


@pytest.mark.parametrize("form", [np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.lil_matrix])
def test_other_containers_give_the_same_answer(form):
    assert_same(CASE.but(X=form(X), y=pd.DataFrame(y)).solve(), CASE.solve())


@pytest.mark.parametrize("terms", [{"l2": 1.0}, {"l1": 2.0, "lower": -0.1}], ids="+".join)
@pytest.mark.parametrize("shape", [(80, 6), (30, 120), (6000, 6)])
@pytest.mark.parametrize("density", [None, 0.95])
@pytest.mark.parametrize("kind", LOSSES)
def test_read_only_inputs_are_taken(kind, density, shape, terms):
    case = draw(kind, *shape, extras=True, density=density)
    case = case.but(X=case.X.tocsc() if density else case.X)
    case = case.but(**{name: case.each(value) for name, value in terms.items()})
    start = np.full(shape[1], 0.01)
    stored = [case.X.data, case.X.indices, case.X.indptr] if density else [case.X]
    for array in [*stored, start, *vars(case).values()]:
        if isinstance(array, np.ndarray):
            array.flags.writeable = False
    assert_optimal(case, case.solve(start=start))


def test_an_untidy_sparse_matrix_is_left_untidy():
    matrix = sparse.csc_array(([1.0, 2, 3, 0, 5], [2, 0, 2, 1, 0], [0, 3, 5]), shape=(3, 2))
    before = pickle.dumps((matrix.data, matrix.indices, matrix.indptr))
    x = fp.minimize(fp.SquaredError(matrix, [7, 0, 4])).x
    np.testing.assert_allclose(x, [1, 1])
    assert pickle.dumps((matrix.data, matrix.indices, matrix.indptr)) == before


def test_a_problem_can_be_solved_again_after_its_answer_is_overwritten():
    problem = CASE.but(l1=1.0).problem()
    problem.solve().x[:] = 9
    assert_optimal(CASE.but(l1=1.0), pickle.loads(pickle.dumps(problem.solve())))


def test_a_problem_certifies_no_stale_answer_after_x_is_overwritten():
    case = draw("squared", 8000, 6)
    as_stated, problem = case.but(X=case.X.copy()), case.problem()
    problem.solve()
    case.X[:, 0] *= 2
    solution = problem.solve()
    assert min(each.imbalance(solution.x, solution.intercept) for each in (case, as_stated)) < 1e-7
