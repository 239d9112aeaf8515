"""From an LP or MPS file to a problem, whose solution is a plan."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fitproof.display.language import say
from fitproof.display.phrases import few
from fitproof.display.text import figure
from fitproof.errors import InfeasibleError, InputError, UnboundedError
from fitproof.files import as_path
from fitproof.models.planning.listing import Listing
from fitproof.models.planning.lp_format import LPDraft
from fitproof.models.planning.mps_format import MPSDraft, looks_like_mps
from fitproof.models.planning.plan import Plan
from fitproof.models.planning.presentation import extent
from fitproof.solve.problem import Problem
from fitproof.tables.read.decoding import as_utf8, encoding_notes
from fitproof.tables.read.files import STANDARD_INPUT, content_of
from fitproof.tables.read.sheets import SIGNATURES
from fitproof.tables.read.unpacking import unpacked
from fitproof.terms.constraints import Between, Box
from fitproof.terms.costs import Linear, Quadratic
from fitproof.terms.discrete import Integer
from fitproof.terms.term import Constraint, Objective

_DOCUMENTS = (*SIGNATURES, b"%PDF", b"{\\rtf")
# A longer conflict is named, but not written out.
_MOST_WRITTEN = 6


def read_problem(path: str | os.PathLike[str], *, encoding: str | None = None) -> "FileProblem":
    """Read a linear, quadratic or mixed-integer program from an LP or MPS file.

    The `Problem` has the file's names and sense. Its solution is a plan, which adds a summary,
    a report, and tables of slacks, shadow prices, reduced costs and their ranges.

    Parameters
    ----------
    path
        The file, which may be compressed. Its content says which format it is.
    encoding : str, optional
        Needed only if it is not UTF-8, UTF-16, GB18030 or Windows-1252.

    Raises
    ------
    InputError
        For a file that cannot be read in just one way. The message names the line.
    InfeasibleError
        If a variable's bounds, or a constraint's two sides, cross.
    """
    given = as_path(path)
    content, name = content_of(given, "")
    content = unpacked(content, name, None)[0]
    if content.startswith(_DOCUMENTS):
        raise InputError(
            say(
                f"{name} is a document or a workbook. Save the program as plain text.",
                f"{name} 是文档或工作簿。请把规划问题存为纯文本。",
            )
        )
    content, encoding = as_utf8(content, name, encoding)
    if not (text := content.decode()).strip():
        raise InputError(say(f"{name} is empty.", f"{name} 是空的。"))
    is_mps = looks_like_mps(text) or given.suffix.lower() == ".mps"
    draft = (MPSDraft if is_mps else LPDraft)(text, name)
    found = draft.listing()
    source: Path | None = None if str(given) == STANDARD_INPUT else given.resolve()
    return FileProblem(replace(found, path=source, notes=(*encoding_notes(encoding), *draft.notes)))


# The engine's messages call a constraint by its repr, and a file's reader knows no classes.
class _Rows(Between):
    def __repr__(self) -> str:
        return say("the constraints", "约束条件")


class _Bounds(Box):
    def __repr__(self) -> str:
        return say("the bounds", "变量的上下界")


class _Whole(Integer):
    def __repr__(self) -> str:
        return say("the need for whole numbers", "整数要求")


class FileProblem(Problem):
    """A `Problem` that was read from a file.

    Attributes
    ----------
    names, row_names : tuple of str
        Of the variables and of the constraints, in the file's order.
    constraints : tuple
        A `Between` for all the rows, if there are any; a `Box`; and `Integer`, if any are.
    """

    def __init__(self, listing: Listing) -> None:
        _refuse_crossed_ends(listing)
        self._listing, self.row_names = listing, listing.rows
        objective: Objective = Linear(listing.cost)
        if listing.Q is not None:
            objective += Quadratic(listing.Q)
        if listing.constant:
            objective += listing.constant
        rules: list[Constraint] = [_Bounds(listing.lower, listing.upper)]
        if listing.rows:
            rules.insert(0, rows := _Rows(listing.A, listing.low, listing.high))
            rows.row_names = listing.rows
        if listing.is_whole.any():
            rules.append(_Whole(listing.is_whole))
        super().__init__(objective, rules, maximize=listing.is_maximum, names=listing.columns)

    def solve(self, **options: Any) -> Plan:
        """As `Problem.solve`. The solution is a `Plan`."""
        try:
            return Plan(**vars(super().solve(**options)), listing=self._listing)
        except InfeasibleError as error:
            raise InfeasibleError(_conflict(self._listing, error.rows), error.rows) from None
        except UnboundedError as error:
            raise UnboundedError(_escape(self._listing, error.columns), error.columns) from None

    def __repr__(self) -> str:
        return extent(self._listing)


def _refuse_crossed_ends(listing: Listing) -> None:
    lower, upper = listing.lower, listing.upper
    for names, low, high in (
        (listing.columns, lower, upper),
        (listing.rows, listing.low, listing.high),
    ):
        for k in np.flatnonzero((low > high) | (low == np.inf) | (high == -np.inf))[:1]:
            ends, is_default = (figure(low[k]), figure(high[k])), bool(low is lower and not low[k])
            message = say(
                f"No plan exists: {names[k]} would be at least {ends[0]} and at most {ends[1]}."
                + " A variable's lower bound is 0 unless the file gives another." * is_default,
                f"无可行解：{names[k]} 既要不小于 {ends[0]}，又要不大于 {ends[1]}。"
                + "文件未给出下界时，变量的下界为 0。" * is_default,
            )
            raise InfeasibleError(message, [] if low is lower else [names[k]])


def _conflict(listing: Listing, rows: tuple[str, ...]) -> str:
    if not rows:
        whole = bool(listing.is_whole.any())
        return say(
            f"No plan{' with whole numbers' * whole} meets all the constraints and bounds.",
            f"无可行解：不存在满足全部约束和变量界限的{'整数' * whole}方案。",
        )
    named: str = few(rows)
    if len(rows) <= _MOST_WRITTEN:
        written = (" ".join(listing.row_in_pieces(listing.rows.index(row))) for row in rows)
        named = say("; ", "；").join(map("{}: {}".format, rows, written))
    return say(
        f"No plan exists. Within the variables' bounds, these cannot all hold: {named}.",
        f"无可行解。在变量的界限之内，以下约束不能同时成立：{named}。",
    )


def _escape(listing: Listing, columns: tuple[str, ...]) -> str:
    goes = ("rises", "增大") if listing.is_maximum else ("falls", "减小")
    return say(
        f"There is no best plan: the objective {goes[0]} for ever along {few(columns)}. Is a "
        "constraint missing or turned round, or a name misspelt?",
        f"问题无界：沿变量 {few(columns)} 的方向，目标函数可以无限{goes[1]}。"
        "请检查是否漏写约束、写反不等号或写错变量名。",
    )
