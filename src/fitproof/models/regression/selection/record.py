"""The record of how a model's terms were chosen."""

from dataclasses import dataclass

from fitproof.display import text
from fitproof.display.document import Block, Grid, Paragraph, Steps, as_text
from fitproof.display.language import joined, local, say
from fitproof.display.phrases import p_text, spaced

_METHODS = {
    "forward": say("Forward selection", "向前选择法"),
    "backward": say("Backward elimination", "向后剔除法"),
    "both": say("Stepwise selection", "逐步回归法"),
    "best": say("Best subset", "最优子集法"),
}


@dataclass(frozen=True)
class Step:
    """One move of a stepwise search.

    Attributes
    ----------
    action : {"+", "-"}
    df : int
        The parameters gained or lost; zero for a term that the others already explain.
    value : float or None
        AIC or BIC after the move, None for an exact fit; or the term's p-value.
    """

    action: str
    term: str
    df: int
    value: float | None


@dataclass(frozen=True)
class Subset:
    """The terms of least RSS in `size` columns. `value` is AIC or BIC, None for an exact fit."""

    size: int
    terms: tuple[str, ...]
    rss: float
    value: float | None


@dataclass(frozen=True)
class Selection:
    """How the terms were chosen. Plain data, so that it can be saved.

    Attributes
    ----------
    method : {"forward", "backward", "both", "best"}
    criterion : {"aic", "bic", "p"}
    selected, start : tuple of str
        The terms at the end and at the start of the search, in the formula's order.
    start_value : float or None
        The AIC or BIC of a stepwise search's first model.
    enter, remove : float or None
        The thresholds of a search by p-values.
    subsets : tuple of Subset
        From a best-subset search: each size that fits better than every smaller one.
    """

    method: str
    criterion: str
    selected: tuple[str, ...]
    steps: tuple[Step, ...] = ()
    start: tuple[str, ...] = ()
    start_value: float | None = None
    enter: float | None = None
    remove: float | None = None
    subsets: tuple[Subset, ...] = ()
    notes: tuple[str, ...] = ()

    def describe(self) -> list[str]:
        """The log, as lines of text."""
        return as_text(self.blocks()).splitlines()

    def blocks(self) -> list[Block]:
        log = self._subsets() if self.method == "best" else self._steps()
        names = joined(self.selected) or say("no terms", "无")
        kept = say(f"Selected: {names}.", f"最终入选的变量：{names}。")
        return [*log, *(Paragraph(local(each)) for each in (kept, *self.notes))]

    def _steps(self) -> list[Block]:
        method, count = local(_METHODS[self.method]), len(self.start)
        origin = say(
            f"from {count or 'no'} {'term' if count == 1 else 'terms'}",
            f"从含 {count} 个变量的模型开始" if count else "从不含自变量的模型开始",
        )
        if self.criterion == "p":
            rules = joined(self._thresholds())
            lead = say(
                f"{method} by p-value ({rules}), {origin}:", f"采用{method}（{rules}），{origin}："
            )
        else:
            name, first = self.criterion.upper(), self._shown(self.start_value)
            lead = say(
                f"{method} by {name}, {origin} ({first}):",
                f"采用{method}，以 {name} 最小为准则，{origin}（{first}）：",
            )
        log = Steps(lead, [self._step(step) for step in self.steps])
        idle = say("No step improved on the start.", "引入或剔除任何变量都不能改进初始模型。")
        return [log] if self.steps else [log, Paragraph(idle)]

    def _thresholds(self) -> list[str]:
        enter = say(f"enter below {self.enter:g}", f"P < {self.enter:g} 时引入")
        leave = say(f"leave above {self.remove:g}", f"P > {self.remove:g} 时剔除")
        return [enter] * (self.method != "backward") + [leave] * (self.method != "forward")

    def _step(self, step: Step) -> str:
        verb = say("added", "引入") if step.action == "+" else say("removed", "剔除")
        redundant = say("the other terms already explain it", "它可由其他变量线性表示")
        why = self._shown(step.value) if step.df else redundant
        return say(f"{verb} {step.term}: {why}", spaced(verb, step.term, "：", why))

    def _subsets(self) -> list[Block]:
        method, name = local(_METHODS[self.method]), self.criterion.upper()
        header = [say("size", "列数"), say("terms", "变量"), say("RSS", "残差平方和"), name]
        rows = [
            [
                str(each.size),
                joined(each.terms) or say("none", "不含自变量"),
                text.number(each.rss),
                self._shown(None) if each.value is None else text.number(each.value),
            ]
            for each in self.subsets
        ]
        lead = say(f"{method} by {name}:", f"采用{method}，以 {name} 最小为准则：")
        caption = say("The best subset of each size", "各列数下的最优子集")
        return [Paragraph(lead), Grid(header, rows, caption)]

    def _shown(self, value: float | None) -> str:
        if value is None:
            return say("an exact fit", "完全拟合")
        if self.criterion == "p":
            return p_text(value)
        return self.criterion.upper() + say(" ", " = ") + text.number(value)
