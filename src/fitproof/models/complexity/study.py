"""A formula's rows, and the errors that a sequence of models makes on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.complexity.results import ErrorCurve
from fitproof.models.complexity.sequences import ModelSequence
from fitproof.models.regression.families import Gaussian
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitting.penalised import folds_in_kept_rows
from fitproof.operators.triangular import DATA_ROUNDING
from fitproof.solve.folds import Fold, least_and_one_se, make_folds, pool_folds, score_folds
from fitproof.tables import ModelData, Table, model_data, read_table
from fitproof.tables.columns.notes import bearing_on
from fitproof.tables.formula.parsing import Formula, parse_formula
from fitproof.tables.formula.roles import refuse_roles
from fitproof.tables.formula.variables import Columns, complete_rows


@dataclass(frozen=True, eq=False)
class Study:
    """A table under a formula. The sample's y is the response less any offset."""

    table: Table
    formula: Formula
    rows: ModelData
    sample: Sample

    @classmethod
    def of(cls, formula: str, data: Any) -> "Study":
        if not isinstance(formula, str):
            raise InputError('The formula comes first, and is text, such as "y ~ x".')
        table = read_table(data)
        rows = model_data(formula, table)
        refuse_roles(rows.roles, (), "gaussian")
        if rows.response.dtype.kind not in "fb":
            raise InputError("The squared error of a model needs a response that is a number.")
        sample = Gaussian().read(rows)[1]
        if sample.offset is not None:
            sample = replace(sample, y=sample.y - sample.offset, offset=None)
        return cls(table, parse_formula(formula, table, ()), rows, sample)

    @property
    def notes(self) -> tuple[str, ...]:
        read = bearing_on(self.rows.variables, self.table.notes)
        return (*read, *_left_out(self.rows.dropped, "row", ""))

    def cross_validated(self, sequence: ModelSequence, cv: Any, seed: int | None) -> ErrorCurve:
        sample = self.sample
        cv = folds_in_kept_rows(cv, self.rows.rows, len(self.table.frame))
        folds = make_folds(cv, Gaussian().loss(sample), seed)

        def squares(fold: Fold) -> Any:
            train, test = fold
            misses = sequence.predict(sample.rows(train), sample.X[test]) - sample.y[test]
            return (misses**2).sum(axis=1)

        sizes = np.array([len(test) for _, test in folds])
        error, std_error = pool_folds(score_folds(squares, folds), sizes)
        std_error[np.isnan(error)] = np.nan
        return self._curve(sequence, "cv", error, std_error, ())

    def tested(self, sequence: ModelSequence, test: Any) -> ErrorCurve:
        table = read_table(test)
        X, y = self._encode(table)
        squares = (sequence.predict(self.sample, X) - y) ** 2
        std_error = squares.std(axis=1) / np.sqrt(max(len(y) - 1, 1))
        read = bearing_on(self.rows.variables, table.notes)
        notes = (*read, *_left_out(len(table.frame) - len(y), "test row", "测试数据"))
        return self._curve(sequence, "test", squares.mean(axis=1), std_error, notes)

    def _encode(self, table: Table) -> tuple[Floats, Floats]:
        """The complete rows of a test table, with every transform as the training rows set it."""
        response = self.formula.response
        table.require(response.variables)
        X, offset, complete = self.rows.encoder.encode(table)
        rows = np.flatnonzero(complete & complete_rows(table, response.variables))
        if not len(rows):
            raise InputError("test has no row with all the values that the formula uses.")
        response.learn(Columns(self.table, self.rows.rows))
        y = response.numbers(Columns(table, rows))
        kept = np.searchsorted(np.flatnonzero(complete), rows)
        return X.rows(kept).dense(), y - (0.0 if offset is None else offset[kept])

    def _curve(
        self,
        sequence: ModelSequence,
        kind: str,
        error: Floats,
        std_error: Floats,
        notes: tuple[str, ...],
    ) -> ErrorCurve:
        sample = self.sample
        train = ((sequence.predict(sample, sample.X) - sample.y) ** 2).mean(axis=1)
        # Among exact fits, rounding must not choose a more flexible model.
        rounding = DATA_ROUNDING**2 * np.mean(sample.y**2)
        simplicity = -np.arange(len(error), dtype=float)
        best, one_se = least_and_one_se(error, std_error, simplicity, rounding)
        if np.isnan(error).any():
            first = sequence.values[np.argmax(np.isnan(error))]
            notes += (
                say(
                    f"From degree {first} on, the training rows are too few to fix the curve.",
                    f"从 {first} 次起，训练数据不足以确定曲线。",
                ),
            )
        errors = {
            "train": np.where(train <= rounding, 0, train),
            kind: error,
            "std_error": std_error,
        }
        choices = sequence.values[[best, one_se]].tolist()
        return ErrorCurve(sequence.name, sequence.values, errors, self.notes + notes, *choices)


def _left_out(count: int, unit: str, source: str) -> tuple[str, ...]:
    note = say(
        f"{count} {unit}{'s' * (count > 1)} left out for a missing value.",
        f"{source}有 {count} 行因含有缺失值而未使用。",
    )
    return (note,) if count else ()
