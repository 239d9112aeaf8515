"""What a summary and a report say of adjusted p-values."""

from fitproof.display.language import local, say, sentences
from fitproof.display.phrases import few, spaced
from fitproof.inference.wald import SIGNIFICANT
from fitproof.models.regression.fitted import FittedRegression

ADJUSTED = say("adjusted p", "校正 P 值")


def adjustment_remarks(fit: FittedRegression) -> list[str]:
    """How they were found and which terms they bear out, or why none are shown."""
    if fit.adjustment is None or not (fit.columns or fit.selection):
        return []
    if (found := fit.adjustment.at_hand()) is None:
        return [local(fit.adjustment.refusal or _ON_DEMAND)]
    count, splits = len(found.terms), found.splits
    how = say("Holm's correction of the full model's tests", "对全模型的检验作霍尔姆校正")
    if splits:
        how = say(
            f"{splits} random splits into a half that screens and a half that tests, which "
            "assumes that few terms matter",
            f"将样本随机分半 {splits} 次，一半筛选、一半检验，该方法假定真正起作用的变量不多",
        )
    method = say(
        f"An adjusted p is of a whole term, and allows for the choice among {count}, by {how}.",
        f"校正 P 值针对整个变量，已考虑从 {count} 个候选变量中筛选的影响（{how}）。",
    )
    names = few([t for t, p in zip(found.terms, found.p_values, strict=True) if p < SIGNIFICANT])
    level = f"{SIGNIFICANT:g}"
    if not names:
        return [sentences(method, say(f"None is below {level}.", f"没有变量低于 {level}。"))]
    clear = say(f"Below {level}: {names}.", spaced(f"低于 {level} 的有：", names, "。"))
    return [sentences(method, clear)]


_ON_DEMAND = say(
    "P-values that allow for the choice of terms take a while at this size. For them, read "
    "adjusted_p_value, or give --adjust.",
    "数据规模较大，计算考虑了变量筛选的校正 P 值需要一些时间；"
    "如有需要，请读取 adjusted_p_value，或加上 --adjust。",
)
