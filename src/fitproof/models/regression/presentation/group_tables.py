"""The tables of a fit's absorbed factors, variances and smooths."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fitproof.display import text
from fitproof.display.document import Grid
from fitproof.display.language import joined, say
from fitproof.display.phrases import spaced
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.groups.record import Groups, RandomTerm
from fitproof.models.results.cells import filled_grid, starred


def effect_labels(term: RandomTerm) -> list[str]:
    return [*[say("Intercept", "常数项")] * term.encoder.intercept, *term.encoder.names]


def correlations(term: RandomTerm) -> Iterator[tuple[int, int, float]]:
    """The places of each pair of effects that both vary, and their correlation."""
    sd = term.sd
    for later, earlier in zip(*np.tril_indices(len(sd), -1), strict=True):
        if sd[earlier] and sd[later]:
            value = (term.root[earlier] / sd[earlier]) @ (term.root[later] / sd[later])
            yield int(earlier), int(later), float(np.clip(value, -1, 1))


def group_grids(fit: FittedRegression, groups: Groups) -> list[Grid]:
    levels = [[each.grouping.title, str(len(each.labels))] for each in groups.absorbed]
    header = [say("absorbed factor", "吸收的因子"), say("levels", "水平数")]
    absorbed = Grid(header, levels, say("Absorbed effects", "吸收的固定效应"))
    return [each for each in (_smooths(fit, groups), _variances(groups), absorbed) if each.rows]


def _smooths(fit: FittedRegression, groups: Groups) -> Grid:
    found = groups.smooths
    cells = {
        say("edf", "有效自由度"): [f"{each.edf:.2f}" for each in found],
        say("knots", "节点数"): list(map(str, fit.smooths["knots"])),
        say("test df", "检验自由度"): [f"{each.rank:.2f}" for each in found],
        "F" if fit.family.is_least_squares else "χ²": [text.statistic(s.statistic) for s in found],
        say("p", "P 值"): [text.p_value(each.p_value) for each in found],
    }
    caption = say("Smooth terms", "光滑项及其检验")
    return filled_grid(say("smooth", "光滑项"), [each.name for each in found], cells, caption)


def _variances(groups: Groups) -> Grid:
    rows = []
    for term in groups.random:
        labels, pairs = effect_labels(term), list(correlations(term))
        for place, (label, sd) in enumerate(zip(labels, term.sd.tolist(), strict=True)):
            own = joined(
                f"{value:.3f}" + f" ({labels[earlier]})" * (len(labels) > 2)
                for earlier, later, value in pairs
                if later == place
            )
            count = str(len(term.labels)) * (not place)
            rows.append(
                [term.grouping.title, count, label, text.number(sd), text.number(sd**2), own]
            )
    if (left := groups.residual_sd) is not None:
        rows.append([say("Residual", "残差"), "", "", text.number(left), text.number(left**2), ""])
    header = [
        say("random effect of", "分组"),
        say("groups", "组数"),
        say("term", "随机效应"),
        say("SD", "标准差"),
        say("variance", "方差"),
        say("correlation", "相关系数"),
    ]
    width = len(header) - (not any(row[-1] for row in rows))
    caption = say("Variance components", "方差分量")
    return Grid(header[:width], [row[:width] for row in rows], caption)


def paper_cells(groups: Groups) -> list[dict[str, str]]:
    """For a column among other fits', by label: smooths, variances, group counts and factors."""
    curves = {}
    for each in groups.smooths:
        stars = starred(0, each.p_value).lstrip("0")
        curves[say(f"{each.name}, edf", f"{each.name}（有效自由度）")] = f"{each.edf:.2f}{stars}"
    spread, counts = {}, {}
    for term in groups.random:
        name, labels = term.grouping.title, effect_labels(term)
        for label, sd in zip(labels, term.sd.tolist(), strict=True):
            title = say(f"SD of {label} ({name})", spaced(label, f"的标准差（{name}）"))
            spread[title] = text.number(sd)
        for earlier, later, value in correlations(term):
            pair = joined([labels[earlier], labels[later]])
            title = say(f"correlation of {pair} ({name})", f"相关系数：{pair}（{name}）")
            spread[title] = f"{value:.3f}"
        counts[say(f"groups ({name})", f"组数（{name}）")] = str(len(term.labels))
    residual = {}
    if groups.residual_sd is not None:
        residual[say("residual SD", "剩余标准差")] = text.number(groups.residual_sd)
    factors = {
        say(f"{name} effects", f"{name} 固定效应"): say("yes", "是")
        for name in (each.grouping.title for each in groups.absorbed)
    }
    return [curves, spread, residual, counts, factors]


def groups_record(fit: FittedRegression, groups: Groups) -> dict[str, Any]:
    """For --json. Each group's own effects may be millions, so they have a file instead."""
    pairs = [
        {"group": term.grouping.title, "terms": [term.names[a], term.names[b]], "value": value}
        for term in groups.random
        for a, b, value in correlations(term)
    ]
    return {
        "absorbed": {each.grouping.title: len(each.labels) for each in groups.absorbed},
        "n_groups": {each.grouping.title: len(each.labels) for each in groups.random},
        "variance_components": groups.variance_components().to_dict("records"),
        "correlations": pairs,
        "smooths": fit.smooths.to_dict("index"),
        "first_stage": fit.first_stage.to_dict("index"),
        "reml": groups.reml,
    }


def effects_frame(groups: Groups) -> pd.DataFrame:
    """A row for each effect of each group. An absorbed one has no error."""
    parts: list[tuple[Any, ...]] = [
        (each, "Intercept", each.values, np.nan) for each in groups.absorbed
    ]
    for term in groups.random:
        parts += zip(
            [term] * len(term.names), term.names, term.values.T, term.errors.T, strict=True
        )
    frames = [
        pd.DataFrame({"level": each.labels, "term": name, "effect": values, "std_error": errors})
        for each, name, values, errors in parts
    ]
    titles = [each.grouping.title for each, *_ in parts]
    whole = pd.concat(frames, keys=titles, names=["group", "row"]).reset_index("group")
    return whole if groups.random else whole.drop(columns=["term", "std_error"])
