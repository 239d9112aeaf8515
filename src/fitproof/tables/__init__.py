"""Users' tables, and the formulas that turn them into model matrices."""

from fitproof.tables.columns.table import Table
from fitproof.tables.formula.design import ModelData, model_data
from fitproof.tables.formula.encoder import Encoded, Encoder, FormulaTerm
from fitproof.tables.reading import read_table

__all__ = ["Encoded", "Encoder", "FormulaTerm", "ModelData", "Table", "model_data", "read_table"]
