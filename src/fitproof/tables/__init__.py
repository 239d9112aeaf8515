"""Users' tables, and the formulas that turn them into model matrices."""

from functools import partial
from typing import TYPE_CHECKING

from fitproof.lazy import on_first_use

if TYPE_CHECKING:
    from fitproof.tables.columns.table import Table
    from fitproof.tables.formula.design import ModelData, model_data
    from fitproof.tables.formula.encoder import Encoded, Encoder, FormulaTerm
    from fitproof.tables.reading import read_table
else:  # Formulas need SciPy, which the reading of a file need not wait for.
    _NAMES = {
        "columns.table": "Table",
        "formula.design": "ModelData model_data",
        "formula.encoder": "Encoded Encoder FormulaTerm",
        "reading": "read_table",
    }
    __getattr__ = partial(on_first_use, __name__, _NAMES)

__all__ = ["Encoded", "Encoder", "FormulaTerm", "ModelData", "Table", "model_data", "read_table"]
