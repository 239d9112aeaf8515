"""Formulas give the right columns, or a refusal that names the cause."""

from fractions import Fraction
from types import SimpleNamespace

import formulaic
import numpy as np
import pandas as pd
import pytest

from fitproof.errors import InputError
from fitproof.tables import FormulaTerm, model_data, read_table


def build(formula, data, **extras):
    return model_data(formula, read_table(data), extras)


def assert_same_as_formulaic(formula, frame):
    ours, theirs = build(formula, frame), formulaic.model_matrix(formula, frame).rhs
    assert ["Intercept"] * ours.intercept + list(ours.names) == list(theirs), formula
    np.testing.assert_allclose(ours.X, theirs[list(ours.names)].astype(float), atol=1e-13)
    assert ours.X.flags.c_contiguous


@pytest.mark.parametrize(
    "right",
    [
        *(".", ". - a", "1", "x - 1", "0 + a + b", "-1 + a:b", "a/x", "x %in% a", "(x + a + b)**2"),
        *("a*b*C(k)", "a:b:C(k)", "I(x**2) + np.log(x):a", "scale(x) + I(center(z)**2)"),
        *("poly(x, 3)*b", "bs(x, df=5)", "bs(x, knots=[2, 3], degree=2)"),
    ],
)
def test_columns_match_formulaic(frame, right):
    assert_same_as_formulaic(f"y ~ {right}", frame)


def test_random_formulas_match_formulaic(frame):
    rng = np.random.default_rng(1)
    for _ in range(60):
        factors = rng.choice(["x", "z", "a", "b", "C(k)"], 5)
        signs = rng.choice(["+", ":", "*"], 4)
        right = "".join(f"{f} {sign} " for f, sign in zip(factors[:4], signs, strict=True))
        assert_same_as_formulaic(f"y ~ {right}{factors[4]}{rng.choice(['', ' - 1'])}", frame)


def test_powers_are_correctly_rounded_and_never_wrap():
    x = [100_003, -6.860120914, 3, 2.7]
    data = build("y ~ I(x^10) + I(1 + 2*n^4)", {"y": x, "x": x, "n": [100_000, 2, 3, 4]})
    assert data.names == ("I(x ** 10)", "I(1 + 2 * n ** 4)")
    assert data.X[:, 0].tolist() == [float(Fraction(value) ** 10) for value in x]
    assert data.X[:, 1].tolist() == [2e20, 33, 163, 513]


def test_conditions_offsets_and_terms(frame):
    data = build("y ~ I(a == 'B' & x > 2) + sqrt(x)*b + offset(log(x)) + offset(z)", frame)
    np.testing.assert_array_equal(data.X[:, 0], (frame.a == "B") & (frame.x > 2))
    np.testing.assert_allclose(data.offset, np.log(frame.x) + frame.z)
    assert data.terms[-1] == FormulaTerm("sqrt(x):b", (3,), frozenset({"sqrt(x)", "b"}))


def test_dot_leaves_out_the_response_and_extras(frame):
    data = build("scale(y) ~ .", frame, weights="x", strata="a")
    assert data.encoder.formula == "scale(y) ~ z + k + b"
    assert data.response.name == "scale(y)"
    assert data.response.std() == pytest.approx(1)
    assert data.extras["strata"].tolist() == frame.a.tolist()


@pytest.mark.parametrize(
    "header",
    [
        "dose (µg)",
        "剂量",
        "class",
        "C",
        "I",
        "log",
        "a.b",
        "2020",
        "a`b",
        "x~y＋z",
        "f0",
        "_0",
        "or",
    ],
)
def test_any_header_works(header):
    spelled = "`" + header.replace("`", "``") + "`"
    columns = {"血糖": [1, 2, 4], header: [1, 4, 9]}
    data = build(f"血糖～{spelled}＋sqrt（{spelled}）", columns)
    assert data.names[0] == header
    assert header.replace("`", "``") in data.names[1]
    assert data.X.tolist() == [[1, 1], [4, 2], [9, 3]]
    assert build(data.encoder.formula, columns).names == data.names
    assert build("血糖 ~ .", columns).names == (header,)


def test_levels_come_from_the_rows_that_are_fitted():
    columns = {
        "y": [1, 2, 3, None, 5, 6, 7],
        "g": pd.Categorical(list("zazqmaa"), categories=list("uqzma")),
        "k": [10, 2, 2, 1, 1, None, 10],
    }
    frame = pd.DataFrame(columns, index=list("ABCDEFG"))
    data = build("y ~ g + factor(k)", frame, weights=[1, 1e-12, 1, 1, 0, 1, 1])
    assert data.names == ("g[T.a]", "factor(k)[T.10]")
    assert (data.rows.tolist(), data.dropped) == ([0, 1, 2, 6], 2)
    assert list(data.response.index) == list(data.extras["weights"].index) == list("ABCG")


def test_reference_level_can_be_chosen(frame):
    data = build("y ~ C(a, Treatment('b'))", frame)
    np.testing.assert_array_equal(data.X, np.c_[frame.a == "B", frame.a == "a"])


def test_response_is_left_undecoded(frame):
    frame["flag"] = frame.x > 2
    frame["grade"] = pd.Categorical(frame.b, ["yes", "no"], ordered=True)
    assert build("k ~ x", frame).response.dtype == np.float64
    assert build("flag ~ z", frame).response.dtype == bool
    assert build("b ~ x", frame).response.tolist() == frame.b.tolist()
    assert build("grade ~ x", frame).response.dtype == frame.grade.dtype


def test_long_cluster_numbers_stay_distinct(frame):
    data = build("y ~ x", frame, cluster=10**17 + np.arange(60))
    assert data.extras["cluster"].nunique() == 60


REFUSED = {
    "y ~ __import__('os').system('true')": "not allowed|no meaning",
    "y ~ I(eval('1'))": "'eval' is not allowed",
    "y ~ np.load(x)": "'load' is not allowed",
    "y ~ I((x).real)": "not allowed",
    "y ~ I(x[0])": "not allowed",
    "y ~ I([x for x in z])": "Cannot read",
    "y ~ I('a' * 9 + x)": "not allowed",
    "y ~ I(1 < x < 2)": "not allowed",
    "y ~ sqrt(x, 2)": "takes 1",
    "y ~ poly(x, 9**9**9)": "from 1 to 100",
    "y ~ poly(x, 1000000)": "from 1 to 100",
    "y ~ poly(k, 3)": "distinct values",
    "y ~ I(x + 9**9**9)": "inf in row 0",
    "y ~ log(k - 1)": r"'log\(k - 1\)' has -inf in row \d",
    "y ~ scale(log(k - 1))": "nan in row",
    "y ~ scale(x > 0)": "spread is 0",
    "y ~ I(log(z) > 0)": "nan in row",
    "y ~ I(x * 1e200):I(z * 1e200)": "inf in row 0",
    "y ~ frame": "no column 'frame'",
    "y ~ X": "Did you mean 'x'",
    "y ~ . - zz": "Did you mean 'z'",
    "y ~ log(a)": "not a number",
    "y ~ I(a == 'c')": "has no 'c'",
    "y ~ x^2": r"I\(x\^2\)",
    "y ~ x + y": "holds the response",
    "y ~ x:offset(z)": "term of its own",
    "y ~ x - offset(z)": "term of its own",
    "y ~ x + (1 | a)": "Only regress",
    "y ~ 2*x": "Cannot read",
    "y ~ x z": "Cannot read",
    "y ~ x +": "Cannot read",
    "y ~ (x": "brackets",
    "x + z": "response ~ predictors",
    "y ~ .**50": "limit of 100,000 products",
    "y ~ " + "*".join(f"I(x + {i})" for i in range(40)): "limit of 10 factors",
    "y ~ C(x):C(z):C(x + z)": "columns or more, past the limit",
    "y ~ " + "(" * 99 + "x" + ")" * 99: "limit of 50",
    "y ~ I(" + "-" * 500 + "x)": "limit of 200",
    "y ~ x" + " + x" * 60_000: "limit of 200,000",
}


@pytest.mark.parametrize("formula", REFUSED, ids=lambda formula: formula[:30])
def test_bad_formula_is_refused(frame, formula):
    with pytest.raises(InputError, match=REFUSED[formula]):
        build(formula, frame)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["same"] * 60, "only the level 'same'"),
        ([f"P{i % 50}" for i in range(60)], "identifier"),
        ([1.0] * 59 + [np.inf], "inf in row 59"),
        ([1.5] * 59 + ["1..5"], "'1..5' in row 59"),
        (["5%", "10%", "7"] * 20, "'7'"),
        ([str(i % 20) for i in range(60)], "stored as text"),
        (["01/02/2024", "02/02/2024"] * 30, "two ways"),
        ([None] * 60, "lacks a value in one of 'odd'"),
        ([1j] * 60, "not a number"),
    ],
)
def test_bad_column_is_refused(frame, column, message):
    with pytest.raises(InputError, match=message):
        build("y ~ .", frame.assign(odd=column))


def test_duplicate_headers_are_refused_when_used(frame):
    frame.columns = ["y", "x", "z", "z", "a", "b"]
    assert build("y ~ x + a", frame).names == ("x", "a[T.a]", "a[T.b]")
    with pytest.raises(InputError, match="2 columns are named 'z'"):
        build("y ~ .", frame)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1] * 59 + [-1], "-1.0 in row 59"),
        ([1] * 59 + ["heavy"], "'heavy' in row 59"),
        ([1, 2], "60 values"),
        ([0] * 60, "every weight is zero"),
        (pd.Series(1.0, index=range(59, -1, -1)), "another order"),
    ],
)
def test_bad_weights_are_refused(frame, weights, message):
    with pytest.raises(InputError, match=message):
        build("y ~ x", frame, weights=weights)


def test_matrix_past_the_memory_limit_is_refused(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=2**34))
    with pytest.raises(InputError, match=r"limit of 12\.0 GiB"):
        build("y ~ C(x)", {"y": np.ones(60_000), "x": np.arange(60_000)}).matrix.dense()


def test_thousands_of_columns():
    values = np.random.default_rng(0).normal(size=(5, 3001))
    frame = pd.DataFrame(values).add_prefix("v")
    data = build("v0 ~ .", frame)
    np.testing.assert_array_equal(data.X, values[:, 1:])
    assert build(data.encoder.formula, frame).names == data.names


def test_a_random_effect_is_refused_outside_regress():
    with pytest.raises(InputError, match="Only regress takes a formula with a bar"):
        build("y ~ x + (1|g)", pd.DataFrame({"y": [1, 2], "x": [3, 4], "g": ["a", "b"]}))
