"""What pandas' labels and NumPy's masks say is honoured or refused, and never dropped."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fitproof as fp
from fitproof import estimators

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3))
Y = (X[:, 0] + RNG.normal(size=40) > 0).astype(float)
ROWS = pd.DataFrame(
    {"y": Y, "weights": 1.0 + np.arange(40) % 3, "offset": X[:, 1], "time": np.arange(1.0, 41)},
    index=np.arange(40) * 2,
).assign(event=Y, strata=np.arange(40) % 2)
FRAME = pd.DataFrame(X, ROWS.index)
OTHER_LABELS = {
    "reversed": lambda column: column[::-1],
    "shifted": lambda column: column.set_axis(column.index + 2),
}


@pytest.mark.parametrize("change", OTHER_LABELS.values(), ids=OTHER_LABELS)
@pytest.mark.parametrize(
    ("loss", "arguments"),
    [
        *[
            (loss, ["y", "weights", "offset"])
            for loss in (fp.SquaredError, fp.Logistic, fp.Poisson, fp.Huber, fp.Quantile, fp.Hinge)
        ],
        (fp.Multinomial, ["y", "weights"]),
        (fp.Cox, ["time", "event", "strata", "weights", "offset"]),
    ],
)
def test_a_loss_refuses_rows_under_other_labels(loss, arguments, change):
    given = {name: ROWS[name] for name in arguments}
    plain = loss(X, **{name: column.to_numpy() for name, column in given.items()})
    assert_array_equal(loss(FRAME, **given).y, plain.y)
    for name in arguments:
        with pytest.raises(fp.InputError, match=f"X and {name} have different row labels"):
            loss(FRAME, **given | {name: change(given[name])})
    with pytest.raises(fp.InputError, match="weights have different row labels"):
        loss(X, **given | {"weights": change(ROWS.weights)})


def test_a_wrong_length_is_named_as_such():
    with pytest.raises(fp.InputError, match="y has 39 entries"):
        fp.SquaredError(FRAME, ROWS.y[1:])


@pytest.mark.parametrize("change", OTHER_LABELS.values(), ids=OTHER_LABELS)
def test_ratings_under_other_labels_are_refused(change):
    users, items = (pd.Series(each) for each in np.divmod(np.arange(48), 6))
    stars = 1.0 + 4 * (users % 2)
    for given in ([change(users), items, stars], [users, items, change(stars)]):
        with pytest.raises(fp.InputError, match="different row labels"):
            fp.fit_ratings(*given)
    fit = fp.fit_ratings(users, items.to_numpy(), stars, rank=0)
    with pytest.raises(fp.InputError, match="users and items have different row labels"):
        fit.predict(users, change(items))
    assert_allclose(fit.predict(users[:1], items[7:8]), 1, atol=0.3)
    assert_allclose(fit.predict(users, items[7:8]), stars, atol=0.3)


def test_estimators_pair_rows_by_position_as_scikit_learn_does():
    model = estimators.Ridge().fit(FRAME, ROWS.y[::-1], ROWS.weights)
    assert_allclose(model.coef_, estimators.Ridge().fit(X, Y[::-1], ROWS.weights.array).coef_)


def masked(values):
    hidden = np.ma.masked_array(values, copy=True)
    hidden[1] = np.ma.masked
    return hidden


@pytest.mark.parametrize("name", estimators.__all__)
def test_no_method_of_an_estimator_reads_under_a_mask(name):
    model = getattr(estimators, name)()
    if name in ("LassoCV", "ElasticNetCV"):
        model.set_params(alphas=3, cv=2)
    is_supervised = name not in ("PCA", "GraphicalLasso", "SpectralClustering")
    data = [X, Y, np.ones(40)] if is_supervised else [X]
    model.fit(*map(np.ma.masked_array, data))  # A mask that hides nothing is no fault.
    of_rows = (
        "predict predict_proba predict_log_proba decision_function transform inverse_transform "
        "score_samples mahalanobis fit_predict fit_transform"
    )
    for method in filter(lambda method: hasattr(model, method), of_rows.split()):
        with pytest.raises(fp.InputError, match="masked"):
            getattr(model, method)(masked(X))
    for method in filter(lambda method: hasattr(model, method), ["score", "partial_fit", "fit"]):
        for k in range(len(data)):
            given = [masked(each) if j == k else each for j, each in enumerate(data)]
            weights = {"sample_weight": given[2]} if is_supervised else {}
            with pytest.raises(fp.InputError, match="masked"):
                getattr(model, method)(*given[:2], **weights)


def test_masked_classes_and_strata_are_refused():
    for loss in (fp.Logistic, fp.Multinomial, fp.Hinge):
        with pytest.raises(fp.InputError, match="y has masked"):
            loss(X, masked(Y))
    with pytest.raises(fp.InputError, match="strata has masked"):
        fp.Cox(X, ROWS.time, Y, strata=masked(np.arange(40) % 2))


COLUMNS = {
    "years": pd.RangeIndex(2001, 2005, name="year"),
    "floats": pd.Index([0.5, 1.0, 2.0, 4.0]),
    "dates": pd.date_range("2024-01-01", periods=4),
    "pairs": pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["site", "depth"]),
    "mixed": pd.Index(["a", 1, "b", 2]),
}


@pytest.fixture(params=COLUMNS.values(), ids=COLUMNS)
def table(request):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(30, 1)) + 0.3 * rng.normal(size=(30, 4))
    return pd.DataFrame(values, columns=request.param)


def test_low_rank_parts_line_up_with_the_frame(table):
    parts = fp.robust_pca(table)
    assert_allclose(parts.low_rank + parts.sparse - table, 0, atol=1e-5)
    table.iloc[3, 1] = np.nan
    filled = fp.complete_matrix(table, penalty=0.1).filled
    assert filled.columns.equals(table.columns)
    assert table.fillna(filled).notna().all(axis=None)


def test_components_line_up_with_the_frame(table):
    fit = fp.pca(table)
    assert fit.loadings.index.equals(table.columns)
    assert_allclose(((table - fit.mean) / fit.scale) @ fit.components.T, fit.scores, atol=1e-12)
    assert_allclose(fit.inverse_transform(fit.transform(table.iloc[:, ::-1])) - table, 0, atol=1e-9)
    chosen = table.columns[[2, 0]].tolist()
    assert fp.pca(table, columns=chosen).mean.index.tolist() == chosen


def test_networks_line_up_with_the_frame(table):
    for fit in (
        fp.graphical_lasso(table, 0.05),
        fp.gaussian_precision(covariance=table.cov()),
        estimators.GraphicalLasso(0.05).fit(table).result_
        if table.columns.dtype != object
        else fp.residual_precision(table, alpha=0.001),
    ):
        for labels in (fit.precision.columns, fit.covariance.index, fit.nodes.index):
            assert labels.equals(table.columns)
        source, target, _, entry = next(fit.edges.itertuples(index=False))
        assert fit.precision[source][target] == entry
        assert fit.names == tuple(table.columns)
        assert f"{source} – {target}" in fit.summary()
    assert fit.plot().axes


def test_clusters_keep_the_frames_labels(table):
    table = table.iloc[:, :2] + 10.0 * (np.arange(30) % 2)[:, None]
    found = fp.spectral_clustering(table, 2)
    assert found.names == tuple(table.columns)
    assert found.predict(table.iloc[:, ::-1]).equals(found.labels)
    assert str(table.columns.tolist()[1]) in found.summary()
    assert found.plot().axes


def test_groups_are_matched_to_the_frames_labels(table):
    y, groups = table.iloc[:, 0], pd.Series([0, 0, 1, 1], table.columns).iloc[[0, 2, 1, 3]]
    if table.columns.inferred_type == "mixed-integer":  # scikit-learn refuses such labels.
        table, groups = table.rename(columns=str), groups.rename(str)
    expected = estimators.GroupLasso(0.1, groups=[0, 0, 1, 1]).fit(table, y).coef_
    for given in (groups, groups.to_dict()):
        assert_allclose(estimators.GroupLasso(0.1, groups=given).fit(table, y).coef_, expected)


def test_a_square_frames_columns_are_matched_to_its_rows():
    S = pd.DataFrame(np.cov(X.T), list("abc"), list("abc"))
    found = fp.gaussian_precision(covariance=S[list("cab")]).precision
    assert_allclose(found.loc[S.index, S.index], np.linalg.inv(S))
    side, names = np.arange(8) // 4, list("abcdefgh")
    W = pd.DataFrame(0.01 + (side[:, None] == side), names, names)
    found = fp.spectral_clustering(W[names[::-1]], 2, graph="precomputed")
    assert_array_equal(found.labels == found.labels["h"], side)
    assert_array_equal(found.predict(W[names[::-1]]), found.labels)


@pytest.mark.parametrize(
    "call",
    [
        lambda other: fp.SquaredError(FRAME, other),
        lambda other: fp.Huber(FRAME, ROWS.y, other.weights),
        lambda other: fp.Equal(FRAME, other.y),
        lambda other: fp.retrieve_phase(FRAME, other.weights),
    ],
)
def test_whatever_else_goes_row_by_row_refuses_other_labels(call):
    with pytest.raises(fp.InputError, match="different row labels"):
        call(ROWS[::-1])


@pytest.mark.parametrize("change", OTHER_LABELS.values(), ids=OTHER_LABELS)
def test_weights_under_other_labels_than_the_table_are_refused(change):
    for fit, model in ((fp.regress, "y ~ time"), (fp.fit_curve, "y ~ a + b*time")):
        with pytest.raises(fp.InputError, match="row labels"):
            fit(model, ROWS, weights=change(ROWS.weights))


def test_streamed_components_keep_the_frames_labels():
    import dask.dataframe as dd

    assert fp.pca(dd.from_pandas(FRAME, 2)).mean.index.tolist() == [0, 1, 2]


NAMED = pd.DataFrame(X, columns=["a", "b", "c"])
TARGET = X @ [1.0, -2.0, 3.0]
EACH = pd.Series([0.1, 0.5, 9.0], NAMED.columns)
SQUARE = pd.DataFrame(np.diag(EACH) + 0.05, EACH.index, EACH.index)
BY_COEFFICIENT = {
    "lower": lambda own: (0, fp.Box(own(EACH), 20)),
    "both bounds": lambda own: (0, fp.Box(-EACH.to_numpy(), own(EACH))),
    "L1": lambda own: (fp.L1(own(EACH)), ()),
    "ridge": lambda own: (fp.SquaredL2(own(EACH)), ()),
    "limit": lambda own: (0, 2 * fp.L1(own(EACH)) <= 3),
    "groups": lambda own: (20 * fp.GroupL2(own(EACH > 1)), ()),
    "profit": lambda own: (-fp.Linear(own(EACH)), ()),
    "row": lambda own: (0, fp.Equal(own(EACH), 1)),
    "rows": lambda own: (0, fp.AtMost(own(SQUARE), np.ones(3))),
    "quadratic": lambda own: (-fp.Quadratic(own(-SQUARE)), ()),
}


def turned(values):
    order = ["c", "a", "b"]
    return values[order] if values.ndim == 1 else values.loc[:, order]


@pytest.mark.parametrize("stated", BY_COEFFICIENT.values(), ids=BY_COEFFICIENT)
def test_entries_for_each_coefficient_go_by_their_labels(stated):
    def answer(own):
        penalty, constraints = stated(own)
        return fp.minimize(fp.SquaredError(NAMED, TARGET) + penalty, constraints).x

    assert_array_equal(answer(turned), expected := answer(np.asarray))
    assert_array_equal(answer(lambda v: type(v)(v.to_numpy())), expected)
    with pytest.raises(fp.InputError, match="lacks 'b' and has no use for 'B'"):
        answer(lambda v: v.rename({"b": "B"}, axis=v.ndim - 1))


def test_labels_hold_for_starts_paths_and_estimators():
    loss, plain, labelled = fp.SquaredError(NAMED, TARGET), fp.L1(EACH.values), fp.L1(turned(EACH))
    assert fp.Problem(loss).certify(pd.Series({"c": 3.0, "a": 1, "b": -2})).objective < 1e-20
    with pytest.raises(fp.InputError, match=r"start.*lacks 'a'"):
        fp.minimize(loss, start=EACH.rename({"a": "z"}))
    assert_array_equal(fp.path(loss, labelled, [5, 1]).x, fp.path(loss, plain, [5, 1]).x)
    fits = [estimators.Regressor(penalty=each).fit(NAMED, TARGET) for each in (plain, labelled)]
    assert_array_equal(fits[0].coef_, fits[1].coef_)


def test_labels_with_no_frame_to_go_by():
    box = fp.Box(turned(EACH), 20)
    assert_allclose(fp.minimize(fp.Linear(EACH), box).x, EACH)
    assert_allclose(fp.minimize(fp.SquaredError(None, -EACH), box).x, EACH)
    with pytest.raises(fp.InputError, match="X has no column labels"):
        fp.minimize(fp.SquaredError(X, TARGET) + fp.Linear(EACH), box)
    numbered = estimators.Regressor(penalty=fp.L1(EACH.set_axis([7, 5, 6])))
    with pytest.raises(fp.InputError, match="X has no column labels"):
        numbered.fit(NAMED.set_axis([5, 6, 7], axis=1), TARGET)
    with pytest.raises(fp.InputError, match="different orders"):
        fp.minimize(fp.SquaredError(NAMED, TARGET) + fp.SquaredError(turned(NAMED), TARGET))
