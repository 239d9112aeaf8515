"""The groups' part in the predictions for new rows."""

from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.display.language import say
from fitproof.lazy import lazy
from fitproof.models.regression.groups.record import Absorbed, Groups, RandomTerm, absorbed_sum
from fitproof.tables.columns.table import Table
from fitproof.tables.formula.coded_parts import rows_of
from fitproof.tables.formula.new_data import as_fitted
from fitproof.tables.formula.variables import Columns, complete_rows


def columns_needed(groups: Groups) -> list[str]:
    """Those that a row must fill. A row without a random term's group is of a new one."""
    of_absorbed = [name for each in groups.absorbed for name in each.grouping.variables]
    return of_absorbed + [name for each in groups.random for name in each.encoder.variables]


def columns_read(groups: Groups, table: Table) -> list[str]:
    named = (name for each in groups.random for name in each.grouping.variables)
    return columns_needed(groups) + [name for name in named if name in table.headers]


def read_groups(groups: Groups, table: Table, as_numbers: set[str]) -> Table:
    """With the groups' columns as they were when fitted, but for those that terms read too."""
    table.require(columns_needed(groups))
    for term in groups.random:
        if not set(term.encoder.variables) <= as_numbers:
            table = term.encoder.read(table)
        as_numbers = as_numbers | set(term.encoder.variables)
    parts = [part for each in (*groups.absorbed, *groups.random) for part in each.grouping.parts]
    levels = {p.column: p.levels for p in parts if p.column and p.column in table.headers}
    return as_fitted(table, {name: own for name, own in levels.items() if name not in as_numbers})


@dataclass(frozen=True, eq=False)
class NewGroups:
    """Some complete rows. One of a group that was not fitted has no effect of its own."""

    groups: Groups
    columns: Columns

    def _places(self, term: Absorbed | RandomTerm) -> Indices:
        table, rows, names = self.columns.table, self.columns.rows, term.grouping.variables
        found = np.full(len(rows), -1)
        if set(names) <= set(table.headers) and (has := complete_rows(table, names)[rows]).any():
            found[has] = term.grouping.places(Columns(table, rows[has]), term.labels)
        return found

    @lazy
    def _absorbed(self) -> Floats:
        """NaN where the fit does not determine the effects' sum."""
        if not (terms := self.groups.absorbed):
            return np.zeros(len(self.columns.rows))
        return absorbed_sum(terms, [self._places(each) for each in terms])

    @lazy
    def _random(self) -> list[tuple[RandomTerm, Indices, Floats]]:
        """Each term, with each row's group and its values of the term's columns."""
        found, columns = [], self.columns
        for term in self.groups.random:
            values = {source: f.values(columns) for source, f in term.encoder.factors.items()}
            entries = rows_of(term.encoder, values, columns)
            entries = np.ones((1, len(columns.rows))) if entries is None else entries
            found.append((term, self._places(term), entries.T))
        return found

    @property
    def offset(self) -> Floats:
        parts = ((term.values[at] * z).sum(axis=1) * (at >= 0) for term, at, z in self._random)
        return np.asarray(sum(parts, self._absorbed))

    @property
    def is_new(self) -> Mask:
        return np.asarray(
            np.any(
                [self._absorbed != self._absorbed, *(at < 0 for _, at, _ in self._random)], axis=0
            )
        )

    def moves(self, with_new: bool) -> tuple[Floats, Floats]:
        """Columns of a root of the effects' errors: those to add to the coefficients', and others.

        Different terms' errors are taken as independent but for the coefficients, which errs wide.
        `with_new` adds a new group's own spread.
        """
        shared, own = list[Floats](), list[Floats]()
        for term, at, z in self._random:
            known = z * (at >= 0)[:, None]
            for parts, rows in ((shared, term.doubt.shared), (own, term.doubt.own)):
                by_group = rows.reshape(*term.values.shape, -1)
                parts.append(np.einsum("ij,ijk->ik", known, by_group[at]))
            own += [(z - known) @ term.root] * with_new
        return np.sum(shared, axis=0), np.hstack(own)


def new_group_notes(groups: Groups, count: int) -> tuple[str, ...]:
    """On so many rows whose group was not fitted."""
    if not count:
        return ()
    rows = f"{count:,} {'row is' if count == 1 else 'rows are'}"
    if groups.absorbed:
        return (
            say(
                f"{rows} not predicted: the fit has no effect for the group, or for that "
                "combination of groups.",
                f"有 {count} 行无法预测：模型中没有其所在组（或这种分组组合）的固定效应。",
            ),
        )
    return (
        say(
            f"{rows} of a group that was not fitted, and so predicted at the population's level.",
            f"有 {count} 行所在的组未参与拟合，按总体平均水平预测。",
        ),
    )
