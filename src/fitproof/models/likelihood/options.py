"""What the user holds, frees, bounds and starts from."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.likelihood.family import DistributionFamily
from fitproof.tables.columns.table import listed, shown


@dataclass(frozen=True)
class ParameterOptions:
    """Each entry goes by the parameter's name."""

    fixed: dict[str, float]
    free: tuple[str, ...]
    start: dict[str, float]
    bounds: dict[str, tuple[float, float]]

    @classmethod
    def of(
        cls, families: Sequence[DistributionFamily], fixed: Any, free: Any, start: Any, bounds: Any
    ) -> Any:
        """Check the options. Each name must belong to at least one of the families."""
        names = list(dict.fromkeys(name for family in families for name in family.names))
        if isinstance(free, str) or not isinstance(free, Iterable):
            free = [] if free is None else [free]
        options = cls(
            {k: _finite(v, f"fixed[{k!r}]") for k, v in _by_name(fixed, "fixed", names).items()},
            tuple(_by_name(dict.fromkeys(map(str, free)), "free", names)),
            {k: _finite(v, f"start[{k!r}]") for k, v in _by_name(start, "start", names).items()},
            {k: _pair(v, k) for k, v in _by_name(bounds, "bounds", names).items()},
        )
        if both := [name for name in options.free if name in options.fixed]:
            raise InputError(
                say(
                    f"{listed(both)} cannot be both fixed and free.",
                    f"{listed(both)} 不能既固定又自由。",
                )
            )
        return options

    def for_family(self, family: DistributionFamily) -> "ParameterOptions":
        """With all that this family holds in `fixed`, and bounds for each of its parameters."""
        asked = {*self.free, *self.start, *self.bounds}
        usual = {name: value for name, value in family.held.items() if name not in asked}
        fixed = {k: v for k, v in (usual | self.fixed).items() if k in family.names}
        start = {k: v for k, v in self.start.items() if k in family.names and k not in fixed}
        bounds = {}
        for name, (least, most) in family.domains.items():
            low, high = self.bounds.get(name, (least, most))
            bounds[name] = low, high = max(low, least), min(high, most)
            if low >= high:
                raise InputError(
                    say(
                        f"The bounds leave {name} no room: in {family.name} it lies between "
                        f"{least:g} and {most:g}.",
                        f"所给范围使 {name} 无值可取：在 {family.name} 中它介于 {least:g} 和 "
                        f"{most:g} 之间。",
                    )
                )
            value = fixed.get(name, start.get(name))
            if value is not None and not low <= value <= high:
                raise InputError(
                    say(
                        f"{name} must lie between {low:g} and {high:g}, not at {value:g}.",
                        f"{name} 必须在 {low:g} 和 {high:g} 之间，不能是 {value:g}。",
                    )
                )
            if value is not None and name in family.whole and not value.is_integer():
                raise InputError(
                    say(
                        f"{family.name}'s {name} must be a whole number, not {value:g}.",
                        f"{family.name} 的 {name} 必须是整数，不能是 {value:g}。",
                    )
                )
        return ParameterOptions(fixed, (), start, bounds)

    def holding(self, name: str, value: float) -> "ParameterOptions":
        return replace(self, fixed=self.fixed | {name: value})


def _by_name(given: Any, option: str, names: list[str]) -> Mapping[str, Any]:
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise InputError(
            say(
                f"{option} must be a dict by parameter, whose names are {listed(names)}.",
                f"{option} 必须是以参数名为键的字典，参数为 {listed(names)}。",
            )
        )
    if unknown := [name for name, _ in given.items() if name not in names]:
        raise InputError(
            say(
                f"{option} names {listed(unknown)}, but the parameters are {listed(names)}.",
                f"{option} 中写的是 {listed(unknown)}，但参数为 {listed(names)}。",
            )
        )
    return dict(given.items())


def _finite(value: Any, place: str) -> float:
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise InputError(
            say(
                f"{place} must be a finite number, not {shown(value)}.",
                f"{place} 必须是有限的数值，不能是 {shown(value)}。",
            )
        )
    return float(value)


def _pair(given: Any, name: str) -> tuple[float, float]:
    try:
        low, high = given
        pair = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    except (TypeError, ValueError):
        pair = math.nan, math.nan
    if not pair[0] < pair[1]:
        raise InputError(
            say(
                f"bounds[{name!r}] must be (lower, upper) with lower < upper, and None for no "
                f"bound, not {shown(given)}.",
                f"bounds[{name!r}] 必须写成 (下限, 上限) 且下限小于上限，无界时用 None，不能是 "
                f"{shown(given)}。",
            )
        )
    return pair
