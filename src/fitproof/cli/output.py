"""Results as JSON."""

import json
import math
from dataclasses import asdict
from typing import Any

import fitproof as fp


def fit_record(fit: "fp.Fit") -> dict[str, Any]:
    return {
        "formula": fit.formula,
        "family": fit.family.name,
        "coef": fit.coef.to_dict(),
        "std_error": fit.std_error.to_dict(),
        "p_value": fit.p_value.to_dict(),
        **{str(side): ends.to_dict() for side, ends in fit.conf_int().items()},
        **fit.statistics,
        "aliased": fit.aliased,
        "alpha": fit.alpha,
        "status": fit.solution.status,
        "solver": fit.solution.solver,
        "certificate": asdict(fit.solution.certificate),
        "notes": [*fit.family.describe(), *fit.notes],
    }


def as_json(record: dict[str, Any]) -> str:
    return json.dumps(_without_nan(record), indent=2, allow_nan=False)


def _without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
