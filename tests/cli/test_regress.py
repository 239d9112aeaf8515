"""The regress command: what it prints, and how it exits."""

import json
import subprocess
import sys

import pytest
from family_oracle import FAMILIES, F, simulate
from oracle import DATA, EXAMPLES, survey

import fitproof as fp
from fitproof.cli import main

GLUCOSE = EXAMPLES / "glucose.csv"


@pytest.fixture
def command(capsys):
    def run(*arguments):
        return main(["regress", *map(str, arguments)]), *capsys.readouterr()

    return run


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_the_summary_is_printed(command):
    status, out, err = command(GLUCOSE, "glucose ~ .")
    assert (status, err) == (0, "")
    for part in ("glucose = 5.9433 + 0.1424 cholesterol", "R² 0.6008", "Verdict: optimal"):
        assert part in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gaussian", "weights": "w"},
        {"family": "binomial"},
        {"family": "poisson", "penalty": "ridge", "alpha": 0.1},
        {"family": "gaussian", "penalty": "elastic_net", "l1_ratio": 0.8, "cv": 3, "seed": 4},
        {"family": "gaussian", "penalty": "lasso", "alpha": "cv_1se", "cv": "time"},
    ],
    ids="+".join,
)
def test_json_holds_the_same_fit_as_the_library(command, tmp_path, options):
    file = tmp_path / "table.csv"
    survey(options["family"]).to_csv(file, index=False)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    status, out, err = command(file, "y ~ x + g", "--json", *flags)
    record, fit = strict_json(out), fp.regress("y ~ x + g", file, **options)
    assert (status, err, record["status"]) == (0, "", "optimal")
    assert record["coef"] == fit.coef.to_dict()
    assert (record["n"], record["alpha"]) == (150, fit.alpha)
    assert record["std_error"]["x"] == (None if "penalty" in options else fit.std_error["x"])


def test_a_perfect_fit_is_still_valid_json(command, tmp_path):
    (tmp_path / "line.csv").write_text("x,y\n1,3\n2,5\n3,7\n4,9\n")
    status, out, err = command(tmp_path / "line.csv", "y ~ x", "--json")
    assert (status, err) == (0, "")
    assert strict_json(out)["coef"] == pytest.approx({"Intercept": 1, "x": 2})


def test_headers_and_levels_stay_text(command, tmp_path):
    table = survey("gaussian")[["y", "x", "g"]].replace({"b": "b\x1b[31m[bold]red"})
    table.rename(columns={"y": "血糖", "x": "剂量 (µg)"}).to_csv(tmp_path / "t.csv", index=False)
    status, out, _ = command(tmp_path / "t.csv", "血糖 ~ .")
    assert status == 0
    assert all(part in out for part in ("血糖 = ", "剂量 (µg)", "[bold]red"))
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv", "y ~ x"], "absent.csv"),
        ([GLUCOSE], "FORMULA"),
        ([GLUCOSE, "glucose ~ insuline"], "insuline"),
        ([GLUCOSE, "glucose ~ ("], "brackets"),
        ([GLUCOSE, "glucose ~ print(insulin)"], "print"),
        ([GLUCOSE, "glucose ~ .", "--family", "tweedy"], "tweedy"),
        ([GLUCOSE, "glucose ~ .", "--family", "binomial"], "two classes"),
        ([GLUCOSE, "glucose ~ .", "--penalty", "lasso", "--alpha", "nan"], "alpha"),
        ([GLUCOSE, "glucose ~ .", "--penalty", "lasso", "--cv", "2.5"], "cv"),
        ([GLUCOSE, "glucose ~ .", "--penalty", "lasso", "--seed=-1"], "seed"),
        ([GLUCOSE, "glucose ~ .", "--encoding", "klingon"], "klingon"),
        ([GLUCOSE, "glucose ~ .", "--colour"], "--colour"),
        ([GLUCOSE, "glucose", "~", "insulin"], "in quotes"),
        ([GLUCOSE, "glucose ~ .", "--firth"], "--family binomial"),
        ([GLUCOSE, "glucose ~ .", "--family", "lad", "--quantile", "0.2"], "no --quantile"),
        ([GLUCOSE, "glucose ~ .", "--family", "binomial", "--levels", "a,b"], "no --levels"),
        ([GLUCOSE, "glucose ~ .", "--family", "cox"], "--event"),
        ([GLUCOSE, "glucose ~ .", "--enter", "0.1"], "only with --select"),
        ([GLUCOSE, "glucose ~ .", "--plot", "fit.doc"], ".png"),
        ([GLUCOSE, "glucose ~ .", "--plot-kind", "roc"], "needs --plot"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(command, arguments, cause):
    status, out, err = command(*arguments)
    assert (status, out) == (2, "")
    assert cause.lower() in err.lower()


def test_no_answer_exits_with_1_and_no_traceback():
    file = DATA / "hard" / "separated-by-sum-of-two-columns.csv"
    arguments = ["regress", file, "y ~ exam + project", "--family", "binomial", "--json"]
    result = subprocess.run(
        [sys.executable, "-m", "fitproof", *arguments], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("fitproof: The classes are separated")
    assert "Traceback" not in result.stderr


def test_help_lists_the_options(command):
    status, out, _ = command("--help")
    assert status == 0
    assert all(option in out for option in ("--family", "--penalty", "--alpha", "--json"))


@pytest.mark.parametrize(
    ("name", "flags", "options"),
    [
        ("binomial", "--firth", {"family": F.Binomial(firth=True)}),
        ("ordinal", "--levels 3,2,1,0", {"family": F.Ordinal([3, 2, 1, 0])}),
        ("negative_binomial", "--exposure w", {"family": F.NegativeBinomial("w")}),
        ("cox", "--event event --strata g", {"family": F.Cox("event", "g")}),
        ("weibull", "--event event --cluster g", {"family": F.Weibull("event"), "cluster": "g"}),
        ("quantile", "--quantile 0.2 --errors ker", {"family": F.Quantile(0.2, "ker")}),
        ("bayesian", "--prior-precision 3 --noise-shape 2", {"family": F.Bayesian(3.0, 2.0)}),
        ("gaussian", "--cov HC3", {"cov": "HC3"}),
        ("gaussian", "--select best --criterion bic", {"select": fp.Stepwise("best", "bic")}),
        (
            "gaussian",
            "--select forward --enter 0.01 --start o",
            {"select": fp.Stepwise("forward", "p", 0.01, start=["o"])},
        ),
    ],
)
def test_each_option_reaches_the_fit(command, tmp_path, name, flags, options):
    file, saved = tmp_path / "table.csv", tmp_path / "model.json"
    simulate(name).to_csv(file, index=False)
    status, out, _ = command(
        file, "y ~ a + b + o", "--family", name, "--save", saved, *flags.split()
    )
    expected = fp.regress("y ~ a + b + o", file, **options).summary()
    assert (status, out, fp.load(saved).summary()) == (0, expected + "\n", expected)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in ("firth", "minimax")])
def test_tests_and_diagnostics_reach_the_text_and_the_json(command, tmp_path, name):
    file = tmp_path / "table.csv"
    simulate(name).to_csv(file, index=False)
    arguments = [
        file,
        "y ~ a + b",
        "--family",
        FAMILIES[name].name,
        "--term-tests",
        "--diagnostics",
    ]
    for option in {"link", "power"} & vars(FAMILIES[name]).keys():
        arguments += [f"--{option}", getattr(FAMILIES[name], option)]
    arguments += ["--event", "event"] * (name in ("cox", "weibull"))
    record, text = strict_json(command(*arguments, "--json")[1]), command(*arguments)[1]
    fit = fp.regress("y ~ a + b", file, name if name == "quantile" else FAMILIES[name])
    assert record["term_tests"]["b"]["p_value"] == fit.term_tests().p_value["b"]
    assert record["diagnostics"]["vif"] == fit.diagnostics().vif.to_dict()
    assert "Tests of terms" in text
    assert record["diagnostics"]["text"] in text


def test_a_plot_is_written_and_a_refusal_writes_nothing(command, tmp_path):
    outputs = ["--plot", tmp_path / "fit.png", "--save", tmp_path / "model.json"]
    assert command(GLUCOSE, "glucose ~ .", *outputs, "--plot-kind", "roc")[0] == 2
    assert not list(tmp_path.iterdir())
    assert command(GLUCOSE, "glucose ~ .", *outputs)[0] == 0
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_saving_never_replaces_the_table(command, tmp_path):
    file = tmp_path / "table.csv"
    file.write_bytes(GLUCOSE.read_bytes())
    assert command(file, "glucose ~ .", "--save", file)[0] == 2
    assert file.read_bytes() == GLUCOSE.read_bytes()
