"""Rows that come in groups: absorbed effects, random effects and smooths. And what a fit means."""

from functools import cache

import numpy as np
import pandas as pd

import fitproof as fp
from benchmarks.case import Case, noted
from benchmarks.everyday.data import diamonds, flights, table
from benchmarks.everyday.frames import in_fixest, slope
from benchmarks.foreign import in_r

YEARS, FIRMS = 10, 2000


def careers(rows):
    """A worker moves in one year of ten, and only to a firm nearby: a barely connected graph."""
    rng, shape = np.random.default_rng(1), (rows // YEARS, YEARS)
    moves = np.where(rng.random(shape) < 0.1, rng.integers(-3, 4, shape), 0)
    moves[:, 0] = rng.integers(FIRMS, size=shape[0])
    worker, year = np.divmod(np.arange(rows), YEARS)
    d = pd.DataFrame({"worker": worker, "year": year, "firm": moves.cumsum(1).ravel() % FIRMS})
    premium = rng.normal(0, 0.1, FIRMS).cumsum()[d.firm]
    d = d.assign(x=rng.normal(premium), z=rng.normal(size=rows))
    return d.assign(y=rng.normal(d.x - d.z + premium + rng.normal(size=shape[0])[worker]))


def absorbed(formula, d, name, family="gaussian", cluster=None):
    function = "feols" if family == "gaussian" else "fepois"
    errors = f"~{cluster}" if cluster else "'iid'"
    call = f"{function}({formula}, d, vcov = {errors}, nthreads = 2, notes = FALSE)"
    peers = {
        "R fixest": in_r(f"coef({call})[['{name}']]", "fixest", d=d),
        "pyfixest": in_fixest(
            formula, d, name, function, vcov={"CRV1": cluster} if cluster else "iid"
        ),
    }
    return slope(formula, d, name, peers, family, cluster=cluster)


def mixed(formula, d, name, family="gaussian", within=1e-3):
    """lme4 has its quickest optimiser, and skips its check of convergence."""
    function, more = ("lmer", "") if family == "gaussian" else ("glmer", f", {family}")
    control = f"{function}Control(optimizer = 'nloptwrap', calc.derivs = FALSE)"
    call = f"fixef({function}({formula}, d{more}, control = {control}))[['{name}']]"
    return slope(formula, d, name, {"R lme4": in_r(call, "lme4", d=d)}, family, within)


def groups_absorbed_flights():
    formula = "arr_delay ~ dep_delay + distance | tailnum + dest + month"
    return absorbed(formula, flights(), "dep_delay", cluster="tailnum")


def groups_absorbed_thin_graph():
    return absorbed("y ~ x + z | worker + firm + year", careers(1_000_000), "x", cluster="firm")


def groups_absorbed_poisson():
    return absorbed("air_time ~ dep_delay + hour | tailnum + dest", flights(), "hour", "poisson")


def groups_mixed_small():
    return mixed("Reaction ~ Days + (Days | Subject)", table("lme4", "sleepstudy"), "Days")


def groups_mixed_crossed():
    d = table("lme4", "InstEval")
    return mixed("y ~ service + (1 | s) + (1 | d) + (1 | dept)", d, "service")


def groups_mixed_slopes():
    d = careers(200_000)
    return mixed("y ~ x + z + (z | worker)", d.assign(y=d.y + d.z * np.cos(d.worker)), "x")


def groups_mixed_logistic():
    d = table("lme4", "VerbAgg").assign(yes=lambda d: 1 * (d.r2 == "Y"))
    formula = "yes ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)"
    return mixed(formula, d, "Anger", "binomial", 1e-2)


def groups_smooth():
    """The bases differ, so it is the residuals' spread that must agree."""
    d, formula = diamonds(), "log(price) ~ s(carat) + s(depth) + s(table) + color + clarity"
    call = f"sd(residuals(bam({formula}, data = d, discrete = TRUE, nthreads = 2)))"
    peers = {"R bam": in_r(call, "mgcv", d=d)}
    return Case(lambda: noted(fp.regress(formula, d)).residuals.std(), peers, lambda sd: sd, 0.05)


def effects_logistic():
    """Every variable's average effect with its error, on 100,000 rows. The fit is not timed."""
    d = flights().sample(100_000, random_state=0)[["late", "distance", "hour", "origin", "month"]]
    formula = "late ~ distance * origin + hour + I(hour^2) + month"
    fitted = cache(lambda: noted(fp.regress(formula, d, "binomial")))

    def ours():
        return fitted().effects().table().loc["hour", ["estimate", "std_error"]].to_numpy(float)

    code = (
        f"if (!exists('m')) m <<- glm({formula}, binomial, d); e <- avg_slopes(m);"
        "unlist(e[e$term == 'hour', c('estimate', 'std.error')])"
    )
    return Case(ours, {"R marginaleffects": in_r(code, "marginaleffects", d=d)}, None, 1e-3)


CASES = [make for name, make in list(globals().items()) if name.startswith(("groups_", "effects_"))]
