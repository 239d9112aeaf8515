"""How a validation was done, and what it shows."""

from collections.abc import Mapping, Sequence

import numpy as np

from fitproof.display.language import joined, local, say, sentences, with_cause
from fitproof.display.phrases import few, spaced
from fitproof.errors import InputError
from fitproof.models.regression.diagnostics.held_out import Trial
from fitproof.models.regression.families.family import Family, Statistics
from fitproof.models.regression.refitting.parts import Parts
from fitproof.models.regression.refitting.recipe import Recipe

MEASURES = {
    "accuracy": say("accuracy", "准确率"),
    "auc": "AUC",
    "log_loss": say("log loss", "对数损失"),
    "rmse": say("RMSE", "均方根误差"),
    "mae": say("MAE", "平均绝对误差"),
    "r_squared": "R²",
    "mean_deviance": say("mean deviance", "平均偏差"),
    "check_loss": say("check loss", "分位数损失"),
    "concordance": say("concordance", "一致性指数 C"),
}
_KINDS = {
    "random": ("random folds", "随机分折"),
    "time": ("folds in time order", "按时间顺序分折"),
    "given": ("given folds", "按给定方式分折"),
}


def method(
    recipe: Recipe, parts: Parts, kind: str, most: int | None, whole: str | None
) -> list[str]:
    """`whole` names the random term's groups that were held out."""
    count, asked = len(parts), recipe.asked
    english, chinese = _KINDS[kind]
    fitted = "without it", "未使用该折数据"
    if kind == "time":
        fitted = "to the rows before it", "只用该折之前的数据拟合"
    found = [
        say(
            f"Each of {count} {english} was predicted by a model that was fitted {fitted[0]}.",
            f"采用 {count} 折交叉验证（{chinese}），每一折均由{fitted[1]}的模型预测。",
        )
    ]
    if most is not None:
        found[0] = say(
            f"As the fit is slow, only the first of {count} {english} was held out, and predicted "
            "by a model that was fitted without it. validate() or --validate does them all.",
            f"因拟合耗时较长，只留出 {count} 折（{chinese}）中的第一折，"
            "由未使用该折数据的模型预测；完整的交叉验证可用 validate() 或 --validate。",
        )
    if asked.select is not None:
        found.append(say("Each fold chose its own terms.", "每一折都重新筛选变量。"))
    if asked.penalty is not None and asked.penalty.is_tuned:
        found.append(say("Each fold tuned its own penalty.", "每一折都重新选择惩罚系数。"))
    if any(part.role == "random" for part in recipe.parts):
        found.append(say("Each fold estimated its own variances.", "每一折都重新估计方差分量。"))
    if recipe.encoder.smooths:
        found.append(say("Each fold chose its own smoothness.", "每一折都重新选择光滑程度。"))
    if parts.clusters is not None and whole is not None:
        found.append(
            say(f"The groups of {whole} were held out whole.", spaced("按", whole, "整组留出。"))
        )
    elif parts.clusters is not None:
        found.append(say("Clusters were held out whole.", "同一聚类的观测整组留出。"))
    if parts.owners is not None:
        found.append(
            say(
                "A weight counts like cases, which were dealt one by one.",
                "权重视为频数，各个案例分别分折。",
            )
        )
    return found


def about_groups(recipe: Recipe, parts: Parts, trials: Sequence[Trial]) -> list[str]:
    """Whether the held-out rows were of known groups. It refuses if none could be predicted."""
    roles, scored = {part.role for part in recipe.parts}, sum(len(t.part.rows) for t in trials)
    new, lost = sum(t.of_new_groups for t in trials), sum(t.unscored for t in trials)
    found = []
    if not scored:
        cause = say(
            "Each level needs two training rows, and the levels here have too few.",
            "每个水平至少要有两个训练观测，而现有各水平的观测太少。",
        )
        if parts.clusters is not None:
            cause = say(
                "Clusters are held out whole, and their levels with them. To predict further rows "
                "of known groups, use validate(new_groups=False).",
                "聚类整组留出时，其中的水平也随之留出。"
                "若要评估对已有各组新观测的预测，请用 validate(new_groups=False)。",
            )
        none = say(
            "No held-out row can be predicted, as its absorbed level was not fitted.",
            "留出观测所在水平的固定效应均未能估计，无法预测。",
        )
        raise InputError(sentences(none, cause))
    if "absorbed" in roles:
        known = say(
            "The figures are for further rows of known groups. Absorbed effects cannot predict a "
            "new group.",
            "各项指标反映对已有各组新观测的预测效果；吸收的固定效应无法预测新的组。",
        )
        left = say(
            f"They leave out {lost:,} of the {lost + scored:,} held-out rows, for whose levels the "
            "training rows gave no effect.",
            f"{lost + scored} 个留出观测中有 {lost} 个因训练数据无法估计其所在水平的效应而未计入。",
        )
        found.append(sentences(known, left) if lost else known)
    if "random" in roles and new == scored:
        found.append(
            say(
                "Each held-out row is of a new group, and is predicted at the population's level.",
                "留出观测均来自新的组，按总体平均水平预测。",
            )
        )
    elif "random" in roles:
        found.append(
            say(
                f"Of the {scored:,} held-out rows, {scored - new:,} are of known groups, whose own "
                "effects help to predict them. For new groups, use validate(new_groups=True).",
                f"{scored} 个留出观测中有 {scored - new} 个来自已有的组，预测时用到了该组的效应。"
                "若要评估对新组的预测，请用 validate(new_groups=True)。",
            )
        )
    if "instruments" in roles:
        found.append(
            say(
                "Two-stage least squares estimates an effect, and does not aim to predict. These "
                "figures say nothing of whether the instruments are valid.",
                "两阶段最小二乘旨在估计因果效应，而非预测；这些指标不能说明工具变量是否有效。",
            )
        )
    return found


def reading(family: Family, measures: Mapping[str, Statistics]) -> str:
    """What the baseline is, and whether the model beats it by the family's own measure."""
    held, baseline = measures["held_out"], measures["baseline"]
    if family.risk_sign:
        name, is_better = "concordance", held["concordance"] > 0.5
        what = say('"No skill" is a random ranking.', "基准为随机排序。")
    else:
        name = next(x for x in ("log_loss", "mean_deviance", "check_loss", "rmse") if x in held)
        is_better = held[name] < baseline[name] * (1 - 1e-9)
        what = say('"No skill" is the model without predictors.', "基准为不含自变量的模型。")
    if is_better or np.isnan(held[name]):
        return what
    label = local(MEASURES[name])
    verdict = say(
        f"By its {label}, this one predicts new rows no better than that.",
        spaced("按", label, "衡量，本模型对新数据的预测并不优于基准。"),
    )
    return sentences(what, verdict)


def cautions(
    recipe: Recipe,
    parts: Parts,
    kind: str,
    trials: Sequence[Trial],
    failures: Sequence[Exception],
    held: Statistics,
) -> list[str]:
    """Whatever bears on the figures, and was not as in a plain fold."""
    found = []
    if count := len(failures):
        found.append(
            with_cause(
                f"The figures leave out {_folds(count)} that could not be fitted.",
                f"有 {count} 折无法拟合，未计入各项指标。",
                failures[0],
            )
        )
    if count := sum(trial.model.is_separated for trial in trials):
        found.append(
            say(
                f"In {_folds(count)} the training rows were separated, and had no finite "
                "estimate. A weak ridge gave one, so the loss there depends on that ridge.",
                f"有 {count} 折的训练数据出现分离，不存在有限的估计，故加入了很弱的岭惩罚；"
                "这些折的损失值与该惩罚有关。",
            )
        )
    if unknown := [trial.model.unknown for trial in trials if trial.model.unknown]:
        count = sum(int(np.any(list(each.values()), axis=0).sum()) for each in unknown)
        terms = list(dict.fromkeys(name for each in unknown for name in each))
        found.append(
            say(
                f"For {count} held-out {'row' if count == 1 else 'rows'}, the training rows did "
                f"not show the effect of {few(terms)}, as happens with a level that they lack. "
                "The average effect stood in for it.",
                spaced(f"对 {count} 个留出观测，训练数据无法确定", few(terms), "的效应")
                + "（如某水平未在训练数据中出现），预测时以平均效应代替。",
            )
        )
    if classes := joined(dict.fromkeys(name for trial in trials for name in trial.unseen)):
        found.append(
            say(
                f"Some folds had too few rows to learn the class {classes}. There its rows count "
                "as wrong, and the log loss leaves them out.",
                f"某些折的训练数据不足以学习类别“{classes}”，这些折中该类观测计为误判，且不计入对数损失。",
            )
        )
    if _parts_clusters(recipe, parts):
        found.append(
            say(
                "These folds part some clusters, so the figures do not hold for new clusters.",
                "这种分折方式拆开了部分聚类，各项指标不适用于新的聚类。",
            )
        )
    if recipe.asked.cov == "HAC" and kind == "random":
        found.append(
            say(
                'Random folds flatter a model of a series. For forecasts, use cv="time".',
                '随机分折会高估时间序列模型的效果；评估对未来的预测，请用 cv="time"。',
            )
        )
    if not np.isfinite(list(held.values())).all():
        found.append(
            say(
                "A measure that is not finite has a prediction beyond the family's range, or "
                "held-out outcomes that are all alike.",
                "指标不是有限值，说明有预测值超出了模型的取值范围，或留出数据的结果完全相同。",
            )
        )
    return found


def _parts_clusters(recipe: Recipe, parts: Parts) -> bool:
    kinds = recipe.sample.cluster_kinds[parts.clusters is not None :]
    pairs = (parts[k] for k in range(len(parts))) if kinds else ()
    return any(np.isin(c[test.rows], c[train.rows]).any() for train, test in pairs for c in kinds)


def _folds(count: int) -> str:
    return f"{count} fold{'s' * (count != 1)}"
