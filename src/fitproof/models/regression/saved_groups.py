"""A saved regression's groups, entry by entry. No entry may change its name or its meaning."""

from typing import Any

import numpy as np

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.anderson_rubin import AndersonRubin
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.groups.instruments_record import FIRST_STAGE, Instruments
from fitproof.models.regression.groups.record import Absorbed, Doubt, Groups, RandomTerm, Smooth
from fitproof.models.saving.kinds import (
    ARRAY,
    COUNT,
    COUNTS,
    FLAG,
    NUMBER,
    TEXT,
    Kind,
    many,
    optional,
    record,
    require,
    with_defaults,
)
from fitproof.tables import Encoder
from fitproof.tables.formula.roles import Grouping


def _read_grouping(saved: Any, place: str) -> Grouping:
    try:
        return Grouping.from_dict(saved)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise InputError(say(f"{place} is no grouping", f"{place} 不是有效的分组")) from None


_LEVELS = {
    "grouping": Kind(Grouping.to_dict, _read_grouping),
    "labels": many(TEXT),
    "values": ARRAY,
}
_RANDOM = record(
    RandomTerm,
    **_LEVELS,
    encoder=Kind(Encoder.to_dict, lambda saved, _: Encoder.from_dict(saved)),
    root=ARRAY,
    doubt=record(Doubt, shared=ARRAY, own=ARRAY),
)
_SMOOTH = record(
    Smooth, name=TEXT, places=COUNTS, edf=NUMBER, rank=NUMBER, statistic=NUMBER, p_value=NUMBER
)
_TEST = record(
    AndersonRubin, moments=ARRAY, root=ARRAY, count=COUNT, df=NUMBER, centres=ARRAY, scales=ARRAY
)
_INSTRUMENTS = record(
    Instruments,
    exogenous=TEXT,
    written=TEXT,
    excluded=many(TEXT),
    places=COUNTS,
    first_stage=ARRAY,
    weak=COUNTS,
    test=optional(_TEST),
)
_GROUPS = record(
    Groups,
    instruments=optional(_INSTRUMENTS),
    absorbed=many(record(Absorbed, **_LEVELS, anchor=COUNT, parts=optional(COUNTS))),
    random=many(_RANDOM),
    smooths=many(_SMOOTH),
    reml=FLAG,
    residual_sd=optional(NUMBER),
    centre=optional(ARRAY),
    level_error=NUMBER,
    wobbles=optional(ARRAY),
)
GROUPS = with_defaults(_GROUPS, instruments=None)


def check_groups(fit: Fit) -> None:
    """Refuse entries that are each of the right kind, but do not make one model."""
    if (groups := fit.groups) is None:
        return
    count = len(fit.parameters)
    for each in (*groups.absorbed, *groups.random):
        is_whole = len(each.values) == len(set(each.labels)) == len(each.labels) > 0
        require(is_whole and np.isfinite(each.values).all(), "the effects are not the groups'")
    for factor in groups.absorbed:
        anchor = groups.absorbed[min(factor.anchor, len(groups.absorbed) - 1)]
        size = len(anchor.values) + len(factor.values)
        fits = factor.parts is None or factor.parts.shape == (size,)
        fits = fits and factor.values.ndim == 1 and factor.anchor < len(groups.absorbed)
        require(fits, "the connected parts are not the factors'")
    for term in groups.random:
        depth, size = len(term.names), term.values.size
        shapes = (
            term.values.shape[1:],
            term.root.shape,
            term.doubt.own.shape,
            term.doubt.shared.shape,
        )
        wanted = (depth,), (depth, depth), (size, depth), (size, count)
        require(shapes == wanted, "the random effects are not their term's")
        require(np.isfinite(term.root).all(), "a variance is not finite")
    require(0 <= (groups.residual_sd or 0) < np.inf, "the residual SD is negative or not finite")
    curves = fit.encoder.smooths if fit.encoder else {}
    for smooth in groups.smooths:
        kept = smooth.name in curves and np.isin(curves[smooth.name][1], fit.aliasing.kept).sum()
        require(len(smooth.places) == kept > 0, "the smooths are not the formula's")
    if groups.instruments is not None:
        require(_is_whole(groups.instruments, count), "the first stage is not the parameters'")
    in_range = all(each.places.max(initial=0) < count for each in groups.smooths)
    require(in_range, "the smooths are not the parameters'")
    require(
        (groups.centre is None or groups.centre.shape == (count,))
        and (
            groups.wobbles is None
            or (groups.wobbles.shape[1:] == (count,) and not len(groups.wobbles) % count)
        ),
        "the groups' errors are not the parameters'",
    )


def _is_whole(own: Instruments, parameters: int) -> bool:
    count, test = len(own.places), own.test
    if test is not None and not (
        test.moments.shape == (count + 1, len(own.excluded))
        and test.root.shape[:-1] == (test.moments.size,)
        and test.centres.shape == test.scales.shape == (count,)
        and np.isfinite(test.moments.sum() + test.root.sum() + test.centres.sum())
        and (test.scales > 0).all()
    ):
        return False
    in_range = own.places.max(initial=0) < parameters and own.weak.max(initial=0) < count
    is_tested = (test is not None) == bool(len(own.weak))
    return in_range and is_tested and own.first_stage.shape == (count, len(FIRST_STAGE))
