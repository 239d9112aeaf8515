"""Kinds of value in a saved file. Each writes strict JSON, and checks what it reads back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from fitproof.certificate.certificate import Certificate, Evidence
from fitproof.certificate.verdict import Status
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.quoting import listed, shown

_NOT_FINITE = ("nan", "inf", "-inf")


@dataclass(frozen=True)
class Kind:
    """`read` takes the JSON value, and its place in the file for a message."""

    write: Callable[[Any], Any]
    read: Callable[[Any, str], Any]
    # Its entry in a record, where that is not named as the attribute is.
    entry: str | None = None


def require(holds: object, cause: str) -> None:
    if not holds:
        raise InputError(cause)


def _checked(wanted: str, test: Callable[[Any], bool]) -> Callable[[Any, str], Any]:
    def read(value: Any, place: str) -> Any:
        if not test(value):
            raise InputError(
                say(
                    f"{place} must be {wanted}, not {shown(value)}",
                    f"{place} 的类型或取值有误：{shown(value)}",
                )
            )
        return value

    return read


_list = _checked("a list", lambda value: isinstance(value, list))
_object = _checked("an object", lambda value: isinstance(value, dict))


def _write_number(value: Any) -> Any:
    if isinstance(value, int | np.integer):
        return int(value)
    return float(value) if math.isfinite(value) else str(float(value))


def _read_number(value: Any, place: str) -> Any:
    if type(value) is float or (type(value) is int and abs(value) < 2**63):
        return value
    require(
        value in _NOT_FINITE,
        say(
            f"{place} must be a number, not {shown(value)}",
            f"{place} 必须是数值，不能是 {shown(value)}",
        ),
    )
    return float(value)


def _write_array(values: Any) -> Any:
    array = np.asarray(values, np.float64)
    flat = array.ravel().tolist()
    if not np.isfinite(array).all():
        flat = [_write_number(value) for value in flat]
    return {"shape": list(array.shape), "values": flat}


def _read_array(saved: Any, place: str) -> Any:
    shape = part(saved, "shape", many(COUNT), place)
    values = part(saved, "values", Kind(list, _list), place)
    if set(map(type, values)) - {float}:
        values = [_read_number(value, f"{place}.values") for value in values]
    fits = len(shape) <= 2 and math.prod(shape) == len(values)
    require(
        fits,
        say(
            f"{place} has {len(values)} values, which do not fill its shape",
            f"{place} 有 {len(values)} 个值，与其形状不符",
        ),
    )
    return np.array(values, np.float64).reshape(shape)[()]


TEXT = Kind(str, _checked("text", lambda value: isinstance(value, str)))
FLAG = Kind(bool, _checked("true or false", lambda value: isinstance(value, bool)))
COUNT = Kind(int, _checked("a count", lambda value: type(value) is int and 0 <= value < 2**31))
NUMBER = Kind(_write_number, _read_number)
ARRAY = Kind(_write_array, _read_array)
COUNTS = Kind(
    lambda values: values.tolist(),
    lambda saved, place: np.array(many(COUNT).read(saved, place), np.intp),
)


def one_of(*words: str) -> Kind:
    return Kind(str, _checked(f"one of {listed(words, len(words))}", lambda word: word in words))


def optional(kind: Kind) -> Kind:
    return Kind(
        lambda value: None if value is None else kind.write(value),
        lambda saved, place: None if saved is None else kind.read(saved, place),
    )


def many(kind: Kind) -> Kind:
    """A tuple, as a list."""
    return Kind(
        lambda values: [kind.write(value) for value in values],
        lambda saved, place: tuple(kind.read(each, place) for each in _list(saved, place)),
    )


def named(kind: Kind) -> Kind:
    """A dict with any text as its keys."""
    return Kind(
        lambda values: {name: kind.write(value) for name, value in values.items()},
        lambda saved, place: {
            name: kind.read(each, place) for name, each in _object(saved, place).items()
        },
    )


def record(build: Callable[..., Any], /, **fields: Kind) -> Kind:
    """An object, by these of its attributes."""
    return Kind(
        lambda value: {
            kind.entry or name: kind.write(getattr(value, name)) for name, kind in fields.items()
        },
        lambda saved, place: build(
            **{name: part(saved, kind.entry or name, kind, place) for name, kind in fields.items()}
        ),
    )


def with_defaults(kind: Kind, /, **absent: Any) -> Kind:
    """A record whose older files lack these entries. Each is given as a file would hold it."""
    return Kind(
        kind.write,
        lambda saved, place: kind.read(absent | saved if isinstance(saved, dict) else saved, place),
    )


def part(saved: Any, name: str, kind: Kind, place: str) -> Any:
    """Read one entry of a JSON object."""
    require(
        name in _object(saved, place), say(f"{place}.{name} is missing", f"缺少 {place}.{name}")
    )
    return kind.read(saved[name], f"{place}.{name}")


def _kind_of_older(solver: str, lower_bound: float, stationarity: float | None) -> Evidence:
    """Formats 1 and 2 name no kind. Their only non-convex bound is that of a curve under L0."""
    if stationarity is None:
        return "duality_gap"
    if lower_bound == -math.inf:
        return "stationarity"
    return "closed_form" if solver == "closed_form" else "exhaustive_search"


def _solution(certificate: dict[str, Any], solver: str, **rest: Any) -> Any:
    from fitproof.solve.solution import Solution  # and SciPy, which a plain prediction spares

    kind = certificate.pop("kind") or _kind_of_older(
        solver, certificate["lower_bound"], certificate["stationarity"]
    )
    return Solution(certificate=Certificate(kind, **certificate), solver=solver, **rest)


SOLUTION = record(
    _solution,
    x=ARRAY,
    intercept=ARRAY,
    status=one_of(*get_args(Status)),
    solver=TEXT,
    certificate=with_defaults(
        record(
            dict,
            kind=optional(one_of(*get_args(Evidence))),
            objective=NUMBER,
            lower_bound=NUMBER,
            gap=NUMBER,
            violation=NUMBER,
            tol=NUMBER,
            feasible=FLAG,
            stationarity=optional(NUMBER),
        ),
        kind=None,
    ),
)


# A file does not depend on the language that was in force during the fit.
NOTES = many(Kind(lambda note: str(getattr(note, "english", note)), TEXT.read))
