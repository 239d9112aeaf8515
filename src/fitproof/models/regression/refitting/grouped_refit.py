"""Fit a model with groups or smooths on some rows, and predict the others."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fitproof.arrays import Indices
from fitproof.display.language import joined, say
from fitproof.errors import InputError
from fitproof.lazy import changed
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.groups.record import ByGroup, absorbed_sum
from fitproof.models.regression.refitting.recipe import Part, Recipe
from fitproof.models.regression.refitting.refit import Predicted, predicted_by
from fitproof.tables.columns.table import shown
from fitproof.tables.formula.coded_parts import CodedPart


def refit_grouped(recipe: Recipe, held: Recipe, test: Part) -> tuple[Predicted, Part, int]:
    """The predictions, the rows of `test` that have one, and how many are of new random groups."""
    plain = replace(recipe, asked=changed(recipe.asked, cov=None, is_robust=False))
    found, new = plain.outcome(), held.sample  # A fold needs no robust errors, and may bear none.
    groups, parts = found.groups(), [part for part in held.parts if part.codes is not None]
    terms: list[ByGroup] = [*groups.absorbed, *groups.random]
    places = [_places(term, part) for term, part in zip(terms, parts, strict=True)]
    offset = np.zeros(new.n) + (absorbed_sum(groups.absorbed, places) if groups.absorbed else 0)
    is_new = np.zeros(new.n, bool)
    for term, part, at in zip(groups.random, parts, places, strict=False):
        entries = 1 if part.values is None else part.values.T
        offset += (term.values[at] * entries).sum(axis=1) * (at >= 0)
        is_new |= at < 0
    known = np.flatnonzero(np.isfinite(offset))
    whole = replace(new, offset=offset if new.offset is None else offset + new.offset)
    aliasing = _outright(found.aliasing, recipe.sample) if groups.absorbed else found.aliasing
    test = Part(test.rows[known], None if test.copies is None else test.copies[known])
    if not len(known):
        return Predicted(recipe.family, new, offset[:0], offset[:0]), test, 0
    model = predicted_by(found.estimate, aliasing, recipe.encoder, whole.rows(known))
    return model, test, int(is_new.sum())


def _places(term: ByGroup, part: CodedPart) -> Indices:
    """Each row's place among the fitted groups, or -1."""
    fitted = dict(zip(term.labels, range(len(term.labels)), strict=True))
    return np.array([fitted.get(label, -1) for label in part.labels], np.intp)[part.codes]


def _outright(aliasing: Aliasing, sample: Sample) -> Aliasing:
    """Without the relations that hold only within levels. The levels' effects stand in there."""
    if not aliasing.columns:
        return aliasing
    relations = aliasing.relations.toarray()
    values = sample.matrix.apply(relations[:, 1:])
    relations[:, 0] = -values[:, 0]
    sizes = np.abs(relations[:, 1:]) @ sample.spread()
    relations[np.ptp(values, axis=1) > 1e-7 * sizes] = 0
    return Aliasing(aliasing.columns, sparse.csr_array(relations))


def groups_to_hold(recipe: Recipe, wanted: object) -> CodedPart:
    """The random term's grouping that is named; for True, the one with the fewest groups."""
    random = {part.title: part for part in recipe.parts if part.role == "random"}
    if not random:
        raise InputError(
            say(
                "new_groups needs random effects, as in (1 | g). Absorbed effects cannot predict a "
                "new group. For any other fit, cluster= holds groups out whole.",
                "new_groups 只适用于含随机效应（如 (1 | g)）的模型。吸收的固定效应无法预测新的组；"
                "其他模型可用 cluster= 整组留出。",
            )
        )
    if wanted is True:
        return min(random.values(), key=lambda part: len(part.labels))
    if not isinstance(wanted, str) or wanted not in random:
        raise InputError(
            say(
                f"new_groups is True, False or one of {joined(random)}, not {shown(wanted)}.",
                f"new_groups 应为 True、False 或 {joined(random)} 之一，不能是 {shown(wanted)}。",
            )
        )
    return random[wanted]
