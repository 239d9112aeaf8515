"""The columns whose missing values cost a model most of its rows."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from fitproof.display.language import local, say, sentences
from fitproof.errors import FitproofError
from fitproof.tables.columns.table import Table, shown

# Enough to act on, in one sentence.
_MOST_NAMED = 5


@dataclass(frozen=True)
class Attrition:
    """`gaps` counts each column's missing values, if they leave no more rows than they take."""

    kept: int
    dropped: int
    gaps: Mapping[str, int]

    @classmethod
    def of(cls, columns: Iterable[tuple[Table, str]], kept: int, dropped: int) -> "Attrition":
        gaps = ((name, len(table) - table.frame[name].count()) for table, name in columns)
        return cls.of_counts(gaps, kept, dropped)

    @classmethod
    def of_counts(cls, gaps: Iterable[tuple[str, int]], kept: int, dropped: int) -> "Attrition":
        """The gaps are gone through only if they matter."""
        matter = dropped >= max(kept, 1)
        return cls(kept, dropped, {name: int(n) for name, n in gaps if n} if matter else {})

    @property
    def worst(self) -> tuple[str, str]:
        """The costliest columns with their gaps, in English and in Chinese."""
        ranked = sorted((n for n in self.gaps if self.gaps[n]), key=lambda n: -self.gaps[n])
        pairs = [(shown(name), self.gaps[name]) for name in ranked[:_MOST_NAMED]]
        return (
            ", ".join(f"{name} ({count:,} missing)" for name, count in pairs),
            "、".join(f"{name}（缺 {count:,} 个）" for name, count in pairs),
        )

    @property
    def notes(self) -> list[str]:
        if not self.gaps:
            return []
        (english, chinese), total = self.worst, self.kept + self.dropped
        return [
            say(
                f"Missing values leave only {self.kept:,} of {total:,} rows. Most are lost to "
                f"{english}.",
                f"因有缺失值，{total:,} 行中只剩 {self.kept:,} 行。缺失最多的列：{chinese}。",
            )
        ]

    def named_first(self) -> AbstractContextManager[None]:
        """Few rows are the likeliest cause of whatever else is refused inside."""
        return self._named_first() if self.gaps else nullcontext()

    @contextmanager
    def _named_first(self) -> Iterator[None]:
        try:
            yield
        except FitproofError as error:
            if not str(error).startswith(note := local(self.notes[0])):
                advice = say(
                    "Leave out such a column, or fill it in. On the rows that are left:",
                    "请去掉这样的列，或填补缺失值。对剩余的行：",
                )
                error.args = (sentences(note, advice, str(error)), *error.args[1:])
            raise
