"""The predict command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fitproof.cli.options import Flag, check_outputs, check_table_name, items
from fitproof.cli.output import as_json, remark
from fitproof.cli.source import AS_SAVED, Source
from fitproof.display.text import printable
from fitproof.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from fitproof.models.regression.fit import Fit
    from fitproof.tables import Table


def predict(
    model: Path,
    file: Path,
    /,
    *,
    output: Path | None = None,
    interval: str | None = None,
    level: float | None = None,
    times: str | None = None,
    source: Source = AS_SAVED,
    json: Flag = False,
) -> None:
    """Predict the rows of a table from a saved model.

    Example: `fitproof predict model.json new.csv --interval prediction --output out.csv`

    Parameters
    ----------
    model
        A file from `--save` of `fitproof regress` or `fitproof curve`.
    file
        A CSV file with the model's predictors.
    output
        Write the table with its predictions to this .csv or .xlsx file, in place of printing it.
    interval
        confidence, for the mean, or prediction, for a new observation.
    level
        The interval's level; 0.95 unless given.
    times
        For cox and weibull: give the chance of outliving each of these times, such as 30,90,365.
    json
        Print one JSON object in place of the table.
    """
    from fitproof.models.saving.file import load
    from fitproof.tables.reading import lines_of
    from fitproof.tables.writing import with_results, write_results

    _check(interval, level, times)
    check_table_name(output)
    check_outputs([model, file], output=output)
    fit = load(model)
    if not hasattr(fit, "predict" if times is None else "survival"):
        wanted = "predictions" if times is None else "survival times"
        raise InputError(f"{str(model)!r} holds a model that gives no {wanted}.")
    opened = source.open(file)
    table, written = opened.table(), opened.written()
    results = _results(fit, table, interval, 0.95 if level is None else level, times)
    # The rows that the reader skipped keep their places, with no prediction.
    results = results.set_axis(lines_of(table)).reindex(list(written.rows))
    incomplete = int(results.isna().all(axis=1).sum())
    columns = {str(name): values.tolist() for name, values in results.items()}
    if output is not None:
        write_results(output, results, written)
    if json:
        counts = {"n": len(results), "incomplete": incomplete, "notes": table.notes}
        print(as_json({"line": list(written.rows), **columns, **counts}))
    elif output is None:
        sys.stdout.write(with_results(written, columns, printable))
    for note in [*table.notes, *_gaps(results, incomplete, times is not None)]:
        remark(note)


def _check(interval: str | None, level: float | None, times: str | None) -> None:
    if level is not None and interval is None:
        raise InputError("--level has an effect only with --interval.")
    if times is not None and interval is not None:
        raise InputError("Survival curves have no intervals. Give --times or --interval, not both.")


def _results(
    fit: "Fit", table: "Table", interval: str | None, level: float, times: str | None
) -> "pd.DataFrame":
    """A row for each of the table's, under headers of one line."""
    if times is not None:
        moments = _times(times)
        curves = fit.survival(table, list(moments.values())).T
        return curves.set_axis([f"S({moment})" for moment in moments], axis=1)
    found: Any = fit.predict(table, interval, level)
    if found.ndim == 1:
        found = found.to_frame()
    elif interval is None:
        found.columns = [f"P({name})" for name in found.columns]
    elif found.columns.nlevels == 2:
        found.columns = [f"P({name}) {side}".removesuffix(" fit") for side, name in found.columns]
    results: pd.DataFrame = found
    return results


def _times(text: str) -> dict[str, float]:
    try:
        return {item: float(item) for item in items(text) or [""]}
    except ValueError:
        raise InputError(f"--times takes numbers, such as 30,90,365, not {text!r}.") from None


def _gaps(results: "pd.DataFrame", incomplete: int, is_survival: bool) -> list[str]:
    late = "the time is past the end of follow-up"
    if incomplete:
        cause = f"a value is missing{f', or {late}' if is_survival else ''}"
        return [f"No prediction for {incomplete} of {len(results)} rows: {cause}."]
    return [f"Some chances are left empty: {late}."] * bool(results.isna().any(axis=None))
