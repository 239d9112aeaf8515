"""Prices and ranges agree with the textbook and with solving again, and reach every output."""

import json
from dataclasses import replace

import docx
import numpy as np
import pandas as pd
import pytest
from lxml import html
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

import fitproof as fp
from fitproof.cli import main
from fitproof.models.planning.listing import Listing
from fitproof.models.planning.read_problem import FileProblem

INF, approx = np.inf, pytest.approx
# The textbooks' doors and windows, and their feed mix with a third, dear feed.
GLASS = """max 3 doors + 5 windows
st
a: doors <= 4
b: 2 windows <= 12
c: 3 doors + 2 windows <= 18
end"""
DIET = "min .3 x + .9 y + z\nst\nx + y + z >= 800\n.21 x - .3 y <= 0\n.03 x - .01 y >= 0\nend"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def file(text):
        (tmp_path / "plan.lp").write_text(text, "utf-8")
        return "plan.lp"

    return file


def words(plan, lang="en"):
    return " ".join(plan.summary(lang).split())


def test_a_textbook_maximum(file):
    plan = fp.read_problem(file(GLASS)).solve()
    costs = plan.variables[["cost_from", "cost_to"]].to_numpy()
    assert costs == approx(np.array([[0, 7.5], [2, INF]]))
    rows = plan.constraints[["slack", "shadow_price", "rhs_from", "rhs_to"]].to_numpy()
    assert rows == approx(np.array([[2, 0, 2, INF], [0, 1.5, 6, 18], [0, 1, 12, 24]]))
    assert (plan.degenerate, plan.notes) == (False, [])
    for said in (
        "Binding constraints: b, c.",
        "b 12 ≤ 12 0 1.5 6 18",
        "no feasible plan is above 36",
    ):
        assert said in words(plan)
    assert "目标函数的最大值为 36。" in words(plan, "zh")


def test_a_textbook_minimum(file):
    plan = fp.read_problem(file(DIET)).solve()
    assert plan.objective == approx(437.647, abs=1e-3)
    assert plan.constraints["shadow_price"].tolist() == approx([0.547059, -1.176471, 0], abs=1e-6)
    assert plan.constraints["rhs_from"].tolist()[:2] == approx([0, -138])
    assert plan.variables["reduced_cost"].tolist() == approx([0, 0, 1 - 0.547059], abs=1e-6)


def random_program(seed):
    """Small whole numbers, so that many vertices are degenerate or tied."""
    rng, most = np.random.default_rng(seed), 2 + 7 * (seed % 2)
    m, n = rng.integers(0, 5), rng.integers(1, 5)
    A, x = rng.integers(-most, most + 1, (m, n)) * 1.0, rng.integers(0, most, n) * 1.0
    kinds, reach = rng.integers(0, 4, m), rng.integers(0, most, (2, m))
    low = np.where(kinds == 0, -INF, A @ x - reach[0])
    high = np.where(kinds == 1, INF, A @ x + reach[1])
    cost, names = rng.integers(-most, most + 1, n) * 1.0, (tuple("wxyz"[:n]), tuple("abcd"[:m]))
    ends = low, high, np.zeros(n), x + rng.integers(0, 3 * most, n)
    return Listing(seed % 3 == 0, cost, 0, None, sparse.csr_array(A), *ends, x < 0, *names)


def optimum(p):
    rows = LinearConstraint(p.A, p.low, p.high) if p.rows else None
    found = milp(p.sign * p.cost, constraints=rows, bounds=Bounds(p.lower, p.upper))
    return p.sign * found.fun if found.success else np.nan


@pytest.mark.parametrize("seed", range(30))
def test_ranges_hold_to_their_ends_and_no_further(seed):
    program = random_program(seed)
    plan = FileProblem(program).solve()

    def keeps_the_plan(j, value):
        cost = np.where(np.arange(len(plan.x)) == j, value, program.cost)
        return optimum(replace(program, cost=cost)) == approx(cost @ plan.x, abs=1e-7)

    def keeps_the_price(i, value):
        row, low, high = plan.constraints.iloc[i], program.low.copy(), program.high.copy()
        low[i] = low[i] if row.sense == "<=" else value
        high[i] = high[i] if row.sense == ">=" else value
        promised = plan.objective + row.shadow_price * (value - row.rhs)
        return optimum(replace(program, low=low, high=high)) == approx(promised, abs=1e-7)

    for holds, table in (keeps_the_plan, plan.variables), (keeps_the_price, plan.constraints):
        for k, ends in enumerate(table.iloc[:, -2:].to_numpy()):
            for end, step in zip(ends, (-0.1, 0.1), strict=True):
                assert holds(k, np.clip(end, -1e3, 1e3))
                assert plan.notes or np.isinf(end) or not holds(k, end + step)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_ranges_do_not_depend_on_the_units(file, unit):
    program = fp.read_problem(file(GLASS)).solve().listing
    plan = FileProblem(replace(program, cost=unit * program.cost, high=program.high / unit)).solve()
    assert (plan.variables["cost_to"] / unit).tolist() == approx([7.5, INF])
    assert (plan.constraints["rhs_from"] * unit).tolist() == approx([2, 6, 12])


def test_a_small_value_beside_a_huge_one_is_kept(file):
    plan = fp.read_problem(file("max x + 2 y\nst\nx + y <= 1e13\ny <= 1\nend")).solve()
    assert plan.variables.loc["y", "value"] == 1


def test_degenerate_vertices_and_ties_are_remarked_on(file):
    plan = fp.read_problem(file(GLASS.replace("<= 4", "<= 2"))).solve()
    assert plan.degenerate
    assert "degenerate" in words(plan)
    plan = fp.read_problem(file(GLASS.replace("5 windows", "2 windows"))).solve()
    assert not plan.degenerate
    assert "Other plans are just as good" in words(plan)


def test_an_integer_program_has_slacks_and_no_prices(file):
    plan = fp.read_problem(file(GLASS.replace("18\n", "17\ngeneral doors windows\n"))).solve()
    assert (plan.objective, plan.constraints["slack"].tolist()) == (33, [3, 0, 2])
    assert "shadow_price" not in plan.constraints
    assert "moves in jumps" in words(plan)


def test_no_plan_and_no_limit_are_told_by_name(file, capsys):
    with pytest.raises(fp.InfeasibleError, match="a: doors ≤ 4; d: doors ≥ 5") as caught:
        fp.read_problem(file(GLASS.replace("end", "d: doors >= 5\nend"))).solve()
    assert caught.value.rows == ("a", "d")
    assert main(["solve", "plan.lp", "--lang", "zh"]) == 1
    assert "无可行解" in capsys.readouterr().err
    with pytest.raises(fp.InfeasibleError, match="lower bound is 0 unless"):
        fp.read_problem(file(GLASS.replace("end", "bounds doors <= -1\nend")))
    with pytest.raises(fp.UnboundedError, match="rises for ever along window\\.") as caught:
        fp.read_problem(file(GLASS.replace("5 windows", "5 window"))).solve()
    assert caught.value.columns == ("window",)


def test_the_command_writes_names_as_text(file, capsys):
    name = "@SUM(A1)&$a_b$#1"
    text = GLASS.replace("b:", f"{name}:")
    assert main(["solve", file(text), "--json", "--output", "o.csv", "--report", "r.html"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["sense"], record["objective"], record["bound"]) == ("maximize", 36, approx(36))
    assert record["constraints"][name]["shadow_price"] == 1.5
    assert record["variables"]["windows"]["cost_to"] is None
    assert pd.read_csv("o.csv").set_index("name").loc[f"'{name}", "rhs_to"] == 18
    assert name in [cell.text_content() for cell in html.parse("r.html").iter("td", "th")]
    assert main(["solve", "plan.lp", "--output", "o.xlsx", "--report", "r.docx"]) == 0
    assert (
        pd.read_excel("o.xlsx", engine="calamine").set_index("name").loc[name, "shadow_price"]
        == 1.5
    )
    assert docx.Document("r.docx").tables[1].cell(2, 0).text == name
    assert main(["solve", "plan.lp", "--output", "plan.lp"]) == 2


def test_a_large_program_is_told_briefly(file):
    cost = " + ".join(f"{j + 1} x{j}" for j in range(500))
    rows = "".join(f"x{j} + x{j + 1} <= 1\n" for j in range(499))
    plan = fp.read_problem(file(f"max {cost}\nst\n{rows}end")).solve()
    assert len(plan.summary().splitlines()) < 120
    assert "40 of the 500 variables" in words(plan)
    assert plan.variables["value"].tolist() == [0, 1] * 250


def test_a_plot_of_many_variables_leaves_out_the_zeros(tmp_path):
    profit = " + ".join(f"{j + 1} p{j}" for j in range(30))
    used = " + ".join(f"p{j}" for j in range(30))
    (path := tmp_path / "many.lp").write_text(f"max {profit}\nst\n{used} <= 5\np29 <= 2\nend\n")
    panel = fp.read_problem(path).solve().plot().axes[0]
    assert [label.get_text() for label in panel.get_yticklabels()] == ["p28", "p29"]
    assert panel.get_title() == "The plan (the others are 0)"
