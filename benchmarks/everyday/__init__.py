"""Everyday work, which each library is called for as its users would call it.

A case is a function that makes its data and returns a Case. A peer named "NumPy" is a textbook
loop written here. Peers that start threads of their own are imported in their own process.
"""

from benchmarks.everyday import estimators, families, frames, groups, small, stated

CASES = {
    make.__name__: make
    for kind in (small, frames, families, groups, estimators, stated)
    for make in kind.CASES
}
