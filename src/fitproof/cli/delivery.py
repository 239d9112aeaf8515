"""What every command does with its result: print it, and write the files that were asked for."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from fitproof.cli.file_names import check_outputs, check_table_name
from fitproof.cli.options import Flag
from fitproof.cli.output import json_in_english
from fitproof.display.document import as_text
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.files import write_atomically
from fitproof.report import format_of

if TYPE_CHECKING:
    from fitproof.models.results.result import Result

_PICTURES = (".png", ".svg", ".pdf")
OUTPUT = Parameter(group="Output")
OutputFile = Annotated[Path | None, OUTPUT]


@Parameter(name="*", group="Output")
@dataclass(frozen=True)
class Delivery:
    """
    Parameters
    ----------
    report
        Write a report to this .html, .docx, .tex or .md file.
    lang
        The language of the text, the plot, the report and any refusal: English or Chinese.
    plot
        Draw the result in this .png, .svg or .pdf file.
    json
        Print one JSON object in place of the text.
    """

    report: Path | None = None
    lang: Literal["en", "zh"] = "en"
    plot: Path | None = None
    json: Flag = False

    def check(self, inputs: list[Path], table: Path | None = None, **others: Path | None) -> None:
        """Before any work, refuse files that cannot be written.

        `table` is an --output that holds one. `others` are the command's own files, by option.
        """
        check_table_name(table)
        if self.plot is not None and self.plot.suffix.lower() not in _PICTURES:
            raise InputError(
                say(
                    f"--plot takes a file that ends in .png, .svg or .pdf, not {str(self.plot)!r}.",
                    f"--plot 的文件扩展名必须是 .png、.svg 或 .pdf，不能是 {str(self.plot)!r}。",
                )
            )
        if self.report is not None:
            format_of(self.report)
        check_outputs(inputs, report=self.report, plot=self.plot, **{"output": table, **others})

    def deliver(
        self,
        result: "Result",
        record: Callable[[], dict[str, Any]],
        files: Mapping[Path | None, Callable[[Any], object]] = {},
        text: Callable[[], str] | None = None,
        also: Sequence["Result"] = (),
        **plot_options: Any,
    ) -> None:
        """`files` gives the function that writes each of the command's own outputs.

        `also` are results that follow from this one, to print and report after it.
        """
        # Whatever may still be refused comes before the first file is written.
        picture = io.BytesIO()
        if self.json:
            printed = json_in_english(record)
        else:
            own = (text or result.summary)()
            printed = "\n\n".join([own, *(as_text(each.blocks()[:-1]) for each in also)])
        if self.plot is not None:
            result.plot(**plot_options).savefig(picture, format=self.plot.suffix[1:].lower())
        if self.report is not None:
            result.report(self.report, self.lang, also=also)
        if self.plot is not None:
            write_atomically(self.plot, picture.getvalue())
        for path, write in files.items():
            if path is not None:
                write(path)
        print(printed)


PRINT_ONLY = Delivery()
