"""What a race needs to know of a problem."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

# Seconds over which a quick call is averaged, so that the clock's grain does not show.
SPELL = 0.15
STATUSES: set[str] = set()  # those that fitproof has given in this process


class Timed(NamedTuple):
    """What a contestant returns if it keeps its own time."""

    seconds: float
    answer: Any


class Tunable(NamedTuple):
    """A peer that takes a tolerance, and those to try, loosest first."""

    call: Callable[[float], Any]
    ladder: tuple[float, ...]


@dataclass(frozen=True)
class Case:
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any] | Tunable]  # the fastest known comes first
    cost: Callable[[Any], Any] | None = None  # lower is better; without one, answers must match
    within: float = 1e-6  # relative
    target: float | None = None  # the peer's seconds over fitproof's
    input_bytes: int | None = None  # given where fitproof's memory is to be measured
    patience: float = 40  # seconds for each contestant


def tunable(call: Callable[[float], Any], loosest: int, tightest: int = 12) -> Tunable:
    """A peer whose tolerance falls tenfold, from 10 ** -loosest to 10 ** -tightest."""
    return Tunable(call, tuple(float(f"1e-{digits}") for digits in range(loosest, tightest + 1)))


def noted(result: Any) -> Any:
    """Note the status of a result or an estimator of fitproof's, and pass it on."""
    found = getattr(result, "solution_", None) or getattr(result, "solution", result)
    for one in found if isinstance(found, list) else [found]:
        STATUSES.update(getattr(one, "statuses", None) or [one.status])
    return result


def timed(call: Callable[..., Any], *arguments: float) -> Timed:
    count, spent, began = 0, 0.0, time.perf_counter()
    while spent < SPELL:
        answer = call(*arguments)
        count, spent = count + 1, time.perf_counter() - began
    return answer if isinstance(answer, Timed) else Timed(spent / count, answer)
