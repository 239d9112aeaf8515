"""Numbers for tables and figures."""

from collections import Counter
from dataclasses import replace

from fitproof.display.document import Block, Grid, Picture
from fitproof.display.language import say


class Captions:
    """Counts a report's tables and figures as they are laid out."""

    def __init__(self) -> None:
        self._counts: Counter[type] = Counter()

    def label(self, block: Grid | Picture) -> tuple[str, str, str]:
        """The next number, between the word before it and the mark after it."""
        self._counts[type(block)] += 1
        word = say("Table ", "表 ") if isinstance(block, Grid) else say("Figure ", "图 ")
        return word, str(self._counts[type(block)]), say(". ", "　")

    def numbered(self, block: Block) -> Block:
        if isinstance(block, Grid | Picture):
            return replace(block, caption="".join([*self.label(block), block.caption]))
        return block
