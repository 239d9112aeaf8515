"""A command's refusals and advice name its own options."""

import numpy as np
import pandas as pd
import pytest

import fitproof as fp
from fitproof.cli import main


@pytest.fixture
def path(tmp_path):
    x = np.linspace(1, 9, 80)
    y = x + x**2 * np.random.default_rng(0).normal(size=80)
    pd.DataFrame({"x": x, "y": y, "g": ["a", "b"] * 40}).to_csv(tmp_path / "a.csv", index=False)
    return str(tmp_path / "a.csv")


@pytest.mark.parametrize("lang", ["en", "zh"])
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["y ~ x", "--lags", "2"], ["--lags ", "--cov HAC"]),
        (["y ~ x", "--cov", "HC9"], ["--cov HC9"]),
        (["y ~ x", "--validate", "--new-groups", "yes"], ["--new-groups "]),
        (["g ~ x"], ["--family binomial"]),
        (["y ~ x", "--means", "x"], ["--at x=...", "--effects"]),
        (["y ~ x + g", "--effects", "--at", "g=c"], ["--at "]),
        (['y ~ `cov="HC3"`'], ["""'cov="HC3"'"""]),
        (["y ~ poly(x, 2, 3, 4, z)"], ["raw=True", "bs(x, df=5)"]),
    ],
)
def test_refusals(path, capsys, words, expected, lang):
    assert main(["regress", path, *words, "--lang", lang]) == 2
    message = capsys.readouterr().err
    assert all(each in message for each in expected), message


def test_advice_follows_the_way_that_the_fit_was_asked_for(path, capsys):
    assert main(["regress", path, "y ~ x", "--diagnostics"]) == 0
    assert "use --cov HC3 for" in " ".join(capsys.readouterr().out.split())
    assert 'cov="HC3"' in str(fp.regress("y ~ x", path).diagnostics())


def test_advice_to_plot_names_the_options(path, capsys):
    assert main(["regress", path, "g ~ poly(x, 2)", "--family", "binomial"]) == 0
    assert "--plot FILE --plot-kind effects draws" in " ".join(capsys.readouterr().out.split())
