"""The predict command."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fitproof.cli.file_names import check_outputs, check_table_name
from fitproof.cli.options import Flag, times_of
from fitproof.cli.output import cell_for_output, json_in_english, remark
from fitproof.cli.plain_predict import unpredicted
from fitproof.cli.source import AS_SAVED, Reading, check_streamed_output
from fitproof.cli.startup import meanwhile
from fitproof.display.language import joined, say
from fitproof.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from fitproof.models.regression.fit import Fit
    from fitproof.models.regression.groups.record import Groups
    from fitproof.tables import Table
    from fitproof.tables.read.written import Written
    from fitproof.tables.stream.pieces import Pieces


def predict(
    model: Path,
    file: Path,
    /,
    *,
    output: Path | None = None,
    interval: str | None = None,
    level: float | None = None,
    times: str | None = None,
    classes: Flag = False,
    source: Reading = AS_SAVED,
    stream: bool | None = None,
    lang: Literal["en", "zh"] = "en",
    json: Flag = False,
) -> None:
    """Predict the rows of a table from a saved model.

    Example: `fitproof predict model.json new.csv --interval prediction --output out.csv`

    Parameters
    ----------
    model
        A file from `--save` of `fitproof regress` or `fitproof curve`.
    file
        A table with the model's predictors, or a folder of CSV or Parquet files.
    output
        Write the table with its predictions to this .csv or .xlsx file, in place of printing it.
    interval
        confidence, for the mean, or prediction, for a new observation. With --times: confidence,
        or its scale, which is log, log-log or plain.
    level
        The interval's level; 0.95 unless given.
    times
        For cox and weibull: give the chance of outliving each of these times, such as 30,90,365.
    classes
        For a classifier: give the likeliest class after the chances.
    stream
        Whether to read and write in pieces. By default: a folder, or a file past 256 MB.
    lang
        The language of remarks and refusals: English or Chinese.
    json
        Print one JSON object in place of the table.
    """
    _check(interval, level)
    check_table_name(output)
    check_outputs([model, file], output=output)
    from fitproof.tables.read.files import open_file  # and pandas, which both threads need

    with meanwhile(partial(_model, model, times)) as loading:
        if (pieces := source.pieces(file, stream)) is None:
            opened = open_file(file, source.options())
            table, written = opened.table(), opened.written()
    fit, level = loading.result(), 0.95 if level is None else level
    if classes and not (hasattr(fit, "family") and fit.family.is_classifier):
        raise InputError(
            say(
                "--classes is for a binomial, multinomial or ordinal model.",
                "--classes 只适用于 binomial、multinomial 或 ordinal 模型。",
            )
        )
    options: Any = {"interval": interval, "level": level, "times": times, "classes": classes}
    run = _Predictor(partial(_in_slices, fit, **options), getattr(fit, "groups", None))
    if pieces is None:
        run.whole(table, written, output, json)
    elif json:
        raise InputError(
            say(
                "--json cannot stream. Leave it out, or for one file give --no-stream.",
                "--json 不支持分块处理。请去掉该选项；若只有一个文件，也可加 --no-stream。",
            )
        )
    else:
        run.in_pieces(pieces, _columns(fit), _factors(fit), output)
    for note in [*run.remarks, *run.gaps(times is not None, _partial_terms(fit))]:
        remark(note)


def _model(model: Path, times: str | None) -> Any:
    from fitproof.models.saving.file import load

    fit = load(model)
    if hasattr(fit, "partial_fit"):
        raise InputError(
            say(
                f"{str(model)!r} holds an online estimator, which has no formula to read a table "
                "by. In Python, call fp.load(path).predict(X).",
                f"{str(model)!r} 保存的是在线估计器，没有可用来读表的公式。请在 Python 中调用 "
                "fp.load(path).predict(X)。",
            )
        )
    if not hasattr(fit, "predict" if times is None else "survival"):
        wanted = "predictions" if times is None else "survival times"
        raise InputError(
            say(
                f"{str(model)!r} holds a model that gives no {wanted}.",
                f"{str(model)!r} 中的模型不能{'预测' if times is None else '给出生存时间'}。",
            )
        )
    return fit


@dataclass
class _Predictor:
    """Predicts a table or its pieces, and keeps count of what is to be remarked on."""

    results_of: Callable[["Table"], "pd.DataFrame"]
    groups: "Groups | None"
    notes: tuple[str, ...] = ()
    new_groups: int = 0
    rows: int = 0
    incomplete: int = 0
    has_gaps: bool = False

    @property
    def remarks(self) -> tuple[str, ...]:
        if self.groups is None:
            return self.notes
        from fitproof.models.regression.prediction.new_groups import new_group_notes

        return *self.notes, *new_group_notes(self.groups, self.new_groups)

    def _beside(self, table: "Table", written: "Written") -> "pd.DataFrame":
        """The rows that the reader skipped keep their places, with no prediction."""
        from fitproof.tables.read.files import lines_of

        results = self.results_of(table)
        self.new_groups += results.attrs["new_groups"]
        results = results.set_axis(lines_of(table)).reindex(written.lines)
        self.rows += len(results)
        self.incomplete += int(results.isna().all(axis=1).sum())
        self.has_gaps |= bool(results.isna().any(axis=None))
        return results

    def whole(self, table: "Table", written: "Written", output: Path | None, json: bool) -> None:
        from fitproof.tables.columns.notes import bearing_on
        from fitproof.tables.write.results import with_results, write_results

        results, self.notes = self._beside(table, written), bearing_on(table.headers, table.notes)
        if output is not None:
            write_results(output, results, written)
        if json:
            columns = {str(name): values.tolist() for name, values in results.items()}
            counts = {"n": self.rows, "incomplete": self.incomplete, "notes": self.remarks}
            print(json_in_english(lambda: {"line": written.lines.tolist(), **columns, **counts}))
        elif output is None:
            sys.stdout.write(with_results(written, results, cell_for_output()))

    def in_pieces(
        self, pieces: "Pieces", columns: list[str], words: list[str], output: Path | None
    ) -> None:
        from fitproof.solve.progress import Progress
        from fitproof.tables.stream.chunks import some_notes
        from fitproof.tables.write.results import in_pieces, write_pieces

        check_streamed_output(output)

        def predicted() -> Iterator[tuple["Written", "pd.DataFrame"]]:
            for table, written in pieces.as_written(columns, words):
                self.notes = some_notes(*self.notes, *table.notes)
                yield written, self._beside(table, written)
                bar.update(note=say(f"{self.rows:,} rows", f"{self.rows:,} 行"))

        is_in_the_way = output is None and sys.stdout.isatty()
        with Progress("Predicting", 1, False if is_in_the_way else None) as bar:
            if output is None:
                sys.stdout.writelines(map(bytes.decode, in_pieces(predicted(), cell_for_output())))
            else:
                write_pieces(output, predicted())

    def gaps(self, is_survival: bool, partial_terms: list[str]) -> list[str]:
        late = say("the time is past the end of follow-up", "时间超出了随访终点")
        other = say(
            f", or {' or '.join(partial_terms)} has none there",
            f"，或 {joined(partial_terms)} 在该处没有取值",
        ) * bool(partial_terms)
        told = self.new_groups if self.groups and self.groups.absorbed else 0
        if count := self.incomplete - told:
            other += say(f", or {late}", f"，或{late}") * is_survival
            return [unpredicted(count, self.rows, other)]
        return [say(f"Some chances are left empty: {late}.", f"部分概率留空：{late}。")] * (
            self.has_gaps and not told
        )


def _columns(fit: Any) -> list[str]:
    encoder = getattr(fit, "encoder", None)
    if groups := getattr(fit, "groups", None):
        from fitproof.models.regression.prediction.new_groups import columns_needed

        return [*fit.encoder.variables, *columns_needed(groups)]
    return list(encoder.variables if encoder else fit.curve.columns)


def _partial_terms(fit: Any) -> list[str]:
    """Those that may lack a value in a complete row, as lag(x) does in the first."""
    factors = encoder.factors.values() if (encoder := getattr(fit, "encoder", None)) else ()
    return [factor.name for factor in factors if factor.is_partial or factor.wrapper == "bs"]


def _factors(fit: "Fit") -> list[str]:
    """Their cells are matched as typed, even in a piece where all of them look like numbers."""
    encoder = getattr(fit, "encoder", None)
    factors = list(encoder.factors.values()) if encoder else []
    if groups := getattr(fit, "groups", None):
        factors += [
            part for each in groups.absorbed + groups.random for part in each.grouping.parts
        ]
        factors += [factor for each in groups.random for factor in each.encoder.factors.values()]
    return [each.column for each in factors if each.levels and each.column]


def _check(interval: str | None, level: float | None) -> None:
    if level is not None and interval is None:
        raise InputError(
            say(
                "--level has an effect only with --interval.",
                "--level 只在指定 --interval 时有效。",
            )
        )


def _in_slices(fit: "Fit", table: "Table", **options: Any) -> "pd.DataFrame":
    import pandas as pd

    from fitproof.tables.stream.chunks import slices

    encoder = getattr(fit, "encoder", None)
    width = len(getattr(fit, "columns", ())) if encoder is None else encoder.entries
    parts = slices(table, width) if table.is_piece else [table]
    found = [_results(fit, part, **options) for part in parts]
    whole = pd.concat(found)
    whole.attrs["new_groups"] = sum(each.attrs.get("new_groups", 0) for each in found)
    return whole


def _results(
    fit: "Fit", table: "Table", interval: str | None, level: float, times: str | None, classes: bool
) -> "pd.DataFrame":
    """A row for each of the table's, under headers of one line."""
    import pandas as pd

    from fitproof.models.results.cells import flattened

    if times is not None:
        moments = times_of(times)
        curves = fit.survival(table, list(moments.values()), interval, level)
        sides = [""] if interval is None else ["", " lower", " upper"]
        values = curves.to_numpy().reshape(len(moments) * len(sides), len(table)).T
        names = [f"S({moment}){side}" for moment in moments for side in sides]
        return pd.DataFrame(values, table.frame.index, names)
    found = fit.predict(table, interval, level, **({"classes": True} if classes else {}))
    return found if classes else flattened(found, interval is not None)
