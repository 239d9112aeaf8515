"""Count the concordant pairs of survival data in one pass, with a Fenwick tree."""

from fitproof.arrays import Floats, Indices
from fitproof.kernels.compile import kernel


@kernel("void(i8[::1], i8[::1], f8[::1], f8[::1], f8[::1], f8[::1])", exact=True)
def weight_below(
    rank: Indices, moment: Indices, weights: Floats, tree: Floats, level: Floats, out: Floats
) -> None:
    """out[i] = Σ weights[j] over earlier moments with rank[j] < rank[i], and half where equal.

    Rows come in order of `moment`. `tree` and `level` are zeros, one for each rank.
    """
    entered = 0
    for i in range(len(rank)):
        while moment[entered] < moment[i]:
            node = rank[entered]
            level[node] += weights[entered]
            while node < len(tree):
                tree[node] += weights[entered]
                node |= node + 1
            entered += 1
        total, end = level[rank[i]] / 2, rank[i]
        while end:
            total += tree[end - 1]
            end &= end - 1
        out[i] = total
