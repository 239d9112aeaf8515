"""Solve (diag(bend) + DᵀSD) w = b for differences D of any order, by Riccati's recursion.

The state at i is w[i] and its lower differences, and each step adds the next top difference. A band
Cholesky factor loses a stretch's length to the power of twice the order; this loses a few digits.
"""

from fitproof.arrays import Floats
from fitproof.kernels.compile import exact_helper, kernel

_READ = "Array(float64, 1, 'C', readonly=True), "
_ROWS = "float64[:, ::1], "


@exact_helper
def _step_back(q: Floats) -> None:
    for a in range(len(q) - 1, 0, -1):
        q[a] += q[a - 1]


@kernel(f"void({_READ * 2}{_ROWS}float64[:, ::1])", exact=True)
def factor(bend: Floats, stiffness: Floats, P: Floats, gains: Floats) -> None:
    """Leave in P, zero at first, the cost's Hessian in the first state.

    `gains` gets that Hessian's last row after each step. Steps past the last difference are void.
    """
    k, last = len(P), len(P) - 1
    for i in range(len(bend) - 1, -1, -1):
        if i < len(stiffness):
            for a in range(k):
                gains[i, a] = P[last, a]
            inverse = 1 / (stiffness[i] + P[last, last])
            for a in range(last):
                for b in range(last):
                    P[a, b] -= gains[i, a] * gains[i, b] * inverse
            for a in range(k):
                P[a, last] = P[last, a] = gains[i, a] * (stiffness[i] * inverse)
        for a in range(last, 0, -1):
            for b in range(k):
                P[a, b] += P[a - 1, b]
        for a in range(k):
            _step_back(P[a])
        P[0, 0] += bend[i]


@kernel(f"void({_READ * 3}{_ROWS}float64[::1], float64[::1])", exact=True)
def sweep_back(
    gradient: Floats, stiffness: Floats, shifted: Floats, gains: Floats, q: Floats, slopes: Floats
) -> None:
    """Leave in q, zero at first, the first state's slope in gradient·w + ½S(Dw + shifted)²."""
    last = len(q) - 1
    for i in range(len(gradient) - 1, -1, -1):
        if i < len(stiffness):
            slopes[i] = q[last]
            inverse = 1 / (stiffness[i] + gains[i, last])
            for a in range(last):
                q[a] -= gains[i, a] * ((slopes[i] + stiffness[i] * shifted[i]) * inverse)
            q[last] = (slopes[i] - gains[i, last] * shifted[i]) * (stiffness[i] * inverse)
        _step_back(q)
        q[0] += gradient[i]


@kernel(
    f"void({_READ * 2}{_ROWS}float64[::1], float64[::1], float64[::1], float64[::1])", exact=True
)
def sweep_forward(
    stiffness: Floats,
    shifted: Floats,
    gains: Floats,
    state: Floats,
    slopes: Floats,
    w: Floats,
    move: Floats,
) -> None:
    """From the first state, find w and move = Dw, and turn `slopes` into S(Dw + shifted)."""
    last = len(state) - 1
    for i in range(len(w)):
        w[i] = state[0]
        for a in range(last):
            state[a] += state[a + 1]
        if i < len(stiffness):
            force, inverse = slopes[i], 1 / (stiffness[i] + gains[i, last])
            for a in range(last + 1):
                force += gains[i, a] * state[a]
            move[i] = -(force + stiffness[i] * shifted[i]) * inverse
            slopes[i] = (gains[i, last] * shifted[i] - force) * (stiffness[i] * inverse)
            state[last] += move[i]
