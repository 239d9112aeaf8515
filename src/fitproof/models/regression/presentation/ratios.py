"""Which coefficients are shown as ratios, and for how many units of their columns."""

import math
from collections import Counter

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.display.phrases import few, spaced
from fitproof.display.spelling import as_typed
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.presentation.changes import round_step, step_text
from fitproof.models.regression.presentation.labels import factors_of, term_labels
from fitproof.models.regression.presentation.wording import smooth_terms
from fitproof.tables.formula.bases import BASES

# The entries that are copied at a time.
_CELLS = 2**22
# Nearer to zero than this, a logarithm's ratio is written 1.000.
_UNSEEN = 5e-4


def curved_terms(fit: FittedRegression) -> list[str]:
    """Those with a spline, a polynomial, or one of several functions of the same variable."""
    numeric = [f for f in factors_of(fit) if not f.levels and f.wrapper != "offset"]
    uses = Counter(frozenset(factor.inputs) for factor in numeric)
    curved = {f.name for f in numeric if f.wrapper in BASES or uses[frozenset(f.inputs)] > 1}
    return [term.name for term in fit.structure.kept_terms if term.factors & curved]


def column_steps(fit: FittedRegression) -> Floats:
    """For each kept column, the rise that its ratio is given for: a power of ten.

    A variable has the same one in its interactions as by itself.
    """
    if fit.steps is not None:
        return fit.steps
    leveled = {factor.name for factor in factors_of(fit) if factor.levels}
    terms = [term for term in fit.structure.kept_terms if term.columns]
    numeric = [term for term in terms if term.factors - leveled]
    columns = np.array([j for term in numeric for j in term.columns], np.intp)
    steps = np.ones(len(fit.aliasing.kept))
    if len(columns):
        steps[columns] = (_by_estimates if fit.kept_training is None else _by_rows)(fit, columns)
    own = {term.name: steps[term.columns[0]] for term in numeric if len(term.factors) == 1}
    for term in numeric:
        if len(term.factors) > 1 and (names := term.factors - leveled) <= own.keys():
            steps[list(term.columns)] = math.prod(own[name] for name in names)
    return steps


def _by_rows(fit: FittedRegression, columns: Indices) -> Floats:
    sample, steps = fit.training.estimate.sample, np.ones(len(columns))
    spread = sample.spread()[columns]
    doubtful = np.flatnonzero((spread < 0.5) | (spread > 50))  # The others need no second pass.
    width = max(_CELLS // sample.n, 1)
    for start in range(0, len(doubtful), width):
        chosen = doubtful[start : start + width]
        steps[chosen] = [*map(round_step, sample.columns(columns[chosen]).X.T)]
    return steps


def _by_estimates(fit: FittedRegression, columns: Indices) -> Floats:
    """Without rows, a unit is kept unless the ratio and its interval would all read 1.000."""
    sizes = np.abs(fit.coef.to_numpy()) + 2 * np.nan_to_num(fit.std_error.to_numpy())
    sizes = sizes[fit.structure.slope_places[:, columns]].max(axis=0)
    is_unseen = (sizes > 1e-300) & (sizes < _UNSEEN)
    return np.where(is_unseen, 10 ** np.ceil(-np.log10(np.where(is_unseen, sizes, 1)) - 1.3), 1)


def log_ratios(fit: FittedRegression, level: float = 0.95) -> pd.DataFrame:
    """By place, for the coefficients that have a ratio: its logarithm, that of its ends, its step.

    One column of a curve cannot move alone, so it has none.
    """
    has_ratio, curved = np.ones(len(fit.aliasing.kept), bool), set(curved_terms(fit))
    for term in fit.structure.kept_terms:
        has_ratio[list(term.columns)] = term.name not in curved
    places = fit.structure.slope_places[:, has_ratio].ravel()
    steps = np.tile(column_steps(fit)[has_ratio], fit.family.equations)
    logs = np.column_stack([fit.coef, fit.conf_int(level)])[places] * steps[:, None]
    return pd.DataFrame(logs, places, ["estimate", "lower", "upper"]).assign(step=steps)


def shown_ratios(fit: FittedRegression) -> pd.DataFrame:
    """The ratios themselves, with a row for every coefficient: NaN where it has none."""
    logs = log_ratios(fit).reindex(range(len(fit.names)))
    with np.errstate(over="ignore"):
        return logs.drop(columns="step").apply(np.exp).assign(step=logs["step"].fillna(1))


def ratio_figures(logs: Floats) -> list[str]:
    """A ratio and its ends to two decimals, or as many as tell them from 1 and from 0."""
    reach = np.abs(logs[np.isfinite(logs)]).max(initial=0)
    decimals = min(max(1 - math.floor(math.log10(reach or 1)), 2), 8)
    with np.errstate(over="ignore"):
        ratios = np.exp(logs).tolist()
    return [
        f"{each:.{decimals * (each < 100)}f}" if 0.1 <= each < 1e5 else f"{each:#.2g}"
        for each in ratios
    ]


def per_step(label: str, step: float) -> str:
    if step == 1:
        return label
    return say(f"{label}, per {step_text(step)}", f"{label}（每 {step_text(step)} 个单位）")


def ratio_remarks(fit: FittedRegression) -> list[str]:
    if fit.family.ratio is None:
        return []
    found, labels, curved = [], term_labels(fit), curved_terms(fit)
    smooths = smooth_terms(fit)
    if names := few([labels[name] for name in curved if name not in smooths]):
        drawing = as_typed('plot("effects")')
        found.append(
            say(
                f"No ratio is given for {names}, since a curve's columns cannot move one at a "
                f"time. {drawing} draws the curve.",
                spaced(names, "是曲线的组成部分，各列不能单独变动，故不给出比值；")
                + f"曲线见 {drawing}。",
            )
        )
    if any(len(t.factors) > 1 and t.name not in curved for t in fit.structure.kept_terms):
        found.append(
            say(
                "An interaction's ratio is a ratio of ratios, and that of a variable in it holds "
                "where its partners are at zero or their reference levels.",
                "交互项的比值是两个比值之比；参与交互的变量，其比值仅在另一变量为零或处于参照水平时成立。",
            )
        )
    return found


def step_remarks(fit: FittedRegression) -> list[str]:
    """For a table whose rows have both a coefficient and a ratio."""
    if fit.family.ratio is None:
        return []
    labels, steps, curved = term_labels(fit), column_steps(fit), curved_terms(fit)
    each = [
        per_step(labels[term.name], steps[term.columns[0]])
        for term in fit.structure.kept_terms
        if term.columns and term.name not in curved and steps[term.columns[0]] != 1
    ]
    if not each:
        return []
    names = few([name.replace(", per ", " per ") for name in each])
    return [
        say(
            f"Coefficients are per unit, but these ratios are not: {names}.",
            f"回归系数均按 1 个单位计，下列变量的比值则按所注单位计：{names}。",
        )
    ]
