"""Under --lang zh a refusal is Chinese throughout, and what programs read does not change."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitproof as fp
from fitproof.cli import main

SOURCE = Path(fp.__file__).parent
REACHED = ("cli", "tables", "models", "inference", "report", "arrays.py", "files.py", "extras.py")
PYTHON_ONLY = re.compile(r"complexity|ecological|side_by_side|(curves|models)/(comparison|tracing)")
HAN = re.compile("[一-鿿]")
TWO_WORDS = re.compile(r"[A-Za-z]{2,}[,.:]? [a-z]{2,}")
QUOTED = re.compile(r"'[^']*'|`[^`]*`|--[\w-]+ \w+|fitproof \w+|\w+\([^()]*\)")

FILES = {
    "empty.csv": "",
    "bare.csv": "y,x\n",
    "ragged.csv": "y,x\n1,2\n3,4\n5,6,7,8\n2,1\n",
    "numbers.csv": "1.5,2\n3,4.5\n5,6\n2,1\n",
    "stray.csv": "y,x\n" + "".join(f"{k % 7},{k}.5\n" for k in range(30)) + "3,4..5\n",
    "limit.csv": "y,x\n" + "".join(f"{k % 7},{k}.5\n" for k in range(30)) + "3,<0.01\n",
    "dates.csv": "y,x\n" + "".join(f"{k % 7},0{k}/02/2024\n" for k in range(1, 10)),
    "cut.json": '{"format": "fitproof model", "version": 1, "mod',
    "cut.xlsx": "PK\x03\x04",
    "open.lp": "Maximize\n x + y\nSubject To\n c: x - y <= 1\nEnd\n",
    "none.lp": "Maximize\n x\nSubject To\n a: x <= 1\n b: x >= 2\nEnd\n",
    "signs.lp": "Maximize\n x\nSubject To\n a: x + <= 1 y\nEnd\n",
    "twins.lp": "Maximize\n x + X\nSubject To\n a: x + 2 X <= 1\nEnd\n",
    "hard.lp": "Maximize\n [ x^2 + 2 x*y ]/2\nSubject To\n a: x + y <= 4\nGeneral\n x\nEnd\n",
    "cut.mps": "NAME a\nROWS\n N cost\n",
}
REFUSED = """
regres d.csv
regress
regress d.csv y ~ x
regress d.csv y~x --famly poisson
regress d.csv y~x --report
regress d.csv y~x --seed many
regress d.csv y~x --json --json
regress absent.csv y~x
regress empty.csv y~x
regress bare.csv y~x
regress ragged.csv y~x
regress numbers.csv y~x
regress stray.csv y~x
regress stray.csv y~x --stream
regress limit.csv y~x
regress dates.csv y~x
regress cut.xlsx y~x
regress d.csv y~x --cells 3B
regress d.csv y~x --header 900
regress d.csv y~xx --json
regress d.csv y~wholly_unknown
regress d.csv y~x^2
regress d.csv y~log(x)
regress d.csv y~eval(x)
regress d.csv y~poly(x,90)
regress d.csv y~ns(x,df=-1)
regress d.csv y~cut(x,0)
regress d.csv y~x+(1|g) --cov HC3
regress d.csv y~x --group-effects out.csv
regress d.csv y~x --weights x
regress d.csv g~x
regress d.csv y~x --family binomial
regress d.csv y~x --family poisson
regress d.csv y~x --family gamma
regress d.csv y~x --family normal_ish
regress d.csv sign~x --family binomial
regress d.csv sign~x --family binomial --stream
regress d.csv sign~x+y --family binomial --select both
regress d.csv g~x --family ordinal
regress d.csv y~x --family huber --stream
regress d.csv y~x --alpha 1
regress d.csv y~x --penalty lasso --alpha -1
regress d.csv y~x --penalty lasso --cv 1
regress d.csv y~x --select sideways
regress d.csv y~x --cov HC9
regress d.csv y~x --save d.csv
regress d.csv y~x --report r.pdf
regress d.csv y~x --plot p.png --plot-kind roc
survival d.csv Surv(x,sign)~g
predict d.csv d.csv
predict cut.json d.csv
predict model.json bare.csv
predict model.json d.csv --times 3
predict model.json d.csv --interval wide
curve d.csv y~2*x
curve d.csv y~a*x --start b=1
distribution d.csv x gama
distribution d.csv x poisson
pca d.csv --components 9
cluster d.csv --clusters 900
network d.csv --alpha huge
recommend d.csv
denoise d.csv
phase d.csv
solve open.lp
solve none.lp --json
solve signs.lp
solve hard.lp
solve cut.mps
""".strip().splitlines()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, (x, y, z) = tmp_path_factory.mktemp("zh"), np.random.default_rng(0).normal(size=(3, 40))
    data = pd.DataFrame({"x": x, "y": y, "sign": 1 * (x > 0), "g": list("abcd") * 10, "h": "u"})
    data.assign(z=np.where(z > 1, np.nan, z)).to_csv(folder / "d.csv", index=False)
    fp.regress("y ~ x", data).save(folder / "model.json")
    for name, content in FILES.items():
        (folder / name).write_text(content)
    return folder


@pytest.mark.parametrize("command", REFUSED)
def test_a_refusal_holds_no_english(command, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    assert main([*shlex.split(command), "--lang", "zh"]) in (1, 2)
    message = capsys.readouterr().err
    assert HAN.search(message)
    assert not TWO_WORDS.search(QUOTED.sub("", message).removeprefix("fitproof: ")), message
    assert "{" not in message


def test_a_stopped_solve_warns_in_chinese(capsys):
    file = SOURCE.parents[1] / "examples" / "production.lp"
    assert main(["solve", str(file), "--time-limit", "1e-9", "--lang=zh"]) == 1
    assert re.search(
        "求解提前停止，[^a-z]*(tol=1e-08)?。原因：已到时间上限", capsys.readouterr().err
    )


@pytest.mark.parametrize(
    "command",
    [
        "regress d.csv y~x+z+g+I(2*x) --save out.json",
        "regress d.csv y~x+z+g --select both --save out.json",
        "regress d.csv y~x+z+g --stream --save out.json",
        "curve d.csv y~a*z+b --save out.json",
        "predict model.json d.csv",
        "pca d.csv",
        "solve twins.lp",
    ],
)
def test_json_and_saved_models_are_the_same_in_both(command, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    found = []
    for lang in ("zh", "en"):
        assert main([*command.split(), "--json", "--lang", lang]) == 0
        found.append(
            (capsys.readouterr().out, "--save" in command and Path("out.json").read_text())
        )
    assert found[0] == found[1]


def english_in(node):
    """The literals that stand outside `say`."""
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("say", "Phrase", "with_cause"):
        return []
    if isinstance(node, ast.Constant):
        text = str(node.value)
        return [text] if TWO_WORDS.search(text) and not HAN.search(text) else []
    return [text for child in ast.iter_child_nodes(node) for text in english_in(child)]


def test_what_commands_reach_raises_in_both_languages():
    ours = re.compile(r"raise (Input|Fitproof|Infeasible|Unbounded)Error\(")
    lone = []
    for path in SOURCE.rglob("*.py"):
        name = path.relative_to(SOURCE).as_posix()
        if name.startswith(REACHED) and not PYTHON_ONLY.search(name):
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.Raise) and ours.match(ast.unparse(node)):
                    lone += [f"{name}:{node.lineno}: {text}" for text in english_in(node)]
    assert not lone
