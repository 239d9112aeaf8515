"""One table, saved in many ways and read whole, in pieces and as a frame, gives one fit."""

import gzip

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.tables.stream import parts

N, FORMULA = 240, "y ~ x + dose + day + town"
TOWNS = np.array(["Bath", "Leeds", "北京"])
RESPELT = [str.upper, str.lower, "{} ".format, lambda town: town.replace("北", "北 ")]
# Each spoils one cell, and what the refusal must then say.
FAULTS = {
    "limit": ("x", "<0.01", "'<0.01'.*limit of detection"),
    "unit": ("dose", "3 lb", "'3 lb'"),
    "date": ("day", "31/31/2020", "'31/31/2020'"),
}


def clean_table(rng):
    town, dose, x = rng.integers(0, 3, N), rng.choice([5, 10, 20], N), rng.uniform(1, 9, N).round(2)
    # In order, so that early pieces cannot tell a day from a month.
    day = pd.to_datetime(
        {"year": 2020, "month": rng.integers(1, 13, N), "day": 1 + np.arange(N) // 9}
    )
    y = (3 + x + 0.1 * dose + town + rng.exponential(size=N)).round(2)
    return pd.DataFrame({"town": TOWNS[town], "x": x, "dose": dose, "day": day, "y": y})


def as_typed(table, rng):
    """The cells as someone might have typed them, and which rows are complete."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    cells = table.astype(object)
    cells["day"] = table.day.dt.strftime(pick("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%Y年%m月%d日"))
    cells["dose"] = table.dose.map(pick("{}", "{} mg", "{}℃").format)
    for row in rng.choice(N, pick(0, 5, 40), replace=False):
        cells.loc[row, "town"] = pick(*RESPELT)(table.town[row])
    gaps = rng.choice(N, pick(0, 4, 30), replace=False)
    for row in gaps:
        name = pick("town", "x", "dose", "day")
        cells.loc[row, name] = pick("", "?", "NA", "#N/A", "NULL", ":")
    return cells.astype(str), ~table.index.isin(gaps)


def saved(cells, table, rng, folder):
    """A text file of the cells, with what people put round them."""
    separator, place = rng.choice([",", ";", "\t"]), rng.choice([-1, 0, N // 2, N])
    rows = [separator.join(row) for row in cells.to_numpy()]
    if place >= 0 and cells.x.str.fullmatch(r"[\d.]+").all():
        own = table[: place or N]
        sums = ["Total", f"{own.x.sum():.2f}", "", "", f"{own.y.sum():.2f}"]
        rows.insert(place, separator.join(sums))
    above = [[], ["# Exported by the lab", "# Second batch"], ["Doses by town", ""]][
        rng.integers(3)
    ]
    below = [[], ["", "Source: the lab's own records"]][rng.integers(2)]
    text = rng.choice(["\n", "\r\n"]).join([*above, separator.join(cells), *rows, *below, ""])
    content = text.encode(rng.choice(["utf-8", "utf-8-sig", "gb18030"]))
    is_packed = rng.random() < 0.2
    path = folder / ("t.csv" + ".gz" * is_packed)
    path.write_bytes(gzip.compress(content) if is_packed else content)
    return path


def readings(cells, table, rng, folder):
    path = saved(cells, table, rng, folder)
    if cells.dose.str.isdecimal().all():  # In a frame, strings of digits are codes.
        cells = cells.astype({"dose": int})
    cells.to_parquet(folder / "t.parquet", row_group_size=50)
    return {
        "whole": lambda: fp.regress(FORMULA, path, stream=False),
        "pieces": lambda: fp.regress(FORMULA, path, stream=True),
        "frame": lambda: fp.regress(FORMULA, cells),
        "row groups": lambda: fp.regress(FORMULA, folder / "t.parquet", stream=True),
    }


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(parts, "PIECE_BYTES", 1500)


@pytest.mark.parametrize("seed", range(12))
def test_every_saving_gives_the_clean_tables_fit(seed, tmp_path):
    rng = np.random.default_rng(seed)
    table = clean_table(rng)
    cells, is_complete = as_typed(table, rng)
    days = (table.day - pd.Timestamp("1970-01-01")).dt.days
    expected = smf.ols(FORMULA, table.assign(day=days)[is_complete]).fit()
    order = ["Intercept", "x", "dose", "day", "town[T.Leeds]", "town[T.北京]"]
    for way, read in readings(cells, table, rng, tmp_path).items():
        fit = read()
        assert (fit.n, list(fit.coef.index)) == (is_complete.sum(), order), way
        assert_allclose(fit.coef, expected.params[order], rtol=1e-6, err_msg=way)
        assert_allclose(fit.std_error, expected.bse[order], rtol=1e-6, err_msg=way)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("seed", range(3))
def test_every_saving_of_a_fault_names_its_cell(seed, fault, tmp_path):
    rng, (name, cell, words) = np.random.default_rng(seed), FAULTS[fault]
    table = clean_table(rng)
    cells, is_complete = as_typed(table, rng)
    cells.loc[rng.choice(np.flatnonzero(is_complete)), name] = cell
    for read in readings(cells, table, rng, tmp_path).values():
        with pytest.raises(fp.InputError, match=words):
            read()
