"""Choose a completion's penalty on entries that it does not see."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Mask
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.low_rank.scaling import ColumnScaling
from fitproof.program.entrywise import Entrywise
from fitproof.solve.folds import random_source
from fitproof.solve.progress import Progress
from fitproof.solve.settings import Settings
from fitproof.solvers.spectral.thresholding import PrimalDualPair, Thresholding
from fitproof.threads import own_threads

# A thousand entries give the error to about 2%, so a large matrix needs only one fold.
_FOLDS, _ENOUGH_HELD_OUT = 10, 1000
# Halving 20 times spans six decades. The fits only have to rank the penalties, so they are rough:
# these trade the choice's precision for time.
_RATIO, _MOST_PENALTIES, _ROUGH_GAP, _MOST_STEPS = 2.0, 20, 3e-3, 60


def choose_penalty(
    values: Floats, settings: Settings, seed: int | None
) -> tuple[ColumnScaling, float, pd.Series]:
    """What to take out of the columns, the penalty, and the held-out error at each penalty tried.

    Each column counts by its own spread, so that one in large units does not decide for all.
    """
    masks = _held_out(~np.isnan(values), random_source(seed).spawn(8)[-1])
    with own_threads(), Progress(say("Choosing the penalty", "正在选择惩罚强度"), 1, None):
        count = len(ColumnScaling.choices(values))
        paths = [_path(values, masks, kind, settings) for kind in range(count)]
    best = min(paths, key=lambda path: min(path.scores))
    errors = pd.Series(best.errors, pd.Index(best.penalties, name="penalty"), name="rmse")
    return best.levels, best.penalties[int(np.argmin(best.scores))], errors


def _held_out(known: Mask, rng: np.random.Generator) -> list[Mask]:
    """Tenths of the known entries, until there are enough. Each row and column keeps one."""
    luck = np.where(known, rng.random(known.shape), -1.0)
    spare = known & (luck < luck.max(axis=0)) & (luck < luck.max(axis=1, keepdims=True))
    if spare.sum() < 3:
        raise InputError(
            say(
                "Too few entries are known to hold any out. Give penalty=, or exact=True.",
                "已知元素太少，无法留出验证集。请指定 penalty= 或 exact=True。",
            )
        )
    folds = np.full(known.shape, -1, np.int8)
    folds[spare] = rng.permutation(spare.sum()) % _FOLDS
    count = min(_FOLDS, spare.sum(), math.ceil(_FOLDS * _ENOUGH_HELD_OUT / spare.sum()))
    return [folds == k for k in range(count)]


@dataclass(frozen=True)
class _Path:
    levels: ColumnScaling
    penalties: list[float]
    scores: list[float]
    errors: list[float]


def _path(values: Floats, masks: list[Mask], kind: int, settings: Settings) -> _Path:
    """Down from the penalty that leaves nothing, until the error has stopped falling."""
    *_, finest = choices = ColumnScaling.choices(values)
    levels = choices[kind]
    target, units = (
        levels.removed(values),
        np.broadcast_to(1.0 if finest.scales is None else finest.scales, values.shape),
    )
    top = float(np.linalg.norm(np.nan_to_num(target), 2)) or 1.0
    path, starts = _Path(levels, [], [], []), list[PrimalDualPair | None]([None] * len(masks))
    for penalty in top / _RATIO ** np.arange(_MOST_PENALTIES):
        misses = []
        for k, mask in enumerate(masks):
            # Noise grows with the root of the number of entries, and so does the best penalty.
            share = math.sqrt(1 - mask.sum() / np.isfinite(values).sum())
            starts[k] = found = _rough(
                Entrywise(np.where(mask, np.nan, target), share * penalty, soft=1.0), starts[k]
            )
            misses.append(np.stack([(levels.restored(found.W) - values)[mask], units[mask]]))
        miss, unit = np.concatenate(misses, axis=1)
        path.penalties.append(float(penalty))
        path.errors.append(math.sqrt(np.mean(miss**2)))
        path.scores.append(math.sqrt(np.mean((miss / unit) ** 2)))
        # While a few large singular values fill up, the error may rest before it falls again.
        is_past = len(path.scores) > 3 and min(path.scores[-2:]) > 0.995 * min(path.scores[:-2])
        if is_past or settings.out_of_time:
            break
    return path


def _rough(form: Entrywise, start: PrimalDualPair | None) -> PrimalDualPair:
    method = Thresholding(form, start)
    for count, _ in enumerate(method.solve(lambda _: 0.0, _ROUGH_GAP, _ROUGH_GAP)):
        if count >= _MOST_STEPS:
            break
    return method.candidate()
