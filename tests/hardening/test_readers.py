"""Whatever a reader is given, it reads it or raises FitproofError."""

import hashlib
import io
import json
import random
import re
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitproof as fp

DATA = Path(__file__).parents[1] / "data"
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"x": np.arange(1.0, 13), "z": RNG.normal(size=12), "g": list("abc") * 4}
    | {"y": 2 + RNG.random(12), "体重 (kg)": RNG.random(12)}
)
ATOMS = ["x", "z", "g", "y", "a", "b", ".", "0", "1", "2", "0.5", "1e308", "1e999", "99999"]
ATOMS += ["体重", "`体重 (kg)`", "'a'", "pi", "-1", "²", "٣", "9" * 30]
CALLS = ["log", "exp", "sqrt", "abs", "sin", "C", "I", "poly", "bs", "scale", "offset", "lag", ""]
SIGNS = [*"++--**/^:,<=|%~", "**", "=="]
NOISE = [*"()[]{}`'\"\\~,;\t\n\r\0 .-e", "\ud800", "（", "～", "\ufeff"]
CELLS = ["1", "2.5", "-3", "1,5", "1,234", "1.234,5", "12%", "$3", "(4)", "1e999", "9" * 30, "inf"]
CELLS += [
    "",
    "",
    " ",
    "NA",
    "-",
    "true",
    "a",
    "合计",
    "Total",
    "mean",
    '"',
    '"a\nb"',
    "１２",
    "٣",
    "²",
]
CELLS += ["2024-01-02", "1/2/2024", "31.02.99", "0000-00-00", "9999-12-31 23:59", "5 may 2020"]
CELLS += ["2024年1月", "2024-01-02T25:61+99:99", "may may may", "Note: x", "*", "1e-400", "False"]
VALUES = [None, True, -1, 0, 1, 2, 2**31 - 1, 10**30, 0.5, -1e308, 1e308, "nan", "inf", "", "x"]
VALUES += [[], {}, [0], ["x"], [[]], {"shape": [], "values": [1.0]}, {"shape": [0], "values": []}]


def survives(read, make, count):
    """`make` draws an input from a seeded source. Some must be read, and some refused."""
    refused = 0
    for seed in range(count):
        given = make(random.Random(seed))
        try:
            read(given)
        except fp.FitproofError:
            refused += 1
        except BaseException as error:
            error.add_note(f"Seed {seed} gave {given!r:.300}")
            raise
    assert 0 < refused < count


def expression(draw, names, depth=3):
    """Mostly well formed, so that it gets past the parser."""
    if depth == 0 or draw.random() < 0.25:
        return draw.choice(names if draw.random() < 0.75 else ATOMS)
    left, right = (expression(draw, names, depth - 1) for _ in range(2))
    if draw.random() < 0.35:
        return f"{draw.choice(CALLS)}({left if draw.random() < 0.9 else f'{left}, {right}'})"
    return f"{left} {draw.choice('+*/-^' if draw.random() < 0.9 else SIGNS)} {right}"


def mistyped(draw, text):
    place = draw.randrange(len(text) + 1)
    return text if draw.random() < 0.8 else text[:place] + draw.choice(NOISE) + text[place + 1 :]


def formula(names, draw):
    response = expression(draw, "y", 1) if draw.random() < 0.2 else "y"
    return mistyped(draw, f"{response} ~ {expression(draw, names)}")


def use(fit):
    fit.summary()
    fit.predict(TABLE, "confidence")


def test_formulas():
    survives(lambda text: use(fp.regress(text, TABLE)), partial(formula, "xz"), 250)


@pytest.mark.filterwarnings("ignore::fitproof.StoppedWarning")
def test_curves():
    survives(lambda text: use(fp.fit_curve(text, TABLE)), partial(formula, "xxab"), 15)


def delimited(draw):
    separator, width = draw.choice([",", ",", ";", "\t", "|", "  "]), draw.randint(1, 4)
    kinds = [draw.sample(CELLS, 2) + ["1", "2", "7"] * draw.randint(0, 6) for _ in range(width)]
    rows = [[draw.choice(kind) for kind in kinds] for _ in range(draw.randint(0, 8))]
    header = [name if draw.random() < 0.9 else draw.choice(CELLS) for name in "yxzw"[:width]]
    text = draw.choice(["\n", "\r\n", "\r"]).join(map(separator.join, [header, *rows]))
    return mistyped(draw, text).encode(
        draw.choice(["utf-8"] * 4 + ["utf-16", "gb18030"]), "replace"
    )


def damaged(draw, content):
    changed = bytearray(content)
    for _ in range(draw.choice([1, 1, 3])):
        changed[draw.randrange(len(changed))] = draw.choice([0, 255, draw.randrange(256)])
    return bytes(changed if draw.random() < 0.9 else changed[: draw.randrange(len(changed))])


def repacked(content, change):
    """A sound archive of changed parts."""
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(packed, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)))
    return packed.getvalue()


def renumbered(draw, part):
    numbers = [b"0", b"-1", b"7", b"9999", b"4294967295", b"1e308", b"NaN", b""]
    return re.sub(
        rb"\d+", lambda old: draw.choice(numbers) if draw.random() < 0.005 else old[0], part
    )


def written(method):
    stream = io.BytesIO()
    dated = TABLE.assign(day=pd.date_range("2024", periods=12), g=TABLE.g.astype("category"))
    getattr(dated, method)(stream, index=False)
    return stream.getvalue()


@pytest.fixture
def fit_file(tmp_path):
    def fit(content):
        (tmp_path / "table").write_bytes(content)
        fp.regress("y ~ .", fp.read_table(tmp_path / "table"))

    return fit


def test_text_tables(fit_file):
    survives(fit_file, delimited, 250)


@pytest.mark.parametrize("method", ["to_excel", "to_parquet"])
def test_damaged_files(fit_file, method):
    content = written(method)
    survives(fit_file, lambda draw: damaged(draw, content), 150)


def test_damaged_parquet_read_in_pieces(tmp_path):
    def fit(content):
        (tmp_path / "table").write_bytes(content)
        fp.regress("y ~ .", tmp_path / "table", stream=True)

    content = written("to_parquet")
    survives(fit, lambda draw: damaged(draw, content), 150)


def test_damaged_old_workbooks(tmp_path):
    def read(content):
        (tmp_path / "table").write_bytes(content)
        fp.read_table(tmp_path / "table")

    content = (DATA / "sheets" / "glucose.xls").read_bytes()
    survives(read, lambda draw: damaged(draw, content), 150)


def test_workbooks_with_wrong_numbers_inside(fit_file):
    content = written("to_excel")
    survives(fit_file, lambda draw: repacked(content, lambda part: renumbered(draw, part)), 100)


def test_a_stray_far_cell_is_refused(fit_file):
    content = repacked(written("to_excel"), lambda part: part.replace(b'"F13"', b'"F200000"'))
    with pytest.raises(fp.InputError, match="reaches to row 200,000"):
        fit_file(content)


@pytest.mark.parametrize("labels", [["20-", "30-", "40-"], ["(1)", "(2)", "（3）"]])
def test_bands_and_codes_are_not_negative_numbers(labels):
    assert fp.read_table({"age": labels}).frame.age.tolist() == labels


def places(node):
    """Each container in a document, with each of its first keys."""
    for key in node if isinstance(node, dict) else range(min(len(node), 2)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def altered(text, draw):
    """One entry changed or gone, under a checksum that is right."""
    document = json.loads(text)
    node, key = draw.choice(list(places(document["model"])))
    node[key] = draw.choice(VALUES)
    if draw.random() < 0.1:
        del node[key]
    model = json.dumps(document["model"], sort_keys=True, separators=(",", ":"))
    return json.dumps(document | {"sha256": hashlib.sha256(model.encode()).hexdigest()})


def learned(name):
    from fitproof import estimators

    return getattr(estimators, name)().partial_fit(
        TABLE[["x", "z"]], TABLE.x % 2, **{"classes": [0, 1]} if "Classifier" in name else {}
    )


KINDS = {
    "regression": lambda: fp.regress("y ~ log(x) + poly(z, 2) + g", TABLE),
    "curve": lambda: fp.fit_curve("y ~ a*exp(b*x)", TABLE),
    "ranked curve": lambda: fp.fit_curve("y ~ x", TABLE),
    "distribution": lambda: fp.maximum_likelihood("gamma", TABLE.y),
} | {
    name: partial(learned, name)
    for name in ("SGDRegressor", "SGDClassifier", "OnlineLinearRegression")
}


@pytest.mark.filterwarnings("ignore:X has feature names", "ignore:overflow encountered")
@pytest.mark.parametrize("kind", KINDS)
def test_saved_models(tmp_path, kind):
    def read(text):
        file.write_text(text)
        model = fp.load(file)
        if hasattr(model, "partial_fit"):
            model.predict(TABLE[["x", "z"]])
            model.partial_fit(TABLE[["x", "z"]], TABLE.x % 2)
        elif kind == "distribution":
            model.table()
        else:
            use(model)

    file = tmp_path / "model.json"
    KINDS[kind]().save(file)
    survives(read, partial(altered, file.read_text("utf-8")), 100)
