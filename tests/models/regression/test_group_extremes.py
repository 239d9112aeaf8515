"""Absorbed effects, random effects and smooths on awkward data."""

import json

import numpy as np
import pandas as pd
import pytest

import fitproof as fp
from fitproof.cli import main


@pytest.fixture
def rows():
    rng, n = np.random.default_rng(0), 300
    found = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(size=n)})
    found["g"], found["e"] = rng.integers(0, 15, n), rng.normal(size=n)
    found["u"] = rng.normal(size=15)[found.g]
    return found.assign(y=found.x + found.u + found.e, f=rng.choice(list("abc"), n))


@pytest.mark.parametrize("term", ["s(z)", "s(z, k=80)"])
def test_fast_waves_are_not_taken_for_noise(rows, term):
    truth = np.sin(40 * np.pi * rows.z)
    fit = fp.regress(f"y ~ {term}", rows.assign(y=truth + 0.2 * rows.e))
    assert np.std(fit.predict(rows) - truth) < 0.15


@pytest.mark.parametrize("far", [1e3, 1e6])
def test_one_far_value_leaves_the_curve_its_bends(rows, far):
    rows["y"] = np.sin(9 * rows.z) + 0.5 * rows.e
    rows.loc[0, "z"] = far
    others = rows[1:]
    without = fp.regress("y ~ s(z)", others).predict(others)
    assert np.std(fp.regress("y ~ s(z)", rows).predict(others) - without) < 0.03


@pytest.mark.parametrize("formula", ["y ~ . + s(x)", "y ~ x + z + s(x)"])
def test_a_smooth_keeps_its_line_beside_the_plain_term(rows, formula):
    found = fp.regress(formula, rows[["y", "x", "z"]])
    assert found.smooths.equals(fp.regress("y ~ z + s(x)", rows).smooths)


def test_a_smooth_that_another_repeats_adds_nothing(rows):
    fit = fp.regress("y ~ s(z) + s(z, k=5)", rows)
    assert np.std(fit.predict(rows) - fp.regress("y ~ s(z)", rows).predict(rows)) < 0.02
    assert "s(z, k=5)" in fit.summary()


def test_a_curve_of_one_row_is_refused(rows):
    rows.loc[0, "f"] = "lone"
    with pytest.raises(fp.InputError, match=r"lone.*3 different values"):
        fp.regress("y ~ s(z, by=f)", rows)


def test_curves_through_every_row_are_refused(rows):
    with pytest.raises(fp.InputError, match="pass through all 8 rows"):
        fp.regress("y ~ s(z)", rows[:8].assign(y=rows.z**3))


@pytest.mark.parametrize("noise", [0, 1e-9])
def test_groups_that_leave_no_residual_are_refused(rows, noise):
    with pytest.raises(fp.InputError, match="no residual variance"):
        fp.regress("y ~ x + (1 | g)", rows.assign(y=rows.u + noise * rows.e))


def test_a_tiny_residual_leaves_the_error_of_the_groups_mean(rows):
    fit = fp.regress("y ~ (1 | g)", rows.assign(y=rows.u + 1e-4 * rows.e))
    assert fit.std_error["Intercept"] == pytest.approx(rows.groupby("g").u.mean().sem(), rel=1e-3)


@pytest.mark.parametrize(
    ("outcome", "right"),
    [("x > 2*u", "x + (1 | g)"), ("u > 0", "x + (1 | g)"), ("abs(x) < 0.5", "s(x)")],
)
def test_separation_by_groups_or_curves_is_refused(rows, outcome, right):
    with pytest.raises(fp.UnboundedError, match="separation"):
        fp.regress(f"y ~ {right}", rows.assign(y=rows.eval(outcome)), "binomial")


def test_a_covariance_too_large_for_memory_is_refused_with_its_need(rows):
    with pytest.raises(fp.InputError, match=r"would need .* GiB"):
        fp.regress("y ~ x + (C(row) | f)", rows.assign(row=rows.index))


@pytest.mark.parametrize(("word", "value"), [("g", "g"), ("yes", True), ("no", False)])
def test_the_command_holds_out_new_groups(rows, tmp_path, capsys, word, value):
    rows.to_csv(table := str(tmp_path / "t.csv"), index=False)
    words = ["regress", table, "y ~ x + (1 | g)", "--json", "--new-groups", word]
    assert not main([*words, "--validate", "--cv", "3"])
    found = json.loads(capsys.readouterr().out)["validation"]["held_out"]["rmse"]
    assert found == pytest.approx(fp.regress(words[2], rows).validate(3, new_groups=value).rmse)
    assert main(words)
