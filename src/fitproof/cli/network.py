"""The network command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import fitproof as fp
from fitproof.cli.delivery import PRINT_ONLY, Delivery, OutputFile
from fitproof.cli.options import Flag, listed_names, number_or_word
from fitproof.cli.output import frame_record, record_of
from fitproof.cli.source import AS_SAVED, Reading

if TYPE_CHECKING:
    from fitproof.models.precision.network import Network


def network(
    file: Path,
    /,
    *,
    columns: str | None = None,
    alpha: str = "ebic",
    standardize: bool | None = None,
    refit: bool | None = None,
    penalize_diagonal: Flag = False,
    gamma: float = 0.5,
    cv: int = 5,
    source: Reading = AS_SAVED,
    output: OutputFile = None,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """Find which columns are linked directly, by the graphical lasso.

    Example: `fitproof network marks.csv --plot network.png --output edges.csv`

    Parameters
    ----------
    file
        A table with a header.
    columns
        Such as x,y,z. By default, all that hold numbers.
    alpha
        The penalty: a number, or ebic or cv to choose it. A larger one leaves fewer edges, and 0
        gives every partial correlation.
    standardize
        Apply alpha to standardised columns. By default, only where alpha is chosen.
    refit
        Fit the edges found again, without shrinkage. By default, only after ebic, which also
        drops needless edges.
    penalize_diagonal
        Penalise the precision matrix's diagonal too.
    gamma
        How much more than BIC the EBIC charges for an edge.
    cv
        The number of folds, for --alpha cv.
    output
        Write every edge to this CSV file.
    """
    from fitproof.tables.write.results import write_results

    delivery.check([file], table=output)
    found = fp.graphical_lasso(
        source.read(file),
        number_or_word(float, alpha),
        columns=listed_names(columns),
        standardize=standardize,
        penalize_diagonal=penalize_diagonal,
        refit=refit,
        gamma=gamma,
        cv=cv,
    )
    files = {output: lambda path: write_results(path, found.edges)}
    delivery.deliver(found, lambda: _record(found), files)


def _record(found: "Network") -> dict[str, Any]:
    return record_of(
        found,
        "n",
        "alpha",
        "standardized",
        columns=found.names,
        refitted=bool(found.refitted),
        pruned=found.refitted == "pruned",
        edges=found.edges.to_dict("records"),
        nodes=frame_record(found.nodes),
        precision=found.solution.x,
        path=None if found.path is None else found.path.to_dict("records"),
        notes=found.sample.notes,
    )
