"""Hand a linear program to HiGHS, with or without whole numbers."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.program.standard_form import StandardForm
from fitproof.solvers.programs.active_set import Answer
from fitproof.threads import interruptibly

# Rows times entries of a program that is over too soon to repay a thread, or to need Ctrl-C.
_BRIEF = 10_000_000
_HOPELESS = ("kInfeasible", "kUnbounded", "kUnboundedOrInfeasible")

Show = Callable[[float, float], None]


def within(tol: float) -> float:
    """The gap to search to, which leaves room in `tol` for making the answer exact."""
    return max(tol / 10, tol - 1e-6)


class Incumbent(NamedTuple):
    """HiGHS's best point, if it has one, with its value, and a value that no point is below."""

    x: Floats | None
    value: float
    floor: float
    is_complete: bool


class Highs:
    """HiGHS with a program in it. Each run starts from where the last one ended."""

    def __init__(
        self, form: StandardForm, is_whole: Mask | None = None, offset: float = 0.0
    ) -> None:
        import highspy

        self.model, A, (m, n) = highspy.Highs(), form.A, form.A.shape
        self.model.silent()
        layout = int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMinimize), offset
        ends = form.lower, form.upper, form.low, form.high
        kinds = np.zeros(n, np.int32) if is_whole is None else is_whole.astype(np.int32)
        entries = A.indptr, A.indices, A.data
        stated = self.model.passModel(n, m, A.nnz, *layout, form.cost, *ends, *entries, kinds)
        self._is_stated = stated != highspy.HighsStatus.kError
        self._is_brief = is_whole is None and A.nnz * m <= _BRIEF
        if is_whole is None:  # To count the cores takes 2 ms, and the simplex method uses one.
            self.model.setOptionValue("threads", 1)

    def run(self, deadline: float, **options: Any) -> str:
        """The name of HiGHS's status, such as "kOptimal"."""
        if not self._is_stated:
            return "kModelError"
        if (left := deadline - time.monotonic()) <= 0:  # Parts of its presolve ignore the clock.
            return "kTimeLimit"
        model = self.model
        # Its clock goes on from one run to the next.
        options["time_limit"] = model.getRunTime() + left
        for name, value in options.items():
            model.setOptionValue(name, value)
        self._call(model.run)
        return str(model.getModelStatus().name)

    def _call(self, work: Callable[[], Any]) -> Any:
        model = self.model
        if not self._is_brief:
            return interruptibly(work, stop=lambda: model.setOptionValue("time_limit", 0.0))
        # A thread's first run fixes its count of workers, for the user's own runs as well.
        model.resetGlobalScheduler(True)
        found = work()
        model.resetGlobalScheduler(True)
        return found

    @property
    def is_hopeless(self) -> bool:
        """Whether the last run found the program infeasible or unbounded."""
        return self.model.getModelStatus().name in _HOPELESS

    def rays(self) -> tuple[Floats | None, Floats | None]:
        """After such a run: the direction that has no end, or the rows' weights in a conflict."""
        if self.model.getModelStatus().name == "kUnboundedOrInfeasible":
            # Left to itself it tells them apart by the primal method, several times as slowly.
            for presolve in ("off", "on"):
                self.model.clearSolver()
                self.model.setOptionValue("presolve", presolve)
                self._call(self.model.run)
                if self.is_hopeless:
                    break
        if self.model.getModelStatus().name != "kInfeasible":
            _, exists, way = self._call(self.model.getPrimalRay)
            if exists:
                return np.array(way), None
            if not self.model.getNumNz():  # It is then solved with no basis.
                return -np.array(self.model.getLp().col_cost_), None
        _, exists, weights = self._call(self.model.getDualRay)
        return None, -np.array(weights) if exists else None

    def vertex(self, deadline: float, **options: Any) -> Answer | None:
        """The best point with its rows' duals, or the last one when time ran out."""
        if self.run(deadline, **options) not in ("kOptimal", "kTimeLimit"):
            return None
        found = self.model.getSolution()
        return (np.array(found.col_value), -np.array(found.row_dual)) if found.value_valid else None

    def search(self, deadline: float, gap: float, show: Show, **options: Any) -> Incumbent:
        """Branch and cut to a relative `gap`. `show` is told the best value and the bound."""
        self.model.cbMipInterrupt.subscribe(
            lambda event: show(event.data_out.mip_primal_bound, event.data_out.mip_dual_bound)
        )
        status = self.run(deadline, mip_rel_gap=gap, **options)
        if status == "kInfeasible":
            return Incumbent(None, math.inf, math.inf, True)
        found, info = self.model.getSolution(), self.model.getInfo()
        if status not in ("kOptimal", "kTimeLimit", "kSolutionLimit") or not found.value_valid:
            return Incumbent(None, math.inf, -math.inf, False)
        values = info.objective_function_value, info.mip_dual_bound
        return Incumbent(np.array(found.col_value), *values, status == "kOptimal")
