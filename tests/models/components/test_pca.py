import io
import tracemalloc
from dataclasses import replace
from itertools import combinations

import mpmath
import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.decomposition import PCA

import fitproof as fp
from fitproof.display.language import language
from fitproof.models.components import lanczos, methods
from fitproof.models.components.centred import Centred
from fitproof.models.components.decomposition import ColumnMoments, Wanted, from_gram, from_root
from fitproof.models.components.residual import certify

LAYOUTS = [np.asarray, sparse.csr_array]


def correlated(n, p, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, p)) @ rng.normal(size=(p, p)) + rng.normal(size=p)


def exact_variances(X):
    with mpmath.workdps(150):
        A = mpmath.matrix(X.tolist())
        Z = A - mpmath.ones(len(X)) * A / len(X)
        values = mpmath.eigsy(Z.T * Z if len(X) > X.shape[1] else Z * Z.T, eigvals_only=True)
        values = np.array(sorted((float(v / (len(X) - 1)) for v in values), reverse=True))
    return np.where(values > 1e-130 * values[0], values, 0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(("n", "p", "k"), [(60, 7, 7), (200, 40, 3), (12, 50, 11), (30, 30, 0.9)])
def test_matches_scikit_learn(n, p, k, scale, layout):
    X = correlated(n, p) * (np.random.default_rng(1).random((n, p)) < 0.6)
    Z = X / X.std(axis=0, ddof=1) if scale else X
    fit, peer = fp.pca(layout(X), k, scale=scale), PCA(k, svd_solver="full").fit(Z)
    assert fit.solution.status == "optimal"
    assert_allclose(fit.components, peer.components_, atol=1e-9)
    assert_allclose(fit.explained_variance, peer.explained_variance_, rtol=1e-10)
    assert_allclose(fit.explained_variance_ratio, peer.explained_variance_ratio_, rtol=1e-10)
    assert_allclose(fit.scores, peer.transform(Z), atol=1e-8)
    assert_allclose(fit.transform(layout(X[:1])), fit.scores[:1], atol=1e-10)
    restored = peer.inverse_transform(peer.transform(Z)) * fit.scale
    assert_allclose(fit.inverse_transform(fit.scores), restored, atol=1e-8)


def test_survey_coordinates():
    expect = oracle.hard_cases()["pca-survey-coordinates"]["expect"]["explained_variance"]
    fit = fp.pca(oracle.DATA / "hard" / "pca-survey-coordinates.csv", 3)
    assert_allclose(fit.explained_variance, expect, rtol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(31, 4), (5, 9)])
def test_a_mean_at_the_end_of_precision(shape, layout):
    small = np.random.default_rng(0).integers(0, 9, shape)
    near, far = fp.pca(small, 4), fp.pca(layout(small + 2.0**52), 4)
    assert_allclose(far.explained_variance, exact_variances(small)[:4], rtol=1e-12)
    assert_allclose(far.scores, near.scores, atol=1e-11)


@pytest.mark.parametrize("seed", range(60))
def test_any_units_with_repeated_and_constant_columns(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(2, 14), rng.integers(1, 8)
    X = correlated(n, p, seed) + rng.choice([0, 1e6], p)
    X *= 10.0 ** (rng.uniform(-1, 1, p) * rng.choice([0, 2, 15]))
    extras = [X[:, rng.integers(p)] * 2, X[:, rng.integers(p)], np.full(n, 0.1)]
    X = np.column_stack([X, *(each for each in extras if rng.random() < 0.4)])
    X = rng.permutation(X, axis=1) * 2.0 ** rng.choice([-350, 0, 350])
    fit = fp.pca(LAYOUTS[seed % 2](X))
    assert_allclose(fit.explained_variance, exact_variances(X), rtol=1e-8)


def test_a_thin_direction_that_is_no_column():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 3)) * [1, 1e-4, 1e-8] @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    assert_allclose(fp.pca(X).explained_variance, exact_variances(X), rtol=1e-7)


def scattered(n, p, density=0.01):
    return sparse.random_array((n, p), density=density, rng=np.random.default_rng(0), format="csr")


@pytest.mark.parametrize(("shape", "k"), [((1000, 850), 5), ((850, 1000), 0.05)])
def test_lanczos_matches_a_full_decomposition(shape, k):
    X = scattered(*shape)
    fit, peer = fp.pca(X, k), PCA(k, svd_solver="covariance_eigh").fit(X.toarray())
    assert fit.solution.solver == "lanczos"
    assert_allclose(fit.explained_variance, peer.explained_variance_, rtol=1e-10)
    assert_allclose(fit.components, peer.components_, atol=1e-7)


def test_lanczos_finds_every_copy_of_a_repeated_variance():
    counts = np.r_[np.full(6, 40), np.arange(39, 9, -1), np.full(900, 2)]
    X = sparse.eye_array(len(counts), format="csr")[np.repeat(np.arange(len(counts)), counts)]
    expect = np.linalg.eigvalsh(np.cov(X.toarray().T))[::-1]
    for k in (5, 8, 45):
        assert_allclose(fp.pca(X, k).explained_variance, expect[:k], rtol=1e-9)


@pytest.mark.parametrize("shape", [(1000, 850), (300, 4000)])
def test_sparse_data_beside_a_column_of_timestamps(shape):
    stamps = 1.7e18 + 1e12 * np.random.default_rng(1).normal(size=(shape[0], 1))
    X = scattered(*shape)
    # Beside so large a column, the later components are those of what it leaves unexplained.
    basis = np.linalg.qr(np.c_[np.ones(shape[0]), stamps - 1.7e18])[0]
    left = np.linalg.svd(X.toarray() - basis @ (basis.T @ X), compute_uv=False)[:3]
    fit = fp.pca(sparse.hstack([X, stamps]), 4)
    assert fit.solution.solver == "lanczos"
    assert_allclose(fit.explained_variance[1:], left**2 / (shape[0] - 1), rtol=1e-9)


@pytest.mark.parametrize("shape", [(400, 900), (900, 820)])
@pytest.mark.parametrize("sizes", [[9, 9, 9, 5, 1, 0.5], [9, 5], [1e9, 3, 2, 1], np.ones(300)])
def test_a_few_components_of_dense_data(shape, sizes):
    rng = np.random.default_rng(0)
    left, right = (rng.normal(size=(side, len(sizes))) for side in shape)
    left, right = np.linalg.qr(left - left.mean(axis=0))[0], np.linalg.qr(right)[0]
    fit = fp.pca(left * sizes @ right.T + 3, 4)
    expect = np.r_[sizes, 0, 0][:4] ** 2 / (shape[0] - 1)
    assert fit.solution.status == "optimal"
    assert_allclose(
        fit.explained_variance, expect, rtol=1e-6 if sizes[0] > 9 else 1e-11, atol=1e-20
    )


@pytest.mark.parametrize("shape", [(500, 900), (900, 820)])
def test_blocks_match_a_full_decomposition(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(shape[0], 20)) / np.arange(1, 21) @ rng.normal(size=(20, shape[1]))
    X += 0.01 * rng.normal(size=shape) + 50
    fit, peer = fp.pca(X, 3), PCA(3, svd_solver="full").fit(X)
    assert fit.solution.solver == "lanczos"
    assert_allclose(fit.explained_variance, peer.explained_variance_, rtol=1e-12)
    assert_allclose(fit.components, peer.components_, atol=1e-12)


def test_the_estimator_widens_single_precision_before_it_computes():
    from fitproof.estimators import PCA

    X = (correlated(3000, 60) + 1e4).astype(np.float32)
    single, double = PCA(4).fit(X), PCA(4).fit(X.astype(float))
    assert_allclose(single.explained_variance_, double.explained_variance_, rtol=1e-13)
    assert_allclose(single.transform(X), double.transform(X.astype(float)), atol=1e-10)


def test_lanczos_past_the_rank():
    X = scattered(900, 3, 0.3) @ scattered(3, 900, 0.1)
    expect = np.linalg.eigvalsh(np.cov(X.toarray().T))[::-1][:3]
    assert_allclose(fp.pca(X, 6).explained_variance, [*expect, 0, 0, 0], rtol=1e-10)


def test_large_sparse_data_stays_sparse_or_is_refused():
    X = scattered(30_000, 20_000, 1e-4) @ sparse.diags_array(1 / np.arange(1, 20_001))
    tracemalloc.start()
    assert fp.pca(X, 2).scores.shape == (30_000, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    with pytest.raises(fp.InputError, match="at most 1,000 components"):
        fp.pca(X)


def test_a_decomposition_needs_no_rows():
    X = correlated(40, 5)
    Z = X - X.mean(axis=0)
    moments = ColumnMoments(40, X.mean(axis=0), np.zeros(5), X.var(axis=0, ddof=1), np.ones(5))
    for build, summary in ((from_gram, Z.T @ Z), (from_root, np.linalg.qr(Z, "r"))):
        assert_allclose(build(moments, summary, Wanted(3)).axes, PCA(3).fit(X).components_)


def test_the_certificate_rejects_wrong_answers():
    X = correlated(40, 3) * [1e8, 1e7, 1]
    good, data = fp.pca(X).decomposition, Centred.of(X, ("a", "b", "c"), False)
    turn = np.array([[1, 1e-6, 0], [-1e-6, 1, 0], [0, 0, 1]])
    assert certify(data, good).optimal
    assert not certify(data, replace(good, axes=turn @ good.axes)).optimal
    assert not certify(data, replace(good, variances=good.variances * [1, 1, 1.001])).optimal
    twice = replace(good, axes=good.axes[[0, 0]], variances=good.variances[[0, 0]])
    assert not certify(data, twice).optimal


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_certificate_from_the_gram_matrix_bounds_the_true_residual(kind, order):
    X = np.asarray(correlated(90_001, 45) + 1000, kind, order)
    data = Centred.of(X, tuple(map(str, range(45))), False)
    good = methods.decompose(data, Wanted(2))
    Z = X.astype(np.longdouble)
    Z -= Z.mean(axis=0)
    for angle in 0, 1e-9, 1e-6:
        axes = np.array([[1, angle], [-angle, 1]]) @ good.axes
        residuals = axes @ Z.T @ Z / (len(X) - 1) - good.variances[:, None] * axes
        proof = certify(data, replace(good, axes=axes))
        assert proof.gap >= np.linalg.norm(residuals, axis=1).max() / good.variances[0]
        assert proof.optimal == (angle < 1e-8)


def test_a_variance_that_the_gram_matrix_blurs_is_judged_by_the_rows():
    X = np.random.default_rng(0).normal(size=(500, 2)) @ [[1, 1], [1e-7, -1e-7]]
    good, data = fp.pca(X).decomposition, Centred.of(X, ("a", "b"), False)
    squared = np.linalg.eigvalsh(data.gram())[::-1] / 499
    assert certify(data, good).optimal
    assert not certify(data, replace(good, variances=squared)).optimal


@pytest.fixture
def frame():
    frame = pd.DataFrame(correlated(30, 3), np.arange(30) + 100, ["身高", "$b$", "c"])
    frame.loc[104, "c"] = np.nan
    return frame.assign(kind="cat")


def test_a_table_keeps_its_names(frame):
    fit, used = fp.pca(frame, scale=True), frame.dropna().drop(columns="kind")
    assert fit.scores.index.equals(used.index)
    assert_allclose(fit.loadings["PC2"], used.corrwith(fit.scores["PC2"]))
    pd.testing.assert_frame_equal(fit.transform(frame.iloc[:, ::-1]), fit.scores)
    pd.testing.assert_frame_equal(fit.inverse_transform(fit.scores.iloc[:, ::-1]), used)
    assert list(fp.pca(frame, columns=["c", "身高"]).components) == ["c", "身高"]


def test_summary_and_plots(frame):
    fit = fp.pca(frame.assign(c=frame["c"] * 1e3, same=2.0))
    for words in ("1 row left out", "scale=True", "Constant", "From PC4", "Verdict: optimal"):
        assert words in " ".join(fit.summary().split())
    assert [panel.get_title()[:6] for panel in fit.plot().axes] == ["Scree ", "Biplot"]
    assert "And 15 more" in fp.pca(correlated(50, 30)).summary()
    with language("zh"):
        assert "结论：最优" in fit.summary()
    with pytest.raises(fp.InputError, match="needs 2 components"):
        fp.pca(frame, 1).plot("biplot")


def test_signs_of_equal_entries_do_not_follow_rounding():
    for seed in range(20):
        assert (fp.pca(correlated(20, 2, seed), scale=True).components[:, 0] > 0).all()


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
def test_any_array_is_read_and_left_alone(shape):
    X = np.rint(10 * correlated(*shape))
    X.flags.writeable = False
    for same in (X, X.astype("f4"), X.astype(int), X.T.copy().T, np.repeat(X, 2, 1)[:, ::2]):
        assert_allclose(fp.pca(same, 3).scores, PCA(3).fit_transform(X), atol=1e-9)


@pytest.mark.parametrize("change", [np.random.default_rng(0).shuffle, lambda X: X.__imul__(-1)])
def test_scores_of_an_array_that_was_changed_are_refused(change):
    X = correlated(20, 4)
    fit = fp.pca(X)
    change(X)
    with pytest.raises(fp.InputError, match="has been changed"):
        _ = fit.scores


@pytest.mark.parametrize(
    ("data", "components", "message"),
    [
        ([[1, 2]], None, "at least 2"),
        (np.full((9, 2), 0.1), None, "constant"),
        ([[1, 2], [3, np.nan]], None, "row 1, column 1"),
        (sparse.csr_array([[1, 2], [3, np.inf]]), None, "infinity"),
        ([[1, 1e-200], [3, 0]], None, "'x1' varies by less"),
        *[(np.eye(3), bad, "from 1 to 3") for bad in (0, 4, 1.0, 2.5, True, "all", np.nan)],
    ],
)
def test_refusals(data, components, message):
    with pytest.raises(fp.InputError, match=message):
        fp.pca(data, components)


def test_two_columns_in_large_units_are_pointed_out():
    X = np.random.default_rng(0).normal(size=(100, 5)) * [100, 100, 1, 1, 1]
    assert "scale=True" in fp.pca(X).summary()
    assert "scale=True" not in fp.pca(X, scale=True).summary()


@pytest.mark.parametrize("graded", [1, 1e7])
@pytest.mark.parametrize("shape", [(120, 400), (400, 120)])
def test_sparse_components_from_one_reading_a_product(monkeypatch, graded, shape):
    monkeypatch.setattr(lanczos, "_COMPILED_ENTRIES", 0)
    monkeypatch.setattr(methods, "_LARGE_SPARSE", 50)
    rng = np.random.default_rng(0)
    X = rng.random(shape) * (rng.random(shape) < rng.random(shape[1]) ** 4)
    X[:, 0] = graded * rng.normal(50, 1, shape[0])
    for scale in (False, True):
        found = fp.pca(sparse.csr_array(X), 5, scale=scale)
        assert (found.solution.solver, found.solution.status) == ("lanczos", "optimal")
        assert np.allclose(
            found.explained_variance, fp.pca(X, scale=scale).explained_variance[:5], 1e-10
        )


@pytest.mark.parametrize("rows", [12, 90, 2000])
def test_a_biplot_names_rows_and_no_name_covers_another(rows):
    values = np.random.default_rng(0).normal(size=(rows, 3))
    table = pd.DataFrame(values).assign(town=[f"town {k}" for k in range(rows)])
    found = fp.pca(table)
    figure = found.plot("biplot")
    figure.savefig(io.BytesIO(), format="png")
    names = [each for each in figure.axes[0].texts if each.get_text().startswith("town")]
    assert len(names) >= 12
    scores = found.scores.iloc[:, :2] / found.scores.iloc[:, :2].std()
    for name in names:
        assert name.xy == pytest.approx(scores.iloc[int(name.get_text()[5:])].to_numpy())
    boxes = [each.get_window_extent() for each in names]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
