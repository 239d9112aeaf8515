"""A saved curve, entry by entry. No entry may change its name or its meaning."""

from typing import Any

import numpy as np

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.support import References
from fitproof.models.curves.curve import Curve
from fitproof.models.curves.fit import CurveFit
from fitproof.models.curves.named import TITLES
from fitproof.models.curves.options import ERRORS
from fitproof.models.curves.ranking import REMARKS, CurveRank
from fitproof.models.curves.task import LOSSES
from fitproof.models.regression.saved_format import PREDICTION_STATE
from fitproof.models.saving.kinds import (
    ARRAY,
    COUNT,
    NOTES,
    NUMBER,
    SOLUTION,
    TEXT,
    Kind,
    many,
    named,
    one_of,
    optional,
    record,
    require,
    with_defaults,
)
from fitproof.tables.formula.measures import NO_MEASURES, Measures


def _read_measures(saved: Any, place: str) -> Measures:
    try:
        return Measures.from_dict(saved)
    except ValueError as error:
        raise InputError(say(f"in {place}, {error}", f"{place} 中，{error}")) from None


_TEXTS, _KIND = many(TEXT), one_of(*TITLES)
_FIT = record(
    CurveFit,
    curve=record(Curve, source=TEXT, columns=_TEXTS, names=_TEXTS, kind=optional(_KIND)),
    response=TEXT,
    loss=one_of(*LOSSES),
    delta=NUMBER,
    penalty=optional(TEXT),
    parameters=ARRAY,
    band_root=optional(ARRAY),
    blind=ARRAY,
    df=optional(NUMBER),
    statistics=named(NUMBER),
    solution=SOLUTION,
    undetermined=_TEXTS,
    at_bound=_TEXTS,
    fixed=_TEXTS,
    digits=COUNT,
    prediction_state=PREDICTION_STATE,
    ranks=many(
        record(
            CurveRank,
            kind=_KIND,
            source=TEXT,
            parameters=COUNT,
            error=NUMBER,
            remark=one_of(*REMARKS),
        )
    ),
    notes=NOTES,
    errors=one_of(*ERRORS),
    multipliers=_TEXTS,
    errors_lead=optional(NUMBER),
    references=optional(record(References, df=ARRAY, widening=ARRAY)),
    measures=Kind(Measures.to_dict, _read_measures),
)


# A file without the last five entries has additive errors, and the usual tests.
MODEL = with_defaults(
    _FIT,
    errors="additive",
    multipliers=[],
    errors_lead=None,
    references=None,
    measures=NO_MEASURES.to_dict(),
)


def check_parts_agree(fit: CurveFit) -> None:
    """Refuse entries that are each of the right kind, but do not make one model."""
    fit.curve.check()
    count = len(set(fit.names))
    require(
        fit.parameters.shape == (count,) == (len(fit.names),),
        say(f"there are not {count} parameters", f"参数不是 {count} 个"),
    )
    require(np.isfinite(fit.parameters).all(), say("a parameter is not finite", "有参数不是有限值"))
    for matrix in (fit.blind,) if fit.band_root is None else (fit.blind, fit.band_root):
        require(
            matrix.ndim == 2 and len(matrix) == count >= matrix.shape[1],
            say("the covariance is not the parameters'", "协方差与参数不符"),
        )
    require(
        set(fit.multipliers) <= set(fit.names),
        say("a multiplier is not a parameter", "有乘数不是参数"),
    )
    if (tests := fit.references) is not None:
        require(
            tests.df.shape == tests.widening.shape == (count,),
            say("the tests are not the curve's", "检验与曲线不符"),
        )
    require(fit.digits <= 17, say("the equation has too many digits", "方程的位数过多"))
    fit.prediction_state.require_whole()
