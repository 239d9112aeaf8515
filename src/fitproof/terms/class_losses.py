"""Losses for a response of more than two classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import logit

from fitproof.arrays import Floats, label_codes
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.functions.row_losses import LogLoss, WithBarriers
from fitproof.functions.smooth import RowSum
from fitproof.functions.softmax import Softmax
from fitproof.operators.design import Design
from fitproof.operators.replicated import Replicated
from fitproof.program.layout import Layout, broadcast_intercepts
from fitproof.program.point import SmoothLoss
from fitproof.terms.loss import Loss, with_leading_columns


class ClassLoss(Loss):
    """A loss whose y is each row's position among the sorted `classes`."""

    def _target(self, y: ArrayLike) -> Floats:
        codes = label_codes(y, "y", self.matrix.shape[0], "row")
        self.classes = np.unique(y)
        if np.count_nonzero(np.bincount(codes, self.weights)) < 2:
            raise InputError(
                say(
                    "y holds one class only. A classifier needs rows of two or more.",
                    "y 只有一个类别。分类至少需要两个类别的数据。",
                )
            )
        return codes.astype(float)

    @property
    def strata(self) -> Floats:
        return self.y

    def _class_weights(self) -> Floats:
        return np.bincount(self.y.astype(np.intp), self.weights, len(self.classes)).astype(float)


class Multinomial(ClassLoss):
    """Multinomial logistic regression: Σ weight·(log Σₖ exp(ηₖ) - η of the row's class), η = XW.

    The unknown W has a column for each of the sorted `classes`, and there is an intercept for each.
    Only differences between classes matter, so the intercepts sum to zero.

    Parameters
    ----------
    X, weights
        As for `SquaredError`.
    y : array_like
        Any labels.
    reference : bool
        Hold the first class at zero, and leave it out of W and the intercepts.
    """

    def __init__(
        self, X: Any, y: ArrayLike, *, weights: ArrayLike | None = None, reference: bool = False
    ) -> None:
        super().__init__(X, y, weights=weights)
        self.reference = bool(reference)
        self.shape = (self.matrix.shape[1], len(self.classes) - self.reference)

    def name_of(self, coefficient: int) -> str:
        return super().name_of(coefficient // self.shape[1])

    def spread(self) -> Floats:
        return np.repeat(super().spread(), self.shape[1])

    def _bind(self, design: Design) -> tuple[SmoothLoss, Layout]:
        (p, count), skipped = self.shape, int(self.reference)
        # The first class has no intercept of its own.
        lead = np.arange(1 - skipped, count)[: count * design.intercept]
        copy = np.concatenate([lead, np.tile(np.arange(count), p)])
        source = np.concatenate([0 * lead, np.repeat(np.arange(p), count) + design.intercept])
        contrasts = np.eye(count)[lead] - (1 - skipped) * np.eye(count)[0]
        # The floor keeps the start finite for a class with no rows.
        shares = np.log(np.maximum(self._class_weights() / self.total_weight, 1e-30))
        start = (shares[1:] - shares[0])[: len(lead)]
        kind = _SymmetricLayout if design.intercept and not skipped else Layout
        layout = kind(np.kron(design.shift[None], contrasts), start, is_vector=design.intercept)
        function = Softmax(self.y.astype(np.intp), len(self.classes), self.reference, self.weights)
        return SmoothLoss(
            function, Design.of(Replicated(design, count, copy, source)), None
        ), layout

    def formula(self, intercept: bool) -> str:
        return f"{self._sum()} -log softmax({self._prediction(intercept)})[y]"


@dataclass(frozen=True, eq=False)
class _SymmetricLayout(Layout):
    """θ holds each later class's intercept less the first's."""

    def _shown(self, intercepts: Floats) -> Floats:
        every = np.concatenate([np.zeros_like(intercepts[..., :1]), intercepts], axis=-1)
        return np.asarray(every - intercepts.sum(axis=-1, keepdims=True) / (self.count + 1))

    def from_user(self, x: Floats, intercept: Any) -> Floats:
        given = broadcast_intercepts(intercept, self.count + 1)
        return super().from_user(x, given[1:] - given[0])


class Ordinal(ClassLoss):
    """The proportional-odds model, logit P(y ≤ k) = thresholdₖ - Xw.

    Its intercepts are the thresholds.

    With a and b the logits above and below a row's class, its loss -log(σ(a) - σ(b)) is two
    logistic losses and a barrier on a - b, the distance between two thresholds. So it is a sum over
    rows.
    """

    has_own_intercepts = True

    def _bind(self, design: Design) -> tuple[SmoothLoss, Layout]:
        labels, totals = self.y.astype(np.intp), self._class_weights()
        upper, lower = np.flatnonzero(labels < len(totals) - 1), np.flatnonzero(labels > 0)
        rows, inner = np.append(upper, lower), np.flatnonzero(totals[1:-1])
        cuts = sparse.eye_array(len(totals) - 1, format="csr")
        lead = sparse.vstack(
            [cuts[labels[upper]], cuts[labels[lower] - 1], cuts[inner + 1] - cuts[inner]]
        )
        sides = np.repeat([1, -1, np.nan], [len(upper), len(lower), len(inner)])
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        loss = WithBarriers(LogLoss(), True, LogLoss.escape_meaning)
        function = RowSum(loss, sides, np.append(weights, totals[1:-1][inner]))
        offset = None if self.offset is None else np.pad(-self.offset[rows], (0, len(inner)))
        # The padding keeps the starting thresholds apart round a level with no rows.
        padded = totals + 1e-9 * totals.sum()
        start = logit(np.cumsum(padded)[:-1] / padded.sum())
        start += 0 if self.offset is None else self._mean(self.offset)
        layout = Layout(np.tile(-design.shift, (len(start), 1)), start, is_vector=True)
        return SmoothLoss(
            function, with_leading_columns(lead, design.matrix.rows(rows)), offset
        ), layout

    def formula(self, intercept: bool) -> str:
        return f"{self._sum()} -log P(y), with logit P(y ≤ k) = bₖ - ({self._prediction(False)})"
