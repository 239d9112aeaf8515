"""The families of `regress`. Pass one by its name, or as an object where it has options."""

from fitproof.errors import InputError
from fitproof.models.regression.families.binomial import Binomial
from fitproof.models.regression.families.counts import Poisson
from fitproof.models.regression.families.family import Family
from fitproof.models.regression.families.gaussian import Gaussian

__all__ = ["Binomial", "Family", "Gaussian", "Poisson"]

BY_NAME: dict[str, type[Family]] = {kind.name: kind for kind in (Gaussian, Binomial, Poisson)}


def as_family(family: object) -> Family:
    if isinstance(family, Family):
        return family
    if isinstance(family, str) and family in BY_NAME:
        return BY_NAME[family]()
    if isinstance(family, type) and family in BY_NAME.values():
        return as_family(family())
    raise InputError(f"There is no family {family!r}. The families are: {', '.join(BY_NAME)}.")
