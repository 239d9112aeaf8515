"""A fit in words and tables."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fitproof.display import text
from fitproof.display.document import Block, Equation, Facts, Heading, Paragraph
from fitproof.models.regression.families import Poisson
from fitproof.models.regression.families.family import Statistics
from fitproof.models.result import grid_of, verdict
from fitproof.tables.factors import Factor
from fitproof.tables.table import shown

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit

_STATISTICS = {
    "n": "n",
    "weight_sum": "total weight",
    "n_events": "events",
    "n_clusters": "clusters",
    "r_squared": "R²",
    "adj_r_squared": "adjusted R²",
    "pseudo_r_squared": "pseudo R²",
    "residual_sd": "residual SD",
    "scale": "scale",
    "log_scale_std_error": "std. error of log scale",
    "theta": "theta",
    "theta_std_error": "std. error of theta",
    "objective": "total loss",
    "max_error": "largest error",
    "auc": "AUC",
    "concordance": "concordance",
    "f_statistic": "F",
    "f_p_value": "p(F)",
    "lr_statistic": "likelihood ratio χ²",
    "lr_p_value": "p(χ²)",
    "wald_statistic": "Wald χ²",
    "wald_p_value": "p(χ²)",
    "df_residual": "residual df",
    "deviance": "deviance",
    "null_deviance": "null deviance",
    "log_likelihood": "log-likelihood",
    "penalized_log_likelihood": "penalised log-likelihood",
    "prior_precision": "prior precision",
    "log_evidence": "log evidence",
    "aic": "AIC",
    "bic": "BIC",
}
_COUNTS = ("n", "weight_sum", "n_events", "n_clusters", "df_residual")
_FEW_CLUSTERS = 30
_CHOICES = {
    "given": "",
    "cv": ", chosen by cross-validation",
    "cv_1se": ", chosen by cross-validation with the one-standard-error rule",
}


def summarise(fit: "Fit") -> list[Block]:
    sentences = [
        *fit.family.describe(),
        *_readings(fit),
        *_errors(fit),
        *_cautions(fit),
        *fit.notes,
        verdict(fit.solution),
    ]
    if fit.penalty is not None:  # Only here is the objective one that no other number shows.
        sentences.append(f"Certificate, by {fit.solution.solver}: {fit.solution.certificate}.")
    return [
        *_heading(fit),
        *_equations(fit),
        *_tables(fit),
        statistics_of(fit.statistics),
        *([] if fit.selection is None else fit.selection.blocks()),
        *map(Paragraph, sentences),
    ]


def _heading(fit: "Fit") -> list[Block]:
    lines: list[Block] = [Heading(fit.family.heading(fit.response))]
    if (penalty := fit.penalty) is not None:
        mix = f", l1_ratio {penalty.l1_ratio:g}" if penalty.kind == "elastic_net" else ""
        kind = penalty.kind.replace("_", " ")
        lines.append(
            Paragraph(
                f"Penalty: {kind}{mix}, alpha {penalty.alpha:.4g}{_CHOICES[penalty.chosen_by]}"
            )
        )
    return lines


def _equations(fit: "Fit") -> list[Block]:
    sides = fit.family.left_side(fit.response)
    columns = [fit.columns[j] for j in fit.aliasing.kept]
    rows = np.split(fit.parameters[: len(fit.names)], len(sides))
    offsets = () if fit.encoder is None else fit.encoder.offsets
    lines: list[Block] = []
    for side, values in zip(sides, rows, strict=True):
        labels = [""] * (len(values) - len(columns)) + columns
        terms = [*zip(values.tolist(), labels, strict=True), *((None, name) for name in offsets)]
        lines.append(Equation(text.equation(side, terms)))
    return lines


def _tables(fit: "Fit") -> list[Block]:
    frames = {"Coefficients": fit.table().loc[:, "estimate":"upper"]}
    if fit.thresholds is not None:
        columns = {"threshold": fit.thresholds, "std_error": fit.threshold_std_error}
        frames["Thresholds"] = pd.DataFrame(columns)
    if fit.family.ratio_name is not None:
        frames["Ratios"] = fit.ratios()
    headers = {} if fit.selection is None else {"p_value": "p (optimistic)"}
    return [grid_of(frame, name, headers) for name, frame in frames.items() if not frame.empty]


def statistics_of(statistics: Statistics) -> Facts:
    found = dict(statistics)
    if "rss" in found:  # The deviances would only repeat what R² says.
        found.pop("deviance", None), found.pop("null_deviance", None)
    if found.get("rss") == 0:  # The likelihood of an exact fit has no bound.
        found = {name: value for name, value in found.items() if np.isfinite(value)}
    if found.get("weight_sum") == found["n"]:
        del found["weight_sum"]
    return Facts(
        [
            (label, _statistic(name, found[name]))
            for name, label in _STATISTICS.items()
            if name in found
        ]
    )


def _statistic(name: str, value: float) -> str:
    if name.endswith("p_value"):
        return text.p_value(value)
    return text.number(int(value) if name in _COUNTS and value == int(value) else float(value))


def _readings(fit: "Fit") -> list[str]:
    """What the coefficients are measured against."""
    found = []
    if isinstance(fit.family, Poisson) and (exposure := fit.family.exposure) is not None:
        found.append(f"The equation gives a rate. Fitted values are counts: rate × {exposure}.")
    if fit.encoder is not None:
        saved = fit.encoder.to_dict()
        parts = (part for term in saved["terms"] for block in term for part in block)
        contrasted = {source for source, reduced in parts if reduced}
        references = [
            f"{factor.name} = {shown(factor.levels[0])}"
            for factor in map(Factor.from_dict, saved["factors"])
            if factor.levels and factor.source in contrasted
        ]
        if references:
            found.append(f"Reference levels: {', '.join(references)}.")
    return found


def _errors(fit: "Fit") -> list[str]:
    if fit.root is None or not fit.family.drops_redundant:  # A Bayesian fit describes its own.
        return []
    if fit.cov == "classical":
        return ["Standard errors are classical."]
    if fit.cov != "cluster":
        found = [f"Standard errors and tests are robust to unequal variance ({fit.cov})."]
    else:
        count = fit.statistics["n_clusters"]
        degrees = "" if fit.df is None else f", and t has {fit.df:g} degrees of freedom"
        found = [f"Standard errors and tests allow for correlation in {count} clusters{degrees}."]
        if count < _FEW_CLUSTERS:
            found.append(f"With fewer than {_FEW_CLUSTERS} clusters, they tend to be too small.")
    if any(np.isnan(fit.statistics.get(name, 0)) for name in ("f_statistic", "wald_statistic")):
        found.append("There are too few clusters or rows to test all the coefficients at once.")
    return found


def _cautions(fit: "Fit") -> list[str]:
    found = []
    if fit.aliased:
        found.append(f"Left out, because earlier columns explain them: {', '.join(fit.aliased)}.")
    if fit.penalty is not None:
        found.append(
            "A penalised fit has no standard errors or p-values: the usual ones would mislead."
        )
    elif fit.df == 0:
        found.append("There are as many coefficients as rows, so none are left to estimate errors.")
    elif fit.statistics.get("rss", 1) <= 1e-26 * fit.statistics.get("null_deviance", 0):
        found.append("The fit is exact to rounding, so its errors and p-values say nothing.")
    if fit.selection is not None:
        found.append(
            "The same rows chose the terms and tested them, so the p-values are optimistic and "
            "the intervals too narrow."
        )
    return found
