"""Say which lines of a file were skipped."""

from collections.abc import Sequence

from fitproof.display.language import say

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
