"""Notes on reading a table: the lines that were skipped, and what concerns single columns."""

from collections.abc import Iterable, Sequence
from typing import Any

from fitproof.display.language import Phrase, say

# About a line of line numbers.
MOST_LISTED = 20
REASONS = {
    "title": ("above the header", "位于表头之上"),
    "comment": ("a comment", "是注释"),
    "preamble": ("above the table", "位于表格之上"),
    "empty": ("empty", "是空行"),
    "units": ("units under the header", "是表头下的单位"),
    "header": ("the header again", "是重复的表头"),
    "footnote": ("a footnote", "是脚注"),
    "summary": ("a summary of other rows", "是其他行的汇总"),
}


class ColumnNote(Phrase):
    """A note that matters only to a model that uses its `column`. It may list missing cells."""

    column: str
    lists_gaps: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return ColumnNote, (self.english, self.chinese), vars(self)


def about(column: str, note: str, lists_gaps: bool = False) -> str:
    assert isinstance(note, Phrase)
    found = ColumnNote(note.english, note.chinese)
    found.column, found.lists_gaps = column, lists_gaps
    return found


def bearing_on(used: Iterable[str], notes: Sequence[str]) -> tuple[str, ...]:
    """Without the notes on other columns, and with the gaps of only so many of these."""
    used, found, gaps = set(used), list[str](), list[str]()
    for note in notes:
        if not isinstance(note, ColumnNote):
            found.append(note)
        elif note.column in used:
            (gaps if note.lists_gaps else found).append(note)
    if (rest := len(gaps) - MOST_LISTED) > 0:
        english = f"{rest} more column{' has' if rest == 1 else 's have'} missing cells."
        gaps[MOST_LISTED:] = [say(english, f"另有 {rest} 列含有缺失值。")]
    return (*found, *gaps)


def some(items: Sequence[str], count: int) -> tuple[str, str]:
    """These, and how many more there are, in English and in Chinese."""
    rest = count - len(items)
    return ", ".join(items) + f" and {rest} more" * bool(rest), "、".join(
        items
    ) + f"（另有 {rest} 处）" * bool(rest)


def skipped(lines: Sequence[int], reason: str) -> list[str]:
    if not len(lines):
        return []
    english, chinese = some([str(line) for line in lines[:MOST_LISTED]], len(lines))
    return [
        say(
            f"Skipped line{'s' * (len(lines) > 1)} {english}: {REASONS[reason][0]}.",
            f"已跳过第 {chinese} 行：{REASONS[reason][1]}。",
        )
    ]
