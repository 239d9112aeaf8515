"""Losses for times that may be censored."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fitproof.arrays import Floats, Indices, label_codes, shared_index, vector
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.functions.moments import misordered
from fitproof.functions.risk_sets import PartialLikelihood
from fitproof.functions.row_losses import PoissonLoss, WithBarriers
from fitproof.functions.smooth import RowSum
from fitproof.functions.tied_times import spells_with_ties_restored
from fitproof.operators.design import Design
from fitproof.program.layout import Layout
from fitproof.program.point import SmoothLoss
from fitproof.terms.loss import Loss, with_leading_columns


class SurvivalLoss(Loss):
    """A loss whose y is a time, with `event` 1 where it ended in the event and 0 where censored."""

    def __init__(
        self,
        X: Any,
        time: ArrayLike,
        event: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        shared_index(X=X, time=time, event=event, weights=weights, offset=offset)
        super().__init__(X, time, weights=weights, offset=offset)
        self.event = vector(event, "event", len(self.y))
        if (odd := (self.event != 0) & (self.event != 1)).any():
            row = int(np.argmax(odd))
            raise InputError(
                say(
                    f"event must hold 0 and 1, but row {row} holds {self.event[row]:g}.",
                    f"event 只能是 0 或 1，但第 {row} 行为 {self.event[row]:g}。",
                )
            )
        if not self._mean(self.event):
            raise InputError(
                say(
                    "There are no events: every time is censored.",
                    "没有任何事件：所有时间都是删失的。",
                )
            )

    def _target(self, y: ArrayLike) -> Floats:
        return vector(y, "time", self.matrix.shape[0])

    @property
    def strata(self) -> Floats:
        return self.event

    def rows(self, rows: Indices) -> Self:
        part = super().rows(rows)
        part.event = self.event[rows]
        return part


class Cox(SurvivalLoss):
    """The negative partial log-likelihood of Cox's model, with Efron's rule for ties.

    Σ over events of weight·(log Σ over those still at risk of weight·exp(η) - η), with η = Xw +
    offset. The baseline hazard does an intercept's work, so an intercept comes back as 0.

    Parameters
    ----------
    X, weights, offset
        As for `SquaredError`.
    time, event : array_like
        When each row ended, and whether in the event (1) or by censoring (0). Times that differ
        only by rounding are tied.
    strata : array_like, optional
        A label for each row. Each stratum has a baseline hazard of its own.
    entry : array_like, optional
        When each row came under risk. It is at risk at the times t with entry < t ≤ time.
    """

    has_own_intercepts = True

    def __init__(
        self,
        X: Any,
        time: ArrayLike,
        event: ArrayLike,
        *,
        strata: ArrayLike | None = None,
        entry: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        by_row = {"strata": strata, "entry": entry, "weights": weights, "offset": offset}
        shared_index(X=X, time=time, event=event, **by_row)
        super().__init__(X, time, event, weights=weights, offset=offset)
        entry = None if entry is None else vector(entry, "entry", len(self.y))
        self.y, self.entry = spells_with_ties_restored(self.y, entry)
        if self.entry is not None and (bad := misordered(self.entry, self.y, self.event > 0)).any():
            raise InputError(
                say(
                    f"time must be later than entry, but in row {bad.argmax()} it is not.",
                    f"time 必须晚于 entry，但第 {bad.argmax()} 行不是这样。",
                )
            )
        self.groups = None if strata is None else label_codes(strata, "strata", len(self.y), "row")

    def rows(self, rows: Indices) -> Self:
        part = super().rows(rows)
        part.groups = None if self.groups is None else self.groups[rows]
        part.entry = None if self.entry is None else self.entry[rows]
        return part

    def _bind(self, design: Design) -> tuple[SmoothLoss, Layout]:
        design = Design(design.matrix, False, design.shift)
        given = self.y, self.event, self.groups, self.weights
        if self.entry is None:
            function = PartialLikelihood(*given)
        else:
            from fitproof.functions.late_entry import LateEntryLikelihood

            function = LateEntryLikelihood(*given, self.entry)
        return SmoothLoss(function, design, self.offset), Layout.of(design)

    def scored_parts(self, test: Indices) -> list[Indices]:
        return [test]

    def scorer(
        self, train: Indices, test: Indices, intercept: bool
    ) -> Callable[[Floats, Floats], Floats]:
        """What the held-out rows add to the training rows' loss: alone, their risk sets are too
        thin.
        """
        sets = np.sort(np.append(train, test)), train
        both, known = (self.training_rows(rows).bind(True)[0] for rows in sets)

        def values(loss: Any, x: Floats) -> Floats:
            return np.asarray(loss.function.evaluate_each(loss.predictors(x))[0])

        return lambda x, _: values(both, x) - values(known, x)

    def formula(self, intercept: bool) -> str:
        return f"-log partial likelihood({self._prediction(False)})"


class Weibull(SurvivalLoss):
    """The Weibull model γ·y = b + Xw + ε, for y the log of a time and ε of the extreme-value law.

    In γ, b and w it is convex: a Poisson loss on the events, and a barrier on γ. The intercepts
    are γ, and then b if it is asked for.
    """

    def _bind(self, design: Design) -> tuple[SmoothLoss, Layout]:
        y, events = self.y - (0 if self.offset is None else self.offset), self._mean(self.event)
        lead = np.column_stack([np.append(y, 1), np.append(-np.ones(len(y)), 0)])
        weights = np.ones(len(y)) if self.weights is None else self.weights
        loss = WithBarriers(
            PoissonLoss(),
            False,
            say(
                "Censored times are separated, or events fitted exactly,",
                "删失时间可完全分开，或事件时间可精确拟合",
            ),
        )
        totals = np.append(weights, events * self.total_weight or 1e-300)
        function = RowSum(loss, np.append(self.event, np.nan), totals)
        shape = 1 / (np.sqrt(self._mean(y**2)) or 1.0)
        level = shape * y.max() + np.log(self._mean(np.exp(shape * (y - y.max()))) / (events or 1))
        count = 1 + design.intercept
        shift = np.vstack([0 * design.shift, design.shift])[:count]
        layout = Layout(shift, np.array([shape, level])[:count], is_vector=True)
        return SmoothLoss(
            function, with_leading_columns(lead[:, :count], design.matrix), None
        ), layout

    def formula(self, intercept: bool) -> str:
        return f"-log Weibull likelihood({self._prediction(intercept)})"
