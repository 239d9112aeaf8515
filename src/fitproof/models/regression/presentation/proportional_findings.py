"""The tests of proportional hazards and of proportional odds, in words."""

import numpy as np
import pandas as pd

from fitproof.display import text
from fitproof.display.document import Block, Grid, Paragraph
from fitproof.display.language import joined, say, sentences
from fitproof.display.phrases import spaced
from fitproof.display.spelling import as_typed
from fitproof.inference.wald import SIGNIFICANT
from fitproof.models.regression.diagnostics.checks import Checks
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.presentation.labels import factors_of, term_labels


def _tests_grid(fit: FittedRegression, tests: pd.DataFrame, caption: str) -> Grid:
    labels = term_labels(fit)
    names = [*(labels[name] for name in tests.index[:-1]), say(tests.index[-1], "整体")]
    cells = (map(text.statistic, tests["statistic"]), map(text.p_value, tests["p_value"]))
    rows = list(zip(names, map(str, tests["df"]), *cells, strict=True))
    return Grid(["", say("df", "自由度"), "χ²", say("p", "P 值")], rows, caption)


def of_odds(found: Checks) -> list[Block]:
    if (tests := found.proportional_odds) is None:
        return []
    meaning = say(
        "Proportional odds. The model takes each odds ratio to be the same at every threshold.",
        "比例优势假定（平行线检验）：模型假定各变量的优势比在每个分割点上都相同。",
    )
    p, labels = tests["p_value"], term_labels(found.fit)
    verdict = say(
        "Over all terms, there is no clear sign against that.", "整体上尚不能认为该假定不成立。"
    )
    if np.isnan(p.iloc[-1]):
        verdict = say("The data are too few to test all of that.", "数据太少，无法完成全部检验。")
    elif p.iloc[-1] < SIGNIFICANT:
        clearest = labels[str(p.iloc[:-1].idxmin())]
        verdict = say(
            f"They seem to differ, most clearly for {clearest}. With many rows even a small "
            'difference shows. To see whether it matters, compare with family="multinomial".',
            spaced("该假定可能不成立，以", clearest, "最为明显。样本量大时微小的差异也会显著，")
            + '可与 family="multinomial" 的结果比较，看结论是否改变。',
        )
    return [
        _tests_grid(found.fit, tests, say("Tests of proportional odds", "比例优势假定的检验")),
        Paragraph(as_typed(sentences(meaning, verdict))),
    ]


def of_hazards(found: Checks) -> list[Block]:
    if (tests := found.proportional_hazards) is None:
        return []
    meaning = say(
        "Proportional hazards. The model takes each effect to be the same at all times.",
        "比例风险假定：模型假定各变量的效应不随时间改变。",
    )
    return [
        _tests_grid(found.fit, tests, say("Tests of proportional hazards", "比例风险假定的检验")),
        Paragraph(sentences(meaning, _drift(found.fit, tests["p_value"]))),
    ]


def _drift(fit: FittedRegression, p: pd.Series) -> str:
    """The last p-value is that of all the terms at once."""
    if terms := list(p.index[:-1][p.iloc[:-1] < SIGNIFICANT]):
        labels, leveled = term_labels(fit), {f.name for f in factors_of(fit) if f.levels}
        drifting = joined(labels[name] for name in terms)
        subject = "effect of {} seems" if len(terms) == 1 else "effects of {} seem"
        ratio = "its hazard ratio" if len(terms) == 1 else "each hazard ratio"
        changes = say(
            f"The {subject.format(drifting)} to change, so {ratio} is an average over time.",
            spaced(drifting, "的效应可能随时间改变，其风险比只是随访期内的平均水平。"),
        )
        if factors := joined(labels[name] for name in terms if name in leveled):
            advice = say(
                f"As a factor, {factors} can serve as the strata instead.",
                spaced(factors, "是分类变量，可改作分层变量。"),
            )
        else:
            advice = say(
                "To let it change, cut the follow-up into periods with Surv(start, stop, event).",
                "可用 Surv(start, stop, event) 把随访期分段，分别估计各段的效应。",
            )
        return sentences(changes, advice)
    if p.iloc[-1] < SIGNIFICANT:
        return say(
            "Taken together the effects seem to change, though no single term stands out.",
            "整体检验提示效应随时间改变，但没有哪个变量特别突出。",
        )
    if p.isna().any():
        return say(
            "The events have too few different times to test all of that.",
            "不同的事件时间太少，无法完成全部检验。",
        )
    return say("There is no clear sign against that.", "尚不能认为该假定不成立。")
