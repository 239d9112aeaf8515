"""Estimated marginal means: predictions averaged over a grid of the other variables."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, logit

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression.effects.quantities import Quantities
from fitproof.models.regression.effects.scenarios import Margins, Shares
from fitproof.models.regression.effects.slopes import crossed, require_few
from fitproof.models.regression.effects.variables import Settings, Variable, names_of
from fitproof.models.regression.fitted import FittedRegression
from fitproof.operators.coded import by_code
from fitproof.tables.columns.table import shown
from fitproof.threads import own_threads

# A number with no more distinct values, such as a dose, has a mean at each.
_FEW_VALUES = 12
_MOST_POINTS = 2_000_000

# By variable, its values in the grid and the weight of each.
Axes = dict[Variable, tuple[NDArray[Any], Floats]]


@dataclass(frozen=True, eq=False)
class MarginalMeans:
    """The numbers behind `Means`. A family's means come together, and `size` says how many.

    Attributes
    ----------
    index
        Its first `compared` levels tell the means of a family apart.
    on_link
        Whether these are linear predictors. The chances of several classes are not.
    averaged, held
        The other variables: those that are averaged over, and the value of each of the rest.
    """

    index: pd.Index
    quantities: Quantities
    size: int
    compared: int
    on_link: bool
    averaged: tuple[str, ...]
    held: dict[str, Any]

    def table(self, fit: FittedRegression, level: float) -> pd.DataFrame:
        """With the means and their intervals on the response's scale in three further columns."""
        table = self.quantities.judged(fit).table(self.index, level)
        values = table[["estimate", "lower", "upper"]].to_numpy().T
        with np.errstate(all="ignore"):
            if self.on_link:
                ancillary = fit.parameters[len(fit.names) :]
                if len(ancillary):
                    values = np.vstack([values[0], *self._ends_with_ancillary(fit, level)])
                middle, *ends = (fit.family.mean(each, ancillary) for each in values)
            else:  # On the scale of its log odds, a chance's interval stays between 0 and 1.
                middle = values[0]
                ends = list(expit(logit(middle) + (values[1:] - middle) / (middle * (1 - middle))))
                table = table.assign(lower=ends[0], upper=ends[1])
        lower, upper = np.minimum(*ends), np.maximum(*ends)
        return table.assign(response=middle, response_lower=lower, response_upper=upper)

    def _ends_with_ancillary(self, fit: FittedRegression, level: float) -> Floats:
        """A Weibull mean depends on the estimated scale too, which moves it as a shift would."""
        own, ancillary = self.quantities, fit.parameters[len(fit.names) :]
        slopes = fit.family.mean_slopes(own.values, ancillary, 0)
        before = sparse.csr_array((len(slopes), own.gradient.shape[1] - len(ancillary)))
        moves = sparse.hstack([before, sparse.csr_array(slopes[:, 1:] / slopes[:, :1])], "csr")
        found = Quantities(own.values, own.gradient + moves, own.sizes + abs(moves)).judged(fit)
        return found.table(self.index, level)[["lower", "upper"]].to_numpy().T

    def pairs(self) -> tuple[pd.Index, Quantities]:
        """Within each family, each mean less each later one."""
        firsts, seconds = np.triu_indices(self.size, 1)
        starts = np.arange(0, len(self.index), self.size)[:, None]
        require_few(len(starts) * len(firsts), 100_000)
        firsts, seconds = (starts + firsts).ravel(), (starts + seconds).ravel()
        frame = pd.DataFrame({k: self.index.get_level_values(k) for k in range(self.index.nlevels)})
        frame.columns = pd.Index(self.index.names)
        names = frame.iloc[:, : self.compared].astype(str).agg(" ".join, axis=1).to_numpy()
        labels = frame.iloc[firsts, self.compared :].reset_index(drop=True)
        labels.insert(0, "pair", names[firsts] + " - " + names[seconds], allow_duplicates=True)
        return crossed([labels]), self.quantities.at(firsts) - self.quantities.at(seconds)


def marginal_means(
    margins: Margins, of: Any, by: Any = None, at: Any = None, weights: str = "equal"
) -> MarginalMeans:
    if weights not in ("equal", "proportional"):
        raise InputError(
            say(
                f'weights must be "equal" or "proportional", not {shown(weights)}.',
                f'weights 应为 "equal" 或 "proportional"，而不是 {shown(weights)}。',
            )
        )
    own, groups = ([margins.variable(name) for name in names_of(each)] for each in (of, by))
    if not own or len({*own, *groups}) < len(own) + len(groups):
        raise InputError(
            say(
                "Name the factor whose means are wanted, and no variable twice.",
                "请指定要求均值的因子，且同一变量不能出现两次。",
            )
        )
    fixed = margins.coded(at)
    shown_at = {v: fixed.pop(v) if v in fixed else _all_values(v) for v in (*groups, *own)}
    return means_at(margins, shown_at, len(own), fixed, weights == "proportional")


def common_exposure(margins: Margins) -> tuple[Floats, dict[str, float]] | None:
    """Under a log link, what carries each row's response to the means' exposure; and that exposure.

    None where there is none, or where it moves with a predictor.
    """
    fit, sources = margins.fit, margins.encoder.offsets
    offsets = [margins.encoder.factors[source] for source in sources]
    own = [v for v in margins.variables.values() if any(map(v.is_in, offsets))]
    if not (offsets and fit.family.has_log_link) or any(v.is_listed or v.levels for v in own):
        return None
    usual = {v: _typical(margins, v)[0][:1] for v in margins.variables.values()}
    there, here = margins.grid(usual, 1).values, margins.observed.values
    moves = sum((there[s][0] - here[s][0] for s in sources), np.zeros(len(margins.copies)))
    return np.exp(moves), {v.name: float(usual[v][0]) for v in own}


def _all_values(variable: Variable) -> NDArray[Any]:
    if variable.levels:
        return np.arange(len(variable.levels))
    if len(values := np.unique(variable.values)) > _FEW_VALUES:
        name, example = shown(variable.name), f'at={{"{variable.name}": [...]}}'
        raise InputError(
            say(
                f"{name} is a number with {len(values):,} different values. Say which of them to "
                f"take, as {example}. effects() gives its slope.",
                f"{name} 是有 {len(values):,} 个不同取值的数值变量，请用 {example} 指定取值。"
                "它的斜率可由 effects() 给出。",
            )
        )
    return values


def means_at(
    margins: Margins, cells: Settings, compared: int, fixed: Settings, is_proportional: bool
) -> MarginalMeans:
    """A mean for each combination of `cells`. The last `compared` of them vary within a family."""
    margins.require_movable(cells)
    fit, given = margins.fit, {variable.name for variable in (*cells, *fixed)}
    others: Axes = {}
    for variable in margins.variables.values():
        if variable in fixed:
            count = len(fixed[variable])
            others[variable] = fixed[variable], np.full(count, 1 / count)
        elif variable not in cells and not given & set(variable.follows):
            others[variable] = _typical(margins, variable)
    on_link = not fit.family.outputs
    free = (v for v in others if v.levels and v not in fixed and v not in margins.absorbed)
    jointly = set(free) if is_proportional else set()
    with own_threads():
        quantities = _beside_absorbed(margins, _averaged(margins, cells, others, on_link, jointly))
    axes = [pd.DataFrame({v.name: v.labelled(values)}) for v, values in cells.items()]
    index = crossed([pd.DataFrame({fit.response: fit.family.outputs})] * (not on_link) + axes)
    if isinstance(index, pd.MultiIndex):
        index = index.reorder_levels(np.roll(np.arange(index.nlevels), compared).tolist())
    size = int(np.prod([len(each) for each in axes[len(axes) - compared :]]))
    offsets = [margins.encoder.factors[source] for source in margins.encoder.offsets]
    listed = {
        v: values
        for v, (values, _) in others.items()
        if v.is_listed or v in fixed or any(map(v.is_in, offsets))
    }
    averaged = tuple(v.name for v, values in listed.items() if len(values) > 1)
    held = {v.name: v.labelled(values)[0] for v, values in listed.items() if len(values) == 1}
    return MarginalMeans(index, quantities, size, compared, on_link, averaged, held)


def _typical(margins: Margins, variable: Variable) -> tuple[Any, Floats]:
    copies = margins.copies
    if variable.is_listed and variable in margins.absorbed:  # It goes with the absorbed effects.
        values, codes = np.unique(variable.values, return_inverse=True)
        return values, np.bincount(codes, copies) / copies.sum()
    if not (count := len(variable.levels)):
        mean = np.average(variable.values, weights=copies, keepdims=True)
        is_rounding = np.abs(mean) < 1e-13 * variable.values.std()  # As a centred column's is.
        return np.where(is_rounding, 0.0, mean), np.ones(1)
    return np.arange(count), np.full(count, 1 / count)


def _beside_absorbed(margins: Margins, found: Quantities) -> Quantities:
    """Absorbed effects are averaged over the rows, and so bring the mean of what they explain."""
    fit = margins.fit
    if not (fit.aliasing.columns and any(p.role == "absorbed" for p in fit.training.parts)):
        return found
    everyone = Shares.within(np.zeros(len(margins.copies), np.intp), margins.copies, 1)
    means = everyone.sums(margins.observed.matrix, np.ones(len(margins.copies)))
    redundant = by_code(1 + np.array(fit.aliasing.columns), None, found.gradient.shape[1])
    brought = found.gradient[:, :1] @ (means @ fit.aliasing.relations.T @ redundant.T)
    return Quantities(found.values, found.gradient - brought, found.sizes + abs(brought))


def _averaged(
    margins: Margins, cells: Settings, others: Axes, on_link: bool, jointly: set[Variable]
) -> Quantities:
    """A linear predictor is a sum of terms, so variables that share none need not be crossed."""
    varying = [variable for variable, (values, _) in others.items() if len(values) > 1]
    over = partial(_over, margins, others, on_link, jointly)
    if not on_link:
        return over(cells, varying)
    linked, *apart = _linked(margins, list(cells), varying)
    found = over(cells, linked)
    if not apart:
        return found
    first = {variable: values[:1] for variable, values in cells.items()}
    parts = [found, *(over(first, each) for each in ([], *apart))]
    count, shifts = len(found.values), np.append(-len(apart), np.ones(len(apart)))
    adder = sparse.hstack([sparse.eye_array(count), np.tile(shifts, (count, 1))], "csr")
    return Quantities.stacked(parts).combined(adder)


def _linked(
    margins: Margins, start: list[Variable], varying: list[Variable]
) -> list[list[Variable]]:
    """The varying variables that terms tie to the `start`, and then each other such group."""
    groups, left = list[list[Variable]](), list(varying)
    while not groups or left:
        reached = [left.pop()] if groups else list(start)
        for variable in reached:
            reached += [left.pop(left.index(v)) for v in margins.partners(variable) if v in left]
        groups.append([each for each in reached if each in varying])
    return groups


def _over(
    margins: Margins,
    others: Axes,
    on_link: bool,
    jointly: set[Variable],
    cells: Settings,
    crossing: list[Variable],
) -> Quantities:
    """Each cell's average over some of the others, with the rest at their first values.

    The levels of those taken `jointly` count as often as they occur together.
    """
    shape = [len(values) for values in (*cells.values(), *(others[v][0] for v in crossing))]
    require_few(np.prod(shape, dtype=float), _MOST_POINTS)
    places = dict(zip((*cells, *crossing), np.indices(shape).reshape(len(shape), -1), strict=True))
    size, count = int(np.prod(shape)), int(np.prod(shape[: len(cells)]))
    settings = {v: values[places.get(v, 0)] for v, (values, _) in others.items()}
    settings |= {variable: values[places[variable]] for variable, values in cells.items()}
    alone = (others[v][1][places[v]] for v in crossing if v not in jointly)
    weights = np.prod([np.ones(size), *alone], axis=0)
    if together := [v for v in crossing if v in jointly]:
        counts = np.zeros([len(v.levels) for v in together])
        np.add.at(counts, tuple(v.values for v in together), margins.copies)
        weights *= counts[tuple(places[v] for v in together)] / counts.sum()
    shares = Shares(np.arange(count).repeat(size // count), weights, count)
    return margins.grid(settings, size).average(shares, on_link)
