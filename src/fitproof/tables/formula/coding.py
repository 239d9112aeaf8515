"""Choose the columns of each term, so that no term repeats what earlier ones span."""

import itertools
from collections.abc import Iterator

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.operators.memory import limit_passed
from fitproof.tables.formula.factors import Factor

# Products of factors multiply, so a short formula can ask for more than any machine holds.
MAX_COLUMNS = 100_000

# A block of columns: the product of some factors, each given by its source and by whether its
# reference level is left out.
Block = tuple[tuple[str, bool], ...]


def code_terms(terms: list[tuple[Factor, ...]], intercept: bool) -> Iterator[tuple[Block, ...]]:
    """The blocks of each term, by the rule of patsy and formulaic.

    A factor with all its levels spans the constant plus the factor without its reference. So a
    term splits into one piece for each subset of its categorical factors, and keeps the new ones.
    """
    spanned: set[frozenset[tuple[str, bool]]] = {frozenset()} if intercept else set()
    for term in terms:
        # Most terms are one column, or one factor beside the constant.
        if len(term) == 1 and (not term[0].levels or frozenset() in spanned):
            spanned.add(frozenset(block := ((term[0].source, bool(term[0].levels)),)))
            check_size(len(spanned) - intercept)
            yield (block,)
            continue
        choices = [[(f.source, True), None] if f.levels else [(f.source, False)] for f in term]
        pieces = [tuple(filter(None, choice)) for choice in itertools.product(*choices)]
        pieces = [piece for piece in pieces if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, pieces))
        check_size(len(spanned) - intercept)
        yield _merge(pieces)


def block_width(block: Block, factors: dict[str, Factor]) -> int:
    """The number of columns in a block."""
    width = 1
    for source, reduced in block:
        width *= factors[source].width - reduced
    return width


def check_size(columns: int, rows: int = 0) -> None:
    """Refuse a model matrix with too many columns, or too large to hold."""
    limit = limit_passed(size := 8 * rows * columns)
    if not (limit or columns > MAX_COLUMNS):
        return
    advice = say(
        "Use fewer terms, or factors with fewer levels.", "请减少项数，或改用水平更少的因子。"
    )
    if columns > MAX_COLUMNS:
        raise InputError(
            say(
                f"The formula expands to {columns:,} columns or more, past the limit of "
                f"{MAX_COLUMNS:,}. {advice}",
                f"公式展开后至少有 {columns:,} 列，超过 {MAX_COLUMNS:,} 列的上限。{advice}",
            )
        )
    raise InputError(
        say(
            f"{rows:,} rows of {columns:,} columns or more need {size / 2**30:.1f} GiB, past "
            f"this machine's limit of {limit:.1f} GiB. {advice}",
            f"{rows:,} 行、至少 {columns:,} 列需要 {size / 2**30:.1f} GiB 内存，超过本机 "
            f"{limit:.1f} GiB 的上限。{advice}",
        )
    )


def _merge(pieces: list[Block]) -> tuple[Block, ...]:
    """Join `a` and `a:b` without b's reference into `a:b` with it, for as long as possible."""
    blocks: dict[Block, None] = {}
    for piece in sorted(pieces, key=len):
        while True:
            smaller = {piece[:i] + piece[i + 1 :]: i for i, part in enumerate(piece) if part[1]}
            partner = next((block for block in blocks if block in smaller), None)
            if partner is None:
                break
            del blocks[partner]
            i = smaller[partner]
            piece = (*piece[:i], (piece[i][0], False), *piece[i + 1 :])
        blocks[piece] = None
    return tuple(blocks)
