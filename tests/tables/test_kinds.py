"""What a column is taken to be, and which labels are the same, in a file and in a frame."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from oracle import DATA

import fitproof as fp
from fitproof.tables.stream.census import Tally

N = 48
NOISE = np.repeat([-0.5, 0.5], N // 2)
OLD_MODELS = DATA / "models_2"
OLD = json.loads((OLD_MODELS / "predictions.json").read_text("utf-8"))


def table_of(cells, means, name="v"):
    """Each cell in turn, beside a response whose group means are exact."""
    return pd.DataFrame(
        {name: np.resize(np.array(cells, object), N), "y": np.resize(means, N) + NOISE}
    )


@pytest.fixture(params=["frame", "file", "pieces"])
def given(request, tmp_path):
    def saved(frame):
        if request.param == "frame":
            return frame
        if request.param == "file":
            frame.to_csv(tmp_path / "t.csv", index=False)
            return tmp_path / "t.csv"
        (tmp_path / "parts").mkdir(exist_ok=True)
        # Sorted, so that no piece shows all the kinds of cell.
        ordered = frame.iloc[np.argsort(frame.iloc[:, 0].astype(str), kind="stable")]
        for k, rows in enumerate(np.array_split(np.arange(len(frame)), 3)):
            ordered.iloc[rows].to_csv(tmp_path / "parts" / f"{k}.csv", index=False)
        return tmp_path / "parts"

    return saved


@pytest.mark.parametrize(
    "cells",
    [
        ["Yes", "yes ", "YES", "No"],
        ["Male", "ＭＡＬＥ", " male", "Female"],
        ["北京", "北 京", "北\u3000京", "上海"],
        ["M", "m", "M ", "F"],
        ["wt", "WT", "Wt", "KO"],
        ["Yes", "yES", "YEs", "No"],
        ["west", "west.", "West.", "east"],
        ["no", "no.", "No.", "yes"],
        ["同意", "同意。", "同意.", "反对"],
    ],
)
def test_spellings_of_a_label_are_one_level(cells, given):
    fit = fp.regress("y ~ v", given(table_of(cells, [1, 1, 1, 5])))
    assert len(fit.coef) == 2
    assert_allclose(fit.predict({"v": cells}), [1, 1, 1, 5])
    assert any("spellings" in note for note in fit.notes)


@pytest.mark.parametrize(
    "cells",
    [
        ["AA", "Aa", "aa"],
        ["AaBb", "AABB", "aabb"],
        ["CO", "Co", "Fe"],
        ["3.1", "3.10", "3.9"],
        ["None", "mild", "severe"],
        ["NA", "ZA", "BW"],
        ["NA", "EU", "Other"],
        ["aB3x", "Ab3X", "ab3x"],
        ["ABC", "AbC", "aBc"],
        ["null", "het", "WT"],
        ["10000000000000001", "10000000000000002", "10000000000000003"],
    ],
)
def test_codes_stay_apart(cells, given):
    fit = fp.regress("y ~ C(v)", given(table_of(cells, [1, 2, 4])))
    assert fit.n == N
    assert_allclose(fit.predict({"v": cells}), [1, 2, 4])


@pytest.mark.parametrize("store", ["csv", "parquet", "arrow"])
def test_long_ids_beside_a_null_stay_apart(store, tmp_path):
    ids = pd.array(np.resize([10**16 + 1, 10**16 + 2, 10**16 + 3, None], N).tolist(), "Int64")
    frame = table_of([0], [1, 2, 4, 9]).assign(v=ids)
    data = pa.Table.from_pandas(frame).replace_schema_metadata()
    if store != "arrow":
        getattr(frame, f"to_{store}")(data := tmp_path / f"t.{store}", index=False)
    assert_allclose(fp.regress("y ~ 0 + C(v)", data).coef, [1, 2, 4])


@pytest.mark.parametrize(
    "mark", ["?", "#N/A", "NULL", "Null", "null", "NA", "", "#DIV/0!", "N/a", "nan", "缺失"]
)
def test_a_mark_among_words_is_missing(mark, given):
    fit = fp.regress("y ~ 0 + v", given(table_of(["blue", "red", mark], [1, 2, 50])))
    assert fit.n == 2 * N // 3
    assert_allclose(fit.coef, [1, 2])


def test_a_quoted_na_is_a_word_and_a_bare_one_missing(tmp_path):
    rows = [f"{cell},{y}" for cell, y in table_of(['"EUR"', '"NA"', "NA"], [1, 2, 50]).to_numpy()]
    (tmp_path / "t.csv").write_text("\n".join(['"v","y"', *rows]))
    assert_allclose(fp.regress("y ~ 0 + v", tmp_path / "t.csv").coef, [1, 2])


@pytest.mark.parametrize(
    "form", ["{} mg", "{}℃", "{}C", "{}K", "{}年", "{}kg", "{}万元", "{} mg/100g"]
)
def test_a_shared_unit_gives_numbers(form, given):
    amounts = np.array([5, 10, 20, 40])
    cells = [form.format(each) for each in amounts]
    fit = fp.regress("y ~ v", given(table_of(cells, 2 * amounts)))
    assert_allclose(fit.coef, [0, 2], atol=1e-9)
    assert_allclose(fit.predict({"v": [form.format(7)]}), 14)
    assert_allclose(fit.predict({"v": [7]}), 14)
    with pytest.raises(fp.InputError, match="fitted on numbers in"):
        fit.predict({"v": ["7 lb"]})


def test_a_colon_is_missing_however_common(given):
    fit = fp.regress("y ~ v", given(table_of([":", ":", ":", ":", "1.5", "2.5"], [9] * 4 + [3, 5])))
    assert fit.n == N // 3
    assert_allclose(fit.coef, [0, 2], atol=1e-9)


@pytest.mark.parametrize("limit", ["<0.01", "ND", "未检出", "< LOD", "Not detected", "低于检出限"])
def test_a_detection_limit_is_refused_by_name(limit, given):
    data = given(table_of([limit] * 4 + ["0.15", "0.25"], [1]))
    with pytest.raises(fp.InputError, match=f"'{limit}'.*limit of detection"):
        fp.regress("y ~ v", data)


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "2", "3+"],
        ["<5", "5", "6", "7", "8", "9+"],
        ["20-", "30-", "40-"],
        ["<1", "1-5", ">5"],
        ["<1", "1", "2", "3"],
        ["0", "1", "2-5", ">5"],
        ["12A", "12C", "14F"],
        ["1A", "2A", "2B"],
        ["3G", "4G", "5G"],
        ["None", "1", "2", "3+"],
        ["None", "5 mg", "10 mg"],
        ["1车间", "2车间", "3车间"],
        [*(f"{5 * k}-{5 * k + 4}" for k in range(11)), "55+"],
    ],
)
def test_classes_and_bands_are_levels(cells, given):
    fit = fp.regress("y ~ v", given(table_of(cells, np.arange(len(cells)))))
    assert len(fit.coef) == len(cells)
    assert_allclose(fit.predict({"v": cells}), np.arange(len(cells)), atol=1e-9)


def test_eight_digits_are_a_date_under_a_header_that_says_so(given):
    cells, days = [20240130, 20240131, 20240201, 20240301], np.array([0, 1, 2, 31])
    fit = fp.regress("y ~ order_date", given(table_of(cells, days, "order_date").infer_objects()))
    assert fit.coef["order_date"] == pytest.approx(1)
    assert_allclose(fit.predict({"order_date": ["2024-02-02"]}), 3, atol=1e-6)
    plain = fp.regress("y ~ sales", table_of(cells, cells, "sales").infer_objects())
    assert plain.coef["sales"] == pytest.approx(1)


def test_two_digit_years_stay_in_one_run(given):
    years = np.arange(50, 98)
    frame = pd.DataFrame({"born": [f"25/03/{year}" for year in years], "y": years + NOISE / 100})
    fit = fp.regress("y ~ born", given(frame))
    assert 365.25 * fit.coef["born"] == pytest.approx(1, abs=1e-3)
    assert_allclose(fit.predict({"born": ["25/03/55", "25/03/1955"]}), 55, atol=0.02)


def test_predict_tells_a_year_from_a_date():
    years = np.arange(1990, 2020)
    y = years + np.resize([-0.1, 0.1], 30)
    on_dates = fp.regress("y ~ t", {"t": pd.to_datetime(years.astype(str)), "y": y})
    with pytest.raises(fp.InputError, match="fitted on dates"):
        on_dates.predict({"t": [2021]})
    for date in (["2021-01-01"], pd.to_datetime(["2021-01-01"])):
        with pytest.raises(fp.InputError, match="fitted on plain numbers"):
            fp.regress("y ~ t", {"t": years, "y": y}).predict({"t": date})


def test_predict_reads_as_the_fit_did(tmp_path):
    days = ["25/01/2024", "03/02/2024", "20/03/2024"]
    frame = table_of(days, [0, 9, 55]).assign(x=np.resize([1, 2, 4, -999], N), cost="$5")
    frame.loc[::5, "cost"] = "$8"
    fp.regress("y ~ v + x + cost", frame, missing=-999).save(tmp_path / "m.json")
    fit = fp.load(tmp_path / "m.json")
    found = fit.predict({"v": "03/02/2024", "x": [2, -999], "cost": 5})
    assert_allclose(found, [fit.predict({"v": "2024-02-03", "x": 2, "cost": "$5"})[0], np.nan])
    with pytest.raises(fp.InputError, match=r"fitted on numbers in '\$'"):
        fit.predict({"v": "2024-02-03", "x": 2, "cost": "€5"})


def test_spellings_of_a_date_are_one_cluster(given):
    cells = [f"2024-01-0{k}" for k in (5, 6, 7, 8)]
    x = np.random.default_rng(0).normal(size=N)
    errors = [
        fp.regress("y ~ x", given(table_of(each, [1, 2, 4, 3]).assign(x=x)), cluster="v").std_error
        for each in (cells, [*cells, *(f"2024/1/{k}" for k in (5, 6, 7, 8))])
    ]
    assert_allclose(*errors)


def test_an_ordinal_response_may_carry_a_unit():
    rng, levels = np.random.default_rng(0), ["1分", "2分", "3分"]
    x = rng.normal(size=N)
    grade = np.digitize(x + rng.logistic(size=N), [-1, 1])
    fit = fp.regress("v ~ x", {"v": np.array(levels)[grade], "x": x}, fp.families.Ordinal(levels))
    assert_allclose(fit.coef, fp.regress("v ~ x", {"v": grade, "x": x}, "ordinal").coef)


@pytest.mark.parametrize("levels", [["<1", "1-5", ">5"], ["<1", "1", "2"], ["0", "1", "2-5"]])
def test_bins_may_be_an_ordinal_response(levels):
    rng = np.random.default_rng(0)
    x = rng.normal(size=N)
    grade = np.digitize(x + rng.logistic(size=N), [-1, 1])
    fit = fp.regress("v ~ x", {"v": np.array(levels)[grade], "x": x}, fp.families.Ordinal(levels))
    assert_allclose(fit.coef, fp.regress("v ~ x", {"v": grade, "x": x}, "ordinal").coef)


@pytest.mark.parametrize("cells", [["<1", "3", "7"], ["<1", "1", "1.5"], ["2", "3", "3-4"]])
def test_measurements_are_no_bins(cells, given):
    with pytest.raises(fp.InputError, match=r"'<1'|'3-4'"):
        fp.regress("y ~ v", given(table_of(cells, [1, 2, 4])))


def test_versions_keep_their_spelling_and_an_unseen_one_is_refused(given):
    fit = fp.regress("y ~ 0 + C(v)", given(table_of(["3.10", "3.9", "3.11"], [1, 2, 4])))
    assert fit.coef["C(v)[3.10]"] == pytest.approx(1)
    with pytest.raises(fp.InputError, match=r"'3\.1' in row 0.*not seen"):
        fit.predict({"v": ["3.1"]})
    fit = fp.regress("y ~ C(v)", given(table_of(["3.1", "3.9", "3.11"], [1, 2, 4])))
    with pytest.raises(fp.InputError, match=r"'3\.10' in row 0.*not seen"):
        fit.predict({"v": ["3.10"]})


def test_a_spreadsheets_day_numbers_take_dates_in_new_rows(given, tmp_path):
    days = np.array([0, 1, 10, 31])
    frame = table_of(45296 + days, days, "date").infer_objects()
    fp.regress("y ~ date", given(frame)).save(tmp_path / "m.json")
    fit = fp.load(tmp_path / "m.json")
    for new in (["2024-01-07"], pd.to_datetime(["2024-01-07"]), [20240107], [45298]):
        assert_allclose(fit.predict({"date": new}), 2, atol=1e-6)
    with pytest.raises(fp.InputError, match="in row"):
        fit.predict({"date": ["2024-01-07", "45298"]})
    income = fp.regress("y ~ month_pay", frame.rename(columns={"date": "month_pay"}))
    with pytest.raises(fp.InputError, match="fitted on plain numbers"):
        income.predict({"month_pay": ["2024-01-07"]})


def test_a_saved_curve_keeps_its_measures(tmp_path):
    days = np.array([0, 1, 10, 31])
    frame = table_of(45296 + days, days, "date").infer_objects()
    fp.fit_curve("y ~ a + b*date", fp.read_table(frame, missing=-9)).save(tmp_path / "m.json")
    fit = fp.load(tmp_path / "m.json")
    assert_allclose(fit.predict(["2024-01-07"]), 2, atol=1e-6)
    assert fit.predict([-9]).isna().all()


def test_adding_tallies_changes_neither():
    table = fp.read_table({"v": ["a", "b", "a"]})
    first, later = (Tally.of(table, table.frame["v"], True) for _ in range(2))
    assert (first + later).counts == {"a": 4, "b": 2}
    assert first.counts == later.counts == {"a": 2, "b": 1}


def test_results_keep_the_name_of_the_columns():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3))).rename_axis(columns="year")
    pd.testing.assert_index_equal(fp.pca(frame).mean.index, frame.columns, exact=False)


def test_ratings_keep_long_ids_and_need_no_header(tmp_path):
    users, items = np.divmod(np.arange(N), 8)
    stars, ids = 1 + users * items % 5, [None, *(10**16 + users[1:]).tolist()]
    frame = pl.DataFrame({"user": ids, "item": items, "rating": stars})
    assert len(fp.fit_ratings(data=frame, penalty=1).triples.users) == 6
    lines = (
        f"{u}::{i}::{s}::978300760" for u, i, s in zip(users + 1, items + 1, stars, strict=True)
    )
    (tmp_path / "ratings.dat").write_text("\n".join(lines))
    found, expected = (
        fp.fit_ratings(data=tmp_path / "ratings.dat", penalty=1),
        fp.fit_ratings(users + 1, items + 1, stars, penalty=1),
    )
    assert_allclose(found.predict(users + 1, items + 1), expected.predict(users + 1, items + 1))


@pytest.mark.parametrize("first", ["control,1.67", "Blank,0.002"])
def test_a_first_row_with_one_word_is_no_header(first, tmp_path):
    (tmp_path / "t.csv").write_text("\n".join([first, *(f"{5 * k},{k}.25" for k in range(1, 20))]))
    with pytest.raises(fp.InputError, match="header="):
        fp.read_table(tmp_path / "t.csv")


def test_periods_decimals_and_dictionaries():
    months = pd.period_range("2021-01", periods=4, freq="M")
    frame = table_of([0], [0, 31, 59, 90]).assign(v=months[np.arange(N) % 4])
    assert fp.regress("y ~ v", frame).coef["v"] == pytest.approx(1)
    assert_allclose(fp.regress("y ~ 0 + C(v)", frame).coef, [0, 31, 59, 90], atol=1e-9)
    table = pa.table(
        {
            "price": [Decimal(k % 4) / 2 for k in range(N)],
            "g": pa.array(["a", "b", "c"] * (N // 3)).dictionary_encode(),
            "y": np.arange(N) % 4 + np.arange(N) % 3 + NOISE,
        }
    )
    for data in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert_allclose(fp.regress("y ~ price + g", data).coef, [0, 2, 1, 2], atol=1e-9)


def test_clusters_strata_and_responses_share_the_labels():
    rng = np.random.default_rng(0)
    towns = rng.choice(["Leeds", "York", "Hull", "Bath", "Ely", "Wells"], 200)
    x, sick = rng.normal(size=200), rng.choice(["Yes", "No"], 200)
    clean = pd.DataFrame({"x": x, "t": rng.exponential(np.exp(x)), "sick": sick, "town": towns})
    clean["event"] = sick == "Yes"
    typed = clean.copy()
    for name in ("sick", "town"):
        typed.loc[::3, name] = clean[name].str.upper()
        typed.loc[1::7, name] = clean[name].str.lower() + " "
    for formula, options in [
        ("t ~ x", {"cluster": "town"}),
        ("sick ~ x", {"family": "binomial"}),
        ("town ~ x", {"family": "multinomial"}),
        ("t ~ x", {"family": fp.families.Cox("event", "town")}),
    ]:
        pd.testing.assert_frame_equal(
            *(fp.regress(formula, data, **options).table() for data in (typed, clean))
        )


def test_spellings_of_an_id_are_one_user():
    users, items = np.divmod(np.arange(N), 8)
    names = np.array(["Ann", "Bob", "Cyd", "Dee", "Eve", "Flo"], object)[users]
    clean = pd.DataFrame({"user": names, "item": items, "stars": 1 + (users + items // 3) % 5})
    typed = clean.copy()
    typed.loc[::5, "user"] = clean.user.str.upper() + " "
    expected = fp.fit_ratings(data=clean).predict(clean.user, items)
    assert_allclose(fp.fit_ratings(data=typed).predict(typed.user, items), expected)


def test_few_rows_are_named_before_any_other_refusal(given):
    frame = table_of(["a", "b"], [1, 2]).assign(x=np.arange(N) % 7, rare=np.nan)
    frame.loc[[0, 2], "rare"] = [1.5, 2.5]
    with pytest.raises(fp.InputError, match=r"^Missing values leave only 2 of 48.*'rare' \(46"):
        fp.regress("y ~ v + x + rare", given(frame))


@pytest.mark.parametrize("name", OLD)
def test_models_of_format_2_read_new_rows_as_they_did(name, tmp_path):
    """Their levels hold marks, spellings and units that a new fit would read in another way."""
    fit, known = fp.load(OLD_MODELS / f"{name}.json"), OLD[name]
    new = pd.DataFrame({known["column"]: known["cells"], "id": "a"})
    new.to_csv(tmp_path / "new.csv", index=False)
    for data in (new, tmp_path / "new.csv"):
        assert_allclose(fit.predict(data), known["fit"], rtol=1e-10)
