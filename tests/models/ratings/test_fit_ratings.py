import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fitproof as fp
from fitproof.display.language import language
from fitproof.models.ratings import problem, proof, solve


def planted(shape=(60, 40), rank=2, share=0.5, noise=0.2, seed=0):
    random = np.random.default_rng(seed)
    truth = random.normal(size=(shape[0], rank)) @ random.normal(size=(rank, shape[1]))
    truth += 3 + random.normal(size=(shape[0], 1)) + random.normal(size=shape[1])
    users, items = np.nonzero(random.random(shape) < share)
    return users, items, truth[users, items] + noise * random.normal(size=len(users)), truth


@pytest.fixture(scope="module")
def case():
    *triples, truth = planted()
    return fp.fit_ratings(*triples), *triples, truth


def conic_optimum(users, items, ratings, fit):
    shape = users.max() + 1, items.max() + 1
    mean, a, b, M = cp.Variable(), cp.Variable(shape[0]), cp.Variable(shape[1]), cp.Variable(shape)
    cost = cp.sum_squares(ratings - mean - a[users] - b[items] - M[users, items]) / 2
    for ridge, bias in zip(fit.bias_penalties, (a, b), strict=True):
        cost += ridge * cp.sum_squares(bias) / 2
    conic = cp.Problem(cp.Minimize(cost + fit.penalty * cp.normNuc(M)))
    conic.solve(solver="CLARABEL")
    return conic.value, mean.value + a.value[:, None] + b.value + M.value


@pytest.mark.parametrize(("shape", "penalty"), [((12, 9), 0.3), ((7, 14), 1.5), ((8, 8), 50.0)])
def test_matches_a_conic_model(shape, penalty):
    users, items, ratings, _ = planted(shape, share=0.7)
    fit = fp.fit_ratings(users, items, ratings, penalty=penalty, tol=1e-7, scale=(-99, 99))
    optimum, matrix = conic_optimum(users, items, ratings, fit)
    assert fit.solution.status == "optimal"
    assert fit.solution.objective == pytest.approx(optimum, rel=1e-6)
    assert fit.predict(*np.indices(shape).reshape(2, -1)) == pytest.approx(matrix.ravel(), abs=5e-3)


def test_a_binding_rank_is_local_and_its_bound_is_true():
    users, items, ratings, _ = planted((12, 9), rank=3, share=0.8)
    fit = fp.fit_ratings(users, items, ratings, penalty=0.5, rank=1)
    certificate = fit.solution.certificate
    assert (fit.solution.status, fit.rank) == ("local", 1)
    assert certificate.stationarity <= 1e-3
    assert (
        certificate.lower_bound
        < conic_optimum(users, items, ratings, fit)[0]
        < certificate.objective
    )
    assert "limit of 1" in " ".join(fit.summary().split())


@pytest.mark.parametrize("large", [10, 10**6])
def test_without_a_bound_nothing_is_called_optimal(case, monkeypatch, large):
    monkeypatch.setattr(problem, "_LARGE", large)
    monkeypatch.setattr(proof, "_LARGEST_GRAM", 10)
    fit = fp.fit_ratings(*case[1:4], penalty=case[0].penalty)
    assert fit.solution.status == "local"
    assert fit.solution.objective == pytest.approx(case[0].solution.objective, rel=1e-3)
    assert "too many users" in " ".join(fit.summary().split())


def test_an_unreached_tolerance_is_stopped(case, monkeypatch):
    monkeypatch.setattr(solve, "MOST_ROUNDS", 1)
    with pytest.warns(fp.StoppedWarning, match="still improving"):
        assert fp.fit_ratings(*case[1:4], penalty=0.01, tol=1e-14).solution.status == "stopped"


def test_the_attributes_give_the_objective(case):
    fit, users, items, ratings, _ = case
    a, b = fit.user_bias.to_numpy(), fit.item_bias.to_numpy()
    M = fit.user_factors.to_numpy() @ fit.item_factors.to_numpy().T
    residuals = ratings - fit.intercept - a[users] - b[items] - M[users, items]
    squares = residuals @ residuals + np.dot(fit.bias_penalties, [a @ a, b @ b])
    assert fit.solution.objective == pytest.approx(
        squares / 2 + fit.penalty * np.linalg.norm(M, "nuc")
    )


def test_tuning_recovers_planted_tastes(case):
    fit, *_, truth = case
    errors = fit.predict(*np.indices(truth.shape).reshape(2, -1)) - truth.ravel()
    assert fit.solution.status == "optimal"
    assert errors.std() < 0.3
    assert fit.validation.rmse < fit.validation.baseline_rmse / 2


def test_one_busy_user_does_not_end_the_search():
    users, items, ratings, _ = planted()
    noise = np.random.default_rng(1).normal(3, 1.5, 1500)
    busy = np.full(1500, 60), 40 + np.arange(1500), noise
    fit = fp.fit_ratings(*map(np.append, (users, items, ratings), busy))
    assert fit.validation.rmse < 0.9 * fit.validation.baseline_rmse


def test_factors_that_do_not_help_are_dropped():
    fit = fp.fit_ratings(*planted(rank=0, noise=1)[:3])
    assert (fit.rank, fit.penalty, fit.solution.status) == (0, np.inf, "optimal")
    assert fit.bias_penalties == pytest.approx((1, 1), rel=0.6)
    assert "only the biases are kept" in " ".join(fit.summary().split())


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_are_solved(seed):
    random = np.random.default_rng(seed)
    shape, noise = tuple(random.integers(2, 40, 2)), random.choice([0, 0.1, 1])
    *triples, _ = planted(shape, seed % 4, random.uniform(0.15, 1), noise, seed)
    assert fp.fit_ratings(*triples).solution.status == "optimal"


@pytest.mark.parametrize(("unit", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_units_and_row_order_do_not_matter(case, unit, offset):
    fit, users, items, ratings, _ = case
    other = fp.fit_ratings(users[::-1], items[::-1], (unit * ratings + offset)[::-1])
    assert other.penalty / unit == pytest.approx(fit.penalty, rel=1e-4)
    assert (other.predict(users, items) - offset) / unit == pytest.approx(
        fit.predict(users, items), abs=1e-3
    )


def test_recommendations_are_the_best_unseen(case):
    fit, users, items, ratings, _ = case
    unseen = np.setdiff1d(np.arange(40), items[users == 5])
    expected = pd.Series(fit.predict(5, unseen), unseen).sort_values(ascending=False)
    assert list(fit.recommend(5, 3).index) == list(expected.index[:3])
    assert fit.recommend(5, 999).to_numpy() == pytest.approx(expected.to_numpy())
    everyone = fit.recommendations(3)
    assert list(everyone["rank"]) == [1, 2, 3] * 60
    assert list(everyone["item"][everyone["user"] == 5]) == list(expected.index[:3])
    assert fit.scale == (ratings.min(), ratings.max())


def test_predictions_are_clipped():
    users, items = np.indices((6, 6)).reshape(2, -1)[:, :-1]
    assert fp.fit_ratings(users, items, users + items).predict(5, 5) == 9
    wide = fp.fit_ratings(users, items, users + items, scale=(0, 20))
    assert wide.predict(5, 5) == pytest.approx(10, abs=0.05)


def test_new_ids_fall_back_to_biases(case):
    fit = case[0]
    with pytest.warns(UserWarning, match="'new'.*falls back to biases"):
        found = fit.predict(["new", 3, "new"], [2, "new", "new"])
    with pytest.warns(UserWarning, match="user 'new'"):
        best = fit.recommend("new", 1)
    assert found == pytest.approx(fit.intercept + np.array([fit.item_bias[2], fit.user_bias[3], 0]))
    assert best.index[0] == fit.item_bias.idxmax()


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "张三"],
        [1, "a", 2.5],
        [(1, 2), (1, 3), (2, 1)],
        [2**70, 2**70 + 1, 3],
        ["1.10", "1.1", "2"],
    ],
)
def test_any_labels_are_ids(ids):
    columns = {"who": ids * 2, "what": list("aaabbb"), "stars": [1, 3, 5] * 2}
    for fit in fp.fit_ratings(*columns.values()), fp.fit_ratings(*columns, data=columns):
        assert fit.predict(ids, "a") == pytest.approx([1, 3, 5], abs=0.1)
        assert fit.recommend(ids[0]).empty


def test_gaps_and_repeats_are_noted():
    fit = fp.fit_ratings([1, 1, 2, None, 2, 9], list("aabbaa"), [1, 3, 4, 5, 5, pd.NA])
    plain = fp.fit_ratings([1, 2, 2], list("aba"), [2, 4, 5])
    assert fit.predict([1, 2], "b") == pytest.approx(plain.predict([1, 2], "b"), abs=1e-3)
    assert "2 rows left out" in fit.notes[0]
    assert "1 row repeats" in fit.notes[1]
    assert list(fit.user_bias.index) == [1, 2]


@pytest.mark.parametrize("size", [1, 200])
@pytest.mark.parametrize("penalty", [None, 0.1])
def test_constant_ratings(size, penalty):
    fit = fp.fit_ratings(np.arange(size) % 13, np.arange(size) % 17, [0.1] * size, penalty=penalty)
    assert (fit.predict(0, 0), fit.rank, fit.solution.status) == (0.1, 0, "optimal")
    assert fit.plot().axes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ratings": [1, 2]}, "one entry for each"),
        ({"ratings": [1, np.inf, 2]}, "infinity at row 1"),
        ({"ratings": ["good", "bad", "bad"]}, "ratings must"),
        ({"ratings": [None] * 3}, "no ratings"),
        ({"users": [[1], [2], [3]]}, "labels"),
        ({"users": "user"}, "data="),
        ({"penalty": 0}, "penalty"),
        ({"penalty": 1e-30}, "rounding"),
        ({"rank": 1.5}, "rank"),
        ({"scale": (1, 2)}, "outside the scale"),
        ({"data": {"a": [1]}}, "names of its columns"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(fp.InputError, match=message):
        fp.fit_ratings(**{"users": [1, 2, 3], "items": [1, 1, 2], "ratings": [1, 2, 3], **change})


def test_chinese_summary_and_plot(case):
    with language("zh"):
        assert "仅偏置" in case[0].summary()
        assert "结论：最优" in case[0].summary()
        assert case[0].plot().axes[0].get_xlabel() == "惩罚系数"


def test_ratings_without_effects_solve_the_normal_equations():
    random = np.random.default_rng(56)
    users, items = np.nonzero(random.random((11, 18)) < 0.7)
    ratings = random.integers(1, 6, len(users))
    fit = fp.fit_ratings(users, items, ratings)
    X = np.c_[np.ones(len(users)), np.eye(11)[users], np.eye(18)[items]]
    ridge = np.diag(np.repeat([0, *fit.bias_penalties], [1, 11, 18]))
    assert (fit.solution.status, fit.rank) == ("optimal", 0)
    assert fit.intercept == pytest.approx(np.linalg.solve(X.T @ X + ridge, X.T @ ratings)[0], 1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_a_small_full_table_with_a_repeated_column_is_solved(seed):
    random = np.random.default_rng(seed)
    table = random.normal(size=(12, 2)) @ random.normal(size=(2, 11))
    table[:, 1] = table[:, 0]
    users, items = np.indices(table.shape).reshape(2, -1)
    assert fp.fit_ratings(users, items, table.ravel()).solution.status == "optimal"


@pytest.mark.parametrize("code", [-9999, 1e9, 9.96921e36])
def test_a_code_for_no_rating_is_refused_but_a_long_tail_is_not(code):
    users, items, ratings, _ = planted()
    with pytest.raises(fp.InputError, match="and 11 more, which would swamp"):
        fp.fit_ratings(users, items, np.r_[[code] * 12, ratings[12:]])
    assert fp.fit_ratings(users, items, np.exp(ratings), rank=0).solution.status == "optimal"


@pytest.mark.parametrize("guess", [None, 1.0])
def test_the_top_singular_value_is_bounded_closely_whatever_the_guess(guess, monkeypatch):
    if guess:
        monkeypatch.setattr(proof, "_guess_above", lambda *_: guess)
    Z = sparse.random_array((700, 450), density=0.05, rng=0, format="csr")
    Z.data -= 0.5
    top = np.linalg.norm(Z.toarray(), 2)
    for excess in 0.1, 1e-3, 0:
        bound = proof._top_singular_value(Z, top / (1 + excess), 1e-5)
        assert 0 <= bound / top - 1 <= 0.06 * max(excess, 1e-5)


def test_many_ratings_reach_a_gap_beyond_single_precision():
    users, items, ratings, _ = planted((120, 90), share=0.5)
    fit = fp.fit_ratings(users, items, ratings, penalty=5, tol=1e-9, scale=(-99, 99))
    residuals = np.zeros((120, 90))
    residuals[users, items] = ratings - fit.predict(users, items)
    assert fit.solution.status == "optimal"
    assert fit.rank
    assert np.linalg.svdvals(residuals)[: fit.rank] == pytest.approx(5, rel=1e-8)
