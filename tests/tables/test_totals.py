"""A row of totals is never fitted, and an ordinary row is never taken for one."""

from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.tables.columns.ledger import Ledger
from fitproof.tables.stream import parts


def shops(n=60, seed=0):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(1, 9, (2, n)).round(2)
    return pd.DataFrame({"shop": [f"s{k}" for k in range(n)], "x": x, "y": y})


def with_total(frame, place, label):
    """At the top it sums all the rows, and anywhere else those above it."""
    own = frame[: place or None]
    row = {"shop": label, "x": round(own.x.sum(), 2), "y": round(own.y.sum(), 2)}
    both = pd.concat([frame[:place], pd.DataFrame([row]), frame[place:]], ignore_index=True)
    return both.assign(rate=(both.y / both.x).round(3))


def slope(frame):
    return np.polyfit(frame.x, frame.y, 1)[::-1]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("label", ["Total", "合计", "All", "Subtotal"])
@pytest.mark.parametrize("place", [0, 250, 600])
def test_a_files_labelled_total_is_skipped(place, label, stream, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PIECE_BYTES", 3000)
    with_total(shops(600), place, label).to_csv(tmp_path / "t.csv", index=False)
    fit = fp.regress("y ~ x", tmp_path / "t.csv", stream=stream)
    assert_allclose(fit.coef, slope(shops(600)))
    assert any(f"ine {place + 2}" in note for note in fit.notes)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("place", [0, 250, 600])
def test_a_total_with_no_label_is_refused(place, stream, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PIECE_BYTES", 3000)
    with_total(shops(600), place, "Britain").to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(fp.InputError, match=f"Line {place + 2} .*totals"):
        fp.regress("y ~ x", tmp_path / "t.csv", stream=stream)


@pytest.mark.parametrize("label", ["Total", "Britain"])
@pytest.mark.parametrize("place", [0, 25, 60])
def test_a_frames_total_is_refused(place, label):
    frame = with_total(shops(), place, label)
    for data in (frame, frame.set_index("shop"), dd.from_pandas(frame, npartitions=3)):
        with pytest.raises(fp.InputError, match=r"summary|totals"):
            fp.regress("y ~ x", data)
    with pytest.raises(fp.InputError, match=r"summary|totals"):
        fp.pca(frame)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    ("place", "rows", "share"),
    [(60, slice(60), 1.02), (40, slice(40), 1.01), (20, slice(20, 60), 1), (60, slice(20, 60), 1)],
)
def test_a_total_among_bare_numbers_is_refused_and_a_giant_is_not(place, rows, share, gaps):
    frame = shops().drop(columns="shop").assign(z=lambda d: (d.x * d.y).round(2))
    frame.loc[[5] * gaps] = np.nan

    def with_row(row):
        return pd.concat([frame[:place], row.round(2).to_frame().T, frame[place:]])

    with pytest.raises(fp.InputError, match="totals"):
        fp.regress("y ~ x", with_row(frame[rows].sum() * share))
    assert fp.regress("y ~ x", with_row(frame.sum() * [2.3, 3.1, 1.7])).n == 61 - gaps


def kept_or_refused(frame, rows, folder, monkeypatch):
    """Whole, in small pieces and as a frame, no more than these rows are fitted."""
    monkeypatch.setattr(parts, "PIECE_BYTES", 150)
    frame.to_csv(folder / "t.csv", index=False)
    outcomes = []
    for data, stream in ((folder / "t.csv", False), (folder / "t.csv", True), (frame, False)):
        try:
            outcomes.append(fp.regress("y ~ x", data, stream=stream).n)
        except fp.InputError:
            outcomes.append("refused")
    assert outcomes in ([rows, rows, "refused"], ["refused"] * 3)


@pytest.mark.parametrize(
    ("label", "place", "share"),
    [
        ("全 国", 0, 1.0002),
        ("EU27", 0, 1.0002),
        ("", 0, 0.9999),
        ("Total", 30, 1.01),
        ("Total all areas", 30, 1),
    ],
)
def test_a_total_that_is_a_little_off(label, place, share, tmp_path, monkeypatch):
    frame = with_total(shops(), place, label)
    frame.loc[place, ["x", "y"]] = (frame.loc[place, ["x", "y"]] * share).astype(float).round(2)
    kept_or_refused(frame, 60, tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("label", "size"), [("All", 6), ("Total R{}", 3), ("区{} 汇总", 3), ("Both sexes", 2)]
)
def test_subtotals_of_small_groups(label, size, tmp_path, monkeypatch):
    groups = [with_total(shops()[k : k + size], size, label.format(k)) for k in range(0, 60, size)]
    kept_or_refused(pd.concat(groups, ignore_index=True), 60, tmp_path, monkeypatch)


@pytest.mark.parametrize("label", ["Total", "小计", "All"])
@pytest.mark.parametrize(("singles", "count"), [(3, 60), (9, 600), (60, 60)])
def test_subtotals_of_groups_that_mostly_have_one_row(singles, count, label, tmp_path):
    rows = shops(count)
    starts = [k for k in range(count) if k % (singles + 3) <= singles]
    groups = [with_total(rows[a:b], b - a, label) for a, b in pairwise([*starts, count])]
    frame = pd.concat(groups, ignore_index=True)
    frame.to_csv(path := tmp_path / "shops.csv", index=False)
    with pytest.raises(fp.InputError, match=label):
        fp.regress("y ~ x", frame)
    if singles < count:
        assert_allclose(fp.regress("y ~ x", path).coef, fp.regress("y ~ x", rows).coef)
    else:
        with pytest.raises(fp.InputError, match=label):
            fp.regress("y ~ x", path)


@pytest.mark.parametrize("share", [0.2, 0.8])
def test_average_is_a_level_of_a_long_table(share):
    frame = shops(900)
    frame["shop"] = np.where(np.random.default_rng(1).random(900) < share, "average", "poor")
    assert fp.regress("y ~ x + shop", frame).n == 900


@pytest.mark.parametrize(
    "block",
    [
        {"Total": "sum", "最大值": "max", "最小值": "min"},
        {"Mean": "mean", "Std. Deviation": "std", "N": "count"},
        {"n": "count"},
        {"Total": "sum", "Spread": "var"},
    ],
)
def test_statistics_under_a_table(block, tmp_path, monkeypatch):
    rows = shops()[["x", "y"]].agg(list(block.values())).round(3).assign(shop=list(block))
    kept_or_refused(pd.concat([shops(), rows], ignore_index=True), 60, tmp_path, monkeypatch)


def test_a_total_in_an_index_of_several_levels():
    frame = with_total(shops(), 60, "Total").assign(area="north").set_index(["shop", "area"])
    with pytest.raises(fp.InputError, match="labelled 'Total'"):
        fp.regress("y ~ x", frame)


def test_a_total_may_be_predicted():
    fit, new = fp.regress("y ~ x", shops()), with_total(shops(), 60, "Total")
    assert_allclose(fit.predict(new), fit.coef["Intercept"] + fit.coef["x"] * new.x)
    assert len(fp.pca(shops()).transform(new)) == 61


def test_subtotals_of_each_group_are_skipped(tmp_path):
    frame = shops()
    groups = [with_total(frame[k : k + 12], 12, f"Area {k} total") for k in range(0, 60, 12)]
    pd.concat(groups).to_csv(tmp_path / "t.csv", index=False)
    assert_allclose(fp.regress("y ~ x", tmp_path / "t.csv").coef, slope(frame))


def test_a_level_named_like_a_summary_is_kept(tmp_path):
    frame = shops().assign(shop=np.resize(["Partial", "Total", "Average"], 60))
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert fp.regress("y ~ x + shop", tmp_path / "t.csv").n == 60


def test_one_coincidence_in_two_units_is_no_total():
    frame = shops()
    frame.loc[30, "x"] = frame.x[25:30].sum()
    frame["share"] = frame.x / 100
    assert fp.regress("y ~ x", frame.astype({"x": "float32", "share": "float32"})).n == 60


@pytest.mark.parametrize("seed", range(40))
def test_ordinary_rows_are_no_totals(seed):
    rng = np.random.default_rng(seed)
    shape = (int(rng.choice([6, 12, 40, 500])), 3)
    for values in (
        rng.poisson(2, shape),
        rng.poisson(1, shape) * 0.4728,
        rng.normal(size=shape).round(1),
        rng.lognormal(3, 2, shape).round(),
        2.0 ** rng.integers(0, 9, shape),
    ):
        assert fp.regress("y ~ x + z", pd.DataFrame(values, columns=["x", "z", "y"])).n == shape[0]


def test_a_common_label_is_a_level_unless_it_sums_up(tmp_path):
    frame = shops(1000).assign(shop=["Average", "Good", "Poor", "Good"] * 250)
    assert_allclose(fp.regress("y ~ x", frame).coef, slope(frame))
    with pytest.raises(fp.InputError, match="labelled 'Total'"):
        fp.regress("y ~ x", with_total(frame, 1000, "Total"))
    frame = shops(1000)
    means = frame[["x", "y"]].groupby(frame.index // 4 * 4 + 3.5).mean().assign(shop="Average")
    pd.concat([frame, means]).sort_index().to_csv(path := tmp_path / "means.csv", index=False)
    assert_allclose(fp.regress("y ~ x", path).coef, slope(frame))


def test_a_ledger_of_many_pieces_suspects_no_more_rows_than_the_whole():
    table = fp.read_table(pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 4))))
    pieces = [Ledger.of(table.rows(slice(k, k + 30))) for k in range(0, 3000, 30)]
    assert not any(suspect.values.base is not None for suspect in pieces[0].suspects)
    joined, whole = sum(pieces[1:], pieces[0])._as_whole(), Ledger.of(table)
    assert joined.sizes == whole.sizes
    assert_allclose([run.stats for run in joined.runs], [run.stats for run in whole.runs])
