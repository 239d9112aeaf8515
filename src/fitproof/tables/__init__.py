"""Users' tables, and the formulas that turn them into model matrices."""

from fitproof.tables.design import ModelData, model_data
from fitproof.tables.encoder import Encoded, Encoder, FormulaTerm
from fitproof.tables.reading import read_table
from fitproof.tables.table import Table

__all__ = ["Encoded", "Encoder", "FormulaTerm", "ModelData", "Table", "model_data", "read_table"]
