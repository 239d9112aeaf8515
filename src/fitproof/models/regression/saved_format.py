"""A saved regression, entry by entry.

Every later release must read what this writes, so no entry may change its name or its meaning. The
files in tests/data/models hold it to that.
"""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.display.language import say
from fitproof.inference.dispersion import Overdispersion
from fitproof.inference.support import Blindness, References
from fitproof.inference.ties import Ties
from fitproof.models.regression import families
from fitproof.models.regression.families.forecast import (
    Baseline,
    ErrorSizes,
    PredictionState,
    StepErrors,
)
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.fitting.errors import OVERDISPERSED, Support
from fitproof.models.regression.fitting.penalised import PENALTIES, PenaltyChoice
from fitproof.models.regression.refitting.adjustment import NOT_SAVED, Adjusted, Adjustment
from fitproof.models.regression.saved_groups import GROUPS, check_groups
from fitproof.models.regression.selection.record import Selection, Step, Subset
from fitproof.models.saving.kinds import (
    ARRAY,
    COUNT,
    COUNTS,
    FLAG,
    NOTES,
    NUMBER,
    SOLUTION,
    TEXT,
    Kind,
    many,
    named,
    one_of,
    optional,
    part,
    record,
    require,
    with_defaults,
)
from fitproof.operators.levels import LevelRoots
from fitproof.tables import Encoder

# Past so many entries, the relations among the columns are saved without their zeros.
_MOST_WRITTEN_OUT = 10_000
_TEXTS, _MAYBE_TEXT, _MAYBE_NUMBER = many(TEXT), optional(TEXT), optional(NUMBER)


_BY_TYPE: dict[Any, Kind] = {
    bool: FLAG,
    float: NUMBER,
    str: TEXT,
    float | None: _MAYBE_NUMBER,
    str | None: _MAYBE_TEXT,
    tuple[float, ...]: many(NUMBER),
    tuple[str, ...]: _TEXTS,
    Sequence[str]: _TEXTS,
}
_FAMILIES = {
    name: record(kind, **{each.name: _BY_TYPE[each.type] for each in fields(kind) if each.init})
    for name, kind in families.BY_NAME.items()
}
_FAMILIES["weibull"] = with_defaults(_FAMILIES["weibull"], event_mark=None)
_FAMILIES["cox"] = with_defaults(_FAMILIES["cox"], event_mark=None, strata_by=None, spell=[])

# The first releases had one binomial model.
_FAMILIES["binomial"] = with_defaults(_FAMILIES["binomial"], link="logit", is_grouped=False)


def _write_family(family: families.Family) -> dict[str, Any]:
    known = type(family) is families.BY_NAME.get(family.name)
    require(
        known,
        say(
            f"Only fitproof's own families can be saved, not {type(family).__name__}.",
            f"只能保存 fitproof 自带的模型族，不能保存 {type(family).__name__}。",
        ),
    )
    return {"name": family.name, **_FAMILIES[family.name].write(family)}


def _read_family(saved: Any, place: str) -> Any:
    return _FAMILIES[part(saved, "name", one_of(*_FAMILIES), place)].read(saved, place)


_PENALTY = record(
    PenaltyChoice,
    kind=one_of(*PENALTIES),
    alpha=NUMBER,
    l1_ratio=NUMBER,
    chosen_by=one_of("given", "cv", "cv_1se"),
)
_SELECTION = record(
    Selection,
    method=one_of("forward", "backward", "both", "best"),
    criterion=one_of("aic", "bic", "p"),
    selected=_TEXTS,
    steps=many(record(Step, action=one_of("+", "-"), term=TEXT, df=COUNT, value=_MAYBE_NUMBER)),
    start=_TEXTS,
    start_value=_MAYBE_NUMBER,
    enter=_MAYBE_NUMBER,
    remove=_MAYBE_NUMBER,
    subsets=many(record(Subset, size=COUNT, terms=_TEXTS, rss=NUMBER, value=_MAYBE_NUMBER)),
    notes=NOTES,
)
_BASELINE = with_defaults(
    record(
        lambda saved_errors, **steps: Baseline(**steps, errors=saved_errors),
        centre=ARRAY,
        offset=NUMBER,
        strata=COUNTS,
        times=ARRAY,
        log_steps=ARRAY,
        ends=ARRAY,
        saved_errors=replace(
            optional(record(StepErrors, variances=ARRAY, means=ARRAY)), entry="errors"
        ),
    ),
    errors=None,
)
PREDICTION_STATE = replace(
    record(
        PredictionState,
        weighted=FLAG,
        weights=_MAYBE_TEXT,
        baseline=optional(_BASELINE),
        error_sizes=optional(record(ErrorSizes, levels=ARRAY, sizes=ARRAY)),
        horizon=_MAYBE_NUMBER,
    ),
    entry="outlook",
)
_REFERENCES = record(References, df=ARRAY, widening=ARRAY)
_SUPPORT = record(
    Support,
    parameters=_REFERENCES,
    terms=_REFERENCES,
    blindness=optional(
        with_defaults(
            record(Blindness, root=ARRAY, shares=ARRAY, levels=optional(ARRAY)), levels=None
        )
    ),
)
_TIES = record(Ties, rows=COUNTS, columns=COUNTS, values=ARRAY, less=ARRAY)


def _write_levels(own: LevelRoots | None) -> Any:
    """`own_errors` says all of levels with one coefficient each."""
    if own is None or own.depth == 1:
        return None
    places, blocks = COUNTS.write(own.places.ravel() + 1), own.blocks.reshape(-1, own.depth)
    return {"size": own.size, "places": places, "blocks": ARRAY.write(blocks)}


def _levels(size: int, places: Any, blocks: Any) -> LevelRoots:
    depth = blocks.shape[1] if blocks.ndim == 2 else 0
    require(
        depth
        and len(places) == len(blocks)
        and not len(places) % depth
        and places.max(initial=0) <= size,
        say("the levels' blocks do not pair with their places", "各水平的分块与其位置不对应"),
    )
    return LevelRoots(size, places.reshape(-1, depth) - 1, blocks.reshape(-1, depth, depth))


_LEVELS = Kind(
    _write_levels, optional(record(_levels, size=COUNT, places=COUNTS, blocks=ARRAY)).read
)


def _write_relations(relations: Any) -> Any:
    if relations.shape[0] * relations.shape[1] <= _MOST_WRITTEN_OUT:
        return ARRAY.write(relations.toarray())
    entries = relations.tocoo()
    at = {"rows": COUNTS.write(entries.row), "columns": COUNTS.write(entries.col)}
    return {"shape": list(entries.shape), **at, "entries": ARRAY.write(entries.data)}


def _sparse(shape: tuple[int, ...], rows: Any, columns: Any, entries: Any) -> Any:
    fits = (
        len(shape) == 2 and rows.shape == columns.shape == entries.shape and shape[0] <= len(rows)
    )
    fits = fits and (rows < shape[0]).all() and (columns < shape[1]).all()
    require(
        fits, say("the relations' entries do not fit their shape", "线性关系的元素与其形状不符")
    )
    return sparse.csr_array((entries, (rows, columns)), shape)


def _read_relations(saved: Any, place: str) -> Any:
    if isinstance(saved, dict) and "entries" in saved:
        parts = {"shape": many(COUNT), "rows": COUNTS, "columns": COUNTS, "entries": ARRAY}
        return record(_sparse, **parts).read(saved, place)
    relations = ARRAY.read(saved, place)
    require(
        relations.ndim == 2, say(f"{place} must have rows and columns", f"{place} 必须有行和列")
    )
    return sparse.csr_array(relations)


_ADJUSTED = optional(record(Adjusted, terms=_TEXTS, p_values=ARRAY, splits=COUNT))


def _write_adjustment(adjustment: Adjustment) -> Any:
    found, refusal = adjustment.at_hand(), adjustment.refusal
    return {"found": _ADJUSTED.write(found), "refusal": NOTES.write([refusal] if refusal else [])}


def _adjustment(found: Adjusted | None, refusal: Sequence[str]) -> Adjustment:
    if found is None:
        return Adjustment(refusal=refusal[0] if refusal else NOT_SAVED)
    values = found.p_values
    is_whole = values.shape == (len(found.terms),) and not ((values < 0) | (values > 1)).any()
    require(
        is_whole,
        say(
            "the adjusted p-values are not one for each term, between 0 and 1",
            "校正后的 P 值不是每项一个，或不在 0 到 1 之间",
        ),
    )
    return Adjustment(found=found)


_FIT = record(
    Fit,
    family=Kind(_write_family, _read_family),
    response=TEXT,
    names=_TEXTS,
    parameters=ARRAY,
    root=optional(ARRAY),
    cov=TEXT,
    df=_MAYBE_NUMBER,
    statistics=named(NUMBER),
    solution=SOLUTION,
    columns=_TEXTS,
    aliasing=record(
        Aliasing, columns=many(COUNT), relations=Kind(_write_relations, _read_relations)
    ),
    encoder=Kind(Encoder.to_dict, lambda saved, _: Encoder.from_dict(saved)),
    penalty=optional(_PENALTY),
    selection=optional(_SELECTION),
    prediction_state=PREDICTION_STATE,
    notes=NOTES,
    groups=optional(GROUPS),
    own_errors=optional(ARRAY),
    steps=optional(ARRAY),
    level_roots=_LEVELS,
    ties=optional(Kind(lambda ties: _TIES.write(ties.compacted()), _TIES.read)),
    support=optional(_SUPPORT),
    adjustment=optional(
        Kind(_write_adjustment, record(_adjustment, found=_ADJUSTED, refusal=NOTES).read)
    ),
    overdispersion=optional(record(Overdispersion, ratio=NUMBER, linear=NUMBER, quadratic=NUMBER)),
)


# The first releases wrote none of these entries.
MODEL = with_defaults(
    _FIT,
    groups=None,
    own_errors=None,
    steps=None,
    level_roots=None,
    ties=None,
    support=None,
    adjustment=None,
    overdispersion=None,
)


def check_parts_agree(fit: Fit) -> None:
    """Refuse entries that are each of the right kind, but do not make one model."""
    family, aliasing, width = fit.family, fit.aliasing, len(fit.columns)
    assert fit.encoder is not None
    require(
        fit.columns == fit.encoder.names, say("the columns are not the formula's", "列与公式不符")
    )
    left_out = set(aliasing.columns) & set(range(width))
    require(
        aliasing.relations.shape == (len(left_out), width + 1)
        and len(left_out) == len(aliasing.columns),
        say("the redundant columns are not among the formula's", "冗余列不在公式之中"),
    )
    assert fit.prediction_state is not None
    family.require_whole(fit.prediction_state, len(fit.parameters))
    fit.prediction_state.require_whole()
    intercept = fit.encoder.intercept and not family.absorbs_intercept
    kept = ("Intercept",) * intercept + tuple(fit.columns[j] for j in aliasing.kept)
    require(
        len(fit.names) == family.equations * len(kept)
        and fit.names == family.coefficient_names(kept),
        say("the coefficients are not the formula's", "系数与公式不符"),
    )
    count = len(fit.names) + len(family.ancillary())
    require(
        fit.parameters.shape == (count,),
        say(f"there are not {count} parameters", f"参数不是 {count} 个"),
    )
    require(np.isfinite(fit.parameters).all(), say("a parameter is not finite", "有参数不是有限值"))
    require(
        fit.root is None or (fit.root.ndim == 2 and len(fit.root) == count >= fit.root.shape[1]),
        say("the covariance is not the parameters'", "协方差与参数不符"),
    )
    if (own := fit.own_errors) is not None:
        require(
            fit.root is not None and own.shape == (count,),
            say("the levels' own errors are not the parameters'", "各水平的标准误与参数不符"),
        )
    if (levels := fit.level_roots) is not None:
        require(
            own is not None and levels.size == count,
            say("the levels are not the parameters'", "水平与参数不符"),
        )
    if (ties := fit.ties) is not None:
        require(
            own is not None
            and ties.rows.shape == ties.columns.shape == ties.values.shape
            and ties.less.shape[:-1] == (count,)
            and ties.rows.max(initial=0) < count
            and ties.columns.max(initial=0) <= len(ties.columns),
            say("the levels' ties are not the parameters'", "各水平间的关联与参数不符"),
        )
    kinds = family.covariances + (OVERDISPERSED,) * (fit.overdispersion is not None)
    require(
        fit.cov in kinds,
        say("the kind of errors is not one of the family's", "该模型族没有这种标准误"),
    )
    if (excess := fit.overdispersion) is not None:
        sizes = (excess.linear, excess.quadratic)
        require(
            all(0 <= size < np.inf for size in sizes),
            say("the overdispersion is not a variance", "过度离散参数不是有效的方差"),
        )
    if (steps := fit.steps) is not None:
        is_whole = steps.shape == (len(aliasing.kept),) and ((steps > 0) & (steps < np.inf)).all()
        require(
            is_whole,
            say(
                "the ratios' steps are not one for each column, above zero",
                "比值的计量单位应每列一个且大于零",
            ),
        )
    _check_support(fit)
    check_groups(fit)


def _check_support(fit: Fit) -> None:
    if (support := fit.support) is None:
        return
    assert fit.encoder is not None
    counts = len(fit.parameters), len(fit.encoder.terms) + 1
    for tests, count in zip((support.parameters, support.terms), counts, strict=True):
        require(
            tests.df.shape == tests.widening.shape == (count,),
            say("the tests are not the model's", "检验与模型不符"),
        )
    if (blindness := support.blindness) is not None:
        width = len(fit.aliasing.kept) + (fit.encoder.intercept or fit.family.absorbs_intercept)
        shared, levels = blindness.shares.size, blindness.levels
        require(
            blindness.root.shape == (width, *blindness.shares.shape)
            and (
                shared == width
                if levels is None
                else levels.shape[:-1] == (width,)
                and levels.shape[1] in range(shared + 2, shared + 2 * width, 2)
            ),
            say("the blindness is not the design's", "blindness 与设计矩阵不符"),
        )
