"""A PCA in words and tables."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from fitproof.arrays import typical
from fitproof.display import text
from fitproof.display.document import Block, Facts, Grid, Heading, Paragraph
from fitproof.display.language import say
from fitproof.models.components.decomposition import Decomposition
from fitproof.solve.solution import Solution
from fitproof.tables.columns.table import listed

# The summary then fits on about one screen.
_MOST_COMPONENTS, _MOST_ACROSS, _MOST_COLUMNS = 15, 6, 20
# With this share of the variance in one column, the first component is little but that column.
_DOMINANT = 0.9
# At this ratio of spreads a column has 1% of the other's weight.
_UNLIKE = 10


def summary_blocks(
    found: Decomposition,
    names: tuple[str, ...],
    is_scaled: bool,
    notes: Sequence[str],
    solution: Solution,
) -> list[Block]:
    heading = (
        say("Principal components of the correlations", "主成分分析（基于相关系数矩阵）")
        if is_scaled
        else say("Principal components of the covariances", "主成分分析（基于协方差矩阵）")
    )
    facts = [
        (say("rows", "样本量"), str(found.moments.rows)),
        (say("columns", "变量数"), str(len(names))),
        (say("components", "主成分数"), str(len(found.axes))),
        (say("variance explained", "累计方差贡献率"), f"{found.shares.sum():.2%}"),
    ]
    tables = [*_variances(found), *_axes(found, names)]
    remarks = [*notes, *_remarks(found, names), _verdict(solution)]
    return [Heading(heading), Facts(facts), *tables, *map(Paragraph, remarks)]


def _variances(found: Decomposition) -> Iterator[Block]:
    header = ["", say("variance", "方差"), say("share", "贡献率"), say("cumulative", "累计贡献率")]
    table = zip(found.labels, found.variances, found.shares, np.cumsum(found.shares), strict=True)
    rows = [
        [label, text.number(variance), f"{share:.2%}", f"{so_far:.2%}"]
        for label, variance, share, so_far in islice(table, _MOST_COMPONENTS)
    ]
    yield Grid(header, rows, say("Variance explained", "方差解释"))
    if rest := len(found.labels) - len(rows):
        yield Paragraph(say(f"And {rest} more, in table().", f"其余 {rest} 个主成分见 table()。"))


def _axes(found: Decomposition, names: tuple[str, ...]) -> Iterator[Block]:
    axes = found.axes[:_MOST_ACROSS]
    weight = found.variances[: len(axes)] @ axes**2
    shown = np.sort(np.argsort(-weight, kind="stable")[:_MOST_COLUMNS])
    rows = [[names[j], *(f"{entry:z.4f}" for entry in axes[:, j])] for j in shown]
    caption = say("Each column's weight in the components", "主成分系数（特征向量）")
    yield Grid(["", *found.labels[: len(axes)]], rows, caption)
    if rest := len(found.labels) - len(axes):
        yield Paragraph(say(f"Components not shown: {rest}.", f"另有 {rest} 个主成分未列出。"))
    if rest := len(names) - len(shown):
        yield Paragraph(
            say(
                f"Columns of less weight, not shown: {rest}.",
                f"另有 {rest} 个权重较小的变量未列出。",
            )
        )


def _remarks(found: Decomposition, names: tuple[str, ...]) -> Iterator[str]:
    moments, variances = found.moments, found.variances
    if constant := [names[j] for j in np.flatnonzero(moments.variances == 0)]:
        yield say(
            f"Constant, and so of no weight: {listed(constant)}.",
            f"以下变量为常数，对主成分没有贡献：{listed(constant)}。",
        )
    largest = int(np.argmax(moments.spreads))
    share = moments.spreads[largest] ** 2 / moments.total
    if share > _DOMINANT and len(names) - len(constant) > 1:
        yield say(
            f"{names[largest]!r} alone has {share:.1%} of the variance. If the columns have "
            "different units, use scale=True (--scale).",
            f"仅 {names[largest]!r} 一个变量就占总方差的 {share:.1%}。"
            "如果各变量的量纲不同，请用 scale=True（--scale）先做标准化。",
        )
    elif moments.spreads[largest] > _UNLIKE * (usual := typical(moments.spreads)):
        ratio = moments.spreads[largest] / usual
        yield say(
            f"{names[largest]!r} spreads {ratio:.0f} times as widely as the median column, so most "
            "columns hardly count. If they have different units, use scale=True (--scale).",
            f"{names[largest]!r} 的标准差是各变量标准差中位数的 {ratio:.0f} 倍，"
            "多数变量几乎不起作用。如果各变量的量纲不同，请用 scale=True（--scale）先做标准化。",
        )
    rank = np.count_nonzero(variances)
    if rank < len(variances):
        yield say(
            f"From PC{rank + 1} on there is no variance: the earlier components hold all the data.",
            f"从 PC{rank + 1} 起方差为零：前面的主成分已包含数据的全部信息。",
        )
    # Equal within the certificate's tolerance.
    for k in np.flatnonzero(variances[1:rank] >= (1 - 1e-8) * variances[: rank - 1])[:1]:
        yield say(
            f"PC{k + 1} and PC{k + 2} have equal variance, so any rotation of them is as good.",
            f"PC{k + 1} 与 PC{k + 2} 的方差相等，因此它们的方向不唯一。",
        )


def _verdict(solution: Solution) -> str:
    error = f"{max(solution.certificate.gap, solution.certificate.violation):.1e}"
    if solution.status == "optimal":
        return say(
            "Verdict: optimal. A separate check against the data confirms that the components are "
            f"eigenvectors with these variances, to a relative error of {error}. That they are the "
            "leading ones rests on the method, and is not checked.",
            f"结论：最优。已用原始数据独立验证各主成分确为特征向量且方差无误，相对误差为 {error}；"
            "它们的方差是否最大取决于求解方法，不在验证范围之内。",
        )
    return say(
        f"Verdict: stopped. A check against the data leaves a relative error of {error}.",
        f"结论：未达到精度要求。用原始数据验证时相对误差为 {error}，请谨慎使用。",
    )
