"""Add and remove one term at a time."""

import math
from dataclasses import dataclass, replace

from fitproof.display.language import local, say
from fitproof.errors import InputError, UnboundedError
from fitproof.models.regression.selection.candidates import Candidates, Score
from fitproof.models.regression.selection.record import Selection, Step
from fitproof.models.regression.selection.scope import Model, Scope
from fitproof.tables.columns.table import shown

# Log-likelihoods and log p-values this close are tied. Neither depends on the data's units.
_TIE = 1e-7

_OUT_OF_ROWS = say(
    "The search ran out of rows for more terms, so the model may be fitting noise. "
    'Prefer a small p-to-enter, or penalty="lasso".',
    "样本量已不足以引入更多变量，模型可能在拟合噪声。"
    '宜采用更严的引入标准，或改用 Lasso 回归（penalty="lasso"）。',
)


@dataclass(frozen=True)
class Move:
    """A term that enters or leaves, and the score after it."""

    term: int
    enters: bool
    score: Score


class StepwiseSearch:
    """A walk that never returns to a model, and so must end.

    Parameters
    ----------
    thresholds
        The p-values to enter and to remove.
    """

    def __init__(
        self,
        candidates: Candidates,
        scope: Scope,
        direction: str,
        criterion: str,
        thresholds: tuple[float, float],
    ) -> None:
        self.candidates, self.scope = candidates, scope
        self.direction, self.criterion = direction, criterion
        self.enter, self.remove = thresholds
        self.cost = candidates.cost(criterion)
        self.notes: dict[str, None] = {}

    def run(self, start: Model) -> Selection:
        first = self._starting_score(start)
        model, score, visited, steps = start, first, {start}, []
        while move := self._next(model, score):
            name = self.scope.terms[move.term].name
            if (error := move.score.separation) is not None and not self.scope.is_lenient:
                raise UnboundedError(
                    say(
                        f"Selection would next take {shown(name)}, the best of the terms. {error}",
                        f"变量选择下一步将选入最优的项 {shown(name)}。{error}",
                    ),
                    error.columns,
                ) from error
            if model ^ {move.term} in visited:
                cycle = say(
                    f"The search ended where moving {shown(name)} would begin a cycle.",
                    f"再引入或剔除“{name}”将陷入循环，筛选到此结束。",
                )
                self.notes[cycle] = None
                break
            df = abs(move.score.parameters - score.parameters)
            steps.append(Step("+" if move.enters else "-", name, df, self._value(move, score)))
            model, score = model ^ {move.term}, move.score
            visited.add(model)
        by_p = self.criterion == "p"
        return Selection(
            self.direction,
            self.criterion,
            self.scope.names(model),
            tuple(steps),
            start=self.scope.names(start),
            start_value=None if by_p else finite(first.criterion(self.cost)),
            enter=self.enter if by_p else None,
            remove=self.remove if by_p else None,
            notes=tuple(self.notes),
        )

    def _starting_score(self, start: Model) -> Score:
        score = self.candidates.score(self.scope.columns(start))
        if score is None:
            raise InputError(
                say(
                    "The search would start from a model that fits all "
                    f'{self.candidates.sample.n} rows by its size alone. Use select="forward", '
                    'Stepwise("both", start="empty"), or penalty="lasso".',
                    f"搜索的起始模型仅凭参数个数就能完全拟合全部 {self.candidates.sample.n} 行。"
                    '请用 select="forward"、Stepwise("both", start="empty") 或 penalty="lasso"。',
                )
            )
        if (error := score.separation) is not None and not self.scope.is_lenient:
            raise UnboundedError(
                say(
                    f'Selection cannot start from this model. {error} Or use select="forward", '
                    "which may not need the terms that separate.",
                    f'变量选择无法从该模型开始。{error}也可以用 select="forward"，'
                    "它未必会选入造成分离的项。",
                ),
                error.columns,
            ) from error
        return score

    def _next(self, model: Model, now: Score) -> Move | None:
        """A bound flatters its move. So a move that wins on its true score beats all the rest."""
        moves = self._moves(model)
        while (move := self._choose(moves, now)) and move.score.is_bound:
            score = self.candidates.score(self.scope.columns(model ^ {move.term}))
            assert score is not None
            moves[moves.index(move)] = replace(move, score=score)
        return move

    def _moves(self, model: Model) -> list[Move]:
        terms = [] if self.direction == "forward" else self.scope.may_leave(model)[::-1]
        terms += [] if self.direction == "backward" else self.scope.may_enter(model)
        changes = [self.scope.columns([term]) for term in terms]
        scores = self.candidates.neighbours(self.scope.columns(model), changes)
        if None in scores:
            self.notes[local(_OUT_OF_ROWS)] = None
        scored = zip(terms, scores, strict=True)
        return [Move(term, term not in model, score) for term, score in scored if score]

    def _choose(self, moves: list[Move], now: Score) -> Move | None:
        """A term that adds nothing leaves first, and a tie favours the formula's earlier term."""
        useful = [move for move in moves if move.score.parameters != now.parameters]
        for move in moves:
            if not move.enters and move.score.parameters == now.parameters:
                return move
        if self.criterion != "p":
            changes = {
                move: self.cost * (move.score.parameters - now.parameters)
                - move.score.gain_over(now)
                for move in useful
            }
            return _least(changes, -_TIE)
        leaving = {move: -self._log_p(move, now) for move in useful if not move.enters}
        entering = {move: self._log_p(move, now) for move in useful if move.enters}
        return _least(leaving, -math.log(self.remove)) or _least(entering, math.log(self.enter))

    def _log_p(self, move: Move, now: Score) -> float:
        small, large = (now, move.score) if move.enters else (move.score, now)
        return self.candidates.log_p(small, large)

    def _value(self, move: Move, now: Score) -> float | None:
        if self.criterion == "p":
            return math.exp(self._log_p(move, now))
        return finite(move.score.criterion(self.cost))


def _least(values: dict[Move, float], limit: float) -> Move | None:
    """The first move of least value, if that is below the limit."""
    least = min(values.values(), default=math.inf)
    best = (move for move, value in values.items() if value < limit and value <= least + _TIE)
    return next(best, None)


def finite(value: float) -> float | None:
    """A criterion as the log holds it."""
    return value if math.isfinite(value) else None
