"""Choose a model's terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fitproof.models.regression.families.family import Family
from fitproof.models.regression.sample import Sample
from fitproof.tables import FormulaTerm


@dataclass(frozen=True)
class Step:
    """One move: "+" or "-", the term, and the criterion after it."""

    action: str
    term: str
    value: float


@dataclass(frozen=True)
class Selection:
    """How the terms were chosen. Plain data, so that it can be saved."""

    method: str
    criterion: str
    selected: tuple[str, ...]
    steps: tuple[Step, ...]


def select_terms(
    family: Family, sample: Sample, terms: Sequence[FormulaTerm], select: Any
) -> Selection:
    raise NotImplementedError
