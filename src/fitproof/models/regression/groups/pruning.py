"""The rows that absorbed effects fit exactly, and that so say nothing of the coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.operators.grouped.design import Block


@dataclass(frozen=True, eq=False)
class Pruned:
    """The rows that are kept, None for all; and for each factor, the levels that they have."""

    rows: Indices | None
    blocks: list[Block]
    levels: list[Indices]
    singletons: int
    unvarying: int
    separated: int

    @property
    def statistics(self) -> dict[str, float]:
        return {"n_singletons": self.singletons, "n_unvarying": self.unvarying + self.separated}

    @property
    def notes(self) -> list[str]:
        causes = [
            (self.singletons, "as the only row of a group", "是所在组唯一的观测"),
            (self.unvarying, "in groups whose outcome never varies", "所在组的结局没有变化"),
            (
                self.separated,
                "whose outcome the absorbed effects fix",
                "的结局已由固定效应完全确定",
            ),
        ]
        return [
            say(
                f"{count:,} {'row' if count == 1 else 'rows'} left out {english}.",
                f"有 {count} 行{chinese}，未参与拟合。",
            )
            for count, english, chinese in causes
            if count
        ]


def pruned(blocks: Sequence[Block], falls: Floats | None, separated: Mask | None = None) -> Pruned:
    """To leave out one row can leave another alone, so it goes on until none is.

    `falls` is +1 or -1 for a row whose loss falls for ever as its predictor goes that way.
    """
    total, lost = len(blocks[0].codes), [0, 0]
    kept = np.ones(total, bool) if separated is None else ~separated
    counts = [
        np.bincount(b.codes if separated is None else b.codes[kept], None, b.count) for b in blocks
    ]
    pulls = [None if falls is None else np.bincount(b.codes, falls * kept, b.count) for b in blocks]
    is_settled = False
    while not is_settled:
        is_settled = True
        for block, count, pull in zip(blocks, counts, pulls, strict=True):
            is_fixed = (
                count == 1 if pull is None else (count == 1) | ((abs(pull) == count) & (count > 0))
            )
            if not is_fixed.any():
                continue
            rows, is_settled = np.flatnonzero(is_fixed[block.codes] & kept), False
            alone = int(np.count_nonzero(count == 1))
            kept[rows], lost = False, [lost[0] + alone, lost[1] + len(rows) - alone]
            for other, its_count, its_pull in zip(blocks, counts, pulls, strict=True):
                np.subtract.at(its_count, other.codes[rows], 1)
                if falls is not None and its_pull is not None:
                    np.subtract.at(its_pull, other.codes[rows], falls[rows])
    if not kept.any():
        raise InputError(
            say(
                f"No rows are left to fit: {lost[0]:,} are alone in a group, and {lost[1]:,} are "
                "in groups whose outcome never varies. Absorb a factor with more rows to a level.",
                f"没有可供拟合的观测：{lost[0]} 行是所在组唯一的观测，{lost[1]} "
                "行所在组的结局没有变化。请改为吸收每个水平含有更多观测的因子。",
            )
        )
    levels, apart = [np.flatnonzero(each) for each in counts], total - int(kept.sum()) - sum(lost)
    if kept.all():
        return Pruned(None, list(blocks), levels, 0, 0, 0)
    rows = np.flatnonzero(kept)
    left = [
        Block((np.cumsum(count > 0) - 1).take(block.codes.take(rows)), len(own))
        for block, count, own in zip(blocks, counts, levels, strict=True)
    ]
    return Pruned(rows, left, levels, lost[0], lost[1], apart)


def finest(blocks: Sequence[Block]) -> list[int]:
    """The factors that no other is nested in, largest first. The others add nothing."""
    found: list[int] = []
    for k in sorted(range(len(blocks)), key=lambda k: -blocks[k].count):
        if all(blocks[j].parents_in(blocks[k]) is None for j in found):
            found.append(k)
    return found
