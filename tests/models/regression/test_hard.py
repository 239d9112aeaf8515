"""Regressions that mislead common tools, against exact arithmetic."""

import numpy as np
import pytest
from oracle import DATA, hard_cases

import fitproof as fp

CASES = {name: case for name, case in hard_cases().items() if case["task"] == "regress"}
REFUSED = [name for name, case in CASES.items() if "refusal" in case["expect"]]


def fit_case(name):
    call = {key: value for key, value in CASES[name]["call"].items() if key != "predict"}
    if "event" in call:
        call["family"] = fp.families.Cox(call.pop("event"))
    return fp.regress(data=DATA / "hard" / f"{name}.csv", cov="classical", **call)


@pytest.mark.parametrize("name", [name for name in CASES if name not in REFUSED])
def test_answers(name):
    fit, expected = fit_case(name), CASES[name]["expect"]
    assert fit.solution.status == "optimal"
    assert list(fit.aliased) == expected.get("aliased", [])
    for key in {"coef", "std_error", "fitted", "objective"} & expected.keys():
        np.testing.assert_allclose(getattr(fit, key), expected[key], rtol=expected["rtol"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("separated-by-sum-of-two-columns", "separated by a combination of exam, project"),
        ("poisson-group-of-all-zeros", r"habitat\[T.marsh\]"),
    ],
)
def test_separation_is_refused_by_name(name, message):
    with pytest.raises(fp.UnboundedError, match=message):
        fit_case(name)


def test_an_unseen_level_is_refused_by_name():
    fit = fit_case("unseen-level-at-predict")
    with pytest.raises(fp.InputError, match=r"depot.*west|west.*depot"):
        fit.predict(DATA / "hard" / "unseen-level-at-predict.new.csv")
