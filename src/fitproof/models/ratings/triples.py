"""A user's triples, checked and put in order."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, shared_index, vector
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.ratings.ids import as_column, encoded
from fitproof.models.ratings.problem import Codes, Observed
from fitproof.models.ratings.sources import ROLES, columns_of
from fitproof.tables.columns.table import Table

# This far out, one rating's square is 10,000 of the others', and it decides the penalty alone.
_FAR = 100
# Distances below this share of the median are rounding.
_DUST = 1e-9


@dataclass(frozen=True, eq=False)
class Triples:
    """A rating is `centre + unit·value`, with the values of `observed` between -1 and 1."""

    observed: Observed
    users: pd.Index
    items: pd.Index
    scale: tuple[float, float]
    centre: float
    unit: float
    notes: tuple[str, ...]
    table: Table | None
    columns: tuple[str, ...]

    def rating(self, values: Floats) -> Floats:
        return np.clip(self.centre + self.unit * values, *self.scale)


def triples_of(given: tuple[Any, Any, Any], data: Any, scale: Any) -> Triples:
    """Incomplete rows are left out and repeated pairs averaged, each with a note."""
    shared_index(**dict(zip(ROLES, given, strict=True)))
    columns, notes, table = (
        (list(map(as_column, given, ROLES)), [], None) if data is None else columns_of(data, given)
    )
    users, items, ratings, notes = _complete(columns, notes)
    (user_codes, user_ids), (item_codes, item_ids) = (
        encoded(users, "users"),
        encoded(items, "items"),
    )
    _refuse_codes(ratings)
    low, high = float(ratings.min()), float(ratings.max())
    centre, unit = (low + high) / 2, (high - low) / 2 or 1.0
    shape = len(user_ids), len(item_ids)
    observed = _by_pair(user_codes, item_codes, (ratings - centre) / unit, shape)
    if extra := len(ratings) - len(observed):
        notes.append(
            say(
                f"{extra:,} {'row repeats' if extra == 1 else 'rows repeat'} a user and item. Each "
                "pair counts once, at its mean rating.",
                f"有 {extra:,} 行的用户和物品与其他行重复，同一组合取平均分，只计一次。",
            )
        )
    return Triples(
        observed,
        user_ids,
        item_ids,
        _scale(scale, low, high),
        centre,
        unit,
        tuple(notes),
        table,
        tuple(str(column.name) for column in columns),
    )


def _complete(
    columns: list[pd.Series], notes: list[str]
) -> tuple[pd.Series, pd.Series, Floats, list[str]]:
    users, items, ratings = columns
    if not len(users) == len(items) == len(ratings):
        raise InputError(
            say(
                "users, items and ratings need one entry for each rating, but they have "
                f"{len(users)}, {len(items)} and {len(ratings)}.",
                f"users、items 和 ratings 的长度必须相同，实际分别为 {len(users)}、{len(items)} "
                f"和 {len(ratings)}。",
            )
        )
    gaps = np.logical_or.reduce([column.isna().to_numpy() for column in columns])
    if gaps.all():
        raise InputError(
            say(
                "There are no ratings: no row has a user, an item and a rating.",
                "没有评分：没有一行同时含有用户、物品和评分。",
            )
        )
    values = vector(np.where(gaps, 0, ratings.to_numpy()), "ratings")
    if not (lost := int(gaps.sum())):
        return users, items, values, notes
    note = say(
        f"{lost:,} {'row' if lost == 1 else 'rows'} left out for a missing user, item or rating.",
        f"有 {lost:,} 行因缺少用户、物品或评分而未参与计算。",
    )
    return users[~gaps], items[~gaps], values[~gaps], [*notes, note]


def _refuse_codes(ratings: Floats) -> None:
    """Refuse a few values far beyond all the rest, as codes for no rating are."""
    middle = np.median(ratings)
    distances = np.abs(ratings - middle)
    usual = len(distances) * 9 // 10 - 1
    if usual < 1:
        return
    outer = np.sort(np.partition(distances, usual)[usual:])
    outer = outer[outer > _DUST * abs(middle)]
    for reach in outer[:-1][outer[1:] / _FAR > outer[:-1]][:1]:
        others, far = ratings[distances <= reach], ratings[distances > reach]
        more = say(f" and {len(far) - 1:,} more", f" 等 {len(far):,} 个值") if len(far) > 1 else ""
        raise InputError(
            say(
                f"The ratings run from {others.min():g} to {others.max():g}, but for "
                f"{far[0]:g}{more}, which would swamp the fit. If a number stands for no rating, "
                "leave it empty; if the ratings are counts, fit their logarithms.",
                f"评分大多在 {others.min():g} 到 {others.max():g} 之间，却出现了 "
                f"{far[0]:g}{more}，会主导整个拟合。若某个数表示未评分，请留空；若评分是计数，"
                "请对其取对数后再拟合。",
            )
        )


def _by_pair(users: Codes, items: Codes, values: Floats, shape: tuple[int, int]) -> Observed:
    keys = users.astype(np.int64) * shape[1] + items
    order = np.argsort(keys)
    keys = keys[order]
    is_first = np.append(True, keys[1:] != keys[:-1])
    values = values[order]
    if not is_first.all():
        firsts = np.flatnonzero(is_first)
        values, order = np.add.reduceat(values, firsts), order[firsts]
        values /= np.diff(firsts, append=len(keys))
    return Observed(users[order], items[order], values, shape)


def _scale(scale: Any, low: float, high: float) -> tuple[float, float]:
    if scale is None:
        return low, high
    try:
        least, most = map(float, scale)
    except (TypeError, ValueError):
        raise InputError(
            say(
                f"scale must be (lowest, highest), not {scale!r}.",
                f"scale 必须写成 (最低分, 最高分)，不能是 {scale!r}。",
            )
        ) from None
    if not least <= low <= high <= most:
        raise InputError(
            say(
                f"The ratings run from {low:g} to {high:g}, outside the scale of {least:g} to "
                f"{most:g}. If a number stands for no rating, leave it empty.",
                f"评分的范围是 {low:g} 到 {high:g}，超出了 {least:g} 到 {most:g} 的量表。"
                "若某个数表示未评分，请留空。",
            )
        )
    return least, most
