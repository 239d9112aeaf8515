"""Absorbed effects, random effects and smooths on awkward data."""

import json
import tracemalloc
from types import SimpleNamespace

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


def test_one_separated_curve_is_named(rows):
    y = np.where(rows.f == "b", rows.x.abs() > 0.7, rows.e > rows.x)
    with pytest.raises(fp.UnboundedError, match=r"s\(x, k=6\):f\[b\] tells every outcome"):
        fp.regress("y ~ f + s(x, by=f, k=6)", rows.assign(y=y), "binomial")


def test_huge_counts_give_the_mean_of_the_groups_own_lines(rows):
    rng = np.random.default_rng(1)
    lines = rng.normal([28, 0.3], 0.5, (15, 2))
    rows["y"] = rng.poisson(np.exp(lines[rows.g, 0] + lines[rows.g, 1] * rows.x))
    fit = fp.regress("y ~ x + (1 + x | g)", rows, "poisson")
    assert fit.solution.status == "local"
    assert fit.coef.to_numpy() == pytest.approx(lines.mean(axis=0), abs=1e-4)
    assert fit.std_error.to_numpy() == pytest.approx(lines.std(axis=0) / 15**0.5, rel=0.01)
    with pytest.raises(fp.InputError, match="counts are so large"):
        fp.regress("y ~ x + (1 + x | g)", rows.assign(y=1e4 * rows.y), "poisson")


@pytest.mark.parametrize("term", ["u", "I(u**2)", "C(u > 0)", "I(x + u)"])
def test_a_term_that_is_absorbed_leaves_the_means_as_they_were(rows, term):
    found, plain = (fp.regress(f"y ~ f + x{more} | g", rows) for more in (f" + {term}", ""))
    pd.testing.assert_frame_equal(found.means("f").table(), plain.means("f").table())


def test_pairs_of_undetermined_means_are_still_adjusted(rows):
    found = fp.regress("y ~ f + x + u | g", rows).means("f", at={"u": 1})
    assert found.table()["estimate"].isna().all()
    plain = fp.regress("y ~ f + x | g", rows).means("f")
    pd.testing.assert_frame_equal(found.pairs().table(), plain.pairs().table())


def test_a_covariance_too_large_for_memory_is_refused_before_it_starts():
    rows = pd.DataFrame({"y": np.arange(20_000.0)}).eval("f = y % 2000").eval("g = y % 7")
    tracemalloc.start()
    try:
        with pytest.raises(fp.InputError, match=r"would need .* GiB"):
            fp.regress("y ~ (C(f) | g)", rows)
        assert tracemalloc.get_traced_memory()[1] < 8 * 20_000 * 2000 / 4
    finally:
        tracemalloc.stop()


def test_the_limit_is_the_machines_own(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=2**30))
    g, h, y = np.random.default_rng(0).integers(6000, size=(3, 60_000))
    with pytest.raises(fp.InputError, match=r"machine's limit of 0\.8 GiB"):
        fp.regress("y ~ (1 | g) + (1 | h)", pd.DataFrame({"g": g, "h": h, "y": y}))


@pytest.mark.parametrize(("word", "value"), [("g", "g"), ("yes", True), ("no", False)])
def test_the_command_holds_out_new_groups(rows, tmp_path, capsys, word, value):
    rows.to_csv(table := str(tmp_path / "t.csv"), index=False)
    words = ["regress", table, "y ~ x + (1 | g)", "--json", "--new-groups", word]
    assert not main([*words, "--validate", "--cv", "3"])
    found = json.loads(capsys.readouterr().out)["validation"]["held_out"]["rmse"]
    assert found == pytest.approx(fp.regress(words[2], rows).validate(3, new_groups=value).rmse)
    assert main(words)
