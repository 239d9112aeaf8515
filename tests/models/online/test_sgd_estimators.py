"""Stochastic gradient descent reaches the stated objective, whatever the units."""

import numpy as np
import pytest
from models.online.objectives import LOSSES, MARGINS, least, reached, sample
from scipy import sparse
from sklearn import linear_model
from sklearn.utils.estimator_checks import check_estimator

import fitproof as fp
from fitproof.estimators import OnlineLinearRegression, SGDClassifier, SGDRegressor

# The steps alone, without the engine's finish.
STEPS = {"max_iter": 250, "tol": None}


def sgd(loss, **options):
    return (SGDClassifier if loss in MARGINS else SGDRegressor)(loss, **options)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet", None])
def test_every_loss_and_penalty_reaches_its_minimum(loss, penalty):
    X, y = sample(loss)
    weights = np.random.default_rng(1).integers(4, size=len(y))
    options = {"penalty": penalty, "alpha": 0.02, "fit_intercept": penalty != "elasticnet"}
    best = least(sgd(loss, **options), X, y, weights)
    for form in (np.asarray, sparse.csr_array):
        model = sgd(loss, **options).fit(form(X), y, weights)
        assert reached(model, X, y, weights) == pytest.approx(best, rel=1e-3)
        for average, excess in ((True, 5e-3), (False, 3e-2)):
            model = sgd(loss, average=average, max_iter=62, tol=None, **options)
            model.fit(form(X), y, weights)
            assert reached(model, X, y, weights) == pytest.approx(best, rel=excess)
            assert (model.n_iter_, model.solution_) == (62, None)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("most", [200, 1000])
def test_correlated_raw_columns_reach_the_minimum(loss, most):
    X, y = sample(loss)
    X = (X + 30 * X[:, 3:4]) * np.geomspace(0.1, 100, 6)
    model = sgd(loss, max_iter=most, tol=0.5).fit(X, y)
    assert model.solution_.status == "optimal"
    assert reached(model, X, y) == pytest.approx(model.solution_.objective, rel=1e-9)
    assert reached(model, X, y) == pytest.approx(least(model, X, y), rel=1e-3)


@pytest.mark.parametrize(("loss", "penalty"), [("hinge", "l1"), ("epsilon_insensitive", "l2")])
def test_a_kinked_loss_on_wide_sparse_data_reaches_the_minimum(loss, penalty):
    X, y = sample(loss, 200)
    X = sparse.hstack([X, sparse.random_array((200, 1600), density=0.002, random_state=0)], "csr")
    weights = np.arange(200) % 3
    model = sgd(loss, penalty=penalty, alpha=0.02).fit(X, y, weights)
    found, best = reached(model, X, y, weights), least(model, X, y, weights)
    assert model.solution_.status == "optimal"
    assert found == pytest.approx(model.solution_.objective, rel=1e-9)
    assert model.solution_.certificate.lower_bound <= best * (1 + 1e-7)
    assert found == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("average", [True, False])
def test_learning_and_saving_go_on_from_the_minimum(average, tmp_path):
    X, y = sample("squared_error")
    X[:, 1] += 100 * X[:, 0]
    model = SGDRegressor(penalty="elasticnet", average=average).fit(X, y)
    model.save(tmp_path / "state.json")
    np.testing.assert_array_equal(fp.load(tmp_path / "state.json").coef_, model.coef_)
    assert reached(model.partial_fit(X, y), X, y) < 1.02 * least(model, X, y)
    assert model.solution_ is None


def test_separated_classes_have_no_minimum_without_a_penalty():
    X = sample("hinge")[0]
    with pytest.raises(fp.UnboundedError, match="separated"):
        SGDClassifier("log_loss", penalty=None).fit(X, X[:, 0] > 0.1)


@pytest.mark.parametrize(
    "loss", ["squared_error", "huber", "epsilon_insensitive", "hinge", "log_loss"]
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_units_and_offsets_do_not_matter(loss, form, unit):
    X, y = sample(loss, 2000)
    plain = sgd(loss, penalty=None).fit(X, y)
    moved = (X + np.array([1e9, 0, -1e5, 0, 3, 0])) * np.geomspace(1e-50, 1e50, 6)
    moved = np.column_stack([moved, np.full(len(y), 0.1), np.zeros(len(y))])
    if loss in MARGINS:
        found = sgd(loss, penalty=None).fit(form(moved), y).decision_function(moved)
    else:
        model = sgd(loss, penalty=None, epsilon=0.1 * unit).fit(form(moved), (y + 1e8) * unit)
        found = model.predict(moved) / unit - 1e8
    assert np.std(found - X @ plain.coef_.ravel()) < 0.06
    assert np.mean(found - X @ plain.coef_.ravel()) == pytest.approx(plain.intercept_[0], abs=0.03)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "hinge", "log_loss"])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_the_penalty_stays_on_the_coefficients_as_given(loss, penalty):
    X, y = sample(loss)
    X = (X + 50) * [0.01, 1, 100, 1e-3, 10, 1]
    model = sgd(loss, penalty=penalty, alpha=0.01, **STEPS).fit(X, y)
    assert reached(model, X, y) == pytest.approx(least(model, X, y), rel=3e-3)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "hinge", "log_loss"])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("offsets", [1e3, [0, 0, 0, 0, 0, 1e5]])
@pytest.mark.parametrize("limit", [{}, STEPS])
def test_columns_far_from_zero_need_no_intercept(loss, penalty, offsets, limit):
    X, y = sample(loss)
    X, model = X + offsets, sgd(loss, penalty=penalty, alpha=0.05, fit_intercept=False, **limit)
    best = least(model, X, y)
    for form in (np.asarray, sparse.csr_array):
        assert reached(model.fit(form(X), y), X, y) == pytest.approx(best, rel=5e-3)
        assert model.intercept_ == 0


def test_huber_copes_with_wild_targets_and_a_tiny_epsilon():
    X, y = sample("huber", 5000)
    y = 1e6 * y
    y[::20] = 1e15
    model = SGDRegressor("huber", penalty=None).fit(X, y)
    np.testing.assert_allclose(model.coef_ / 1e6, [2, -1, 0.5, 0, 0, 0], atol=0.15)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("average", [True, False, 500])
def test_l1_gives_exact_zeros(form, average):
    X, y = sample("squared_error", 3000, 20)
    model = SGDRegressor(penalty="l1", alpha=0.1, average=average, **STEPS).fit(form(X), y)
    assert np.flatnonzero(model.coef_).tolist() == [0, 1, 2]


@pytest.mark.parametrize("batch", [1, 7, 500])
@pytest.mark.parametrize("loss", ["squared_error", "huber", "log_loss", "hinge"])
def test_a_stream_of_batches_comes_close_in_one_pass(batch, loss):
    X, y = sample(loss, 1500)
    X, y = (X + 1e3) * 10, y if loss in MARGINS else y + 1e4
    model, classes = sgd(loss), {"classes": [-1, 1]} if loss in MARGINS else {}
    for first in range(0, len(y), batch):
        model.partial_fit(X[first : first + batch], y[first : first + batch], **classes)
    assert model.t_ == len(y) + 1
    assert reached(model, X, y) < 1.05 * least(model, X - 1e4, y)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "log_loss", "hinge"])
def test_one_pass_is_no_worse_than_scikit_learns(loss):
    X, y = sample(loss, 20_000, 20)
    peer = linear_model.SGDClassifier if loss in MARGINS else linear_model.SGDRegressor
    options = {"max_iter": 1, "tol": None, "random_state": 0}
    assert reached(sgd(loss, **options).fit(X, y), X, y) <= reached(
        peer(loss, **options).fit(X, y), X, y
    )


def test_classes_are_each_set_against_the_rest_with_their_own_weight():
    X, score = sample("squared_error")
    y = np.array(["低", "mid", "top"])[np.digitize(score, [0, 1.5])]
    model = SGDClassifier("log_loss", alpha=0.01, class_weight={"top": 3}).fit(X, y)
    for k, label in enumerate(model.classes_):
        weights = np.where((y == label) & (label == "top"), 3, 1)
        exact = linear_model.LogisticRegression(C=100 / len(y)).fit(X, y == label, weights)
        np.testing.assert_allclose(model.coef_[k], exact.coef_[0], atol=0.05)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_balanced_classes_weigh_the_same():
    X, y = sample("hinge")
    model = SGDClassifier(class_weight="balanced", alpha=0.01).fit(X, y)
    weights = 0.5 / np.where(y > 0, np.mean(y > 0), np.mean(y < 0))
    assert reached(model, X, y, weights) == pytest.approx(least(model, X, y, weights), rel=3e-3)


def test_layouts_and_types_give_the_same_bits_and_are_left_alone():
    X, y = sample("squared_error")
    X = np.round(4 * X)
    X.flags.writeable = False
    expected = SGDRegressor().fit(X, y).coef_
    for other in (
        X.astype(int),
        X.astype(np.float32),
        np.asfortranarray(X),
        np.repeat(X, 2, 1)[:, ::2],
    ):
        np.testing.assert_array_equal(SGDRegressor().fit(other, y).coef_, expected)
    S = sparse.csr_array(X)
    halves = sparse.csr_array((np.repeat(S.data / 2, 2), np.repeat(S.indices, 2), 2 * S.indptr))
    np.testing.assert_array_equal(
        SGDRegressor().fit(halves, y).coef_, SGDRegressor().fit(S, y).coef_
    )
    assert halves.nnz == 2 * S.nnz


def test_sparse_rows_cost_only_their_entries():
    """A step that read every column would need 10¹¹ operations here."""
    n, columns = 200_000, np.arange(200_000) % 100 * 5000
    X = sparse.csr_array((np.ones(n), columns, np.arange(n + 1)), (n, 500_000))
    model = SGDRegressor(penalty="elasticnet", alpha=1e-6).partial_fit(X, np.sin(columns))
    np.testing.assert_allclose(model.predict(X[:100]), np.sin(columns[:100]), atol=0.01)


def test_a_refused_batch_changes_nothing():
    X, y = sample("hinge")
    model, twin = (SGDClassifier().partial_fit(X, y, [-1, 1]) for _ in range(2))
    bad = X.copy()
    bad[7, 2] = np.nan
    for rows, labels, message in (
        (bad, y, "NaN at row 7, column 2"),
        (sparse.csr_array(bad), y, "NaN at row 7, column 2"),
        (1e200 * X, y, "Rescale"),
        (X[:, :3], y, "3 features"),
        (X, 2 * y, "not among the classes"),
    ):
        with pytest.raises(fp.InputError, match=message):
            model.partial_fit(rows, labels)
    np.testing.assert_array_equal(model.partial_fit(X, y).coef_, twin.partial_fit(X, y).coef_)
    with pytest.raises(fp.InputError, match="has changed"):
        model.set_params(alpha=1.0).partial_fit(X, y)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "hinge"},
        {"penalty": "l3"},
        {"alpha": -1},
        {"max_iter": 0},
        {"average": 0.5},
        {"tol": -1},
    ],
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(fp.InputError, match=next(iter(options))):
        SGDRegressor(**options).fit(*sample("huber"))


@pytest.mark.parametrize("rows", [1, 400])
@pytest.mark.parametrize("slope", [0, 1])
def test_a_perfect_fit_settles(rows, slope):
    X = sample("huber", rows)[0]
    y = 0.3 + slope * X[:, 0]
    np.testing.assert_allclose(SGDRegressor(penalty=None).fit(X, y).predict(X), y, atol=1e-3)


def test_too_few_passes_warn():
    with pytest.warns(fp.StoppedWarning, match="after 2 passes"):
        SGDRegressor(max_iter=2).fit(*sample("huber"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        SGDRegressor(),
        SGDClassifier(max_iter=20),
        SGDClassifier("log_loss", max_iter=20),
        OnlineLinearRegression(),
    ],
    ids=repr,
)
def test_scikit_learns_checks(model):
    reason = "The mean loss divides by the rows, not by the weights, as in scikit-learn's own SGD."
    excused = {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }
    is_exact = isinstance(model, OnlineLinearRegression)
    results = check_estimator(
        model, expected_failed_checks={} if is_exact else excused, on_fail=None
    )
    assert [
        (each["check_name"], each["exception"]) for each in results if each["status"] == "failed"
    ] == []
