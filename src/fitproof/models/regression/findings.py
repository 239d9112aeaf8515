"""Diagnostics in plain words."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display import text
from fitproof.display.text import Text
from fitproof.inference.residuals import Check
from fitproof.models.regression.term_tests import kept_terms

if TYPE_CHECKING:
    from fitproof.models.regression.diagnostics import Diagnostics
    from fitproof.models.regression.fit import Fit

SIGNIFICANT = 0.05
INFLUENTIAL = 0.5
_INFLATED = 5
_MOST_NAMED = 5


def describe(found: "Diagnostics") -> Text:
    fit = found.fit
    sentences = [
        _influence(found),
        _outliers(found),
        _leverage(found),
        _normality(found.normality),
        _variance(found),
        _independence(found),
        _dispersion(found),
        _unchecked(found),
    ]
    return text.page(
        [
            [f"Diagnostics. {fit.family.title} of {text.printable(fit.response)}"],
            _overlap(found),
            *(text.paragraph(sentence) for sentence in sentences if sentence),
            _hazards(found.proportional_hazards),
        ]
    )


def _row(fit: "Fit", place: int) -> str:
    table, position = fit.training.table, int(fit.training.rows[place])
    label = text.printable(table.frame.index[[position]].tolist()[0])
    line = "" if table.lines is None else f", line {table.lines[position]} of the file"
    return f"the {text.ordinal(position + 1)} row (label {label}{line})"


def _rows_beyond(fit: "Fit", values: Floats, limit: float) -> str:
    """The rows whose value is above the limit in size, from the largest down; "" for none."""
    places = np.flatnonzero(np.abs(values) > limit)
    places = places[np.argsort(-np.abs(values[places]), kind="stable")]
    named = [f"{values[place]:.2f} for {_row(fit, place)}" for place in places[:_MOST_NAMED]]
    rest = [f"and {len(places) - _MOST_NAMED} more"] * (len(places) > _MOST_NAMED)
    return "; ".join(named + rest)


def _result(check: Check) -> str:
    return f"{check.name} {text.statistic(check.statistic)}, p {text.p_value(check.p_value)}."


def _overlap(found: "Diagnostics") -> list[str]:
    if found.gvif is None:
        return []
    counts = [len(term.columns) for term in kept_terms(found.fit) if term.columns]
    each = found.gvif ** (1 / np.array(counts))
    cells = (map(str, counts), map(text.statistic, found.gvif), map(text.statistic, each))
    lines = text.table(
        ["", "columns", "VIF", "VIF per column"], zip(each.index, *cells, strict=True)
    )
    meaning = (
        "Overlap between predictors. A VIF says how many times larger a coefficient's variance is "
        "than it would be if the predictors were unrelated."
    )
    if high := each.index[each > _INFLATED].tolist():
        verdict = (
            f"It is above {_INFLATED} for {', '.join(high)}, so their separate effects are hard to "
            "tell apart. That is usual for powers and interactions, and does not harm predictions."
        )
    else:
        verdict = f"None is above {_INFLATED} per column, so overlap is no concern."
    return lines + text.paragraph(f"{meaning} {verdict}")


def _influence(found: "Diagnostics") -> str:
    if found.cooks_distance is None:
        return ""
    distances = found.cooks_distance.to_numpy()
    meaning = "Influence. Cook's distance says how far the coefficients move without one row."
    if rows := _rows_beyond(found.fit, distances, INFLUENTIAL):
        return (
            f"{meaning} It is above {INFLUENTIAL}, which is large: {rows}. Check such a row for a "
            "mistake, and see whether your conclusions hold without it."
        )
    largest = int(np.nanargmax(distances))
    return (
        f"{meaning} None is above {INFLUENTIAL}, so no single row decides the fit. The largest is "
        f"{distances[largest]:.2g}, for {_row(found.fit, largest)}."
    )


def _outliers(found: "Diagnostics") -> str:
    if found.studentized_residual is None or (limit := found.outlier_limit) is None:
        return ""
    is_robust = found.leverage is None
    kind = "residual in robust scales" if is_robust else "studentised residual"
    meaning = f"Outliers. With this many rows, chance seldom gives a {kind} beyond ±{limit:.2f}."
    if rows := _rows_beyond(found.fit, found.studentized_residual.to_numpy(), limit):
        advice = (
            "The fit already gives such rows less weight."
            if is_robust
            else f"Check such a row for a mistake. {found.fit.family.remedies.outliers}"
        )
        return f"{meaning} Here it is {rows}. {advice}"
    return f"{meaning} No row lies that far from its fitted value."


def _leverage(found: "Diagnostics") -> str:
    if found.leverage is None:
        return ""
    leverage = found.leverage.to_numpy()
    # Three times the mean is the usual mark, but in a large table such a row still moves nothing.
    limit = min(max(3 * leverage.mean(), 0.1), 0.99)
    meaning = "Leverage. It says how unusual a row's predictors are, from 0 to 1."
    if rows := _rows_beyond(found.fit, leverage, limit):
        exact = " At 1 the model must fit the row exactly, so its residual says nothing."
        return (
            f"{meaning} It is above {limit:.2f}: {rows}. Such a row pulls the fit towards itself."
            + exact * bool(leverage.max() > 0.995)
        )
    return f"{meaning} None is above {limit:.2f}."


def _normality(check: Check | None) -> str:
    if check is None:
        return ""
    verdict = "There is no clear sign that the errors are not normal."
    if check.p_value < SIGNIFICANT:
        verdict = (
            "The residuals do not look normal. That harms prediction intervals, and p-values when "
            "rows are few. A log of the response may help."
        )
    return f"Normality. {_result(check)} {verdict}"


def _variance(found: "Diagnostics") -> str:
    if (check := found.unequal_variance) is None:
        return ""
    verdict = "There is no clear sign that the errors' spread changes with the predictors."
    if check.p_value < SIGNIFICANT:
        verdict = "The errors' spread changes with the predictors. " + (
            f"The standard errors assume that it does not, so {found.fit.family.remedies.spread}"
            if found.fit.cov == "classical"
            else "This fit's robust errors allow for that."
        )
    return f"Equal variance. {_result(check)} {verdict}"


def _independence(found: "Diagnostics") -> str:
    if (check := found.autocorrelation) is None:
        return ""
    verdict = "There is no clear sign that neighbouring rows have related errors."
    if check.p_value < SIGNIFICANT:
        verdict = (
            f"Neighbouring rows have {'similar' if check.statistic < 2 else 'opposite'} errors. If "
            "the rows are in order of time or by group, the standard errors may mislead: "
            f"{found.fit.family.remedies.runs}"
        )
    return f"Independence. {_result(check)} Independent errors give about 2. {verdict}"


def _dispersion(found: "Diagnostics") -> str:
    if found.overdispersion is None:
        return ""
    ratio = f"Dispersion. The counts vary {found.overdispersion:.2f} times as much as modelled."
    if (check := found.overdispersion_test) is None:
        return ratio
    verdict = "There is no clear sign of overdispersion."
    if check.p_value < SIGNIFICANT:
        verdict = (
            "That is overdispersion, which makes classical errors too small. Use "
            'family="negative_binomial" or cov="HC1".'
        )
    return f"{ratio} {_result(check)} {verdict}"


def _unchecked(found: "Diagnostics") -> str:
    if found.leverage is not None and found.cooks_distance is None:
        return "The fit is exact, or has too few rows to spare, so its residuals cannot be checked."
    if found.cooks_distance is None and found.studentized_residual is None:
        return f"Single rows and residuals are not checked for the {found.fit.family.name} family."
    return ""


def _hazards(tests: pd.DataFrame | None) -> list[str]:
    if tests is None:
        return []
    cells = (map(text.statistic, tests["statistic"]), map(text.p_value, tests["p_value"]))
    rows = zip(tests.index, map(str, tests["df"]), *cells, strict=True)
    verdict = "There is no clear sign against that."
    if drifting := tests.index[:-1][tests["p_value"].iloc[:-1] < SIGNIFICANT].tolist():
        verdict = (
            f"The effect of {', '.join(drifting)} seems to change, so its hazard ratio is an "
            "average over time. If it is a factor, it can serve as the strata instead."
        )
    elif tests["p_value"].iloc[-1] < SIGNIFICANT:
        verdict = "Taken together the effects seem to change, though no single term stands out."
    elif tests["p_value"].isna().any():
        verdict = "The events have too few different times to test all of that."
    meaning = "Proportional hazards. The model takes each effect to be the same at all times."
    return text.table(["", "df", "χ²", "p"], rows) + text.paragraph(f"{meaning} {verdict}")
