"""What every model's result has in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from itertools import takewhile
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from fitproof.display import text
from fitproof.display.document import (
    Block,
    Document,
    Equation,
    Grid,
    Heading,
    Paragraph,
    Picture,
    Section,
    as_text,
)
from fitproof.display.html import for_notebook
from fitproof.display.language import language, local, say
from fitproof.display.text import Text
from fitproof.errors import InputError
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADERS = {
    "estimate": say("estimate", "估计值"),
    "std_error": say("std. error", "标准误"),
    "p_value": "p",
    "lower": say("95% lower", "95% 下限"),
    "upper": say("95% upper", "95% 上限"),
}
_FORMATS = {"p_value": text.p_value, "t": text.statistic, "z": text.statistic}
_FORMATS["adjusted_p_value"] = text.p_value


class Result(ABC):
    """A result describes itself once, in blocks, for the terminal, the notebook and reports."""

    # What a report writes under the plot.
    _caption: ClassVar[str] = say("The result at a glance", "结果图示")

    @abstractmethod
    def blocks(self) -> list[Block]:
        """The summary, from its heading to its verdict, in the language in force."""

    @abstractmethod
    def plot(self) -> "Figure":
        """Draw the result, and give the matplotlib figure."""

    def summary(self, lang: str | None = None) -> Text:
        """The result in words and tables.

        Parameters
        ----------
        lang : {"en", "zh"}, optional
            English or Chinese.
        """
        with nullcontext() if lang is None else language(lang):
            return as_text(self.blocks())

    def report(
        self, path: str | os.PathLike[str], lang: str = "en", *, also: Sequence["Result"] = ()
    ) -> None:
        """Write the data, the model, its tables and figures, and the verdict as a report.

        Parameters
        ----------
        path
            Its extension sets the format: .html, .docx, .tex or .md. The figures of the last two go
            in a folder beside it.
        lang : {"en", "zh"}
            English or Chinese.
        also : list of results
            Each gets a section before the verdict, as a fit's `means("group").pairs()` might.
        """
        from fitproof.report import write_report

        others = list(also) if isinstance(also, Sequence) else [also]
        if not all(isinstance(each, Result) for each in others):
            raise InputError(
                say("also= takes a list of results.", "also= 应为若干结果组成的列表。")
            )

        def document() -> Document:
            own = self.document()
            *body, verdict = own.sections
            further = [each._section() for each in others]
            further = [Section(each.title, _untold(each.blocks, body[:1])) for each in further]
            body = [each for each in body if each.title not in {new.title for new in further}]
            return Document(own.title, [*body, *further, verdict])

        write_report(document, path, lang)

    def _section(self) -> Section:
        """As a part of another result's report."""
        heading, *body, _ = self.blocks()
        assert isinstance(heading, Heading)
        return Section(heading.text, [*body, *self._pictures()])

    def document(self) -> Document:
        """The whole content of the report, in the language in force."""
        heading, *body, conclusion = self.blocks()
        assert isinstance(heading, Heading)
        data = self._data()
        body = _untold(body, data)
        equations = list(takewhile(lambda block: isinstance(block, Equation), body))
        sections = [
            *data,
            Section(say("Model", "模型"), [*equations, *self._model()]),
            Section(say("Results", "结果"), [*body[len(equations) :], *self._pictures()]),
            Section(say("Certificate", "求解结论"), [conclusion]),
        ]
        return Document(heading.text, [section for section in sections if section.blocks])

    def _data(self) -> list[Section]:
        """For a report: the data as read, if the result knows it."""
        return []

    def _model(self) -> list[Block]:
        """For a report: the model as an equation, and what its symbols mean."""
        return []

    def _pictures(self) -> list[Block]:
        """For a report: the figures, with their captions."""
        return [Picture(self.plot, local(self._caption))]

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return for_notebook(self.blocks())


def _untold(blocks: Sequence[Block], data: Sequence[Section]) -> list[Block]:
    """Without the notes that the sections on the data have given."""
    told = {local(b.text) for part in data for b in part.blocks if isinstance(b, Paragraph)}
    return [b for b in blocks if not (isinstance(b, Paragraph) and local(b.text) in told)]


def verdict_sentence(solution: Solution) -> str:
    """No more than the certificate proves. Its objective, on the solver's scale, is left out."""
    proof = solution.certificate
    if solution.status == "local" and proof.kind == "duality_gap" and proof.optimal:
        return say(
            "Verdict: local. At the fitted variances, it is proved that no coefficients fit "
            "better. No small change of those variances is likelier, though a distant one is not "
            "ruled out.",
            "结论：局部最优。已经证明，在所估计的方差参数下，没有任何一组系数能拟合得更好；"
            "微调方差参数已不能提高似然，但不排除别处存在更好的取值。",
        )
    if solution.status == "local":
        return say(
            "Verdict: local. To first order, no small change of the coefficients fits better. The "
            "problem is not convex, so a better fit is not ruled out.",
            "结论：局部最优。在一阶近似下，微调系数已不能改善拟合；"
            "该问题不是凸问题，不排除存在更好的解。",
        )
    if solution.status == "stopped":
        return say(
            f"Verdict: stopped. The solve ended before it could prove this answer: {proof}.",
            "结论：提前停止。求解在证明这一结果最优之前就结束了，请谨慎使用。",
        )
    gap = f"{proof.gap:.1e}"
    reach = (
        say(f"a relative gap of {gap}", f"相对误差 {gap} ")
        if proof.gap > 1e-13
        else say("rounding", "舍入误差")
    )
    if solution.solver == "two_stage":
        return say(
            f"Verdict: optimal. It is proved that each stage is a least-squares fit, to within "
            f"{reach}.",
            f"结论：最优。已经证明，在{reach}的范围内，两个阶段都达到了最小二乘解。",
        )
    if proof.kind == "exhaustive_search":
        return say(
            "Verdict: optimal. An exhaustive search found no coefficients that fit better, to "
            f"within {reach}.",
            f"结论：最优。经穷举搜索，在{reach}的范围内，未发现拟合得更好的系数。",
        )
    return say(
        f"Verdict: optimal. It is proved that no coefficients fit better, to within {reach}.",
        f"结论：最优。已经证明，在{reach}的范围内，没有任何一组系数能拟合得更好。",
    )


def grid_of(frame: pd.DataFrame, caption: str, headers: Mapping[str, str] = {}) -> Grid:
    """A frame as a table, without its empty columns. `headers` adds to the usual ones."""
    frame, known = frame.dropna(axis=1, how="all"), {**_HEADERS, **headers}
    cells = [[_cell(str(name), value) for value in frame[name].tolist()] for name in frame]
    header = ["", *(known.get(name, str(name).replace("_", " ")) for name in frame.columns)]
    return Grid(header, list(zip(map(str, frame.index), *cells, strict=True)), caption)


def _cell(column: str, value: Any) -> str:
    return value if isinstance(value, str) else _FORMATS.get(column, text.number)(value)
