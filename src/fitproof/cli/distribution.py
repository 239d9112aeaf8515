"""The distribution command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import fitproof as fp
from fitproof.cli.delivery import PRINT_ONLY, Delivery, OutputFile
from fitproof.cli.options import assignments, items
from fitproof.cli.output import estimates_record, frame_record
from fitproof.cli.source import AS_SAVED, Reading

if TYPE_CHECKING:
    from fitproof.models.likelihood.fit import DistributionFit
    from fitproof.models.likelihood.ranking import DistributionRanking

_Repeated = Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)]


def distribution(
    file: Path,
    column: str,
    /,
    *names: str,
    fixed: _Repeated = (),
    free: _Repeated = (),
    weights: str | None = None,
    discrete: bool | None = None,
    source: Reading = AS_SAVED,
    save: OutputFile = None,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """Fit a distribution to a column by maximum likelihood, or rank several.

    Example: `fitproof distribution waits.csv minutes gamma weibull --plot fit.png`

    Parameters
    ----------
    file
        A table with a header.
    column
        The column that holds the sample.
    names
        Such as normal, lognormal, gamma, weibull or poisson, or any name in scipy.stats. Several
        are ranked by AIC. With none, the usual ones are.
    fixed
        Parameters to hold, such as df=4,loc=0.
    free
        Parameters to estimate that are usually held, such as loc for a positive family.
    weights
        The column of frequencies.
    discrete
        Whether to rank distributions of counts. By default, whole numbers are ranked as both
        counts and rounded measurements.
    save
        Write the fit, or the best one, to this JSON file.
    """
    delivery.check([file], save=save)
    result = fp.maximum_likelihood(
        names[0] if len(names) == 1 else names or None,
        column,
        assignments(",".join(fixed), "--fixed"),
        free=[name for text in free for name in items(text)],
        weights=weights,
        data=source.read(file),
        discrete=discrete,
    )
    record = _fit_record if len(names) == 1 else _ranking_record
    delivery.deliver(result, lambda: record(result), {save: result.save})


def _fit_record(fit: "DistributionFit") -> dict[str, Any]:
    return {
        "distribution": fit.name,
        "column": fit.variable,
        **estimates_record(fit),
        "fixed": fit.fixed,
        "irregular": fit.irregular,
        "notes": fit.notes,
    }


def _ranking_record(ranking: "DistributionRanking") -> dict[str, Any]:
    rest = {"ranking": frame_record(ranking.table()), "refused": ranking.refused}
    return _fit_record(ranking.best) | rest
