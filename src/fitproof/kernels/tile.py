"""The innermost loop of a matrix product, written with explicit vectors.

A compiler does not keep a tile of sums in registers by itself, and that is where the speed is.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]

# A tile is LANES rows of VECTORS vectors: 24 of AVX-512's 32 registers, or 12 of AVX2's 16.
LANES = 8 if "+avx512f" in _FEATURES else 4
VECTORS = 3
WIDTH = LANES * VECTORS


_INDEX, _VECTOR = ir.IntType(64), ir.VectorType(ir.DoubleType(), LANES)
_SINGLES = ir.VectorType(ir.FloatType(), 2 * LANES)


def _address(builder: Any, base: Any, kind: Any, *offsets: tuple[Any, Any]) -> Any:
    for count, step in offsets:
        base = builder.add(base, builder.mul(count, step))
    return builder.inttoptr(base, kind.as_pointer())


def _spread(builder: Any, value: Any, kind: Any = _VECTOR) -> Any:
    """A vector with this value in every lane."""
    first = builder.insert_element(kind(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(None))


def _add_product(builder: Any, total: Any, a: Any, b: Any) -> None:
    product = builder.fmul(a, b, flags=["contract"])
    builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)


def _prefetch(builder: Any, base: Any, *offsets: tuple[Any, Any], once: bool = False) -> None:
    """Ask for memory that will be read soon, and perhaps only `once`. Any address is harmless."""
    at, flag = _address(builder, base, ir.IntType(8), *offsets), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [at.type, flag, flag, flag])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [at, flag(0), flag(0 if once else 2), flag(1)])


def _emit_products(
    builder: Any, count: int, C: Any, A: Any, B: Any, depth: Any, ahead: Any = None,
    kind: Any = _VECTOR,
) -> None:  # fmt: skip
    """C += AᵀB for a tile of so many vectors. Each matrix is its address and its steps."""
    (c, c_step), (a, a_step, a_gap), (b, b_step, b_gap) = C, A, B
    cells = [(i, v) for i in range(LANES) for v in range(count)]
    sums = {cell: cgutils.alloca_once_value(builder, kind(None)) for cell in cells}
    for i, v in [] if ahead else cells:
        _prefetch(builder, c, (_INDEX(i), c_step), (_INDEX(v), _INDEX(8 * LANES)))
    with cgutils.for_range(builder, depth) as loop:
        right = [
            builder.load(
                _address(builder, b, kind, (loop.index, b_step), (_INDEX(v), b_gap)), align=1
            )
            for v in range(count)
        ]
        for v in range(count if ahead else 0):
            _prefetch(builder, ahead[0], (loop.index, ahead[1]), (_INDEX(v), _INDEX(8 * LANES)))
        for i in range(LANES):
            at = _address(builder, a, kind.element, (loop.index, a_step), (_INDEX(i), a_gap))
            left = _spread(builder, builder.load(at), kind)
            for v in range(count):
                _add_product(builder, sums[i, v], left, right[v])
    for i, v in cells:
        at = _address(builder, c, kind, (_INDEX(i), c_step), (_INDEX(v), _INDEX(8 * LANES)))
        total = builder.fadd(builder.load(at, align=1), builder.load(sums[i, v]))
        builder.store(total, at, align=1)


def _tiles(count: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        c, c_step, a, b, gap, depth = arguments
        step = _INDEX(8 * LANES)
        _emit_products(builder, count, (c, c_step), (a, step, _INDEX(8)), (b, step, gap), depth)

    return intrinsic(
        lambda context, c, c_step, a, b, gap, depth: (types.void(*[types.int64] * 6), emit)
    )


add_one_panel, add_two_panels, add_three_panels = map(_tiles, (1, 2, 3))
"""add_two_panels(c, c_step, a, b, gap, depth) adds AᵀB to LANES rows of C.

Addresses and steps are in bytes. A panel is depth × LANES and contiguous. A is one panel, and B is
so many, `gap` apart.
"""


def _strips(count: int, kind: Any = _VECTOR) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        c, c_step, a, a_step, a_gap, b, b_step, depth, soon, soon_step = arguments
        right = b, b_step, _INDEX(8 * LANES)
        left, ahead = (a, a_step, a_gap), (soon, soon_step)
        _emit_products(builder, count, (c, c_step), left, right, depth, ahead, kind)

    return intrinsic(
        lambda context, c, c_step, a, a_step, a_gap, b, b_step, depth, soon, soon_step: (
            types.void(*[types.int64] * 10),
            emit,
        )
    )


add_strip, add_two_strips, add_strips = map(_strips, (1, 2, VECTORS))
"""add_strip(c, c_step, a, a_step, a_gap, b, b_step, depth, soon, soon_step) adds AᵀB to LANES rows
of C, for one vector of B, or for two or VECTORS that lie side by side.

A's rows are `a_step` apart, and its entries `a_gap`. Meanwhile the memory at `soon`, `soon_step`
further for each row, is fetched into the cache.
"""

add_one_single, add_two_singles, add_three_singles = (_strips(k, _SINGLES) for k in (1, 2, 3))
"""The same in single precision, for so many vectors of twice the lanes."""


def _emit_row(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    row, shift, scale, target, gap, count = arguments
    kind = signature.args[0].dtype
    source = context.make_array(signature.args[0])(context, builder, row).data
    source, given = builder.ptrtoint(source, _INDEX), context.get_data_type(kind)
    scales, step = _spread(builder, scale), _INDEX(kind.bitwidth // 8 * LANES)
    with cgutils.for_range(builder, count) as loop:
        at = _address(builder, source, ir.VectorType(given, LANES), (loop.index, step))
        entries = builder.fpext(builder.load(at, align=1), _VECTOR)
        at = _address(builder, shift, _VECTOR, (loop.index, _INDEX(8 * LANES)))
        packed = builder.fmul(builder.fsub(entries, builder.load(at, align=1)), scales)
        builder.store(packed, _address(builder, target, _VECTOR, (loop.index, gap)), align=1)


def _row_signature(
    context: Any, row: Any, shift: Any, scale: Any, target: Any, gap: Any, count: Any
) -> Any:
    return types.void(row, types.int64, types.float64, *[types.int64] * 3), _emit_row


pack_row: Any = intrinsic(_row_signature)
"""pack_row(row, shift, scale, target, gap, count) writes (row - shift)·scale as `count` vectors,
`gap` bytes apart. The row is a contiguous array of either precision."""


def _emit_columns(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    kind = signature.args[0]
    block = context.make_array(kind)(context, builder, arguments[0])
    shift, scale, scale_step, panel = arguments[1:]
    source, given = builder.ptrtoint(block.data, _INDEX), context.get_data_type(kind.dtype)
    step, gap = cgutils.unpack_tuple(builder, block.strides)
    shifts = builder.load(_address(builder, shift, _VECTOR), align=1)
    with cgutils.for_range(builder, builder.extract_value(block.shape, 0)) as loop:
        entries = ir.VectorType(given, LANES)(None)
        for j in map(_INDEX, range(LANES)):
            entry = builder.load(_address(builder, source, given, (loop.index, step), (j, gap)))
            entries = builder.insert_element(entries, entry, j)
        factor = builder.load(_address(builder, scale, ir.DoubleType(), (loop.index, scale_step)))
        moved = builder.fsub(builder.fpext(entries, _VECTOR), shifts)
        at = _address(builder, panel, _VECTOR, (loop.index, _INDEX(8 * LANES)))
        builder.store(builder.fmul(moved, _spread(builder, factor)), at, align=1)


pack_columns: Any = intrinsic(
    lambda context, block, shift, scale, scale_step, panel: (
        types.void(block, *[types.int64] * 4),
        _emit_columns,
    )
)
"""pack_columns(block, shift, scale, scale_step, panel) writes diag(scale)·(block - shift) as a
panel. The block is an array of LANES columns, in any layout and either precision."""


def _entry(builder: Any, table: Any, values: Any, rows: Any, k: Any) -> tuple[Any, Any]:
    """values[k] in every lane, and the address of table[rows[k]]."""
    value = builder.load(_address(builder, values, ir.DoubleType(), (k, _INDEX(8))))
    row = builder.load(_address(builder, rows, ir.IntType(32), (k, _INDEX(4))))
    at = _address(builder, table, _VECTOR, (builder.zext(row, _INDEX), _INDEX(8 * LANES)))
    return _spread(builder, value), at


def _emit_gather(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    target, table, values, rows, count = arguments
    total = cgutils.alloca_once_value(builder, _VECTOR(None))
    with cgutils.for_range(builder, count) as loop:
        value, at = _entry(builder, table, values, rows, loop.index)
        _add_product(builder, total, value, builder.load(at, align=1))
    builder.store(builder.load(total), _address(builder, target, _VECTOR), align=1)


def _emit_scatter(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    source, table, values, rows, count = arguments
    vector = builder.load(_address(builder, source, _VECTOR), align=1)
    with cgutils.for_range(builder, count) as loop:
        value, at = _entry(builder, table, values, rows, loop.index)
        _add_product(builder, at, value, vector)


def _over_entries(emit: Any) -> Any:
    def signature(context: Any, vector: Any, table: Any, values: Any, rows: Any, count: Any) -> Any:
        return types.void(*[types.int64] * 5), emit

    return intrinsic(signature)


gather_sum = _over_entries(_emit_gather)
"""gather_sum(target, table, values, rows, count) writes the vector Σ values[k]·table[rows[k]]."""

scatter_add = _over_entries(_emit_scatter)
"""scatter_add(source, table, values, rows, count) adds values[k]·source to table[rows[k]].

The table must be aligned.
"""


def _fetcher(once: bool) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start, lines = arguments
        with cgutils.for_range(builder, lines) as loop:
            _prefetch(builder, start, (loop.index, _INDEX(64)), once=once)

    return intrinsic(lambda context, start, lines: (types.void(*[types.int64] * 2), emit))


fetch, fetch_to_keep = _fetcher(True), _fetcher(False)
"""fetch(start, lines) asks for this many cache lines, which will be read soon and once.

They then push little else out of the cache. Those to keep last through other work.
"""
