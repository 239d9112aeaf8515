"""A family of distributions: one of SciPy's, or the user's own log-density."""

import difflib
import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy import stats

from fitproof.arrays import Floats, real_array
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.models.likelihood.densities import STABLE_FORMS
from fitproof.tables.columns.table import shown

# The simplex search crawls beyond this, and a Hessian by differences takes their square.
MOST_PARAMETERS = 20
_SCIPY = stats.rv_continuous, stats.rv_discrete
_ANY = -np.inf, np.inf
_EVERYDAY = {
    "norm": "normal gaussian 正态 高斯",
    "expon": "exponential 指数",
    "lognorm": "lognormal 对数正态",
    "weibull_min": "weibull 威布尔 韦伯",
    "binom": "binomial 二项",
    "nbinom": "negativebinomial 负二项",
    "betabinom": "betabinomial",
    "geom": "geometric 几何",
    "invgauss": "inversegaussian 逆高斯",
    "invgamma": "inversegamma",
    "halfnorm": "halfnormal 半正态",
    "skewnorm": "skewnormal",
    "t": "student studentt studentst",
    "chi2": "chisquare chisquared 卡方",
    "gumbel_r": "gumbel",
    "genextreme": "gev",
    "genpareto": "gpd",
    "fisk": "loglogistic",
    "triang": "triangular",
    "poisson": "泊松",
    "bernoulli": "伯努利",
    "gamma": "伽马",
    "beta": "贝塔",
    "uniform": "均匀",
    "laplace": "拉普拉斯",
    "pareto": "帕累托",
    "rayleigh": "瑞利",
    "cauchy": "柯西",
}
# Where the support alone would mislead about which of loc and scale are meant to be estimated.
_HELD = {
    "uniform": (),
    "triang": (),
    "trapezoid": (),
    "loguniform": ("loc", "scale"),
    "reciprocal": ("loc", "scale"),
    "vonmises": ("scale",),
    "truncpareto": ("loc",),
    "truncweibull_min": ("loc",),
    # The shapes of these two already set the scale.
    "dpareto_lognorm": ("loc", "scale"),
    "genexpon": ("loc", "scale"),
}


@dataclass(frozen=True, eq=False)
class DistributionFamily:
    """
    Attributes
    ----------
    log_density
        Of the values, and of a vector of all the parameters. NaN where it is undefined.
    domains
        The least and greatest value of each parameter, by name and in order.
    held
        The parameters that are not estimated unless the user asks.
    whole
        The parameters that take only whole numbers.
    scipy
        SciPy's object, or None for a function.
    """

    name: str
    discrete: bool
    log_density: Callable[[Floats, Floats], Floats]
    domains: dict[str, tuple[float, float]]
    held: dict[str, float] = field(default_factory=dict)
    whole: tuple[str, ...] = ()
    scipy: Any = None

    @lazy
    def names(self) -> tuple[str, ...]:
        return tuple(self.domains)

    @property
    def key(self) -> str | None:
        """SciPy's name for it. A subclass that only borrows the name has none."""
        return None if self.scipy is None else _key(self.scipy)


def family_of(distribution: Any, discrete: bool | None = None) -> DistributionFamily:
    """The family that the user means. `discrete` says which kind a function is."""
    if isinstance(distribution, str):
        distribution = _by_name(distribution)
    if isinstance(distribution, _SCIPY):
        family = _builtin(key) if (key := _key(distribution)) else _from_scipy(distribution)
        if discrete not in (None, family.discrete):
            kind = "discrete" if family.discrete else "continuous"
            raise InputError(
                say(
                    f"{family.name} is {kind}, but discrete={discrete} was given.",
                    f"{family.name} 是{'离散' if family.discrete else '连续'}型分布，却指定了 "
                    f"discrete={discrete}。",
                )
            )
        return family
    frozen: Any = getattr(distribution, "dist", None)
    if isinstance(frozen, _SCIPY):
        raise InputError(
            say(
                f"This distribution has its parameters already. Give scipy.stats.{frozen.name} "
                "itself, and hold parameters with fixed=.",
                f"该分布的参数已经给定。请传入 scipy.stats.{frozen.name} 本身，并用 fixed= "
                "固定参数。",
            )
        )
    if isinstance(distribution, type) or not callable(distribution):
        raise InputError(
            say(
                'distribution must be a name such as "gamma", a family such as scipy.stats.gamma, '
                f"a log-density f(x, a, b), or a list of these, not {shown(distribution)}.",
                'distribution 必须是名称（如 "gamma"）、分布族（如 scipy.stats.gamma）、'
                f"对数密度函数 f(x, a, b) 或由它们组成的列表，不能是 {shown(distribution)}。",
            )
        )
    return _from_function(distribution, bool(discrete))


@lru_cache(maxsize=256)
def _by_name(name: str) -> Any:
    def folded(word: str) -> str:
        return re.sub(r"[\s_'’-]|分布$", "", word.casefold())

    known = {folded(key): key for key, each in vars(stats).items() if isinstance(each, _SCIPY)}
    known |= {word: key for key, words in _EVERYDAY.items() for word in words.split()}
    if folded(name) in known:
        return getattr(stats, known[folded(name)])
    nearest = difflib.get_close_matches(folded(name)[:100], known, n=1)
    hint = (
        say(f"Did you mean {known[nearest[0]]!r}?", f"是否想写 {known[nearest[0]]!r}？")
        if nearest
        else say("Use a name from scipy.stats.", "请使用 scipy.stats 中的名称。")
    )
    raise InputError(
        say(f"There is no distribution {shown(name)}. {hint}", f"没有分布 {shown(name)}。{hint}")
    )


def _key(scipy: Any) -> str | None:
    name: str = scipy.name
    return name if getattr(stats, name, None) is scipy else None


@lru_cache(maxsize=256)
def _builtin(key: str) -> DistributionFamily:
    return _from_scipy(getattr(stats, key))


def _from_scipy(scipy: Any) -> DistributionFamily:
    discrete, key = isinstance(scipy, stats.rv_discrete), _key(scipy)
    domains = dict.fromkeys((scipy.shapes or "").replace(",", " ").split(), _ANY)
    whole = ["loc"] * discrete
    # scipy.stats.fit reads the shapes' domains here too. A user's subclass may have none.
    for shape in getattr(scipy, "_shape_info", list)():
        if shape.name not in domains:
            raise InputError(
                say(
                    f"{scipy.name} takes a vector as a parameter, so it cannot be fitted.",
                    f"{scipy.name} 的参数是向量，无法拟合。",
                )
            )
        domains[shape.name] = float(shape.endpoints[0]), float(shape.endpoints[1])
        whole += [shape.name] * (shape.integrality and key != "nbinom")
    domains |= {"loc": _ANY} if discrete else {"loc": _ANY, "scale": (0.0, np.inf)}
    usual = ["loc"] * bool(discrete or scipy.a >= 0)
    usual += ["scale"] * (not discrete and (scipy.a, scipy.b) == (0, 1))
    held = {name: float(name == "scale") for name in _HELD.get(key or "", usual)}
    density = partial(_scipy_density, scipy, STABLE_FORMS.get(key or ""))
    return DistributionFamily(scipy.name, discrete, density, domains, held, tuple(whole), scipy)


def _scipy_density(scipy: Any, stable: Any, x: Floats, theta: Floats) -> Floats:
    plain = scipy.logpmf if isinstance(scipy, stats.rv_discrete) else scipy.logpdf
    if stable is None:
        try:
            inside = _well_inside(scipy, x, theta)
            return np.asarray(plain(x, *theta) if inside is None else inside)
        except ArithmeticError:  # Some of SciPy's special functions raise where others overflow.
            return np.full(len(x), np.nan)
    place = scipy.numargs
    found: Floats = stable(x - theta[place], *theta[:place], *theta[place + 1 :])
    if not math.isfinite(np.add.reduce(found)) and (ends := ~np.isfinite(found)).any():
        found[ends] = plain(x[ends], *theta)
    return found


def _well_inside(scipy: Any, x: Floats, theta: Floats) -> Any:
    """`logpdf` without its masks, which cost ten times a small sample's density; or None.

    The methods called are those that SciPy documents for a subclass to define.
    """
    if (
        isinstance(scipy, stats.rv_discrete)
        or _key(scipy) is None
        or not (len(x) and theta[-1] > 0)
    ):
        return None
    shapes, z = theta[:-2, None], (x - theta[-2]) / theta[-1]
    if len(shapes) and not scipy._argcheck(*shapes):
        return None
    low, high = scipy._get_support(*shapes)
    is_inside = low < np.minimum.reduce(z) and np.maximum.reduce(z) < high
    return scipy._logpdf(z, *shapes) - np.log(theta[-1]) if is_inside else None


def _from_function(function: Any, discrete: bool) -> DistributionFamily:
    try:
        arguments = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        arguments = []
    names = [a.name for a in arguments if a.kind in (a.POSITIONAL_ONLY, a.POSITIONAL_OR_KEYWORD)]
    if not 1 <= len(names[1:]) <= MOST_PARAMETERS:
        raise InputError(
            say(
                f"A log-density takes the values and then 1 to {MOST_PARAMETERS} parameters, each "
                "under its own name, as in f(x, mu, sigma).",
                f"对数密度函数的参数依次是样本值和 1 到 {MOST_PARAMETERS} 个各有名称的参数，如 "
                "f(x, mu, sigma)。",
            )
        )
    name = getattr(function, "__name__", "<lambda>").replace("<lambda>", "log_density")
    return DistributionFamily(
        name, discrete, partial(_users_density, function), dict.fromkeys(names[1:], _ANY)
    )


def _users_density(function: Any, x: Floats, theta: Floats) -> Floats:
    def of_one(value: float) -> Any:
        try:
            return function(value, *theta)
        except (ValueError, ArithmeticError):  # As math.log raises, where NumPy gives NaN.
            return np.nan

    try:
        found = function(x.copy(), *theta)
    except (TypeError, ValueError, ArithmeticError):
        found = [of_one(value) for value in x]
    logs = real_array(found, say("The log-density's result", "对数密度的返回值"))
    if logs.shape != x.shape:
        raise InputError(
            say(
                "The log-density must give one number for each value, and not their sum: for "
                f"{len(x)} values its result has the shape {logs.shape}.",
                f"对数密度必须为每个值返回一个数，而不是它们的和：对 {len(x)} 个值，"
                f"其返回值的形状为 {logs.shape}。",
            )
        )
    return logs.astype(np.float64)
