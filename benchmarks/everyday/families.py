"""Generalised linear models with their standard errors, each on a small and a large table."""

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf

import fitproof as fp
from benchmarks.everyday.data import diamonds, flights, table
from benchmarks.everyday.frames import in_glum, in_statsmodels, r_coefficient, slope

_F, _LINKS = sm.families, sm.families.links
# A family as each names it: fitproof, R, statsmodels, and glum where it has it.
FAMILIES = {
    "probit": (
        fp.families.Binomial(link="probit"),
        "binomial('probit')",
        _F.Binomial(_LINKS.Probit()),
        None,
    ),
    "cloglog": (
        fp.families.Binomial(link="cloglog"),
        "binomial('cloglog')",
        _F.Binomial(_LINKS.CLogLog()),
        {"family": "binomial", "link": "cloglog"},
    ),
    "grouped": ("binomial", "binomial", _F.Binomial(), {"family": "binomial"}),
    "gamma": ("gamma", "Gamma('log')", _F.Gamma(_LINKS.Log()), {"family": "gamma"}),
    "tweedie": (
        fp.families.Tweedie(1.5),
        "statmod::tweedie(1.5, 0)",
        _F.Tweedie(var_power=1.5),
        {"family": "tweedie(1.5)"},
    ),
    "quasi_poisson": ("quasi_poisson", "quasipoisson", _F.Poisson(), {"family": "poisson"}),
}


def glm(kind, d, response, terms, name, trials=None):
    """With `trials`, the response counts successes. glum takes their share, with weights."""
    ours, in_r, in_sm, options = FAMILIES[kind]
    f = other = share = f"{response} ~ {terms}"
    if trials:
        d = d.assign(failures=d[trials] - d[response], share=d[response] / d[trials])
        f, share = f"cbind({response}, failures) ~ {terms}", f"share ~ {terms}"
        other = f"{response} + failures ~ {terms}"
    scale = "X2" if kind == "quasi_poisson" else None
    peers = {"glum": in_glum(share, d, name, weights=trials, **options)} if options else {}
    peers["statsmodels"] = in_statsmodels(
        lambda: smf.glm(other, d, family=in_sm).fit(scale=scale), name
    )
    r = {"R glm": r_coefficient(f"glm({f}, {in_r}, d)", name, d=d)}
    return slope(f, d, name, peers | r if options and len(d) > 10_000 else r | peers, ours)


WORK, DELAY = "nwifeinc + educ + exper + age + kidslt6", "distance + hour + carrier + origin"


def family_probit_small():
    return glm(
        "probit", table("wooldridge", "mroz", f"inlf {WORK.replace('+', '')}"), "inlf", WORK, "educ"
    )


def family_probit_large():
    return glm("probit", flights(), "late", DELAY, "hour")


def family_cloglog_small():
    return glm("cloglog", table("MASS", "birthwt"), "low", "age + lwt + smoke + ptl", "lwt")


def family_cloglog_large():
    d = table("AER", "Fertility").assign(more=lambda d: 1 * (d.morekids == "yes"))
    return glm("cloglog", d, "more", "age + work + afam + hispanic + gender1", "age")


def family_grouped_small():
    return glm("grouped", table("MASS", "menarche"), "Menarche", "Age", "Age", "Total")


def family_grouped_large():
    groups = flights().groupby(["carrier", "origin", "distance", "month", "hour"], as_index=False)
    return glm("grouped", groups.late.agg(late="sum", flown="size"), "late", DELAY, "hour", "flown")


def family_gamma_small():
    return glm("gamma", table("datasets", "trees"), "Volume", "Girth + Height", "Girth")


def family_gamma_large():
    d = diamonds().assign(size=lambda d: np.log(d.carat))
    return glm("gamma", d, "price", "size + depth + cut + color + clarity", "size")


def family_tweedie_small():
    return glm(
        "tweedie",
        table("wooldridge", "mroz", f"hours {WORK.replace('+', '')}"),
        "hours",
        WORK,
        "educ",
    )


def family_tweedie_large():
    d = flights().assign(wait=lambda d: d.arr_delay.clip(lower=0))
    return glm("tweedie", d, "wait", DELAY, "hour")


def family_quasi_poisson_small():
    d = table("AER", "RecreationDemand")
    return glm("quasi_poisson", d, "trips", "quality + ski + income + userfee + costS", "quality")


def family_quasi_poisson_large():
    return glm(
        "quasi_poisson", flights(), "air_time", "dep_delay + hour + carrier + origin", "hour"
    )


CASES = [make for name, make in list(globals().items()) if name.startswith("family_")]
