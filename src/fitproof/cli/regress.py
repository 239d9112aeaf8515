"""The regress command."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import fitproof as fp
from fitproof.cli.delivery import OUTPUT, PRINT_ONLY, Delivery, OutputFile
from fitproof.cli.file_names import check_table_name
from fitproof.cli.meaning import MeaningOptions, meaning_record
from fitproof.cli.options import Flag, items
from fitproof.cli.output import diagnostics_record, fit_record, frame_record, validation_record
from fitproof.cli.regress_options import FamilyOptions, PenaltyOptions, SelectionOptions
from fitproof.cli.source import AS_SAVED, BY_SIZE, Reading, Streaming
from fitproof.cli.startup import meanwhile
from fitproof.display.document import Heading, as_text
from fitproof.display.language import say
from fitproof.errors import InputError

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit
    from fitproof.models.regression.presentation.validation import Validation

_PLAIN, _ALL_TERMS, _NO_PENALTY = FamilyOptions(), SelectionOptions(), PenaltyOptions()
_FIT_ALONE = MeaningOptions()


def regress(
    file: Path,
    formula: str,
    /,
    *,
    weights: str | None = None,
    cov: str | None = None,
    cluster: str | None = None,
    lags: int | None = None,
    subset: str | None = None,
    reml: bool = True,
    source: Reading = AS_SAVED,
    streaming: Streaming = BY_SIZE,
    family: FamilyOptions = _PLAIN,
    selection: SelectionOptions = _ALL_TERMS,
    penalty: PenaltyOptions = _NO_PENALTY,
    meaning: MeaningOptions = _FIT_ALONE,
    term_tests: Annotated[Flag, OUTPUT] = False,
    diagnostics: Annotated[Flag, OUTPUT] = False,
    validate: Annotated[Flag, OUTPUT] = False,
    new_groups: Annotated[str | None, OUTPUT] = None,
    adjust: Annotated[Flag, OUTPUT] = False,
    plot_kind: Annotated[str | None, OUTPUT] = None,
    save: OutputFile = None,
    save_bands: Annotated[Flag, OUTPUT] = False,
    group_effects: OutputFile = None,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """Fit a regression to a table.

    Example: `fitproof regress glucose.csv "glucose ~ ." --select both --save model.json`

    Parameters
    ----------
    file
        A table with a header: CSV, a workbook, Parquet, or a folder of CSV or Parquet files.
    formula
        In quotes, such as "y ~ log(x) + group". A "." stands for every other column. Groups and
        curves are written "y ~ x | firm", "y ~ x + (1 | school)" and "y ~ s(x)".
    weights
        The column of row weights.
    cov
        The kind of standard errors: classical, robust, HC0 to HC3, HAC or cluster. By default
        classical, but robust for overdispersed counts.
    cluster
        The column of groups within which errors may be correlated, or two such as firm,year.
    lags
        For --cov HAC: how many rows apart errors may be correlated. The default grows with n.
    subset
        A condition that chooses the rows to fit, in quotes, such as "age >= 18".
    reml
        For Gaussian random effects and smooths: restricted maximum likelihood, or else the plain.
    term_tests
        Test each term, with factors kept whole.
    diagnostics
        Check the model's assumptions, and name the influential rows.
    validate
        Measure the fit on held-out rows, in the folds of --cv and --seed.
    new_groups
        For --validate: the random effects' grouping to hold out whole, yes for the one with the
        fewest groups, or no to deal single rows.
    adjust
        After --select or --penalty: work out the adjusted p-values, even where that is slow.
    plot_kind
        diagnostics, coefficients, forest, effects, path, roc, survival, random_effects, absorbed or
        smooths. By default, what suits the fit.
    save
        Write the model to this JSON file, for `fitproof predict`.
    save_bands
        cox: let that file hold what the curves' bands need, which can reveal single rows.
    group_effects
        Write each group's absorbed or random effects to this .csv or .xlsx file.
    """
    if delivery.plot is None and plot_kind is not None:
        raise InputError(
            say(
                "--plot-kind needs --plot, the file to draw in.",
                "使用 --plot-kind 时需要用 --plot 指定图片文件。",
            )
        )
    if new_groups is not None and not validate:
        raise InputError(
            say("--new-groups needs --validate.", "使用 --new-groups 时需要同时指定 --validate。")
        )
    meaning.check()
    check_table_name(group_effects, "group-effects")
    delivery.check([file], save=save, **{"group-effects": group_effects})
    stream = streaming.choice
    is_whole = not stream and source.pieces(file, stream) is None
    with meanwhile(lambda: (fp.regress, family.build(formula), selection.build())) as loading:
        data = source.read(file) if is_whole else file
    fit_to, built, select = loading.result()
    is_one = cluster is None or "," not in cluster or cluster in getattr(data, "headers", ())
    clusters = cluster if is_one else items(str(cluster))
    options = {"cluster": clusters, "lags": lags, "subset": subset, "reml": reml, **penalty.build()}
    options |= {} if is_whole else {"stream": stream, **asdict(source)}
    folds = {name: options[name] for name in ("cv", "seed") if name in options}
    if validate and not (penalty.penalty and isinstance(options.get("alpha", "cv"), str)):
        options.pop("cv", None)  # Nothing is tuned by it.
    with streaming.connected():
        fit = fit_to(formula, data, built, weights, cov, select, **options)
        files = {save: lambda path: fit.save(path, save_bands)}
        if group_effects is not None:
            files[group_effects] = _writer_of_effects(fit)
        if adjust:
            fit.adjusted_p_value  # noqa: B018  # Every output then has them.
        whole = {"yes": True, "no": False}.get(str(new_groups), new_groups)
        held = fit.validate(**folds, new_groups=whole) if validate else None
        derived = meaning.results(fit)
        delivery.deliver(
            fit,
            lambda: _record(fit, term_tests, diagnostics, held) | meaning_record(derived),
            files,
            lambda: _text(fit, term_tests, diagnostics),
            [*derived.values(), *filter(None, [held])],
            kind=plot_kind,
        )


def _writer_of_effects(fit: "Fit") -> Callable[[Path], None]:
    from fitproof.models.regression.presentation.group_tables import effects_frame
    from fitproof.tables.write.results import write_results

    if (groups := fit.groups) is None or not (groups.absorbed or groups.random):
        raise InputError(
            say(
                '--group-effects needs a formula with groups, such as "y ~ x | firm" or '
                '"y ~ x + (1 | school)".',
                '--group-effects 要求公式中含有分组，如 "y ~ x | firm" 或 "y ~ x + (1 | school)"。',
            )
        )
    return lambda path: write_results(path, effects_frame(groups))


def _text(fit: "Fit", term_tests: bool, diagnostics: bool) -> str:
    from fitproof.models.regression.presentation.report_tables import tests_grid

    blocks: list[str] = [fit.summary()]
    if term_tests:
        grid = tests_grid(fit.term_tests())
        blocks.append(as_text([Heading(grid.caption), grid]))
    if diagnostics:
        blocks.append(fit.diagnostics().summary())
    return "\n\n".join(blocks)


def _record(
    fit: "Fit", term_tests: bool, diagnostics: bool, held: "Validation | None"
) -> dict[str, Any]:
    from fitproof.models.regression.presentation.adjusted_words import adjustment_remarks
    from fitproof.models.regression.presentation.error_remarks import why_untested

    record: dict[str, Any] = fit_record(fit) | {"overdispersion": fit.overdispersion}
    record["notes"] += why_untested(fit)
    if term_tests:
        record["term_tests"] = frame_record(fit.term_tests())
    if diagnostics:
        record["diagnostics"] = diagnostics_record(fit.diagnostics())
    if fit.adjustment is not None:  # Of every candidate term, and not only the coefficients'.
        is_known = fit.adjustment.at_hand() is not None
        record["adjusted_p_value"] = fit.adjusted_p_value if is_known else None
        record["notes"] += adjustment_remarks(fit)
    if held is not None:
        record["validation"] = validation_record(held)
    return record
