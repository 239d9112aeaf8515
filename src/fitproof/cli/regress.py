"""The regress command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fitproof as fp
from fitproof.cli.output import as_json, fit_record

Flag = Annotated[bool, Parameter(negative=())]


def regress(
    file: Path,
    formula: str,
    /,
    *,
    family: str = "gaussian",
    weights: str | None = None,
    penalty: str | None = None,
    alpha: str = "cv",
    l1_ratio: float = 0.5,
    cv: str = "10",
    seed: int = 0,
    encoding: str | None = None,
    decimal: str | None = None,
    json: Flag = False,
) -> None:
    """Fit a regression to a table.

    Example: `fitproof regress glucose.csv "glucose ~ ." --penalty lasso`

    Parameters
    ----------
    file
        A CSV file with a header.
    formula
        Such as "y ~ log(x) + group". A "." stands for every other column.
    family
        gaussian, binomial or poisson.
    weights
        The column of row weights.
    penalty
        ridge, lasso or elastic_net.
    alpha
        The penalty's weight: a number, cv, or cv_1se.
    l1_ratio
        The lasso's share of an elastic net.
    cv
        A number of folds, or "time" to train on earlier rows only.
    seed
        Fixes the random folds.
    encoding
        The file's encoding, if it is not UTF-8, UTF-16, GB18030 or Windows-1252.
    decimal
        The decimal mark, where the file leaves it in doubt.
    json
        Print one JSON object in place of the summary.
    """
    fit = fp.regress(
        formula,
        file,
        family,
        weights,
        penalty=penalty,
        alpha=_parsed(float, alpha),
        l1_ratio=l1_ratio,
        cv=_parsed(int, cv),
        seed=seed,
        encoding=encoding,
        decimal=decimal,
    )
    print(as_json(fit_record(fit)) if json else fit.summary())


def _parsed(kind: type[float], text: str) -> float | str:
    """A number if the text is one, and otherwise the word, which `regress` checks."""
    try:
        return kind(text)
    except ValueError:
        return text
