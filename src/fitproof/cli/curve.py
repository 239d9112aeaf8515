"""The curve command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import fitproof as fp
from fitproof.cli.delivery import OUTPUT, PRINT_ONLY, Delivery, OutputFile
from fitproof.cli.options import Flag, assignments, ranges
from fitproof.cli.output import diagnostics_record, estimates_record
from fitproof.cli.source import AS_SAVED, Reading

if TYPE_CHECKING:
    from fitproof.models.curves.fit import CurveFit


def curve(
    file: Path,
    model: str | None = None,
    /,
    *,
    x: str | None = None,
    y: str | None = None,
    degree: int | None = None,
    loss: str = "squared",
    delta: float | None = None,
    errors: str | None = None,
    start: str | None = None,
    bounds: str | None = None,
    fixed: str | None = None,
    weights: str | None = None,
    seed: int = 0,
    source: Reading = AS_SAVED,
    diagnostics: Annotated[Flag, OUTPUT] = False,
    save: OutputFile = None,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """Fit a curve to a table, with no need of starting values.

    Example: `fitproof curve census.csv "population ~ a*exp(b*year)" --plot growth.png`

    Parameters
    ----------
    file
        A table with a header.
    model
        An equation in quotes, or one of line, polynomial, hyperbola, exponential, power, logistic,
        gaussian, logistic4 and hill. With none, those are compared by cross-validation.
    x
        The predictor's column, where the model does not name it.
    y
        The response's column, where the model does not name it.
    degree
        A polynomial's degree. By default cross-validation chooses it.
    loss
        squared, absolute, minimax or huber.
    delta
        Huber's threshold. By default it comes from the residuals.
    errors
        additive, or multiplicative for errors that grow with the value. By default additive, but
        with no model both are tried.
    start
        Starting values, such as a=2,b=0.1.
    bounds
        Such as a=0:10,b=0: for a between 0 and 10, and b not negative.
    fixed
        Parameters to hold, such as c=0.
    weights
        The column of row weights.
    seed
        Fixes the search's trial points.
    diagnostics
        Check the residuals, and name the influential rows.
    save
        Write the model to this JSON file, for `fitproof predict`.
    """
    delivery.check([file], save=save)
    values = {"bounds": ranges(bounds, "--bounds"), "fixed": assignments(fixed, "--fixed")}
    options: dict[str, Any] = {
        "degree": degree,
        "weights": weights,
        "delta": delta,
        "errors": errors,
        "seed": seed,
        **values,
    }
    fit = fp.fit_curve(
        model, source.read(file), assignments(start, "--start"), loss, x=x, y=y, **options
    )
    delivery.deliver(
        fit,
        lambda: _record(fit, diagnostics),
        {save: fit.save},
        lambda: fit.summary() + (f"\n\n{fit.diagnostics()}" if diagnostics else ""),
    )


def _record(fit: "CurveFit", diagnostics: bool) -> dict[str, Any]:
    record = {"formula": fit.formula, "model": fit.model, "loss": fit.loss, **estimates_record(fit)}
    record |= {name: getattr(fit, name) for name in ("undetermined", "at_bound", "fixed", "notes")}
    record["errors"] = fit.errors
    record["ranking"] = None if fit.ranking is None else fit.ranking.to_dict("records")
    return record | ({"diagnostics": diagnostics_record(fit.diagnostics())} if diagnostics else {})
