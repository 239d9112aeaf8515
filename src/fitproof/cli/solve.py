"""The solve command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import fitproof as fp
from fitproof.cli.delivery import PRINT_ONLY, Delivery, OutputFile
from fitproof.cli.output import frame_record
from fitproof.display.language import local

if TYPE_CHECKING:
    from fitproof.models.planning.plan import Plan


def solve(
    file: Path,
    /,
    *,
    time_limit: float | None = None,
    tol: float | None = None,
    encoding: str | None = None,
    output: OutputFile = None,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """Solve a linear, quadratic or integer program, with its shadow prices and their ranges.

    Example: `fitproof solve plan.lp --report plan.docx`

    Parameters
    ----------
    file
        An LP or MPS file, which may be compressed.
    time_limit
        Seconds after which to stop, with the best plan so far and its true bound.
    tol
        The relative gap to prove; 1e-8 unless given.
    encoding
        The file's encoding, if it is not UTF-8, UTF-16, GB18030 or Windows-1252.
    output
        Write every variable and constraint to this .csv or .xlsx file.
    """
    delivery.check([file], output)
    plan = fp.read_problem(file, encoding=encoding).solve(tol=tol, time_limit=time_limit)
    delivery.deliver(plan, lambda: _record(plan), {output: lambda path: _write(plan, path)})


def _write(plan: "Plan", path: Path) -> None:
    import pandas as pd

    from fitproof.tables.write.results import write_results

    tables = {"variable": plan.variables, "constraint": plan.constraints}
    write_results(path, pd.concat(tables, names=["kind", "name"]).reset_index())


def _record(plan: "Plan") -> dict[str, Any]:
    return {
        "sense": "maximize" if plan.listing.is_maximum else "minimize",
        "objective": plan.objective,
        "bound": plan.certificate.bound,
        "variables": frame_record(plan.variables),
        "constraints": frame_record(plan.constraints),
        "degenerate": plan.degenerate,
        "notes": [local(note) for note in plan.notes],
        **{name: getattr(plan, name) for name in ("status", "solver", "certificate")},
    }
