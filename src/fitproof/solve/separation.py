"""Find that a smooth loss falls for ever, as a logistic one does where classes are separated."""

import numpy as np

from fitproof.certificate.dual_repair import repairable
from fitproof.certificate.escape import escape_direction
from fitproof.display.language import Phrase, say
from fitproof.display.phrases import few, spaced
from fitproof.errors import UnboundedError
from fitproof.program.budget import budgets, priced
from fitproof.program.grouped import Grouped
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.smooth_part import entropies, with_parts
from fitproof.solve.normal_form import NormalForm

# Each Newton step along a direction of escape moves some prediction by a whole unit. A solve whose
# steps are under this share of one is closing in, and the judge still asks whether it has arrived.
_CLOSING_IN = 0.1
MOST_NAMED = 10


def may_be_running_off(program: Program, before: Point, after: Point) -> bool:
    """Whether a late step is long enough to be worth a search for separation."""
    function = program.loss.function
    if program.pieces or not function.can_escape:
        return bool(program.pieces)
    moves = np.abs(after.eta - before.eta)
    if program.loss.design.intercept and not program.penalty.unchecked().any():
        moves = np.abs(after.theta[:1] - before.theta[:1])  # Nothing else is free to run.
    return not moves.max() < _CLOSING_IN * min(function.unit, 1.0)


def can_escape(program: Program) -> bool:
    """Whether a smooth term may fall for ever, as a logistic loss can."""
    smooth = [program.loss.function, *(p.function for p in with_parts(program) if p.is_smooth)]
    return any(function.can_escape for function in smooth)


def refuse_if_separated(form: NormalForm, program: Program, point: Point, deadline: float) -> None:
    """Raise UnboundedError if a smooth loss falls for ever."""
    if not can_escape(program):
        return
    # Looser than FEASIBLE, since a solve that is running off never polishes its point.
    if program.violation(point.theta) > 1e-6:
        return  # Nothing is unbounded until something is feasible.
    if entropies(program):
        return
    if budgets(program):
        program, point, _ = priced(program, point)
    grouped = Grouped.of(program)
    whole = repairable(program, point) if program.pieces and not grouped else point
    direction = escape_direction(whole, grouped or program.penalty, deadline)
    if direction is not None:
        names = form.names(np.flatnonzero(direction))
        raise separation(whole.loss.function.escapes().meaning, names)


def separation(meaning: str, names: list[str]) -> UnboundedError:
    """Whole in both languages, since a report may quote it later in the other."""
    found, listed = (
        meaning if isinstance(meaning, Phrase) else Phrase(meaning, meaning),
        listed_columns(names),
    )
    message = say(
        f"{found.english} by {listed.english}. The fit improves for ever as the coefficients grow, "
        "so no finite estimate exists (separation). Remove or merge what separates, or add a "
        "penalty.",
        spaced("仅凭", listed.chinese, f"，{found.chinese}。")
        + "系数越大拟合越好，因此不存在有限的估计（分离）。"
        "请删去或合并造成分离的变量，或加上惩罚。",
    )
    return UnboundedError(message, names)


def listed_columns(names: list[str]) -> Phrase:
    if not (columns := [name for name in names if name != "Intercept"]):
        return Phrase("the intercept alone", "截距")
    some = few(columns, MOST_NAMED)
    if len(columns) == 1:
        return some
    return Phrase(f"a combination of {some.english}", spaced(some.chinese, "的组合"))
