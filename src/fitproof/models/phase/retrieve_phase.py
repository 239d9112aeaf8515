"""Find a signal from the magnitudes of its measurements."""

import math
import warnings
from typing import Any

import numpy as np

from fitproof.arrays import SMALLEST, Floats, non_negative, norm, number, real_array, shared_index
from fitproof.certificate.certificate import Certificate, by_duality, by_stationarity
from fitproof.certificate.verdict import shortcoming, verdict, warn_stopped
from fitproof.display.language import local, say
from fitproof.errors import InputError
from fitproof.models.phase.descent import Misfit
from fitproof.models.phase.distance import upright
from fitproof.models.phase.fourier import Fourier
from fitproof.models.phase.frame import Frame, frames_of, row_sizes
from fitproof.models.phase.identifiability import check_connected, check_count, symmetry_of
from fitproof.models.phase.inputs import Numbers, whole
from fitproof.models.phase.lifted import check_even, check_liftable, solve_lifted
from fitproof.models.phase.outcome import Outcome, judge
from fitproof.models.phase.retrieval import Retrieval
from fitproof.models.phase.search import Restarts
from fitproof.models.phase.sensor import Sensor, sensor_of
from fitproof.solve.solution import Solution

_POWERS = {"amplitude": 1, "intensity": 2, "lift": 2}
# The engine's default tolerance. The limit on steps only ends a descent that has stalled.
_TOL, _STEPS = 1e-8, 3000
# What rounding leaves of an exact fit, with room for long sums.
_ZERO_MISFIT = 1e-12


def retrieve_phase(
    A: Any,
    magnitudes: Any,
    method: str = "amplitude",
    *,
    real: bool | None = None,
    noise: float | None = None,
    penalty: float | None = None,
    restarts: int | None = None,
    seed: int = 0,
) -> Retrieval:
    """Find x, up to a global phase, from magnitudes b = abs(A @ x).

    Parameters
    ----------
    A : array_like, sparse matrix, LinearOperator or Fourier
        Real or complex.
    magnitudes : array_like
        One for each row of A. For `Fourier`, they may also be shaped as spectra.
    method : {"amplitude", "intensity", "lift"}
        Minimise ½ Σ (abs(Ax) - b)²; or ½ Σ (abs(Ax)² - b²)²; or, over semidefinite X,
        ½ Σ (diag(AXAᴴ) - b²)² + penalty·trace(X). The last is convex, and takes up to 256
        entries and 2048 magnitudes.
    real : bool, optional
        Whether the signal is real. By default it is real where A is.
    noise : float, optional
        The standard deviation of each magnitude's error. A larger residual is then a failure.
    penalty : float, optional
        For "lift". By default it follows the noise in the data, and is 0 where there is none.
    restarts : int, optional
        The most random starts after the spectral one: 40, or 8 past 20,000 magnitudes.
    seed : int
        For those starts.

    Returns
    -------
    Retrieval
        With the signal `.x`, and `.recovered`, which says whether to trust it.

    Raises
    ------
    InputError
        For bad input, or where the design cannot identify a signal.

    Warns
    -----
    StoppedWarning
        Where the signal was not recovered.
    """
    _check_method(method, penalty)
    noise = None if noise is None else number(noise, "noise")
    penalty = None if penalty is None else number(penalty, "penalty")
    restarts = None if restarts is None else whole(restarts, "restarts", 0)
    sensor = sensor_of(A, real)
    shared_index(A=A, magnitudes=magnitudes)
    b = _checked_magnitudes(magnitudes, sensor)
    check_count(sensor)
    if method == "lift":
        check_liftable(sensor, b)
    sizes = row_sizes(sensor)
    check_connected(sensor)
    frames = frames_of(sensor, sizes)
    plain, symmetry = frames[-1], symmetry_of(frames[0])

    def judged(search: Restarts) -> Outcome:
        x = search.x if noise is None else _refined(plain, b, search, 1)[0]
        return judge(search, symmetry, norm(np.abs(sensor.A @ x) - b), noise)

    for frame in frames:
        search = Restarts(frame, b, sizes, whole(seed, "seed", 0))
        search.run(restarts, has_twins=symmetry is not None)
        if (outcome := judged(search)).is_recovered or search.is_exact:
            break
    x, certificate = _refined(plain, b, search, _POWERS[method])
    lifted = None
    if method == "lift":
        check_even(plain, b, search.is_exact)
        lifted = solve_lifted(plain, b, x, penalty)
        search.add(search.frame.coordinates(lifted.leading.ravel()) / search.unit)
        outcome, certificate = judged(search), lifted.certificate
        x = _refined(plain, b, search, 2)[0]

    x = upright(x).reshape(sensor.shape)
    status = verdict(certificate, is_finished=outcome.is_recovered or outcome.has_twin)
    unknown, solver = (x, "lbfgs") if lifted is None else (lifted.matrix, "interior_point")
    solution = Solution(unknown, 0.0, status, certificate, solver)
    fitted, starts = np.abs(sensor.A @ x.ravel()), len(search.points)
    result = Retrieval(x, b, fitted, method, outcome, starts, search.agreeing, lifted, solution)
    _warn(result, sensor)
    return result


def _check_method(method: str, penalty: float | None) -> None:
    if not isinstance(method, str) or method not in _POWERS:
        raise InputError(
            say(
                f'method must be "amplitude", "intensity" or "lift", not {method!r}.',
                f'method 必须是 "amplitude"、"intensity" 或 "lift"，不能是 {method!r}。',
            )
        )
    if penalty is not None and method != "lift":
        raise InputError(
            say(
                'penalty weighs the trace, so it needs method="lift".',
                'penalty 是迹的权重，需要 method="lift"。',
            )
        )


def _checked_magnitudes(magnitudes: Any, sensor: Sensor) -> Floats:
    given, A = real_array(magnitudes, "magnitudes"), sensor.A
    if isinstance(A, Fourier) and given.ndim > 1 and given.shape != (A.shape[0], 1):
        if given.squeeze().shape != tuple(length for length in A.output_shape if length > 1):
            raise InputError(
                say(
                    f"magnitudes must be flat or of shape {A.output_shape}, not {given.shape}.",
                    f"magnitudes 必须是一维的或形状为 {A.output_shape}，不能是 {given.shape}。",
                )
            )
        given = given.ravel()
    b = non_negative(given, "magnitudes", A.shape[0], "measurement")
    if 0 < b.max() < SMALLEST:
        raise InputError(
            say(
                f"The magnitudes are all below {SMALLEST:g}. Rescale them.",
                f"所有幅值都小于 {SMALLEST:g}。请调整量纲。",
            )
        )
    return b


def _refined(frame: Frame, b: Floats, search: Restarts, power: int) -> tuple[Numbers, Certificate]:
    """The search's best signal, taken on to a minimum of the objective as it is written."""
    unit = norm(b) or 1.0
    misfit, start = Misfit(frame, b / unit, power), frame.coordinates(search.x) / unit
    point = misfit.descend(start, _TOL / 10, _STEPS)
    x = unit * frame.signal(point.z)
    if search.frame is not frame and search.is_spoilt(x):
        # The descent gave up what the small rows say, to fit the large ones' errors.
        x, point = search.x, misfit.at(start)
    fitted, sizes = np.abs(frame.sensor.A @ x), search.sizes / search.frame.weights
    objective = math.prod(
        [norm((fitted / unit) ** power - (b / unit) ** power), *[unit] * power] * 2
    )
    # A sum of squares is never below zero, and no better bound is known. Each row is judged in
    # its own size, or a huge one would pass the others' errors off as rounding.
    if frame.sensor.misfit((fitted - b) / sizes, b / sizes) <= _ZERO_MISFIT:
        return x, by_duality(objective / 2, 0.0, 0.0, _TOL, stationarity=point.slope)
    return x, by_stationarity(objective / 2, point.slope, _TOL)


def _warn(result: Retrieval, sensor: Sensor) -> None:
    proof, is_stopped = result.solution.certificate, result.solution.status == "stopped"
    if not result.outcome.is_recovered:
        missed = say(
            f"was not recovered (relative residual {result.residual:.2g})",
            f"未能恢复（相对残差 {result.residual:.2g}）",
        )
        reason = local(result.outcome.value).rstrip(".。")
        if (b := result.magnitudes).max() > sensor.ceiling(b.ravel()):
            reason += say(
                f". Check magnitude {b.argmax()}: at {b.max():.3g}, it dwarfs the others",
                f"。请检查第 {b.argmax()} 个幅值：它高达 {b.max():.3g}，远大于其他幅值",
            )
        if is_stopped:
            cause = reason[0].lower() + reason[1:]
            warn_stopped(
                say("Phase retrieval", "相位恢复"),
                say(f"a signal that {missed}", f"信号{missed}"),
                cause,
            )
        else:
            warnings.warn(
                say(f"The signal {missed}. {reason}.", f"信号{missed}。{reason}。"), stacklevel=3
            )
    elif is_stopped and result.lifted is not None:
        warn_stopped(say("The lift", "提升法求解"), shortcoming(proof))
    elif is_stopped:
        cause = say(
            "the signal fits, but is short of the least squares, as happens when rows of A differ "
            "widely in size. Divide each row, and its magnitude, by the size of its error",
            "信号与数据吻合，但未达到最小二乘解，A 各行量级悬殊时会出现这种情况。"
            "请把每一行及其幅值都除以其误差的大小",
        )
        warn_stopped(say("Phase retrieval", "相位恢复"), shortcoming(proof), cause)
