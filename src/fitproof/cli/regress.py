"""The regress command."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import fitproof as fp
from fitproof.cli.options import Flag, check_outputs
from fitproof.cli.output import as_json, diagnostics_record, fit_record, frame_record, tests_text
from fitproof.cli.regress_options import FamilyOptions, PenaltyOptions, SelectionOptions
from fitproof.errors import InputError
from fitproof.files import write_atomically

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit

_PICTURES = (".png", ".svg", ".pdf")
_OUTPUT = Parameter(group="Output")
_PLAIN, _ALL_TERMS, _NO_PENALTY = FamilyOptions(), SelectionOptions(), PenaltyOptions()


def regress(
    file: Path,
    formula: str,
    /,
    *,
    weights: str | None = None,
    cov: str = "classical",
    cluster: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    family: FamilyOptions = _PLAIN,
    selection: SelectionOptions = _ALL_TERMS,
    penalty: PenaltyOptions = _NO_PENALTY,
    term_tests: Annotated[Flag, _OUTPUT] = False,
    diagnostics: Annotated[Flag, _OUTPUT] = False,
    plot: Annotated[Path | None, _OUTPUT] = None,
    plot_kind: Annotated[str | None, _OUTPUT] = None,
    save: Annotated[Path | None, _OUTPUT] = None,
    json: Annotated[Flag, _OUTPUT] = False,
) -> None:
    """Fit a regression to a table.

    Example: `fitproof regress glucose.csv "glucose ~ ." --select both --save model.json`

    Parameters
    ----------
    file
        A CSV file with a header.
    formula
        In quotes, such as "y ~ log(x) + group". A "." stands for every other column.
    weights
        The column of row weights.
    cov
        The kind of standard errors: classical, HC0, HC1, HC2, HC3 or cluster.
    cluster
        The column of groups within which errors may be correlated.
    encoding
        The file's encoding, if it is not UTF-8, UTF-16, GB18030 or Windows-1252.
    decimal
        The decimal mark, where the file leaves it in doubt.
    term_tests
        Test each term, with factors kept whole.
    diagnostics
        Check the model's assumptions, and name the influential rows.
    plot
        Draw the fit in this .png, .svg or .pdf file.
    plot_kind
        diagnostics, coefficients, path, roc or survival. By default, the one that suits the fit.
    save
        Write the model to this JSON file, for `fitproof predict`.
    json
        Print one JSON object in place of the text.
    """
    _check_plot(plot, plot_kind)
    check_outputs([file], plot=plot, save=save)
    options = {"cluster": cluster, "encoding": encoding, "decimal": decimal, **penalty.build()}
    fit = fp.regress(formula, file, family.build(), weights, cov, selection.build(), **options)
    # Whatever may still be refused comes before the first file is written.
    report = (_record if json else _text)(fit, term_tests, diagnostics)
    if plot is not None:
        picture = io.BytesIO()
        fit.plot(plot_kind).savefig(picture, format=plot.suffix[1:].lower())
        write_atomically(plot, picture.getvalue())
    if save is not None:
        fit.save(save)
    print(report)


def _check_plot(plot: Path | None, kind: str | None) -> None:
    if plot is None and kind is not None:
        raise InputError("--plot-kind needs --plot, the file to draw in.")
    if plot is not None and plot.suffix.lower() not in _PICTURES:
        raise InputError(f"--plot takes a file that ends in .png, .svg or .pdf, not {str(plot)!r}.")


def _text(fit: "Fit", term_tests: bool, diagnostics: bool) -> str:
    blocks: list[str] = [fit.summary()]
    if term_tests:
        blocks.append(tests_text(fit.term_tests()))
    if diagnostics:
        blocks.append(fit.diagnostics().summary())
    return "\n\n".join(blocks)


def _record(fit: "Fit", term_tests: bool, diagnostics: bool) -> str:
    record: dict[str, Any] = fit_record(fit)
    if term_tests:
        record["term_tests"] = frame_record(fit.term_tests())
    if diagnostics:
        record["diagnostics"] = diagnostics_record(fit.diagnostics())
    return as_json(record)
