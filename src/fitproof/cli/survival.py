"""The survival command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import fitproof as fp
from fitproof.cli.delivery import OUTPUT, PRINT_ONLY, Delivery, OutputFile
from fitproof.cli.options import times_of
from fitproof.cli.output import frame_record
from fitproof.cli.source import AS_SAVED, Reading
from fitproof.cli.startup import meanwhile
from fitproof.display.document import as_text

if TYPE_CHECKING:
    from fitproof.models.survival.result import KaplanMeier


def survival(
    file: Path,
    formula: str,
    /,
    *,
    weights: str | None = None,
    subset: str | None = None,
    times: str | None = None,
    level: float = 0.95,
    interval: Literal["log", "log-log", "plain"] = "log",
    source: Reading = AS_SAVED,
    output: OutputFile = None,
    bands: Annotated[bool | None, OUTPUT] = None,
    marks: Annotated[bool, OUTPUT] = True,
    at_risk: Annotated[bool, OUTPUT] = True,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """Estimate Kaplan-Meier curves, and compare the groups by the log-rank test.

    Example: `fitproof survival trial.csv "Surv(days, died) ~ arm" --times 90,365 --plot curves.png`

    Parameters
    ----------
    file
        A table with a header.
    formula
        In quotes, such as "Surv(time, status) ~ arm + strata(site)", or with ~ 1 for one curve.
    weights
        The column of row weights.
    subset
        A condition that chooses the rows, in quotes, such as "age >= 18".
    times
        Give the chance of outliving each of these times, such as 30,90,365.
    level
        The level of the intervals.
    interval
        The scale on which they are symmetric.
    output
        Write the life table to this .csv or .xlsx file: at --times, or else at every time.
    bands
        Whether the plot shades the intervals. By default, for up to four groups.
    marks
        Whether the plot marks the censored times.
    at_risk
        Whether the plot has the numbers at risk beneath.
    """
    delivery.check([file], table=output)
    asked = None if times is None else list(times_of(times).values())
    with meanwhile(lambda: fp.kaplan_meier) as loading:
        table = source.read(file)
    curves = loading.result()(
        formula, table, weights, subset=subset, level=level, interval=interval
    )

    def write(path: Path) -> None:
        from fitproof.tables.write.results import write_results

        write_results(path, curves.life_table(asked).reset_index(allow_duplicates=True))

    delivery.deliver(
        curves,
        lambda: _record(curves, asked),
        {output: write},
        lambda: as_text([*curves.blocks(), *([curves.times_grid(asked)] if asked else [])]),
        bands=bands,
        marks=marks,
        at_risk=at_risk,
    )


def _record(curves: "KaplanMeier", times: list[float] | None) -> dict[str, Any]:
    names = "formula", "n", "event", "strata", "level", "interval", "median", "log_rank", "notes"
    record = {name: getattr(curves, name) for name in names}
    record["groups"] = frame_record(curves.table())
    if times is not None:
        table = curves.life_table(times)
        record["life_table"] = {
            name: table.loc[name].reset_index().to_dict("list") for name in curves.levels
        }
    return record
