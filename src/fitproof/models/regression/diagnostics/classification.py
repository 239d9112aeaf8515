"""How well a classifier tells rows apart."""

from numbers import Real

import numpy as np
import pandas as pd

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.ranking import roc_curve
from fitproof.models.regression.refitting.refit import Scored
from fitproof.tables.columns.labels import label_of
from fitproof.tables.columns.table import listed, shown


def roc(estimate: Scored, level: object) -> pd.DataFrame:
    levels, sample = _levels(estimate, say("ROC curve", "ROC 曲线")), estimate.sample
    chosen = levels[1] if level is None and len(levels) == 2 else label_of(level)
    if chosen not in levels:
        raise InputError(
            say(
                "An ROC curve sets one class against the rest. Give level= one of "
                f"{listed(levels)}, not {shown(level)}.",
                f"ROC 曲线比较的是某一类与其余各类。level= 应为 {listed(levels)} 之一，不能是 "
                f"{shown(level)}。",
            )
        )
    k, has_log_odds = levels.index(chosen), not estimate.family.outputs
    score = estimate.eta * (2 * k - 1) if has_log_odds else estimate.fitted[:, k]
    rows, y, weights = estimate.family.outcomes(sample)
    false, true, threshold = roc_curve(
        score[rows], y == k, sample.w if weights is None else weights
    )
    if has_log_odds:
        threshold[1:] = estimate.family.mean(threshold[1:], np.empty(0))
    return pd.DataFrame(
        {"false_positive_rate": false, "true_positive_rate": true, "threshold": threshold}
    )


def confusion(estimate: Scored, threshold: float | None) -> pd.DataFrame:
    levels, sample = _levels(estimate, say("confusion table", "混淆矩阵")), estimate.sample
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise InputError(
            say(
                f"threshold must be a chance between 0 and 1, not {shown(threshold)}.",
                f"threshold 必须是 0 到 1 之间的概率，不能是 {shown(threshold)}。",
            )
        )
    if not estimate.family.outputs:
        predicted = estimate.fitted >= (0.5 if threshold is None else threshold)
    elif threshold is None:
        predicted = estimate.fitted.argmax(axis=1)
    else:
        raise InputError(
            say(
                "Only a binomial fit takes a threshold. Here the likeliest class wins.",
                "只有 binomial 拟合才能指定阈值。这里取概率最大的类别。",
            )
        )
    rows, y, weights = estimate.family.outcomes(sample)
    cells = y.astype(np.intp) * len(levels) + predicted[rows]
    counts = np.bincount(cells, weights, len(levels) ** 2).reshape(len(levels), -1)
    return pd.DataFrame(
        counts, pd.Index(levels, name="observed"), pd.Index(levels, name="predicted")
    )


def _levels(estimate: Scored, wanted: str) -> list[str]:
    if not estimate.family.is_classifier:
        raise InputError(
            say(
                f"A {estimate.family.name} fit has no classes, and so no {wanted}. The "
                'classifiers are the "binomial", "multinomial" and "ordinal" families.',
                f'{estimate.family.name} 拟合没有类别，无法给出“{wanted}”。分类模型有 "binomial"、'
                '"multinomial" 和 "ordinal"。',
            )
        )
    return list(estimate.family.classes)
