"""How each library is called, one file a library. The whole of each function is timed.

A function takes a workload's data by name, and `tol` if it has a ladder of tolerances. It returns
the coefficients and the intercepts, one row for each penalty of a path.
"""
