"""Trial points at the data's own scales, read from the shape of an expression.

Terms of a sum get like sizes, the argument of exp or tanh varies by about 1 over the data, a
parameter that is added to a column lands near its values, and a frequency comes from a periodogram.
All of that scales with the data, so the units make no difference.

The shares and the ranges of decades here are judgements: most draws go where a parameter usually
lies, and the rest far afield. They decide how soon the search finds a valley, not where it ends.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.models.curves.tree import SUMS, Node

_ROOTS = {np.sqrt: 0.5, np.cbrt: 1 / 3, np.square: 2.0}
_WAVES = (np.sin, np.cos, np.tan)
_SCALE_FREE = (np.abs, np.sign, np.log, np.log2, np.log10, np.mod, np.floor_divide)
_PRODUCTS = (np.multiply, np.divide)
# A peak is placed to an eighth of a cycle over the span, which is near enough for a descent, and
# binning moves a phase by a sixteenth of a cycle at most. The last keeps the FFT to 8M points.
_PADDING, _BINS_A_CYCLE, _MOST_BINS = 8, 8, 2**20


@dataclass(frozen=True, eq=False)
class Draft:
    """Trial points in the making. NaN marks a parameter that is still to be drawn.

    Attributes
    ----------
    unexplained
        For every row, what the best curve so far leaves.
    probes
        The rows on which sizes are measured.
    height
        The response's size.
    """

    points: Floats
    lower: Floats
    upper: Floats
    unexplained: Floats
    probes: Indices
    height: float
    rng: np.random.Generator

    def chance(self, share: float) -> Mask:
        return self.rng.random(len(self.points)) < share

    def decades(self, low: float, high: float) -> Floats:
        return np.asarray(10 ** self.rng.uniform(low, high, len(self.points)))

    def near(self, size: Any) -> Floats:
        """Of about this size, with either sign, and now and then far from it."""
        factor = np.where(self.chance(0.75), self.decades(-1, 1), self.decades(-3, 3))
        return np.asarray(size * factor * np.where(self.chance(0.6), 1, -1))

    def at_some_row(self, values: Floats) -> Floats:
        """Each point's value at one of the probes, favouring those that are badly explained."""
        pull = np.square(self.unexplained[self.probes] / (np.abs(self.unexplained).max() or 1))
        pull += pull.mean() or 1
        rows = self.rng.choice(len(pull), len(self.points), p=pull / pull.sum())
        return np.asarray(values[np.arange(len(values)), rows])

    def assign(self, index: int, values: Floats) -> None:
        """A value past a bound is mirrored in it, or with two bounds drawn between them."""
        low, high = self.lower[index], self.upper[index]
        values = np.where(np.isfinite(values) & (values != 0), values, self.near(1.0))
        inside = np.where(values < low, 2 * low - values, np.minimum(values, 2 * high - values))
        if np.isfinite(high - low):
            share = np.where(self.chance(0.5), self.rng.random(len(values)), self.decades(-6, 0))
            inside = np.where(
                (low <= inside) & (inside <= high), inside, low + (high - low) * share
            )
        self.points[:, index] = inside


def draw_points(tree: Node, draft: Draft) -> Floats:
    probed = tree.rows(draft.probes)
    sizer = _Sizer(draft, dict(zip(probed.walk(), tree.walk(), strict=True)))
    with np.errstate(all="ignore"):
        # A function's argument has a natural size, so its parameters are drawn first.
        for node in probed.walk():
            if node.has_data and node.function not in (*SUMS, *_PRODUCTS, *_ROOTS, np.float_power):
                sizer.aim(node, None)
        sizer.aim(probed, draft.near(draft.height))
    return draft.points


def summands(node: Node, sign: int = 1) -> Iterator[tuple[int, Node]]:
    if node.function not in SUMS:
        yield sign, node
        return
    *first, last = node.operands
    for operand in first:
        yield from summands(operand, sign)
    yield from summands(last, -sign if node.function in (np.subtract, np.negative) else sign)


def _factors(node: Node, power: int = 1) -> Iterator[tuple[int, Node]]:
    if node.function in _PRODUCTS:
        yield from _factors(node.operands[0], power)
        yield from _factors(node.operands[1], -power if node.function is np.divide else power)
    elif node.function in (np.negative, np.positive):
        yield from _factors(node.operands[0], power)
    else:
        yield power, node


@dataclass(frozen=True, eq=False)
class _Sizer:
    """`whole` gives each node, which holds the probes alone, with all of its rows."""

    draft: Draft
    whole: dict[Node, Node]

    def aim(self, node: Node, size: Floats | None, is_span: bool = False) -> None:
        """Draw a node's open parameters so that it gets this size, or with None its own.

        With `is_span` the size is exactly the range of the node's values.
        """
        function = node.function
        if not self._is_open(node):
            return
        if node.index is not None:
            self.draft.assign(node.index, self.draft.near(1.0) if size is None else size)
        elif function in (*_PRODUCTS, np.negative, np.positive):
            self._product(list(_factors(node)), size, is_span)
        elif function in SUMS:
            self._sum(list(summands(node)), size, is_span)
        elif function in _ROOTS:
            self._power(node.operands[0], Node(known=_ROOTS[function]), size)
        elif function is np.float_power:
            self._power(node.operands[0], node.operands[1], size)
        elif function in _WAVES and node.has_data:
            self._wave(node.operands[0])
        elif function in _SCALE_FREE:
            for operand in node.operands:
                self.aim(operand, size if function is np.abs else None)
        elif len(node.operands) == 2:  # A comparison, or the lesser or greater of two.
            self._sum([*summands(node.operands[0]), *summands(node.operands[1], -1)], size, False)
        elif function is np.exp and size is not None and not node.has_data:
            self.aim(node.operands[0], np.log(np.abs(size)))
        else:
            steep = np.where(self.draft.chance(0.3), self.draft.decades(0, 3), 3.0)
            self.aim(node.operands[0], self.draft.near(steep if node.has_data else 1.0))

    def _is_open(self, node: Node) -> bool:
        return bool(np.isnan(self.draft.points[0, list(node.parameters)]).any())

    def _values(self, node: Node) -> Floats:
        shape = len(self.draft.points), len(self.draft.probes)
        return np.broadcast_to(node.evaluate(self.draft.points), shape)

    def _size(self, values: Floats, is_span: bool = False) -> Floats:
        """The values' range; at times their largest, or any one, in case they span decades."""
        draft, span, largest = self.draft, np.ptp(values, axis=1), np.abs(values).max(axis=1)
        other = np.where(draft.chance(0.5), largest, np.abs(draft.at_some_row(values)))
        size = np.where(draft.chance(1.0 if is_span else 0.6), span, other)
        return np.where((size > 0) & np.isfinite(size), size, largest)

    def _sum(self, terms: list[tuple[int, Node]], size: Floats | None, is_span: bool) -> None:
        draft, total = self.draft, None
        for sign, term in sorted(terms, key=lambda t: (self._is_open(t[1]), not t[1].has_data)):
            if total is None or (is_span and term.has_data):
                self.aim(term, size, is_span)
            elif self._is_open(term):
                level = draft.near(self._size(total))
                if not term.has_data and np.ptp(total, axis=1).any():
                    level = np.where(draft.chance(0.8), -sign * self._place(total), level)
                elif size is not None:
                    level = np.where(draft.chance(0.6), level, draft.near(size))
                self.aim(term, level)
            total = sign * self._values(term) + (0.0 if total is None else total)

    def _place(self, values: Floats) -> Floats:
        """Among the values, or beyond one of their ends."""
        draft, low, high = self.draft, values.min(axis=1), values.max(axis=1)
        away = (high - low) * draft.decades(-2.5, 1.5)
        beyond = np.where(draft.chance(0.5), low - away, high + away)
        among = draft.at_some_row(values) + draft.near((high - low) / 1000)
        return np.where(draft.chance(0.65), among, beyond)

    def _product(self, factors: list[tuple[int, Node]], size: Floats | None, is_span: bool) -> None:
        """One factor makes up the size, once the others have taken their own."""
        *others, (power, last) = sorted(factors, key=lambda each: self._stretch(each[1]))
        rest = self._values(Node(known=1.0))
        for exponent, factor in others:
            self.aim(factor, None)
            rest = rest * self._values(factor) ** exponent
        share = (self.draft.near(1.0) if size is None else size) / self._size(rest, is_span)
        self.aim(last, share**power if self._stretch(last) > 1 else None, is_span)

    def _stretch(self, node: Node) -> int:
        """0 if a node is drawn, 1 if its size is its own, and more if that can be set."""
        if not self._is_open(node):
            return 0
        if not node.has_data:
            return 3
        if node.function in SUMS:
            return min(max(min(self._stretch(term) for _, term in summands(node)), 1), 2)
        if node.function in _PRODUCTS:
            return min(max(self._stretch(each) for each in node.operands), 2)
        is_power = node.function in (*_ROOTS, np.abs) or (
            node.function is np.float_power and not node.operands[1].parameters
        )
        return self._stretch(node.operands[0]) if is_power else 1

    def _power(self, base: Node, exponent: Node, size: Floats | None) -> None:
        draft = self.draft
        if exponent.has_data and not base.has_data and self._is_open(base):
            self.aim(exponent, None)
            self.aim(base, np.exp(draft.near(3.0) / self._size(self._values(exponent))))
        elif self._is_open(exponent):
            self.aim(base, None)
            logs = np.log(np.abs(self._values(base)))
            span = np.ptp(np.where(np.isfinite(logs), logs, 0), axis=1)
            natural = np.where(draft.chance(0.3) & (span > 0), 1 / span, 1.0)
            self.aim(exponent, draft.near(3.0 if exponent.has_data else natural))
        else:
            power = self._values(exponent)[:, 0]
            self.aim(base, None if size is None else np.sign(size) * np.abs(size) ** (1 / power))

    def _wave(self, phase: Node) -> None:
        draft = self.draft
        column = next(n.known for n in self.whole[phase].walk() if n.has_data and not n.operands)
        rates = _frequencies(column, draft.unexplained, len(draft.points), draft.rng)
        self.aim(phase, rates * np.ptp(column[draft.probes]), is_span=True)


def _frequencies(times: Floats, signal: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Radians a unit of time: mostly at the periodogram's peaks.

    The times need not be evenly spaced, and no draw is finer than their spacing can resolve.
    """
    distinct = np.unique(times)
    if len(distinct) < 2 or not np.isfinite(span := distinct[-1] - distinct[0]):
        return np.ones(count)
    most = min(span / (2 * np.quantile(np.diff(distinct), 0.2)), 4 * len(distinct))
    bins = min(1 << int(_BINS_A_CYCLE * most).bit_length(), _MOST_BINS)
    share = (times - distinct[0]) / span
    level = signal / (np.abs(signal).max() or 1)
    level = level - np.polyval(np.polyfit(share, level, 1), share)
    binned = np.bincount(np.rint(share * bins).astype(np.intp), level)
    power = np.abs(np.fft.rfft(binned, _PADDING * bins)[1 : int(_PADDING * most) + 1]) ** 2
    pull = (power / (power.max() or 1)) ** 2 + 1e-300
    peaks = (1 + rng.choice(len(pull), count, p=pull / pull.sum())) / _PADDING
    anywhere = np.exp(rng.uniform(np.log(0.05), np.log(most), count))
    return np.asarray(2 * np.pi * np.where(rng.random(count) < 0.7, peaks, anywhere) / span)
