"""cbind(), Surv() and strata() give their values to the family, by role."""

import json

import numpy as np
import pandas as pd
import pytest

import fitproof as fp
from fitproof.tables import Encoder, model_data
from fitproof.tables.formula.variables import Columns

FRAME = pd.DataFrame(
    {
        "a": [1.0, 2, 0, 4, 5, 6],
        "n": [3, 4, 0, 8, 9, 9],
        "status": [1, 2, 2, 1, np.nan, 2],
        "g": list("uvuvuv"),
        "h": [1, 1, 2, 2, 10, 10],
        "x": [0.5, 0.1, 0.9, 0.3, 0.2, 0.8],
    }
)


def read(formula, **extras):
    return model_data(formula, fp.read_table(FRAME), extras)


def test_cbind_gives_the_failures_and_leaves_out_groups_without_trials():
    data = read("cbind(a, n - a) ~ x")
    assert data.y.tolist() == [1, 2, 4, 5, 6]
    assert data.extras["failures"].tolist() == [2, 2, 4, 4, 3]
    assert (data.dropped, data.encoder.formula) == (0, "cbind(a, n - a) ~ x")


def test_surv_gives_the_event_and_the_entry_and_the_dot_leaves_them_out():
    data = read("Surv(a, n, event=status == 2) ~ . + strata(g)")
    assert data.names == ("h", "x")
    assert data.y.tolist() == [3, 4, 0, 8, 9]
    assert data.extras["entry"].tolist() == [1, 2, 0, 4, 6]
    assert data.extras["event"].tolist() == [False, True, True, False, True]
    assert data.extras["strata"].tolist() == list("uvuvv")
    assert read("Surv(n, status) ~ x").extras["event"].tolist() == [1, 2, 2, 1, 2]


@pytest.mark.parametrize("right", ["strata(g, h > 1) + x", "x + strata(g) + strata(h > 1)"])
def test_a_saved_encoder_finds_the_strata_of_new_rows(right):
    data = read(f"a ~ {right}")
    strata = data.extras["strata"]
    assert strata.iloc[2] == "g=u, h > 1=True"
    encoder = Encoder.from_dict(json.loads(json.dumps(data.encoder.to_dict())))
    table = encoder.read(fp.read_table(FRAME.iloc[[5, 0]]), roles=["strata"])
    known = strata.cat.categories.tolist()
    found = encoder.groupings["strata"].positions(Columns(table, np.arange(2)), known)
    assert found.tolist() == strata.cat.codes.iloc[[5, 0]].tolist()
    assert read(encoder.formula).extras["strata"].equals(strata)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("cbind(a) ~ x", "cbind.successes, failures"),
        ("Surv(a, n, type='interval') ~ x", "Surv.time, status"),
        ("a ~ x * strata(g)", "term of its own"),
        ("a ~ x + strata(g)", "gaussian model has no use for strata"),
    ],
)
def test_misuse_is_refused_by_name(formula, cause):
    with pytest.raises(fp.InputError, match=cause):
        fp.regress(formula, FRAME)


def test_a_role_cannot_be_given_twice():
    with pytest.raises(fp.InputError, match="given twice"):
        read("Surv(a, status) ~ x", event="status")
