"""What the summary says of each kind of fit."""

from dataclasses import replace

import numpy as np
import pytest
from oracle import survey

import fitproof as fp
from fitproof.display.text import number

TABLE = survey("poisson").assign(e=survey("binomial").y, site=np.arange(150) % 40)


def words(fit):
    return " ".join(str(fit).split())


@pytest.mark.parametrize(
    ("response", "family", "shown"),
    [
        ("e", "binomial", {"AUC": "auc", "likelihood ratio χ²": "lr_statistic"}),
        ("y", "negative_binomial", {"theta": "theta"}),
        ("t", fp.families.Cox("e"), {"events": "n_events", "concordance": "concordance"}),
        ("t", fp.families.Weibull("e"), {"events": "n_events", "scale": "scale"}),
        ("t", "huber", {"scale": "scale"}),
        ("t", "lad", {"pseudo R²": "pseudo_r_squared"}),
        ("t", "minimax", {"largest error": "max_error"}),
        ("t", "bayesian", {"log evidence": "log_evidence"}),
    ],
)
def test_each_family_shows_its_own_statistics_without_its_rows(response, family, shown):
    fit = replace(fp.regress(f"{response} ~ z + g", TABLE, family), kept_training=None)
    assert "Reference levels: g = 'a'." in words(fit)
    for label, name in shown.items():
        assert f"{label} {number(getattr(fit, name))}" in words(fit)
        assert name in dir(fit)


def test_thresholds_come_with_their_errors():
    fit = fp.regress("w ~ 1", TABLE, "ordinal")
    share = (TABLE.w <= 1).mean()
    threshold, error = np.log(share / (1 - share)), (150 * share * (1 - share)) ** -0.5
    assert f"1|2 {threshold:.4f} {error:.4f}" in words(fit)


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({}, "errors are classical"),
        ({"cov": "HC3"}, "(HC3)"),
        ({"cluster": "site"}, "40 clusters, and t has 39 degrees"),
        ({"cluster": "g"}, "3 clusters, and t has 2 degrees"),
        ({"family": "poisson", "cov": "HC0", "weights": "w"}, "total weight"),
        ({"family": fp.families.Poisson("t")}, "Fitted values are counts"),
        ({"family": "poisson"}, "rate ratio"),
    ],
)
def test_the_summary_says_how_to_read_it(options, sentence):
    assert sentence in words(fp.regress("y ~ x", TABLE, **options))


def test_p_values_after_selection_are_called_optimistic():
    fit = fp.regress("y ~ x + site", TABLE, select="backward")
    assert "p (optimistic)" in words(fit)
    assert "\n".join(fit.selection.describe()) in str(fit)
    for frame in (fit.table(), fit.term_tests()):
        assert frame["note"].str.contains("optimistic").all()


@pytest.mark.parametrize("y", [0.1, 2 * TABLE.x + 1])
def test_an_exact_fit_says_so(y):
    text = words(fp.regress("y ~ x", TABLE.assign(y=y)))
    assert "exact to rounding" in text
    assert not {"nan", "inf"} & set(text.split())
