"""Hand a linear program to HiGHS, with or without whole numbers."""

import time
from typing import Any

import numpy as np

from fitproof.arrays import Mask
from fitproof.program.standard_form import StandardForm
from fitproof.solvers.programs.active_set import Answer
from fitproof.threads import interruptibly


class Highs:
    """HiGHS with a program in it. Each run starts from where the last one ended."""

    def __init__(self, form: StandardForm, is_whole: Mask | None = None) -> None:
        import highspy

        self.model, A, (m, n) = highspy.Highs(), form.A, form.A.shape
        self.model.silent()
        layout = int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMinimize)
        ends = form.lower, form.upper, form.low, form.high
        kinds = np.zeros(n, np.int32) if is_whole is None else is_whole.astype(np.int32)
        entries = A.indptr, A.indices, A.data
        stated = self.model.passModel(n, m, A.nnz, *layout, 0.0, form.cost, *ends, *entries, kinds)
        self._is_stated = stated != highspy.HighsStatus.kError

    def run(self, deadline: float, **options: Any) -> str:
        """The name of HiGHS's status, such as "kOptimal"."""
        if not self._is_stated:
            return "kModelError"
        model = self.model
        # Its clock goes on from one run to the next.
        options["time_limit"] = model.getRunTime() + max(deadline - time.monotonic(), 0.0)
        for name, value in options.items():
            model.setOptionValue(name, value)
        interruptibly(model.run, stop=lambda: model.setOptionValue("time_limit", 0.0))
        return str(model.getModelStatus().name)

    def vertex(self, deadline: float, **options: Any) -> Answer | None:
        """The best point with its rows' duals, or the last one when time ran out."""
        if self.run(deadline, **options) not in ("kOptimal", "kTimeLimit"):
            return None
        found = self.model.getSolution()
        return (np.array(found.col_value), -np.array(found.row_dual)) if found.value_valid else None
