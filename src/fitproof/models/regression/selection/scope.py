"""The terms that a search may move, and which of them need which."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.selection.candidates import Columns
from fitproof.tables import FormulaTerm
from fitproof.tables.columns.table import listed, shown
from fitproof.tables.formula.bases import BASES

# A model is a set of terms, each given by its place in the formula.
Model = frozenset[int]


class Scope:
    """A formula's terms. An interaction needs each term that is made of some of its factors.

    A scope that `is_lenient` takes in models that are separated.
    """

    def __init__(
        self, terms: Sequence[FormulaTerm], sample: Sample, is_lenient: bool = False
    ) -> None:
        self.terms, self.is_lenient = terms, is_lenient
        self.full: Model = frozenset(range(len(terms)))
        self.needs = [
            frozenset(k for k, other in enumerate(terms) if other.factors < term.factors)
            if len(term.factors) > 1
            else frozenset()
            for term in terms
        ]
        _refuse_shared_columns(terms, sample)

    def leave_out(self, columns: Sequence[int]) -> None:
        self.terms = [
            replace(term, columns=tuple(j for j in term.columns if j not in columns))
            for term in self.terms
        ]

    def columns(self, model: Iterable[int]) -> Columns:
        return frozenset(j for k in model for j in self.terms[k].columns)

    def names(self, model: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.terms[k].name for k in sorted(model))

    def may_enter(self, model: Model) -> list[int]:
        return [k for k in sorted(self.full - model) if self.needs[k] <= model]

    def may_leave(self, model: Model) -> list[int]:
        return sorted(model.difference(*(self.needs[k] for k in model)))

    def named(self, names: Iterable[str]) -> Model:
        """The model that a user has asked to start from."""
        places = {term.name: k for k, term in enumerate(self.terms)}
        if unknown := [name for name in names if name not in places]:
            raise InputError(
                say(
                    f"start holds {listed(unknown)}, but the formula's terms are "
                    f"{listed(list(places))}.",
                    f"start 中含有 {listed(unknown)}，但公式中的项是 {listed(list(places))}。",
                )
            )
        model = frozenset(places[name] for name in names)
        for k in sorted(model):
            if missing := self.needs[k] - model:
                raise InputError(
                    say(
                        f"start holds {shown(self.terms[k].name)}, so it needs "
                        f"{listed(self.names(missing))} too.",
                        f"start 中含有 {shown(self.terms[k].name)}，因此还必须包含 "
                        f"{listed(self.names(missing))}。",
                    )
                )
        return model


def _refuse_shared_columns(terms: Sequence[FormulaTerm], sample: Sample) -> None:
    """Two terms that differ only in categorical factors both span the part they have in common.

    The earlier one gets its columns, unless that part is in the formula itself. The later one
    would then mean something else once the earlier had left.
    """
    present = {term.factors for term in terms}
    if sample.intercept:
        present.add(frozenset())
    by_numeric_part: dict[frozenset[str], list[FormulaTerm]] = {}
    for term in terms:
        alike = by_numeric_part.setdefault(_numeric_factors(term, sample), [])
        for earlier in alike:
            common = earlier.factors & term.factors
            if common not in present:
                part = (
                    say(
                        f"the term {shown(':'.join(sorted(common)))}",
                        f"项 {shown(':'.join(sorted(common)))}",
                    )
                    if common
                    else say("an intercept", "截距")
                )
                raise InputError(
                    say(
                        f"{shown(earlier.name)} and {shown(term.name)} share columns, so neither "
                        f"can be selected without the other. Give the formula {part}: the full "
                        "model's fit stays the same.",
                        f"{shown(earlier.name)} 与 {shown(term.name)} 有共用的列，不能单独选入。"
                        f"请在公式中加上{part}：全模型的拟合结果不变。",
                    )
                )
        alike.append(term)


def _numeric_factors(term: FormulaTerm, sample: Sample) -> frozenset[str]:
    """A categorical factor's columns are named factor[level]; so are those of a basis."""
    last = f":{sample.names[term.columns[-1]]}" if term.columns else ""
    bases = tuple(f"{name}(" for name in BASES)
    return frozenset(f for f in term.factors if f":{f}[" not in last or f.startswith(bases))
