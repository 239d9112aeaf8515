"""The record of how a model's terms were chosen."""

from dataclasses import dataclass

from fitproof.display import text
from fitproof.display.document import Block, Paragraph, Steps, as_text

_METHODS = {
    "forward": "Forward selection",
    "backward": "Backward elimination",
    "both": "Stepwise selection",
    "best": "Best subset",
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
        kept = f"Selected: {', '.join(self.selected) or 'no terms'}."
        return [*log, *map(Paragraph, (kept, *self.notes))]

    def _steps(self) -> list[Block]:
        count = len(self.start)
        origin = f"from {count or 'no'} {'term' if count == 1 else 'terms'}"
        if self.criterion == "p":
            rules = [f"enter below {self.enter:g}"] * (self.method != "backward")
            rules += [f"leave above {self.remove:g}"] * (self.method != "forward")
            rule = f"p-value ({', '.join(rules)}), {origin}"
        else:
            rule = f"{self.criterion.upper()}, {origin} ({self._shown(self.start_value)})"
        lines = []
        for step in self.steps:
            verb = "added" if step.action == "+" else "removed"
            why = self._shown(step.value) if step.df else "the other terms already explain it"
            lines.append(f"{verb} {step.term}: {why}")
        log = Steps(f"{_METHODS[self.method]} by {rule}:", lines)
        return [log] if lines else [log, Paragraph("No step improved on the start.")]

    def _subsets(self) -> list[Block]:
        name = self.criterion.upper()
        lines = [
            f"{', '.join(each.terms) or 'none'}: {each.size} columns, RSS {text.number(each.rss)}, "
            f"{self._shown(each.value)}"
            for each in self.subsets
        ]
        return [Steps(f"{_METHODS[self.method]} by {name}:", lines)]

    def _shown(self, value: float | None) -> str:
        if value is None:
            return "an exact fit"
        if self.criterion == "p":
            return f"p {text.p_value(value)}"
        return f"{self.criterion.upper()} {text.number(value)}"
