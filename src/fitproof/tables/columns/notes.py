"""Notes on reading a table: the lines that were skipped, and what concerns single columns."""

from collections.abc import Collection, Iterable, Sequence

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
    """A note that matters only to a model that uses one of its `columns`."""

    columns: tuple[str, ...]


def about(columns: Iterable[str], note: str) -> str:
    assert isinstance(note, Phrase)
    found = ColumnNote(note.english, note.chinese)
    found.columns = tuple(columns)
    return found


def more_gaps(columns: Sequence[str]) -> str:
    count = len(columns)
    english = f"{count} more column{' has' if count == 1 else 's have'} missing cells."
    return about(columns, say(english, f"另有 {count} 列含有缺失值。"))


def bearing_on(used: Collection[str], notes: Sequence[str]) -> tuple[str, ...]:
    """Without the notes on other columns."""
    found = []
    for note in notes:
        if not isinstance(note, ColumnNote):
            found.append(note)
        elif own := [name for name in note.columns if name in used]:
            found.append(note if len(own) == len(note.columns) else more_gaps(own))
    return tuple(found)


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
