"""The result of a streamed regression."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display.document import Document
from fitproof.lazy import lazy
from fitproof.models.regression.fit import Fit, Training
from fitproof.models.streaming.design import Encoding
from fitproof.operators.chunked import Chunked, memory_for
from fitproof.solve.cross_validation import CrossValidation
from fitproof.tables import Table
from fitproof.tables.chunks import by_row
from fitproof.terms.streamed import predictions


@dataclass(frozen=True, eq=False)
class Stream:
    """The way back to a fit's rows. `in_memory` refits, if there is room."""

    chunks: Chunked
    encoding: Encoding
    theta: Floats
    shift: Floats
    search: CrossValidation | None
    path: Path | None
    in_memory: Callable[[], Fit]


@dataclass(frozen=True, eq=False, repr=False)
class StreamedFit(Fit):
    """A regression that kept no rows.

    What it says of single rows costs a pass when it is asked for.

    Attributes
    ----------
    passes : int
        How many times the data were read.
    """

    stream: Stream | None = None
    passes: int = 0

    @lazy
    def training(self) -> Training:
        assert self.stream is not None
        return self.stream.in_memory().training

    @property
    def cross_validation(self) -> CrossValidation | None:
        return None if self.stream is None else self.stream.search

    @lazy
    def _rows(self) -> pd.DataFrame:
        assert self.stream is not None
        stream = self.stream
        memory_for(48 * self.statistics["n"], "A result for every row", "Use fitproof predict.")
        return by_row(stream.chunks, partial(_by_row, stream.encoding, stream.theta, stream.shift))

    @property
    def fitted(self) -> Any:
        return self._rows["fitted"].copy()

    @property
    def residuals(self) -> Any:
        return self._rows["residual"].copy()

    def document(self) -> Document:
        """As a loaded model's: without the parts that need the rows in memory."""
        fields = {name: getattr(self, name) for name in Fit.__dataclass_fields__}
        whole, path = Fit(**fields).document(), self.stream.path if self.stream else None
        return replace(whole, sections=[replace(each, source=path) for each in whole.sections])


def _by_row(encoding: Encoding, theta: Floats, shift: Floats, table: Table) -> pd.DataFrame:
    columns = encoding.plan.kept(table)[0]
    block = encoding.of(columns)
    fitted = encoding.family.mean(predictions(block, theta, shift)[1], np.empty(0))
    return pd.DataFrame({"fitted": fitted, "residual": block.y - fitted}, columns.rows)
