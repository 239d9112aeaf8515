"""A fitted recommender."""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices, shared_index
from fitproof.display.document import Block, Equation, Paragraph, Section
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.ratings.ids import as_column, positions
from fitproof.models.ratings.plots import plot_ratings
from fitproof.models.ratings.problem import Codes, Factorisation
from fitproof.models.ratings.summary import summary_blocks
from fitproof.models.ratings.triples import Triples
from fitproof.models.ratings.tuning import Validation
from fitproof.models.results.result import Result
from fitproof.models.results.sections import data_section
from fitproof.solve.solution import Solution
from fitproof.tables.columns.table import listed
from fitproof.tables.formula.variables import complete_rows
from fitproof.threads import split

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# 16 MB of scores at a time, however many users and items there are.
_SCORES_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False, repr=False)
class RatingsFit(Result):
    """rating ≈ intercept + user_bias + item_bias + user_factors·item_factors, clipped to the scale.

    Attributes
    ----------
    penalty : float
        The weight of the nuclear norm; infinite for biases only.
    bias_penalties : (float, float)
        The ridge on the users' biases, and on the items'.
    rank_limit : int
    validation : Validation or None
        None where there are too few ratings to hold any out.
    solution : Solution
        `x` has a row for each user and then each item: its bias, and then its factors.
    """

    penalty: float
    bias_penalties: tuple[float, float]
    rank_limit: int
    validation: Validation | None
    solution: Solution
    triples: Triples
    model: Factorisation

    _caption = say("The held-out error, and the spread of the biases", "留出集误差与偏置的分布")

    @property
    def n(self) -> int:
        """The number of rated pairs."""
        return len(self.triples.observed)

    @property
    def rank(self) -> int:
        """The number of factors."""
        return self.model.rank

    @property
    def scale(self) -> tuple[float, float]:
        """The lowest and highest prediction."""
        return self.triples.scale

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data."""
        return self.triples.notes

    @property
    def intercept(self) -> float:
        """The prediction for a new user and a new item."""
        return float(self.solution.intercept)

    @property
    def user_bias(self) -> pd.Series:
        """How much higher than others each user rates."""
        return pd.Series(self.triples.unit * self.model.user_bias, self.triples.users, name="bias")

    @property
    def item_bias(self) -> pd.Series:
        """How much higher than others each item is rated."""
        return pd.Series(self.triples.unit * self.model.item_bias, self.triples.items, name="bias")

    @property
    def user_factors(self) -> pd.DataFrame:
        """A row for each user, with the strongest factor first."""
        return pd.DataFrame(
            self.solution.x[: len(self.triples.users), 1:], self.triples.users, copy=True
        )

    @property
    def item_factors(self) -> pd.DataFrame:
        """A row for each item."""
        return pd.DataFrame(
            self.solution.x[len(self.triples.users) :, 1:], self.triples.items, copy=True
        )

    def predict(self, users: Any, items: Any) -> Any:
        """The ratings of pairs, as an array. A single id goes with each of the others.

        A new id has no bias and no factors, so the other biases decide, and a warning says so.
        """
        found = _find(users, self.triples.users, "user"), _find(items, self.triples.items, "item")
        if len(found[0]) != len(found[1]) and 1 not in map(len, found):
            raise InputError(
                say(
                    f"predict takes pairs, but there are {len(found[0])} users and "
                    f"{len(found[1])} items.",
                    f"predict 需要成对的输入，但有 {len(found[0])} 个用户和 {len(found[1])} "
                    "个物品。",
                )
            )
        if len(found[0]) > 1:
            shared_index(users=users, items=items)
        u, i = np.broadcast_arrays(*found)
        values = self.model.at(u, i)
        new = np.flatnonzero((u < 0) | (i < 0))
        values[new] = (
            self.model.intercept
            + _of(self.model.user_bias, u[new])
            + _of(self.model.item_bias, i[new])
        )
        ratings = self.triples.rating(values)
        return float(ratings[0]) if _is_one(users) and _is_one(items) else ratings

    def recommend(self, user: Any, n: int = 10) -> pd.Series:
        """The predicted ratings of a user's n best unrated items, best first, indexed by item.

        A new user gets the items with the highest biases, and a warning.
        """
        _, items, ratings = self._best(_find([user], self.triples.users, "user"), n)
        return pd.Series(ratings, self.triples.items[items].rename("item"), name="predicted")

    def recommendations(self, n: int = 10, users: Any = None) -> pd.DataFrame:
        """As `recommend`, for these users or all: `user`, `rank`, `item` and `predicted`."""
        known = self.triples.users
        labels = pd.Series(known) if users is None else _ids(users, "users")
        rows, items, ratings = self._best(_find(labels, known, "user"), n)
        return pd.DataFrame(
            {
                "user": labels.iloc[rows].infer_objects().array,
                "rank": np.arange(len(rows)) - np.searchsorted(rows, rows) + 1,
                "item": self.triples.items[items].array,
                "predicted": ratings,
            }
        )

    def _best(self, users: Codes, n: int) -> tuple[Indices, Indices, Floats]:
        """Positions in `users`, items and ratings. Items are ranked before they are clipped."""
        if not isinstance(n, Integral) or n < 1:
            raise InputError(
                say(
                    f"n must be a whole number above zero, not {n!r}.",
                    f"n 必须是正整数，不能是 {n!r}。",
                )
            )
        model, observed = self.model, self.triples.observed
        n, found = min(n, observed.shape[1]), []
        for part in split(len(users), len(users) * observed.shape[1] // _SCORES_AT_ONCE):
            some = users[part]
            scores = _of(model.user_factors, some) @ model.item_factors.T + model.item_bias
            for row, user in enumerate(some):
                if user >= 0:
                    scores[row, observed.items[slice(*observed.starts[user : user + 2])]] = -np.inf
            top = np.argpartition(-scores, n - 1, axis=1)[:, :n]
            top = np.take_along_axis(top, np.lexsort((top, -np.take_along_axis(scores, top, 1))), 1)
            values = np.take_along_axis(scores, top, 1) + _of(model.user_bias, some)[:, None]
            is_unseen = np.isfinite(values)
            found.append((part.start + np.nonzero(is_unseen)[0], top[is_unseen], values[is_unseen]))
        rows, items, values = map(np.concatenate, zip(*found, strict=True))
        return rows, items, self.triples.rating(model.intercept + values)

    def blocks(self) -> list[Block]:
        """The summary, from its heading to its verdict, in the language in force."""
        return summary_blocks(
            self.triples, self.model, self.penalty, self.rank_limit, self.validation, self.solution
        )

    def _data(self) -> list[Section]:
        if (table := self.triples.table) is None:
            return []
        user, item, _ = names = self.triples.columns
        rows = np.flatnonzero(complete_rows(table, names))
        frame = table.frame.astype({user: object, item: object})  # Ids have no mean.
        return [data_section(replace(table, frame=frame), names, rows, self.notes)]

    def _model(self) -> list[Block]:
        factors = say(" p[u] and q[i] are their factors.", "p[u] 和 q[i] 是两者的隐因子。") * bool(
            self.rank
        )
        meaning = say(
            f"μ is the overall level, a[u] the bias of user u, and b[i] that of item i.{factors}",
            f"μ 是总体水平，a[u] 是用户 u 的偏置，b[i] 是物品 i 的偏置。{factors}",
        )
        return [
            Equation(
                [
                    say("rating ≈ μ", "评分 ≈ μ"),
                    "+ a[u]",
                    "+ b[i]",
                    *["+ p[u]·q[i]"] * bool(self.rank),
                ]
            ),
            Paragraph(meaning),
        ]

    def plot(self) -> "Figure":
        """Draw the held-out error against the penalty, and the spread of the biases."""
        return plot_ratings(self.user_bias.to_numpy(), self.item_bias.to_numpy(), self.validation)


def _is_one(ids: Any) -> bool:
    return bool(pd.api.types.is_scalar(ids))


def _ids(ids: Any, name: str) -> pd.Series:
    return as_column([ids] if _is_one(ids) else ids, name)


def _of(values: Floats, places: Codes) -> Floats:
    """The rows at these places, and zeros for a new id."""
    return np.where(places >= 0, values[places].T, 0.0).T


def _find(ids: Any, known: pd.Index, kind: str) -> Codes:
    column = _ids(ids, f"{kind}s")
    found = positions(column, known, f"{kind}s")
    if new := column[found < 0].unique().tolist():
        message = say(
            f"The model has no ratings for {kind} {listed(new, 5)}, so it falls back to biases.",
            f"模型中没有{'用户' if kind.startswith('user') else '物品'} {listed(new, 5)} 的评分，"
            "只能用偏置项预测。",
        )
        warnings.warn(message, stacklevel=3)
    return found
