"""A saved regression's prediction, straight from its file, where that is a plain sum of terms.

`load` imports the whole engine, which takes as long as to predict a million rows.
"""

import ast
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.models.saving.file import saved_regression
from fitproof.tables.formula import expressions

_LINEAR = ("gaussian", "bayesian", "huber", "lad", "minimax", "mm", "quantile")
_MEANS: dict[str, Callable[[Any], Any]] = dict.fromkeys(_LINEAR, lambda eta: eta)
_MEANS |= dict.fromkeys(
    ("gamma", "negative_binomial", "poisson", "quasi_poisson", "tweedie"), np.exp
)
_MEANS |= dict.fromkeys(("binomial", "quasi_binomial"), lambda eta: 1 / (1 + np.exp(-eta)))


@dataclass(frozen=True, eq=False)
class PlainModel:
    """
    Attributes
    ----------
    columns
        The levels of each column that is used; none for one of numbers.
    blocks
        The columns with levels, the coefficient of each mix of them, and the numbers it multiplies.
    """

    columns: dict[str, list[str]]
    intercept: float
    blocks: list[tuple[list[str], Floats, list[ast.expr]]]
    mean: Callable[[Any], Any]

    @classmethod
    def of(cls, path: Path) -> "PlainModel | None":
        """None for any other model, and for a damaged one, which `load` will explain."""
        try:
            return cls._of(saved_regression(path))
        except (
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            ArithmeticError,
            RecursionError,
        ):
            return None

    @classmethod
    def _of(cls, model: Any) -> "PlainModel | None":
        family, encoder = model["family"], model["encoder"]
        if model.get("groups") is not None:
            return None
        measures = encoder.get("measures", {"columns": {}, "missing": []})
        if model["aliasing"]["columns"] or measures["missing"] or family.get("exposure"):
            return None
        if family.get("link", "log") not in ("log", "logit") or encoder["version"] != 1:
            return None
        if any(any(each.values()) for each in measures["columns"].values()):  # A unit, or dates.
            return None
        columns: dict[str, list[str]] = {}
        factors = {each["source"]: _factor(each, columns) for each in encoder["factors"]}
        values = np.array(model["parameters"]["values"][: len(model["names"])], np.float64)
        blocks, place = [], int(encoder["intercept"])
        for block in (block for term in encoder["terms"] for block in term):
            coded = [(factors[s], int(cut)) for s, cut in block if isinstance(factors[s], str)]
            shape = [len(columns[name]) - cut for name, cut in coded]
            # The first varies fastest, and a reference level's coefficient is zero.
            own = values[place : (place := place + math.prod(shape))].reshape(shape, order="F")
            own = np.pad(own, [(cut, 0) for _, cut in coded]) if coded else own
            numeric = [factors[s] for s, _ in block if not isinstance(factors[s], str)]
            blocks.append(([name for name, _ in coded], own, numeric))
        if not blocks or place != len(values):
            return None
        return cls(columns, values[0] * encoder["intercept"], blocks, _MEANS[family["name"]])

    def predict(self, columns: Mapping[str, Any]) -> Floats:
        """From numbers, and the places of levels. NaN where a term is not finite."""

        def look_up(name: Any) -> Any:
            return columns[expressions.unquote(name.id)]

        eta: Any = self.intercept
        for coded, coefficients, numeric in self.blocks:
            term = coefficients[tuple(columns[name] for name in coded)]
            for each in numeric:
                term = term * expressions.evaluate(each, look_up)
            eta = eta + term
        return np.where(np.isfinite(eta), self.mean(eta), np.nan)


def _factor(saved: Any, columns: dict[str, list[str]]) -> Any:
    """The name of a column with levels, or an expression. ValueError for anything else."""
    tree, levels = expressions.parse(expressions.tokenize(saved["source"])), saved["levels"]
    if levels and isinstance(tree, ast.Call) and expressions.function_name(tree) in ("C", "factor"):
        if tree.keywords or len(tree.args) > 2:  # Its levels may be labels that no cell holds.
            raise ValueError
        tree = tree.args[0]
    names = list(expressions.check(tree))  # It knows no offset, basis or standardiser.
    has_text = any(isinstance(n, ast.Constant) and isinstance(n.value, str) for n in ast.walk(tree))
    is_one_kind = all(columns.setdefault(name, levels) == levels for name in names)
    if has_text or not is_one_kind or (levels and not isinstance(tree, ast.Name)):
        raise ValueError
    return names[0] if levels else tree
