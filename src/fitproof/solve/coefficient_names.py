"""The names by which labelled terms are paired with the coefficients."""

from collections.abc import Sequence

from fitproof.errors import InputError
from fitproof.terms.labelled import Names, are_positions, own_labels
from fitproof.terms.loss import Loss
from fitproof.terms.term import Constraint, Objective


def coefficient_names(
    objective: Objective, constraints: Sequence[Constraint], start: Sequence[Names] = ()
) -> Names | None:
    """X's columns, or else the first labels among the terms. None if nothing is to be paired."""
    terms = [term for _, term in objective.parts]
    sources = [*terms, *constraints, *(term for each in constraints for term in each.terms)]
    losses = [each for each in sources if isinstance(each, Loss)]
    headers = [loss.names for loss in losses if loss.names]
    if any(each != headers[0] and set(each) == set(headers[0]) for each in headers[1:]):
        raise InputError("The losses have the same columns in different orders. Reorder them.")
    labellings = [*(labels for each in sources for labels in each.labellings), *start]
    if not labellings:
        return None
    entries = (own_labels(loss.entries) for loss in losses if loss.entries is not None)
    names = next(filter(None, [*headers, *entries]), None)
    if names and not (are_positions(names) and set(names).isdisjoint(labellings[0])):
        return names
    # scikit-learn drops column labels that are numbers, so such labels may have had a match.
    are_numbers = all(map(str.isdecimal, labellings[0])) and not are_positions(labellings[0])
    if losses and (are_numbers or len(set(labellings)) > 1):
        raise InputError(
            "The coefficients are labelled by numbers or in several ways, and X has no column "
            "labels to go by. Give X as a data frame with names as headers, or pass arrays to "
            "pair them by position."
        )
    return labellings[0]
