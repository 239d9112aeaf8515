"""A fit in words and tables."""

from typing import TYPE_CHECKING

import numpy as np

from fitproof.display import text
from fitproof.display.text import Text
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit

_STATISTICS = {
    "n": "n",
    "r_squared": "R²",
    "adj_r_squared": "adjusted R²",
    "residual_sd": "residual SD",
    "f_statistic": "F",
    "f_p_value": "p(F)",
    "df_residual": "residual df",
    "deviance": "deviance",
    "null_deviance": "null deviance",
    "log_likelihood": "log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
}
_HEADERS = {"std_error": "std. error", "p_value": "p", "lower": "95% lower", "upper": "95% upper"}
_CHOICES = {
    "given": "",
    "cv": ", chosen by cross-validation",
    "cv_1se": ", chosen by cross-validation with the one-standard-error rule",
}


def summarise(fit: "Fit") -> Text:
    sentences = [*fit.family.describe(), *_cautions(fit), *fit.notes, verdict(fit.solution)]
    blocks = [
        _heading(fit),
        _equations(fit),
        _coefficients(fit),
        _statistics(fit),
        [line for sentence in sentences for line in text.paragraph(sentence)],
    ]
    return Text("\n\n".join("\n".join(block) for block in blocks if block))


def verdict(solution: Solution) -> str:
    """The certificate in a sentence."""
    meaning = {
        "optimal": "No coefficients fit better, to within the gap",
        "local": "No nearby coefficients fit better; the problem is not convex",
        "stopped": "The solve ended before it could prove this answer",
    }[solution.status]
    return f"Verdict: {solution.status}. {meaning}. Certificate: {solution.certificate}."


def _heading(fit: "Fit") -> list[str]:
    lines = [f"{fit.family.title} of {text.printable(fit.response)}"]
    if (penalty := fit.penalty) is not None:
        mix = f", l1_ratio {penalty.l1_ratio:g}" if penalty.kind == "elastic_net" else ""
        kind = penalty.kind.replace("_", " ")
        lines.append(
            f"Penalty: {kind}{mix}, alpha {penalty.alpha:.4g}{_CHOICES[penalty.chosen_by]}"
        )
    return lines


def _equations(fit: "Fit") -> list[str]:
    sides = fit.family.left_side(fit.response)
    columns = [fit.columns[j] for j in fit.aliasing.kept]
    rows = np.split(fit.parameters[: len(fit.names)], len(sides))
    offsets = () if fit.encoder is None else fit.encoder.offsets
    lines = []
    for side, values in zip(sides, rows, strict=True):
        labels = [""] * (len(values) - len(columns)) + columns
        terms = [*zip(values.tolist(), labels, strict=True), *((None, name) for name in offsets)]
        lines += text.equation(side, terms)
    return lines


def _coefficients(fit: "Fit") -> list[str]:
    table = fit.table().dropna(axis=1, how="all")
    if table.empty:
        return []
    formats = {"p_value": text.p_value, "t": "{:.3f}".format, "z": "{:.3f}".format}
    cells = [map(formats.get(str(name), text.number), table[name].tolist()) for name in table]
    header = ["", *(_HEADERS.get(name, name.replace("_", " ")) for name in table.columns)]
    return text.table(header, zip(table.index, *cells, strict=True))


def _statistics(fit: "Fit") -> list[str]:
    found = dict(fit.statistics)
    if "rss" in found:  # The deviances would only repeat what R² says.
        found.pop("deviance", None), found.pop("null_deviance", None)
    pieces = [
        f"{label} {(text.p_value if name.endswith('p_value') else text.number)(found[name])}"
        for name, label in _STATISTICS.items()
        if name in found
    ]
    return text.flow(pieces, separator="   ")


def _cautions(fit: "Fit") -> list[str]:
    found = []
    if fit.aliased:
        found.append(f"Left out, because earlier columns explain them: {', '.join(fit.aliased)}.")
    if fit.penalty is not None:
        found.append(
            "A penalised fit has no standard errors or p-values: the usual ones would mislead."
        )
    elif fit.statistics.get("df_residual") == 0:
        found.append("There are as many coefficients as rows, so none are left to estimate errors.")
    return found
