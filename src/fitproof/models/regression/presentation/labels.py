"""What to call a fit's terms and coefficients: "sex: male" where code has `C(sex)[T.male]`."""

from collections import Counter
from typing import Literal, NamedTuple

from fitproof.display.language import say
from fitproof.models.regression.fitted import FittedRegression
from fitproof.tables.formula.factors import Factor

_TIMES = " × "
Setting = Literal["table", "sentence", "equation"]


class Part(NamedTuple):
    """One of the factors whose product is a column. `level` is None for a number."""

    factor: Factor
    name: str
    level: str | None = None
    is_contrast: bool = False

    def label(self, within: Setting = "table") -> str:
        """In an equation, a statement in brackets is 1 where it holds and 0 elsewhere."""
        if self.level is None:
            return self.name
        if within == "table":
            return say(f"{self.name}: {self.level}", f"{self.name}：{self.level}")
        statement = f"{self.name} = {self.level}"
        return f"[{statement}]" if within == "equation" else statement


def factors_of(fit: FittedRegression) -> list[Factor]:
    return [] if fit.encoder is None else list(fit.encoder.factors.values())


def factor_titles(fit: FittedRegression) -> dict[str, str]:
    """By name, each factor without the calls that make it one, unless two would then be alike."""
    titles = {factor.name: factor.title for factor in factors_of(fit)}
    counts = Counter(titles.values())
    return {name: title if counts[title] == 1 else name for name, title in titles.items()}


def column_parts(fit: FittedRegression) -> list[tuple[Part, ...]]:
    """For each kept column of a formula."""
    columns = _all_parts(fit)
    return [columns[j] for j in fit.aliasing.kept]


def _all_parts(fit: FittedRegression) -> list[tuple[Part, ...]]:
    assert fit.encoder is not None
    titles = factor_titles(fit)

    def parts(factor: Factor, reduced: bool) -> list[Part]:
        if factor.levels:
            title = titles[factor.name]
            return [Part(factor, title, level, reduced) for level in factor.levels[reduced:]]
        names = factor.labels(reduced)
        return [Part(factor, titles[name] if name == factor.name else name) for name in names]

    return list(fit.encoder.products(parts))


def has_cell_means(fit: FittedRegression) -> bool:
    """Whether levels stand in for the intercept. Their test is of zero means, not of equal ones."""
    if fit.encoder is None or fit.encoder.intercept:
        return False
    columns = column_parts(fit)
    return any(all(p.level is not None and not p.is_contrast for p in each) for each in columns)


def column_names(fit: FittedRegression) -> list[str]:
    """The kept columns, as code names them. Chinese leaves out the T that marks a contrast."""
    names = labels = [fit.columns[j] for j in fit.aliasing.kept]
    for factor in factors_of(fit):
        if factor.levels:
            labels = [label.replace(f"{factor.name}[T.", f"{factor.name}[") for label in labels]
    return list(map(say, names, labels))


def column_labels(fit: FittedRegression, within: Setting = "table") -> list[str]:
    """The kept columns, as a paper names them."""
    if fit.encoder is None:
        return column_names(fit)
    return [_TIMES.join(part.label(within) for part in parts) for parts in column_parts(fit)]


def redundant_labels(fit: FittedRegression) -> dict[str, str]:
    """By name, the columns that were left out, as a paper names them."""
    if fit.encoder is None or not fit.aliasing.columns:
        return {}
    parts = _all_parts(fit)
    return {
        fit.columns[j]: _TIMES.join(part.label("sentence") for part in parts[j])
        for j in fit.aliasing.columns
    }


def with_intercept(fit: FittedRegression, columns: list[str]) -> list[str]:
    """One equation's coefficients."""
    intercepts = len(fit.names) // fit.family.equations - len(columns)
    return [*[say("Intercept", "常数项")] * intercepts, *columns]


def coefficient_names(fit: FittedRegression) -> list[str]:
    """What a summary shows for each of `fit.names`."""
    return list(fit.family.coefficient_names(tuple(with_intercept(fit, column_names(fit)))))


def coefficient_labels(fit: FittedRegression, within: Setting = "table") -> list[str]:
    """What a report or a plot shows for each of `fit.names`."""
    labels = with_intercept(fit, column_labels(fit, within))
    if not (outcomes := fit.family.equation_classes):
        return labels
    return [for_outcome(label, outcome) for outcome in outcomes for label in labels]


def for_outcome(label: str, outcome: str) -> str:
    return say(f"{label} (for {outcome})", f"{label}（{outcome} 类）")


def term_labels(fit: FittedRegression) -> dict[str, str]:
    """By each term's name."""
    if fit.encoder is None:
        return {term.name: term.name for term in fit.structure.terms}
    titles = factor_titles(fit)
    return {
        ":".join(names): _TIMES.join(titles[name] for name in names)
        for names in fit.encoder.term_parts
    }
