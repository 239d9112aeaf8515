"""A file as people type and save it gives the clean file's program, or an error with the cause."""

import gzip
import io

import numpy as np
import pytest

import fitproof as fp

LP = """Maximize
 profit: 3 doors + 5 windows
Subject To
 a: doors <= 4
 b: 2 windows <= 12
 c: 3 doors + 2 windows <= 18
Bounds
 windows <= 9
General
 doors
End
"""
MPS = """NAME          glass
OBJSENSE
    MAX
ROWS
 N  profit
 L  a
 L  b
 L  c
COLUMNS
    doors     profit    3              a         1
    doors     c         3
    windows   profit    5              b         2
    windows   c         2
RHS
    rhs       a         4              b         12
    rhs       c         18
BOUNDS
 UP bnd       windows   9
ENDATA
"""
CHINESE = """max 利润＝３门＋５窗
s.t.
车间（一）：门≤４；
车间二：２×窗≦１２
车间三：3门＋2窗＜＝18
门，窗≥0
end"""


@pytest.fixture
def read(tmp_path):
    def read(content, name="plan.lp", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return fp.read_problem(tmp_path / name, **options)

    return read


def assert_is_the_textbooks(problem, names=("doors", "windows"), rows=("a", "b", "c")):
    assert isinstance(problem, fp.Problem)
    assert (problem.names, problem.row_names) == (names, rows)
    plan = problem.solve()
    assert isinstance(plan, fp.Solution)
    assert (plan.status, plan.objective, plan.x.tolist()) == ("optimal", 36, [2, 6])


@pytest.mark.parametrize("text", [LP, MPS], ids=["lp", "mps"])
@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("PLAN.LP", lambda text: text.encode("utf-8-sig")),
        ("生产 计划.txt", lambda text: text.replace("\n", "\r\n").encode("utf-16")),
        ("plan", lambda text: text.replace("\n", "\r").rstrip()),
        ("plan.gz", lambda text: gzip.compress(text.encode())),
        ("plan.dat", lambda text: "\n\n" + text.replace(" ", "\xa0").replace("\n", " \n\n")),
    ],
)
def test_however_it_is_saved(read, text, name, saved):
    assert_is_the_textbooks(read(saved(text), name))


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_chinese_names_and_signs(read, encoding):
    rows = "车间（一）", "车间二", "车间三"
    assert_is_the_textbooks(read(CHINESE.encode(encoding)), ("门", "窗"), rows)


def test_a_named_encoding_and_standard_input(read, monkeypatch):
    text = LP.replace("doors", "двери")
    assert read(text.encode("cp1251"), encoding="cp1251").names[0] == "двери"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(LP.encode())))
    assert_is_the_textbooks(fp.read_problem("-"))


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (LP, "Maximize\n profit:", "MAX z ="),
        (LP, "Maximize\n profit:", "max:"),
        (LP, "3 doors", "3*doors"),
        (LP, "3 doors", "doors + 2doors"),
        (LP, "Subject To", "s.t.:"),
        (LP, "Bounds", "Bounds:"),
        (LP, "<= 18", "\n =< 18; \\ hours"),
        (LP, "\n doors\n", "\n doors, windows\n"),
        (MPS, "OBJSENSE\n    MAX", "OBJSENSE MAXIMIZE"),
        (MPS, "OBJSENSE\n    MAX", "*SENSE:Maximize"),
        (MPS, "COLUMNS", "columns"),
    ],
    ids=lambda text: text[:20],
)
def test_however_it_is_typed(read, text, old, new):
    assert_is_the_textbooks(read(text.replace(old, new)))


@pytest.mark.parametrize("name", ["inflow", "nancy", "x[1,2]", "x1,2", "x_(1,_'a')", "e1", "bin1"])
def test_names_that_look_like_something_else(read, name):
    assert_is_the_textbooks(read(LP.replace("doors", name)), (name, "windows"))


def test_rows_without_a_name_and_rows_named_as_sections(read):
    text = LP.replace("a: ", "").replace("b:", "R1:").replace("c:", "max:")
    assert_is_the_textbooks(read(text), rows=("R1'", "R1", "max"))


@pytest.mark.parametrize(
    ("text", "old", "new", "cause"),
    [
        (LP, LP, " \n", "is empty"),
        (LP, LP, "Dear reader,\nmake doors.", "line 1, .* starts with Maximize or Minimize"),
        (LP, LP, "%PDF-1.7", "plain text"),
        (LP, LP, "max\nst\nend", "no variables"),
        (LP, "Maximize", "Maximze", "line 1, .* Is it Maximize"),
        (LP, "Subject To", "Subjet to", "line 3, .* Is it Subject To"),
        (LP, "Subject To", "约束条件", "line 3, .* The sections are"),
        (LP, "Subject To\n", "", "line 3, .* under Subject To"),
        (LP, "Bounds", "Bonds", "line 7, .* Is it Bounds"),
        (LP, "General", "Generl", "line 9, .* Is it General"),
        (LP, "General\n", "int", "line 9, .* under General"),
        (LP, "End", "Binery\n windows\nEnd", "line 11, .* Is it Binary"),
        (LP, "End", "", "must be End"),
        (LP, "End", "End\n doors <= 1", "line 12"),
        (LP, "a: doors", "a: doors + 1", "line 4, .* number on the left"),
        (LP, "<= 12", "<= 1,200", "line 5, .* one plain number"),
        (LP, "<= 12", "<= doors", "line 5, .* Variables go on the left"),
        (LP, "b: 2 windows", "b: 2(windows + doors)", "line 5, .* cannot be a variable's name"),
        (LP, "b: 2 windows", "b: windows/2", "line 5, .* cannot be a variable's name"),
        (LP, "b: 2 windows", "b: 1/2 windows", "line 5, .* as a decimal"),
        (LP, "b: 2 windows", "b: windows²", "line 5, .* Squares"),
        (LP, "b: 2 windows", "b: [ windows^2 ]", "line 5, .* quadratic constraints"),
        (LP, "b: 2 windows", "b: 1e-13 windows", "1e-12 or less"),
        (LP, "b:", "a:", "line 5, .* also named 'a'"),
        (LP, "profit: 3", "profit: 3e1 + 0 e1 + 3", "line 2, .* exponent"),
        (LP, "profit: 3", "profit: 1e30", "'doors' is not finite"),
        (LP, "windows <= 9", "windows <= 5\n 9 >= windows", "line 9, .* an upper bound already"),
        (LP, "\n doors\n", "\n Doors\n", "line 10, .* misspelt"),
        (LP, "General", "Semi-continuous", "'doors' is semi-continuous"),
        (LP, "End", "SOS\n s: S1:: doors:1 windows:2\nEnd", "SOS constraints are not supported"),
        (MPS, "MAX", "MXA", "line 3, .* MAX or MIN"),
        (MPS, "RHS", "RSH", "line 14, .* sections"),
        (MPS, "ENDATA", "", "ENDATA"),
        (MPS, "doors     c", "doors     d", 'line 11, .* "d" in COLUMNS section is not defined'),
        (MPS, "doors     c", "doors     a", "duplicate"),
        (MPS, "b         12", "b", "line 15, .* must end in a number"),
        (MPS, "a         4 ", "a         4,5 ", "line 15"),
        (MPS, "bnd       windows", "bnd       window", "line 18, .* not in COLUMNS"),
        (MPS, " UP", " SC", "semi-continuous"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_names_its_cause(read, capfd, text, old, new, cause):
    with pytest.raises(fp.InputError, match=cause):
        read(text.replace(old, new))
    assert capfd.readouterr() == ("", "")


def test_a_missing_file(tmp_path):
    with pytest.raises(fp.InputError, match=r"Cannot read .*none\.lp"):
        fp.read_problem(tmp_path / "none.lp")


@pytest.mark.parametrize(
    ("text", "old", "new", "note"),
    [
        (LP, "<= 4", "< 4", "read as ≤"),
        (LP, "a: doors", "a: Doors", "doors, Doors"),
        (LP, "doors <= 4", "doors >= -4", "Only Bounds can let it be negative"),
        (MPS, " L  a", " N  a", "first N row, profit"),
        (MPS, "COLUMNS\n", "COLUMNS\n    m  'MARKER'  'INTORG'\n", "0 or 1: doors"),
    ],
    ids=lambda text: text[:20],
)
def test_a_reading_that_may_surprise_is_noted(read, text, old, new, note):
    assert note in read(text.replace(old, new)).solve().notes[0]


def test_variables_s_and_t_open_no_section(read):
    assert read("max s + t\nst\n2 s + 2 t <= 3\ngeneral\ns t\nend").solve().objective == 1


def test_a_bound_does_not_widen_a_binary_variable(read):
    assert read(LP.replace("General\n doors", "Binary\n windows")).solve().x.tolist() == [4, 1]


def test_two_sides_a_constant_and_a_quadratic_objective(read):
    """On x - y = 1 the objective is 3y² - 7y + 2, which is least at y = 7/6."""
    lp = "min -10 x + 11 + [ 2 x^2 + 2 x*y + 2 y^2 ] / 2\nst\n y <= 9\n r: 1 >= x - y >= -3\nend"
    mps = (
        "NAME\nROWS\n N o\n L R1\n G r\nCOLUMNS\n x o -10 r 1\n y R1 1 r -1\nRHS\n b o -11 r -3\n"
        " b R1 9\nRANGES\n g r 4\nQUADOBJ\n x x 2\n x y 1\n y y 2\nENDATA"
    )
    for text in lp, mps:
        plan = read(text).solve()
        assert plan.x == pytest.approx(np.array([13, 7]) / 6)
        assert plan.objective == pytest.approx(2 - 49 / 12)
        assert plan.constraints["shadow_price"].tolist() == pytest.approx([0, -4.5])
        assert "rhs_from" not in plan.constraints
        assert "quadratic" in plan.notes[0]
