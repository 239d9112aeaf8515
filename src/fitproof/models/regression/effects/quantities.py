"""Functions of a fit's parameters, and the errors and tests that the fit can give them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Mask
from fitproof.inference.combinations import Combinations, errors_along
from fitproof.models.regression.fitted import FittedRegression
from fitproof.operators.coded import by_code
from fitproof.operators.design import Design
from fitproof.operators.sparse import SparseMatrix

# Of the terms that cancel in a gradient, a smaller share is their rounding.
_CANCELLED = 1e-11
# A parameter with less of the largest share of an error has no say in its test.
_MATERIAL = 0.2


@dataclass(frozen=True, eq=False)
class Quantities:
    """Some values, each with its gradient.

    Attributes
    ----------
    gradient
        Sparse. By an intercept and every column, the redundant too, for each equation in turn; and
        then by the ancillary parameters.
    sizes
        The sums of the sizes of the gradient's terms.
    """

    values: Floats
    gradient: Any
    sizes: Any

    @classmethod
    def of(cls, values: Floats, gradient: Any) -> Self:
        return cls(values, gradient, abs(gradient))

    @classmethod
    def stacked(cls, parts: Sequence["Quantities"]) -> "Quantities":
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([each.values for each in parts]),
            sparse.vstack([each.gradient for each in parts], "csr"),
            sparse.vstack([each.sizes for each in parts], "csr"),
        )

    def __sub__(self, other: "Quantities") -> "Quantities":
        gradient = self.gradient - other.gradient
        return Quantities(self.values - other.values, gradient, self.sizes + other.sizes)

    def combined(self, matrix: Any) -> "Quantities":
        """The combination in each row of a sparse matrix."""
        return Quantities(matrix @ self.values, matrix @ self.gradient, abs(matrix) @ self.sizes)

    def at(self, places: Any) -> "Quantities":
        return Quantities(self.values[places], self.gradient[places], self.sizes[places])

    def is_determined(self, fit: FittedRegression) -> Mask:
        """Whether each is the same whichever redundant columns are left out."""
        if not fit.aliasing.columns:
            return np.ones(len(self.values), bool)
        relations = sparse.block_diag([fit.aliasing.relations] * fit.family.equations, "csr").T
        gradient, sizes = (each[:, : relations.shape[0]] for each in (self.gradient, self.sizes))
        allowed = (_CANCELLED * sizes + 1e-8 * abs(gradient)) @ abs(relations)
        return np.asarray((abs(gradient @ relations) > allowed).sum(axis=1) == 0)

    def by_parameter(self, fit: FittedRegression) -> Any:
        """The gradient by the fit's own parameters."""
        gradient = self.gradient.multiply(abs(self.gradient) > 1e-4 * _CANCELLED * self.sizes)
        found = sparse.csr_array(gradient @ placement(fit))
        # A baseline or absorbed effects fit the level, so the coefficients act about a centre.
        level = fit.groups or (fit.prediction_state and fit.prediction_state.baseline)
        if level and level.centre is not None:
            found = found - sparse.csr_array(gradient)[:, :1] @ sparse.csr_array([level.centre])
        found.eliminate_zeros()
        return found

    def judged(self, fit: FittedRegression) -> Combinations:
        """NaN for a value that the data do not determine, and an error that they cannot bear."""
        count = len(self.values)
        values = np.where(self.is_determined(fit), self.values, np.nan)
        df, widening = np.full(count, np.inf if fit.df is None else float(fit.df)), np.ones(count)
        if fit.root is None:
            return Combinations(values, np.full(count, np.nan), df, widening)
        gradient, root = self.by_parameter(fit), fit.covariance_root
        errors = errors_along(root, gradient)
        if (groups := fit.groups) is not None and groups.level_error:
            errors = np.hypot(errors, groups.level_error * self.gradient[:, :1].toarray().ravel())
        if groups is not None and groups.wobbles is not None:
            df = groups.df_along(gradient @ root.shared)
        elif (support := fit.support) is not None:
            parts = sparse.csr_array(abs(gradient) @ sparse.diags_array(root.lengths()))
            rows, own = np.arange(count).repeat(np.diff(parts.indptr)), support.parameters
            matters = parts.data >= _MATERIAL * parts.max(axis=1).toarray().ravel()[rows]
            rows, places = rows[matters], parts.indices[matters]
            with np.errstate(invalid="ignore"):  # NaN stands for no test, and is meant to spread.
                np.minimum.at(df, rows, own.df[places])
            np.maximum.at(widening, rows, own.widening[places])
            errors[np.isnan(df) | self._is_hidden(fit)] = np.nan
        if len(weak := fit.weakly_instrumented):
            errors[abs(gradient[:, weak]).sum(axis=1) > 0] = np.nan
        return Combinations(values, np.where(np.isnan(values), np.nan, errors), df, widening)

    def _is_hidden(self, fit: FittedRegression) -> Mask:
        """Whether each rests on one or two rows or clusters."""
        assert fit.support is not None
        hidden, width = np.zeros(len(self.values), bool), 1 + len(fit.columns)
        if (blindness := fit.support.blindness) is not None:
            kept = np.append(0, 1 + np.array(fit.aliasing.kept, np.intp))[-len(blindness.root) :]
            for equation in range(fit.family.equations):
                rows = SparseMatrix(self.gradient[:, equation * width + kept])
                hidden |= blindness.hides(Design.of(rows), np.zeros(len(kept)))
        return hidden


def placement(fit: FittedRegression) -> Any:
    """The sparse matrix that takes the parameters to the places that gradients give them."""
    width, equations = 1 + len(fit.columns), fit.family.equations
    own = np.append(0, 1 + np.array(fit.aliasing.kept, np.intp))
    own = own[len(own) - len(fit.names) // equations :]
    places = (width * np.arange(equations)[:, None] + own).ravel()
    ancillary = width * equations + np.arange(len(fit.parameters) - len(fit.names))
    return by_code(np.append(places, ancillary), None, width * equations + len(ancillary))
