"""Regression from a table: formulas, factors, families, and the commands."""

import json
from functools import cache
from importlib import import_module

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from sklearn import datasets

import fitproof as fp
from benchmarks.case import Case, noted
from benchmarks.environments import python, run
from benchmarks.everyday.data import diamonds, flights, million, table
from benchmarks.foreign import in_r


def predictor(fit, rows):
    """Only the warm-up pays for the fit."""
    fitted = cache(fit)
    return lambda: fitted().predict(rows)


def slope(formula, data, name, peers, family="gaussian", within=1e-4, **options):
    """fp.regress with its standard errors; the coefficient `name` must match."""

    def ours():
        fit = noted(fp.regress(formula, data, family, **options))
        return fit.std_error is not None and fit.coef[name]

    return Case(ours, peers, None, within)


def r_coefficient(call, name, packages="stats", **data):
    return in_r(f"m <- {call}; s <- summary(m); coef(m)[['{name}']]", packages, **data)


def in_statsmodels(fit, name):
    return lambda: (m := fit()).bse is not None and m.params[name]


def in_fixest(formula, data, name, function="feols", **options):
    options = {"vcov": "iid", "fixef_rm": "none", "lean": True, "copy_data": False} | options
    return lambda: getattr(import_module("pyfixest"), function)(formula, data, **options).coef()[
        name
    ]


def in_glum(formula, data, name, family, link="auto", weights=None):
    def fit():
        m = (
            import_module("glum")
            .GeneralizedLinearRegressor(
                family=family,
                link=link,
                formula=formula,
                drop_first=True,
                alpha=0,
                gradient_tol=1e-7,
                robust=False,
            )
            .fit(data, sample_weight=weights and data[weights], store_covariance_matrix=True)
        )
        return m.coef_[list(m.feature_names_).index(name)]

    return fit


def frame_ols():
    d, f = flights(), "arr_delay ~ dep_delay + distance + carrier + origin + dest + C(month)"
    absorbed = "arr_delay ~ dep_delay + distance | carrier + origin + dest + month"
    peers = {"pyfixest": in_fixest(absorbed, d, "dep_delay")}
    peers["glum"] = in_glum(f, d, "dep_delay", "normal")
    return slope(f, d, "dep_delay", peers)


def frame_levels_1100():
    d, f = table("lme4", "InstEval"), "y ~ service + studage + C(d)"
    peers = {"pyfixest": in_fixest("y ~ service + studage | d", d, "service")}
    return slope(f, d, "service", peers | {"glum": in_glum(f, d, "service", "normal")})


def frame_levels_4000():
    d, f = flights()[::5], "arr_delay ~ dep_delay + distance"
    peers = {"pyfixest": in_fixest(f + " | tailnum", d, "dep_delay")}
    return slope(f + " + C(tailnum)", d, "dep_delay", peers)


def frame_clustered():
    d, f = flights(), "arr_delay ~ dep_delay + distance + carrier + origin"
    peers = {
        "pyfixest": in_fixest(
            "arr_delay ~ dep_delay + distance | carrier + origin",
            d,
            "dep_delay",
            vcov={"CRV1": "tailnum"},
        )
    }
    return slope(f, d, "dep_delay", peers, cluster="tailnum")


def frame_poisson():
    d, f = flights(), "air_time ~ dep_delay + hour + carrier + dest"
    peers = {"glum": in_glum(f, d, "hour", "poisson")}
    peers["pyfixest"] = in_fixest(
        "air_time ~ dep_delay + hour | carrier + dest", d, "hour", "fepois"
    )
    return slope(f, d, "hour", peers, "poisson")


def frame_negative_binomial():
    d, f = (
        table("AER", "NMES1988"),
        "visits ~ hospital + health + chronic + gender + school + insurance + region",
    )
    peers = {"R glm.nb": r_coefficient(f"glm.nb({f}, d)", "chronic", "MASS", d=d)}
    peers["statsmodels"] = in_statsmodels(
        lambda: smf.negativebinomial(f, d).fit(disp=0, maxiter=200), "chronic"
    )
    return slope(f, d, "chronic", peers, "negative_binomial")


def frame_multinomial():
    d, f = diamonds(), " ~ carat + depth + table + color + clarity"
    d["code"] = pd.factorize(d.cut, sort=True)[0]

    def peer():
        return (m := smf.mnlogit("code" + f, d).fit(disp=0)).bse is not None and m.params[0][
            "depth"
        ]

    return slope("cut" + f, d, "Good:depth", {"statsmodels": peer}, "multinomial")


def frame_ordinal():
    d, f = table("lme4", "InstEval"), " ~ service + studage + lectage + factor(dept)"
    peers = {"R clm": r_coefficient(f"clm(factor(y){f}, data=d)", "service", "ordinal", d=d)}
    return slope("y" + f, d, "service", peers, "ordinal")


WAGE = "log(wage) ~ education + experience + I(experience^2) + ethnicity + smsa + region + parttime"


def frame_huber():
    d = table("AER", "CPS1988")
    peers = {"R rlm": r_coefficient(f"rlm({WAGE}, d)", "education", "MASS", d=d)}
    return slope(WAGE, d, "education", peers, "huber")


def frame_mm():
    d = table("AER", "CPS1988")
    peers = {"R lmrob": r_coefficient(f"lmrob({WAGE}, d)", "education", "robustbase", d=d)}
    return slope(WAGE, d, "education", peers, "mm", 1e-3)


def frame_quantile():
    d, code = (
        table("AER", "CPS1988"),
        "coef(summary(rq(%s, .9, d, method='%s'), se='nid'))['education', 1]",
    )
    peers = {f"R rq {m}": in_r(code % (WAGE, m), "quantreg", d=d) for m in ("pfn", "fn")}
    return slope(WAGE, d, "education", peers, fp.families.Quantile(0.9), 1e-3)


def frame_weibull():
    d, f = table("survival", "nafld1", "age male bmi futime status"), " ~ age + male + bmi"
    peers = {
        "R survreg": r_coefficient(f"survreg(Surv(futime, status){f}, d)", "age", "survival", d=d)
    }
    return slope("futime" + f, d, "age", peers, fp.families.Weibull("status"))


def frame_cox_strata():
    d, f = flights().head(100_000), " ~ dep_delay + hour + carrier"  # whole minutes: many ties
    peers = {
        "R coxph": r_coefficient(
            f"coxph(Surv(air_time, late){f} + strata(dest), d)", "hour", "survival", d=d
        )
    }
    return slope("air_time" + f, d, "hour", peers, fp.families.Cox("late", "dest"))


def frame_cox_start_stop():
    d = flights().head(100_000).assign(start=lambda d: d.air_time // 2)
    f = "Surv(start, air_time, late) ~ dep_delay + hour + carrier"
    peers = {"R coxph": r_coefficient(f"coxph({f}, d)", "hour", "survival", d=d)}
    return slope(f, d, "hour", peers, "cox")


def frame_kaplan_meier():
    rng, n, f = np.random.default_rng(0), 10**6, "Surv(time, status) ~ arm"
    d = pd.DataFrame({"arm": rng.integers(3, size=n), "status": rng.binomial(1, 0.7, n)})
    d["time"] = np.ceil(rng.exponential(500 + d.arm))
    code = f"m <- summary(survfit({f}, d))$table; survdiff({f}, d)$chisq"

    def ours():
        curves = fp.kaplan_meier(f, d)
        return curves.table() is not None and curves.log_rank.statistic

    return Case(ours, {"R survfit, survdiff": in_r(code, "survival", d=d)}, None, 1e-6)


def frame_stepwise_logistic():
    d = table("ISLR", "Caravan").iloc[:, np.r_[:20, 85]]
    code = "AIC(step(glm(Purchase ~ ., binomial, d), trace=0))"

    def ours():
        return noted(fp.regress("Purchase ~ .", d, "binomial", select="both")).aic

    return Case(ours, {"R step": in_r(code, d=d)})


def frame_best_subset():
    d = datasets.load_breast_cancer(as_frame=True).frame.rename(
        columns=lambda c: c.replace(" ", "_")
    )
    code = "summary(regsubsets(target ~ ., d, nvmax=30))$rss[10]"

    def ours():
        subsets = noted(fp.regress("target ~ .", d, select="best")).selection.subsets
        return next(s.rss for s in subsets if s.size == 10)

    return Case(ours, {"R leaps": in_r(code, "leaps", d=d)})


def lasso_cv(d, response, family):
    """Each at its own grid and folds, so the fitted values agree only roughly."""
    code = f"""X <- model.matrix({response} ~ ., d)[, -1]
        m <- cv.glmnet(X, d${response}, family='{family}')
        sd(predict(m, X, s='lambda.min', type='response'))"""

    def ours():
        return noted(fp.regress(f"{response} ~ .", d, family, penalty="lasso")).fitted.std()

    return Case(ours, {"R cv.glmnet": in_r("set.seed(1); " + code, "glmnet", d=d)}, None, 0.1)


def frame_lasso_cv():
    d = table("modeldata", "ames")
    return lasso_cv(d.assign(Sale_Price=np.log(d.Sale_Price)), "Sale_Price", "gaussian")


def frame_logistic_lasso_cv():
    return lasso_cv(table("modeldata", "credit_data"), "Status", "binomial")


def frame_diagnostics():
    d, f = diamonds(), "price ~ carat + depth + table + cut + color + clarity"
    code = f"m <- lm({f}, d); vif(m); rstudent(m); ncvTest(m); max(cooks.distance(m))"

    def ours():
        return noted(fp.regress(f, d)).diagnostics().cooks_distance.max()

    return Case(ours, {"R lm, car": in_r(code, "car", d=d)})


DELAY = "arr_delay ~ dep_delay + distance + hour + carrier + origin"


def frame_predict_million():
    d = million()
    part = d.head(50_000)

    def glum():
        return (
            import_module("glum")
            .GeneralizedLinearRegressor(formula=DELAY, drop_first=True, alpha=0)
            .fit(part)
        )

    peers = {
        "glum": predictor(glum, d),
        "statsmodels": predictor(lambda: smf.ols(DELAY, part).fit(), d),
    }
    return Case(predictor(lambda: fp.regress(DELAY, part), d), peers)


def command_regress():
    million().to_csv("in.csv", index=False)
    script = f"""import pandas, statsmodels.formula.api as s
print(s.ols({DELAY!r}, pandas.read_csv('in.csv')).fit().params['hour'])"""
    r = f"""m <- lm({DELAY}, data.table::fread('in.csv'))
        cat(format(coef(summary(m))['hour', 1], digits=12))"""
    peers = {"R fread, lm": lambda: float(run(["Rscript", "-e", r]))}
    peers["statsmodels"] = lambda: float(python("-c", script))
    words = "-m", "fitproof", "regress", "in.csv", DELAY, "--json"
    return Case(lambda: json.loads(python(*words))["coef"]["hour"], peers)


def command_predict():
    d = million()
    d.to_csv("in.csv", index=False)
    d.head(50_000).to_csv("part.csv", index=False)
    python("-m", "fitproof", "regress", "part.csv", DELAY, "--save", "model.json")
    smf.ols(DELAY, d.head(50_000)).fit().params.to_json("params.json", double_precision=15)
    script = """import json, polars as pl
b, d = json.load(open('params.json')), pl.read_csv('in.csv')
fit = b['Intercept'] + sum(b[c] * d[c] for c in ('dep_delay', 'distance', 'hour'))
for c in ('carrier', 'origin'):
    fit += d[c].replace_strict({v: b.get(f'{c}[T.{v}]', 0.) for v in d[c].unique()})
d.with_columns(fit=fit).write_csv('peer.csv')"""

    def written(file, *words):
        python(*words)
        return pd.read_csv(file, nrows=100).fit

    def ours():
        return written(
            "out.csv", "-m", "fitproof", "predict", "model.json", "in.csv", "--output", "out.csv"
        )

    return Case(ours, {"polars script": lambda: written("peer.csv", "-c", script)}, None, 1e-5)


CASES = [
    frame_ols,
    frame_levels_1100,
    frame_levels_4000,
    frame_clustered,
    frame_poisson,
    frame_negative_binomial,
    frame_multinomial,
    frame_ordinal,
    frame_huber,
    frame_mm,
    frame_quantile,
    frame_weibull,
    frame_cox_strata,
    frame_cox_start_stop,
    frame_kaplan_meier,
    frame_stepwise_logistic,
    frame_best_subset,
    frame_lasso_cv,
    frame_logistic_lasso_cv,
    frame_diagnostics,
    frame_predict_million,
    command_regress,
    command_predict,
]
