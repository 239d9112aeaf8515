"""Cross-validation's one loop: deal the folds, score each, pool the losses, and choose."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from fitproof.arrays import Floats, Indices, every
from fitproof.display.language import local, say
from fitproof.errors import FitproofError, InputError
from fitproof.terms.loss import Loss
from fitproof.threads import map_threads

Fold = tuple[Indices, Indices]
# Where the rows are streamed, a fold is known only by its number.
AnyFold = TypeVar("AnyFold", Fold, int)


def make_folds(cv: Any, loss: Loss, seed: int | None, groups: Any = None) -> Sequence[Fold]:
    """The (training, held-out) rows of each fold, for `cv` as `cross_validate` takes it.

    `groups` are for a splitter that needs them.
    """
    n = len(loss.y)
    rows = np.arange(n) if loss.weights is None else np.flatnonzero(loss.weights)
    if isinstance(cv, str) and cv == "time":
        return _in_time_order(rows)
    if isinstance(cv, Integral) and not isinstance(cv, bool):
        strata = None if loss.strata is None else loss.strata[rows]
        return random_folds(rows, int(cv), strata, seed)
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise InputError(
            say(
                f'cv must be a number of folds, "time" or a splitter, not {cv!r}.',
                f'cv 必须是折数、"time" 或划分器，不能是 {cv!r}。',
            )
        )
    try:
        folds = _split(cv, loss.y, groups) if hasattr(cv, "split") else _Listed(cv, n)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            say(f"cv could not split the {n} rows: {error}", f"cv 无法划分这 {n} 行：{error}")
        ) from None
    counts = np.ones(n, bool) if loss.weights is None else loss.weights != 0
    if not folds or not all(counts[part].any() for fold in folds for part in fold):
        raise InputError(
            say(
                "cv must give at least one fold, each with training and held-out rows.",
                "cv 至少要给出一折，且每折都有训练行和留出行。",
            )
        )
    return folds


def _split(splitter: Any, y: Floats, groups: Any) -> Sequence[Fold]:
    """scikit-learn's splitters warn of groups that they do not use, so those come second."""
    X = np.empty((len(y), 0))
    try:
        return _Listed(splitter.split(X, y), len(y))
    except ValueError:
        if groups is None:
            raise
        return _Listed(splitter.split(X, y, groups), len(y))


def score_folds(
    score: Callable[[AnyFold], Any],
    folds: Sequence[AnyFold],
    *,
    side_by_side: bool = False,
    advice: str = say("Try other folds.", "请换一种分折方式。"),
) -> Floats:
    """A row for each fold: the held-out losses that `score` gives it. A failure names its fold."""

    def of_fold(k: int) -> Any:
        fold = folds[k]
        try:
            return score(fold)
        except FitproofError as error:
            count = f"{len(fold[0])} " if isinstance(fold, tuple) else ""
            raise InputError(
                say(
                    f"Fold {k + 1} of the cross-validation cannot be fitted on its "
                    f"{count}training rows. {advice} {error}",
                    f"交叉验证的第 {k + 1} 折无法在其{f' {count}个' if count else ''}"
                    f"训练行上拟合。{local(advice)}{error}",
                )
            ) from error

    places = range(len(folds))
    return np.array(map_threads(of_fold, places) if side_by_side else [of_fold(k) for k in places])


def pool_folds(losses: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean loss for each unit of weight and its standard error, from each fold's total."""
    means = losses / weights[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        error = np.average(means, axis=0, weights=weights)
        spread = np.average((means - error) ** 2, axis=0, weights=weights)
    return error, np.sqrt(np.nan_to_num(spread, nan=np.inf) / max(len(weights) - 1, 1))


def least_and_one_se(
    error: Floats, std_error: Floats, simplicity: Floats, rounding: float = 0.0
) -> tuple[int, int]:
    """The simplest candidate of least error, and the simplest within a standard error of that.

    Errors within `rounding` of the least tie with it. A candidate with NaN is never chosen.
    """

    def simplest(limit: float) -> int:
        return int(np.argmax(np.where(error <= limit, simplicity, -np.inf)))

    best = simplest(np.fmin.reduce(error) + rounding)
    return best, simplest(error[best] + std_error[best])


def check_seed(seed: int | None) -> None:
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(
            say(
                f"seed must be a whole number that is not negative, not {seed!r}.",
                f"seed 必须是非负整数，不能是 {seed!r}。",
            )
        )


def random_source(seed: int | None) -> np.random.Generator:
    check_seed(seed)
    return np.random.default_rng(seed)


def random_folds(
    rows: Indices, count: int, strata: Floats | None, seed: int | None
) -> Sequence[Fold]:
    """Deal shuffled rows round the folds, class by class. With few rows, leave one out."""
    rng = random_source(seed)
    if count < 2:
        raise InputError(
            say(f"cv must be at least 2 folds, not {count}.", f"cv 至少为 2 折，不能是 {count}。")
        )
    if len(rows) < 3:
        raise InputError(
            say(
                f"Cross-validation needs at least 3 rows, but there are {len(rows)}.",
                f"交叉验证至少需要 3 行，现在只有 {len(rows)} 行。",
            )
        )
    order = rng.permutation(len(rows))
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    fold = np.empty(len(rows), np.min_scalar_type(min(count, len(rows))))
    fold[order] = np.arange(len(rows)) % count
    return _Dealt(rows, fold, min(count, len(rows)))


class _Dealt(Sequence[Fold]):
    """Each fold's rows are listed when asked for: all at once, they would outweigh narrow data."""

    def __init__(self, rows: Indices, fold: Indices, count: int) -> None:
        self._rows, self._fold, self._places = rows, fold, range(count)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, place: Any) -> Any:
        is_held = self._fold == self._places[place]
        return self._rows[~is_held], self._rows[is_held]


class _Listed(Sequence[Fold]):
    """Given folds. For the same reason, rows that are in rising order are held as bits."""

    def __init__(self, pairs: Any, n: int) -> None:
        def held(given: Any) -> Any:
            rows, marks = np.arange(n)[given], np.zeros(n, bool)
            marks[rows] = True
            return np.packbits(marks) if rows.ndim == 1 and every(rows[1:] > rows[:-1]) else rows

        self._pairs = [(held(train), held(test)) for train, test in pairs]

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, place: Any) -> Any:
        pair = self._pairs[place]
        return tuple(np.flatnonzero(np.unpackbits(x)) if x.dtype == np.uint8 else x for x in pair)


def _in_time_order(rows: Indices) -> list[Fold]:
    """Hold out each tenth of the later half in turn, and train on all rows before it."""
    if len(rows) < 4:
        raise InputError(
            say(
                f'cv="time" needs at least 4 rows, but there are {len(rows)}.',
                f'cv="time" 至少需要 4 行，现在只有 {len(rows)} 行。',
            )
        )
    later = rows[len(rows) // 2 :]
    return [(rows[rows < test[0]], test) for test in np.array_split(later, min(10, len(later)))]
