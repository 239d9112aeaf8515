"""Curves by name."""

import math
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.curves.curve import Curve
from fitproof.tables.formula.expressions import quote

# In each form, x is the column, and u the column as measured from an origin.
_FORMS = {
    "line": "{a} + {b}*{u}",
    "hyperbola": "{a} + {b}/({x} - {c})",
    "exponential": "{a}*exp({b}*{u})",
    "power": "{a}*{u}^{b}",
    "logistic": "{a}/(1 + exp(-{b}*({x} - {c})))",
    "gaussian": "{a}*exp(-({x} - {b})^2/(2*{c}^2))",
    "logistic4": "{d} + ({a} - {d})/(1 + exp(-{b}*({x} - {c})))",
    "hill": "{a} + ({d} - {a})/(1 + ({x}/{c})^{b})",
}
_LOG_LINES = {"exponential": "{a} + {b}*{u}", "power": "{a} + {b}*log({u})"}
TITLES = {
    "line": say("line", "直线"),
    "polynomial": say("polynomial", "多项式"),
    "hyperbola": say("hyperbola", "双曲线"),
    "exponential": say("exponential", "指数曲线"),
    "power": say("power", "幂函数"),
    "logistic": say("logistic", "逻辑斯蒂曲线"),
    "gaussian": say("Gaussian peak", "高斯峰"),
    "logistic4": say("four-parameter logistic", "四参数逻辑斯蒂曲线"),
    "hill": say("Hill dose-response", "Hill 剂量反应曲线"),
}
_SPELLINGS = {
    "linear": "line",
    "gaussian_peak": "gaussian",
    "peak": "gaussian",
    "four_parameter_logistic": "logistic4",
}
# Plain powers beyond this are too nearly dependent to leave the coefficients any digits.
MOST_DEGREE = 20


def kind_of(name: str) -> str | None:
    key = name.strip().lower().replace(" ", "_")
    return key if key in TITLES else _SPELLINGS.get(key)


@dataclass(frozen=True)
class NamedCurve:
    kind: str
    degree: int = 1

    def __post_init__(self) -> None:
        if type(self.degree) is not int or not 0 <= self.degree <= MOST_DEGREE:
            raise InputError(
                say(
                    f"degree must be a whole number from 0 to {MOST_DEGREE}, not {self.degree!r}.",
                    f"degree 必须是 0 到 {MOST_DEGREE} 的整数，不能是 {self.degree!r}。",
                )
            )

    def curves(self, column: str, x: Floats) -> list[Curve]:
        """The usual form, and then one with an origin among the data, for when that overflows."""
        spelling, origin = quote(column), _origin(x)
        shifted = f"({spelling} {'-' if origin > 0 else '+'} {abs(origin):.17g})"
        if self.kind in ("line", "polynomial"):
            # Powers of a far-off x cancel, and would leave the curve too few digits.
            distance = np.abs(x).max() / (np.ptp(x) or np.inf)
            return [
                self._curve(
                    column, shifted if distance > 1e8 ** (1 / max(self.degree, 1)) else spelling
                )
            ]
        moved = {"exponential": shifted, "power": f"({spelling}/{origin:.17g})"}.get(self.kind)
        return [self._curve(column, u) for u in (spelling, moved if origin else None) if u]

    def _curve(self, column: str, u: str) -> Curve:
        def unused(name: str) -> str:
            return name + "_" * (name == column)

        if self.kind == "polynomial":
            names = [unused(f"b{k}") for k in range(self.degree + 1)]
            powers = ["", f"*{u}", *(f"*{u}^{k}" for k in range(2, self.degree + 1))]
            source = " + ".join(name + power for name, power in zip(names, powers, strict=False))
            return Curve(source, (column,), tuple(names), kind=self.kind)
        form, line = _FORMS[self.kind], _LOG_LINES.get(self.kind)
        letters = {name: unused(name) for name in "abcd" if f"{{{name}}}" in form}
        return Curve(
            form.format(x=quote(column), u=u, **letters),
            (column,),
            tuple(letters.values()),
            kind=self.kind,
            log_line=line and line.format(u=u, **letters),
        )


def _origin(x: Floats) -> float:
    """A round number near the middle."""
    span = float(np.ptp(x))
    return round(float(x.min()) + span / 2, -math.floor(math.log10(span))) if span else 0.0
