"""Stepwise selection, against searches that refit every candidate in statsmodels."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from family_oracle import FAMILIES, simulate
from scipy import stats

import fitproof as fp
from fitproof.models.regression.families import Binomial, Cox, Gaussian, Weibull
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.selection.candidates import Candidates, LikelihoodCandidates, Score
from fitproof.models.regression.selection.scope import Scope
from fitproof.models.regression.selection.select import Stepwise
from fitproof.models.regression.selection.stepwise import StepwiseSearch
from fitproof.operators.convert import as_matrix
from fitproof.tables import FormulaTerm, model_data, read_table

GLUCOSE = Path(__file__).parents[3] / "examples" / "glucose.csv"
TERMS = ["a", "b", "c", "g", "a:b", "c:g"]


def table(seed, n=90):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    data["b"] += 0.8 * data.a
    data["g"] = rng.choice(list("uvw"), n)
    eta = 0.6 * data.a - 0.3 * data.b + 0.4 * (data.g == "w") * data.c
    return data.assign(
        y=eta + rng.normal(size=n),
        hit=(eta + rng.logistic(size=n) > 0).astype(int),
        count=rng.poisson(np.exp(eta)),
        w=rng.uniform(0.5, 2, n),
    )


def moves(fit):
    return [step.action + step.term for step in fit.selection.steps]


def movable(model):
    parts = {term: set(term.split(":")) for term in TERMS}
    leave = [t for t in model if not any(parts[t] < parts[other] for other in model)]
    enter = [t for t in TERMS if t not in model and parts[t] - {t} <= model]
    return leave, enter


def fitter(family, data):
    def fit(model):
        right = " + ".join(["1", *sorted(model)])
        if family == "gaussian":
            return smf.wls(f"y ~ {right}", data, weights=data.w).fit()
        if family == "binomial":
            return smf.logit(f"hit ~ {right}", data).fit(disp=0)
        return smf.poisson(f"count ~ {right}", data).fit(disp=0)

    return fit


def ours(family, data, rule):
    response = {"gaussian": "y", "binomial": "hit", "poisson": "count"}[family]
    weights = "w" if family == "gaussian" else None
    return fp.regress(f"{response} ~ {' + '.join(TERMS)}", data, family, weights, select=rule)


def test_the_textbook_glucose_models():
    loose = fp.regress("glucose ~ .", GLUCOSE, select=Stepwise("both", "p", 0.10, 0.15))
    expected = {"Intercept": 6.4996, "triglyceride": 0.4023, "insulin": -0.2870, "hba1c": 0.6632}
    assert loose.coef.round(4).to_dict() == expected
    assert moves(loose) == ["+hba1c", "+cholesterol", "+insulin", "+triglyceride", "-cholesterol"]
    strict = fp.regress("glucose ~ .", GLUCOSE, select=Stepwise("both", "p", 0.05, 0.10))
    assert strict.selection.selected == ("cholesterol", "hba1c")
    assert "  5. removed cholesterol: p 0.7006" in loose.selection.describe()


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize(
    ("direction", "criterion"), [("forward", "aic"), ("backward", "bic"), ("both", "aic")]
)
def test_each_step_is_the_best_by_the_criterion(family, direction, criterion):
    data = table(7)
    fit, model, log = fitter(family, data), set() if direction == "forward" else set(TERMS), []
    while True:
        leave, enter = movable(model)
        options = [None, *leave * (direction != "forward"), *enter * (direction != "backward")]
        term = min(options, key=lambda t: getattr(fit(model ^ {t} - {None}), criterion))
        if term is None:
            break
        log.append("+-"[term in model] + term)
        model ^= {term}
    found = ours(family, data, Stepwise(direction, criterion))
    assert moves(found) == log
    assert found.selection.steps[-1].value == pytest.approx(getattr(found, criterion), abs=1e-7)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_p_values_are_partial_f_or_likelihood_ratio(family, direction):
    data, level = table(5), 0.3 if direction == "forward" else 0.01
    fit, model, log = fitter(family, data), set() if direction == "forward" else set(TERMS), {}

    def p_value(term):
        small, large = fit(model - {term}), fit(model | {term})
        if family == "gaussian":
            return large.compare_f_test(small)[1]
        return stats.chi2.sf(2 * (large.llf - small.llf), large.df_model - small.df_model)

    while values := {term: p_value(term) for term in movable(model)[direction == "forward"]}:
        term = (min if direction == "forward" else max)(values, key=values.get)
        if (values[term] < level) != (direction == "forward"):
            break
        log[term] = values[term]
        model ^= {term}
    steps = ours(family, data, Stepwise(direction, "p", level, level)).selection.steps
    assert [step.term for step in steps] == list(log) != []
    assert [step.value for step in steps] == pytest.approx(list(log.values()), rel=1e-6)


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("time", Cox("seen")),
        ("time", Weibull("seen")),
        ("grade", "ordinal"),
        ("C(grade)", "multinomial"),
        ("spread", "negative_binomial"),
    ],
)
def test_other_families_reach_the_best_of_all_subsets(response, family):
    data, rng = table(1, 200), np.random.default_rng(2)
    data["time"] = rng.exponential(np.exp(-data.a))
    data["seen"] = (rng.random(200) < 0.8).astype(int)
    data["grade"] = np.digitize(1.5 * data.a + rng.logistic(size=200), [-1, 1])
    data["spread"] = rng.poisson(rng.gamma(2, np.exp(data.a)))
    fit = fp.regress(f"{response} ~ a + g", data, family, select=Stepwise("both", "bic"))
    others = [fp.regress(f"{response} ~ {right}", data, family) for right in ("a", "g", "a + g")]
    assert fit.selection.selected == ("a",)
    assert fit.selection.steps[-1].value == pytest.approx(min(each.bic for each in others))


def test_a_cox_model_may_lose_every_term():
    rng = np.random.default_rng(0)
    data = {"time": rng.exponential(size=50), "seen": np.ones(50), "x": rng.normal(size=50)}
    fit = fp.regress("time ~ x", data, Cox("seen"), select=Stepwise("backward", "bic"))
    assert fit.coef.empty
    assert fit.log_likelihood == pytest.approx(-np.log(np.arange(1, 51)).sum())
    assert "no terms" in fit.summary()


def test_a_term_that_the_strata_explain_costs_nothing_and_leaves():
    data = table(0).assign(time=lambda d: np.exp(d.y), seen=1, ward=lambda d: d.g)
    fit = fp.regress("time ~ g + a", data, Cox("seen", "ward"), select="both")
    assert [(step.term, step.df) for step in fit.selection.steps] == [("g", 0)]
    assert fit.selection.start_value == pytest.approx(fit.aic)


def test_a_dropped_term_does_not_bring_its_missing_rows_back():
    data = table(0).assign(junk=np.random.default_rng(3).normal(size=90))
    data.loc[:9, "junk"] = np.nan
    fit = fp.regress("y ~ a + junk", data, select=Stepwise("backward", "bic"))
    assert (fit.selection.selected, fit.n) == (("a",), 80)
    assert fit.predict(data[["a"]]).notna().all()


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_a_redundant_term_leaves_first_and_never_enters(response, family):
    data = table(0).eval("total = a + b").assign(copy=lambda d: 3 * d.a + 1, one=1.0)
    formula = f"{response} ~ a + b + total + copy + one"
    backward = fp.regress(formula, data, family, select="backward")
    assert moves(backward)[:3] == ["-one", "-copy", "-total"]
    forward = fp.regress(formula, data, family, select=Stepwise("forward", "p", 1.0))
    assert moves(forward)[0] == "+a"
    assert len(moves(forward)) == 2


def test_forward_works_with_more_columns_than_rows():
    X = np.random.default_rng(0).normal(size=(40, 301))
    data = pd.DataFrame(X[:, 1:]).add_prefix("x")
    data["y"] = 5 * data.x7 - 4 * data.x200 + X[:, 0]
    strict = fp.regress("y ~ .", data, select=Stepwise("forward", "p", 1e-4))
    assert strict.selection.selected == ("x7", "x200")
    greedy = fp.regress("y ~ .", data.head(12), select="forward")
    assert greedy.df_residual == 1
    assert "ran out of rows" in greedy.selection.notes[0]
    with pytest.raises(fp.InputError, match='select="forward"'):
        fp.regress("y ~ .", data, select="both")


@pytest.mark.parametrize("rule", ["forward", "backward", "both", "best", Stepwise("both", "p")])
def test_an_exact_fit_takes_no_term_to_explain_rounding(rule):
    data = table(4).eval("y = 1e6 + 0.1 * a + 0.7 * c")
    selection = fp.regress("y ~ a + b + c + g + w", data, select=rule).selection
    assert selection.selected == ("a", "c")
    json.dumps(asdict(selection), allow_nan=False)
    assert fp.regress("y ~ a + b", data.assign(y=0.1), select=rule).selection.selected == ()


@pytest.mark.parametrize("rule", ["both", Stepwise("both", "p")])
def test_units_change_nothing(rule):
    data = table(2)
    scaled = data.assign(y=data.y * 1e-9, a=data.a * 1e12, w=data.w * 1e-12)
    assert moves(ours("gaussian", scaled, rule)) == moves(ours("gaussian", data, rule))


def test_powers_of_the_year_keep_their_accuracy():
    year = np.arange(1990.0, 2030)
    y = ((year - 2010) / 10) ** 3 + np.random.default_rng(0).normal(size=40) / 10
    formula = "y ~ t + I(t^2) + I(t^3) + I(t^4)"
    fit = fp.regress(formula, {"t": year, "y": y}, select=Stepwise("backward", "bic"))
    assert len(fit.selection.selected) == 3
    assert fit.selection.steps[-1].value == pytest.approx(fit.bic, abs=1e-4)


def test_p_values_that_underflow_keep_their_order():
    rng = np.random.default_rng(0)
    y, noise = rng.normal(size=(2, 3000))
    data = {"y": y, "fair": y + 0.3 * noise, "close": y + 0.01 * rng.normal(size=3000)}
    assert moves(fp.regress("y ~ .", data, select=Stepwise("forward", "p")))[0] == "+close"


def test_a_cycle_ends_the_search():
    class Circular(Candidates):
        """Each term is significant beside the next, and not beside the one before."""

        def score(self, columns):
            return Score(sum(2**j for j in columns), len(columns))

        def log_p(self, small, large):
            added = large.deviance - small.deviance
            return -9.0 if (small.deviance, added) in {(0, 1), (1, 2), (2, 4), (4, 1)} else 0.0

    sample = Sample(as_matrix(np.eye(9, 3)), tuple("abc"), True, np.zeros(9))
    terms = [FormulaTerm(name, (j,), frozenset(name)) for j, name in enumerate("abc")]
    search = StepwiseSearch(
        Circular(Gaussian(), sample), Scope(terms, sample), "both", "p", (0.05, 0.1)
    )
    assert "cycle" in search.run(frozenset()).notes[0]


def test_a_search_may_start_from_named_terms():
    fit = fp.regress("y ~ a * b + c", table(0), select=Stepwise("forward", start=["c"]))
    assert fit.selection.start == ("c",)
    assert moves(fit)[0] == "+a"


def test_without_an_intercept_a_factor_keeps_all_its_levels():
    data = table(0)
    data["y"] += 3
    fit = fp.regress("y ~ 0 + a + g + c", data, select="both")
    again = smf.ols(f"y ~ 0 + {' + '.join(fit.selection.selected)}", data).fit()
    assert "g" in fit.selection.selected
    assert fit.aic == pytest.approx(again.aic + 2)


@pytest.mark.parametrize("select", ["forward", Stepwise("both", "p")])
@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("leak > 0", "binomial"),
        ("leak + a > 0", "binomial"),
        ("(leak > 0) * 1 + (leak > 1) * 1", "multinomial"),
        ("(leak == 3) * (1 + hit)", "poisson"),
        ("exp(leak)", fp.families.Cox("hit")),
    ],
)
def test_a_perfect_predictor_is_refused_by_name(response, family, select):
    data = table(0)
    data["leak"] = np.minimum(np.random.default_rng(1).normal(1, 3, len(data)), 3)
    data["y"] = data.eval(response, engine="python")
    with pytest.raises(fp.UnboundedError, match=r"would next take.*leak") as caught:
        fp.regress("y ~ a + leak + b", data, family, select=select)
    assert "leak" in caught.value.columns


def test_a_term_that_separates_one_row_and_gains_little_stays_out():
    data = table(0)
    without = fp.regress("hit ~ a + b", data, "binomial", select="forward")
    data["rare"] = (data.index == without.residuals.abs().idxmin()) * 1
    fit = fp.regress("hit ~ a + rare + b", data, "binomial", select="forward")
    assert fit.selection.steps == without.selection.steps != ()


def test_a_separated_start_is_refused():
    data = table(0).eval("leak = hit + 0.01 * w")
    with pytest.raises(fp.UnboundedError, match=r'cannot start.*leak.*select="forward"'):
        fp.regress("hit ~ a + leak", data, "binomial", select="both")


def test_thresholds_imply_selection_by_p():
    fit = fp.regress("glucose ~ .", GLUCOSE, select=Stepwise(enter=0.05, remove=0.10))
    assert fit.selection.selected == ("cholesterol", "hba1c")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ 0 + g + C(hit)", {}, "an intercept"),
        ("y ~ a:g + a:C(hit)", {}, "the term 'a'"),
        ("y ~ 0 + c", {"select": Stepwise("both", "p", 1e-9)}, "nothing is left"),
        ("y ~ 1", {}, "no terms"),
        ("y ~ a", {"family": "huber"}, "has none"),
        ("hit ~ a", {"family": Binomial(firth=True)}, "Firth"),
        ("hit ~ a", {"family": "binomial", "select": "best"}, "least squares"),
        ("y ~ a", {"select": "sideways"}, "'forward'"),
        ("y ~ a", {"select": Stepwise(start=["z"])}, "'z'"),
        ("y ~ a * b", {"select": Stepwise(start=["a", "a:b"])}, "needs 'b'"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(fp.InputError, match=message):
        fp.regress(formula, table(0), **{"select": "both"} | options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("both", "cp"), "criterion"),
        (("both", "aic", 0.1), "only with"),
        (("both", "p", 5), "at most 1"),
        (("both", "p", 0.2, 0.1), "above remove"),
        (("best", "p"), "Best subset"),
        (("forward", "aic", None, None, "full"), "nowhere"),
        (("both", "aic", None, None, "a"), "list of terms"),
    ],
)
def test_bad_rules(arguments, message):
    with pytest.raises(fp.InputError, match=message):
        Stepwise(*arguments)


@pytest.mark.parametrize("name", ["binomial", "poisson"])
@pytest.mark.parametrize(
    "rule", [Stepwise("both"), Stepwise("forward", "bic"), Stepwise("both", "p")], ids=str
)
def test_bounds_on_the_neighbours_change_no_step(name, rule, monkeypatch):
    random = np.random.default_rng(4)
    data = simulate(name, 150).assign(
        c=random.choice(list("pqr"), 150),
        skewed=random.lognormal(0, 2, 150),
        twin=lambda t: 2 * t.a,
    )
    formula, options = (
        "y ~ a*c + b + skewed + twin + g + offset(o)",
        {"weights": "w", "select": rule},
    )
    bounded = fp.regress(formula, data, name, **options).selection
    monkeypatch.setattr(LikelihoodCandidates, "neighbours", Candidates.neighbours)
    plain = fp.regress(formula, data, name, **options).selection
    # The fits start from different points, so their values differ in the last digits.
    steps = tuple(replace(s, value=pytest.approx(s.value, rel=1e-10)) for s in plain.steps)
    assert bounded == replace(plain, steps=steps)
    assert bounded.steps


@pytest.mark.parametrize("name", ["binomial", "poisson"])
def test_a_bound_is_just_below_its_fit(name):
    data = simulate(name, 400).assign(c=np.arange(400) % 3)
    rows = model_data("y ~ a + b + g + C(c) + offset(o)", read_table(data))
    candidates = LikelihoodCandidates(*FAMILIES[name].read(rows))
    model, changes = frozenset([0, 1, 2]), [frozenset([2]), frozenset([3, 4])]
    for change, bound in zip(changes, candidates.neighbours(model, changes), strict=True):
        exact = candidates.score(model ^ change)
        assert (bound.is_bound, bound.parameters) == (True, exact.parameters)
        assert exact.deviance - 0.1 < bound.deviance <= exact.deviance
