"""What each cluster is like: its means, and the columns that set it apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.display import text
from fitproof.display.document import Block, Grid, Paragraph
from fitproof.display.language import joined, say
from fitproof.display.phrases import spaced
from fitproof.models.clustering.points import Points

# What fits on a screen, and the columns that one sentence names.
_MOST_CLUSTERS, _MOST_COLUMNS, _MOST_NAMED = 8, 20, 3
# In standard deviations: Cohen's mark for a difference that can be seen.
_APART = 0.5


@dataclass(frozen=True, eq=False)
class Profiles:
    """`gaps` is each cluster's mean less that of the other rows, in the columns' deviations."""

    means: Floats
    overall: Floats
    gaps: Floats

    @classmethod
    def of(cls, points: Points, labels: Indices, clusters: int) -> Self:
        """`labels` has the cluster of each distinct place."""
        shares, places = points.copies / points.copies.sum(), points.places
        middle = shares @ places
        centred = places - middle
        members = sparse.csr_array(
            (shares, (labels, np.arange(len(labels)))), (clusters, len(labels))
        )
        sizes = members.sum(axis=1)[:, None]
        shifts = members @ centred / sizes
        spread = np.sqrt(shares @ centred**2) * (1 - sizes)
        gaps = np.divide(shifts, spread, np.zeros_like(shifts), where=(spread > 0) & (clusters > 1))
        overall = points.centre + points.unit * middle
        return cls(points.centre + points.unit * (middle + shifts), overall, gaps)

    def blocks(self, names: Sequence[str]) -> list[Block]:
        count = min(len(self.means), _MOST_CLUSTERS)
        if count < 2:
            return []
        strengths = np.abs(self.gaps[:count]).max(axis=0)
        columns = np.sort(np.argsort(-strengths, kind="stable")[:_MOST_COLUMNS])
        titles = [say(f"cluster {k}", f"第 {k} 类") for k in range(count)]
        means = np.vstack([self.means[:count], self.overall])
        rows = [[names[j], *map(text.number, means[:, j].tolist())] for j in columns]
        caption = say("The mean of each column in each cluster", "各类中各变量的均值")
        header = [say("mean", "均值"), *titles, say("all rows", "全部")]
        remarks = [self._apart(k, names) for k in range(count)]
        remarks.append(
            say(
                "In brackets is the cluster's mean less that of the other rows, in standard "
                "deviations.",
                "括号内为该类均值与其余样本均值之差，以标准差为单位。",
            )
        )
        if self.means.size > count * len(columns):
            remarks.append(
                say(
                    "Only the largest clusters and the columns that differ most are shown. table() "
                    "and --json have them all.",
                    "此处只列出最大的几类和差异最大的变量，全部结果见 table() 或 --json。",
                )
            )
        return [Grid(header, rows, caption), *map(Paragraph, remarks)]

    def _apart(self, cluster: int, names: Sequence[str]) -> str:
        gaps, found = self.gaps[cluster], []
        for j in np.argsort(-np.abs(gaps), kind="stable")[:_MOST_NAMED]:
            if abs(gaps[j]) >= _APART:
                way, size = (
                    say("high", "高") if gaps[j] > 0 else say("low", "低"),
                    f"{gaps[j]:+.1f}",
                )
                found.append(
                    say(f"{way} {names[j]} ({size})", spaced(names[j], f"偏{way}（{size}）"))
                )
        if not found:
            return say(
                f"No column's mean sets cluster {cluster} apart.",
                f"第 {cluster} 类各变量的均值与其余样本相近。",
            )
        return say(
            f"Cluster {cluster} has {joined(found)}.", f"第 {cluster} 类的特点：{joined(found)}。"
        )
