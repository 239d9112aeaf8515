"""What an expression is, whatever the data. It is worked out once, for loops of small fits."""

import ast
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fitproof.lazy import lazy
from fitproof.models.curves.draws import summands
from fitproof.models.curves.tape import Tape
from fitproof.models.curves.tree import Node
from fitproof.tables.formula import expressions


@dataclass(frozen=True, eq=False)
class Form:
    """The `parts` are the pieces without a parameter that the data must fill in."""

    tree: Node
    parts: tuple[ast.expr, ...]
    count: int
    _tapes: dict[Any, Tape] = field(default_factory=dict)
    _linear: dict[Any, list[int]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        whole: ast.expr,
        names: Sequence[str],
        columns: Collection[str],
        constant: Callable[[Any], Any],
    ) -> "Form":
        """`constant` gives the value of a name that is neither a parameter nor a column."""
        parts: list[ast.expr] = []

        def build(tree: ast.expr) -> Node:
            if (used := set(expressions.check(tree))).isdisjoint(names):
                known = expressions.evaluate(tree, constant) if used.isdisjoint(columns) else np.nan
                if not np.isnan(known):
                    return Node(known=np.float64(known))
                parts.append(tree)
                return Node(part=len(parts) - 1)
            if isinstance(tree, ast.Name):
                return Node(index=names.index(expressions.unquote(tree.id)))
            function, operands = expressions.operation(tree, expressions.NO_CALLS)
            nodes = [build(each) for each in operands]
            node = Node(function, tuple(nodes[:2]))
            for further in nodes[2:]:
                node = Node(function, (node, further))
            return node

        return cls(build(whole), tuple(parts), len(names))

    def tape(self, wanted: Sequence[int], is_careful: bool = True) -> Tape:
        """It takes the parameters and then the parts."""
        if (key := (*wanted, is_careful)) not in self._tapes:
            inputs = self.count + len(self.parts)
            self._tapes[key] = Tape.of(self.tree, self.count, inputs, wanted, is_careful)
        return self._tapes[key]

    def linear(self, free: Sequence[int]) -> list[int]:
        if (key := tuple(free)) not in self._linear:
            choices: list[list[int]] = [[], []]
            for chosen, order in zip(choices, (free, free[::-1]), strict=True):
                for index in order:
                    if self.tree.degree({*chosen, index}) == 1:
                        chosen.append(index)
            self._linear[key] = sorted(choices[len(choices[1]) > len(choices[0])])
        return self._linear[key].copy()

    @lazy
    def groups(self) -> list[frozenset[int]]:
        """The parameters of each term."""
        return [term.parameters for _, term in summands(self.tree)]

    @lazy
    def terms_with_data(self) -> int:
        terms = (term.walk() for _, term in summands(self.tree))
        return sum(any(node.part is not None for node in each) for each in terms)

    @lazy
    def is_smooth_in_one_column(self) -> bool:
        columns = {name for part in self.parts for name in expressions.check(part)}
        return len(columns) == 1 and self.tree.is_smooth
